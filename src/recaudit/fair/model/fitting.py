"""The epochs of training, with a checkpoint after each."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from recaudit.fair.config import TrainConfig
from recaudit.fair.model import files
from recaudit.fair.model.forward import Treatment, batch_size, forward
from recaudit.fair.model.histories import MISSING
from recaudit.fair.model.loss import RecommendationLoss, descend
from recaudit.fair.model.network import Network
from recaudit.fair.model.trained import Model, restore
from recaudit.progress import Progress

_BATCH, _PRETRAINED_BATCH = 96, 48
_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 8, 40, 600
_STALLS, _SLOWING, _LEAST_GAIN = 3, 0.25, 0.01
_MOST_VALIDATED = 4000


def fit(model: Model, config: TrainConfig, progress: Progress) -> None:
    """Train `model`, or go on from its checkpoint, and save its weights."""
    trainer = _Trainer(model, config.seed, progress)
    if model.network.is_pretrained and config.epochs is None and len(trainer.validated):
        trainer.until_converged()
    else:
        trainer.for_epochs(config.epochs or min(_MOST_EPOCHS, max(_EPOCHS, _FEWEST_STEPS // trainer.steps)))
    model.save_weights()
    trainer.checkpoint.unlink()


class _Trainer:
    def __init__(self, model: Model, seed: int, progress: Progress) -> None:
        self.model, self.seed, self.progress = model, seed, progress
        self.known, self.checkpoint = model.histories.before("valid"), model.folder / files.CHECKPOINT
        self.optimiser = _optimiser(model.network)
        batch = _PRETRAINED_BATCH if model.network.is_pretrained else _BATCH
        self.steps = math.ceil(len(self.known.epoch_spans(np.random.default_rng(0))[0]) / batch)
        self.targets = model.histories.held_out("valid")
        self.validated = np.flatnonzero(self.targets != MISSING)[:_MOST_VALIDATED]

    def for_epochs(self, epochs: int) -> None:
        """The rate warms up, holds, then falls to nothing."""
        total = epochs * self.steps

        def rate(step: int) -> float:
            return min(1, 0.05 + step / total / 0.02, (1 - step / total) / 0.7)

        for epoch in range(self._restore().get("epochs", 0), epochs):
            self._epoch(epoch, rate, epochs)
            self._save(epochs=epoch + 1)

    def until_converged(self) -> None:
        """An epoch that gains too little on validation lowers the rate, and one that loses is undone."""
        state = {"epochs": 0, "stalls": 0, "least": math.inf} | self._restore()
        epoch, stalls, least = int(state["epochs"]), int(state["stalls"]), state["least"]

        def rate(step: int) -> float:
            return min(1, 0.05 + 2 * step / self.steps) * _SLOWING**stalls

        while stalls < _STALLS and epoch < _MOST_EPOCHS:
            self._epoch(
                epoch, rate, epoch + _STALLS - stalls, f", least validation loss {least:.3f}" * bool(epoch)
            )
            loss = self._validation_loss()
            if epoch and not loss < least:
                self._restore()
            epoch, stalls, least = epoch + 1, stalls + (not loss < least - _LEAST_GAIN), min(least, loss)
            self._save(epochs=epoch, stalls=stalls, least=least)

    def _epoch(self, epoch: int, rate: Callable[[int], float], epochs: int, detail: str = "") -> None:
        network = self.model.network.train()
        # Seeded by epoch, so that a resumed run ends with the weights of an unbroken one.
        rng = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(int(rng.integers(2**32)))
        histories = self.known.shuffled(rng) if network.task == "direct" else self.known
        recommendation_loss = RecommendationLoss(network, histories, self.model.repeats)
        parts = (np.array_split(part, self.steps) for part in histories.epoch_spans(rng))
        for step, (users, first, length) in enumerate(zip(*parts, strict=True), epoch * self.steps):
            for group in self.optimiser.param_groups:
                group["lr"] = group["peak"] * rate(step)
            loss = recommendation_loss(histories.windows(users, first, length), rng, step)
            descend(self.optimiser, loss)
            said = f"epoch {epoch + 1}{detail}, loss {loss.item():.2f}"
            self.progress("Training", step + 1, epochs * self.steps, said)

    def _validation_loss(self) -> float:
        network, total = self.model.network.eval(), 0.0
        for batch in self.known.at_end(self.validated).batches(batch_size(network)):
            scores = forward(self.model, batch, Treatment(), quickly=True).scores
            losses = functional.cross_entropy(
                scores, network.tensor(self.targets[batch.users]), reduction="none"
            )
            # An item that the user has had before can't be given, whatever the weights.
            total += float(losses.nan_to_num(posinf=0).sum())
        return total / len(self.validated)

    def _save(self, **counts: float) -> None:
        state = {
            f"{index}:{name}": tensor
            for index, tensors in self.optimiser.state_dict()["state"].items()
            for name, tensor in tensors.items()
        }
        state |= {name: torch.tensor(np.array(count)) for name, count in counts.items()}
        files.write_tensors(self.checkpoint, dict(self.model.network.named_parameters()) | state, {})

    def _restore(self) -> dict[str, Any]:
        """Go back to the checkpoint's weights and optimiser, if there is one, and return its counts."""
        if not self.checkpoint.exists():
            return {}
        tensors = restore(self.model.network, self.checkpoint)
        with files.reading(self.checkpoint):
            counts = {key: tensors.pop(key).item() for key in list(tensors) if ":" not in key}
            state: dict[int, dict[str, torch.Tensor]] = {}
            for key, tensor in tensors.items():
                index, name = key.split(":")
                state.setdefault(int(index), {})[name] = tensor
            self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        return counts


def _optimiser(network: Network) -> torch.optim.AdamW:
    """Embeddings and biases are updated a few rows at a time and hold large numbers, so get a higher rate."""
    named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    tables = [named.pop(name) for name in list(named) if "shared" in name or "bias" in name]
    matrices, embeddings, decay = (1e-3, 1e-1, 0.0) if network.is_pretrained else (4e-3, 3e-2, 0.05)
    groups = [
        {"params": list(named.values()), "lr": matrices, "peak": matrices},
        {"params": tables, "lr": embeddings, "peak": embeddings},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=decay, fused=True)
