"""Training the recommender, with a checkpoint after every epoch."""

import hashlib
import json
import math
from pathlib import Path

import numpy as np
import torch

from recaudit import outputs
from recaudit.data import Dataset
from recaudit.errors import InputError
from recaudit.fair.config import TrainConfig
from recaudit.fair.model import architecture, files
from recaudit.fair.model.histories import Histories, in_order
from recaudit.fair.model.loss import RecommendationLoss, descend
from recaudit.fair.model.network import Network
from recaudit.fair.model.trained import Model, device, holds_export, load, restore, untrained
from recaudit.progress import Progress

_BATCH = 96
_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 8, 40, 600


def train_model(dataset: Dataset, folder: Path, config: TrainConfig, progress: Progress) -> Model:
    outputs.guard(files.paths(folder), files.is_ours)
    events = in_order(dataset.interactions)
    user_ids, item_ids = events["user_id"].unique().sort(), dataset.catalog["item_id"]
    histories = Histories.of(events, user_ids, item_ids)
    if histories.lengths.max(initial=0) < 3:
        raise InputError(f"no user in {dataset.name} has 3 interactions, so there is nothing to learn from")
    people = user_ids.to_frame().join(dataset.users, "user_id", "left", maintain_order="left")
    attributes = people.drop("user_id").to_dict(as_series=False)
    task = config.task or ("sequential" if "timestamp" in events.columns else "direct")
    inputs = [user_ids.to_list(), item_ids.to_list(), attributes, dataset.repeat_consumption, task]
    digest = hashlib.sha256(
        json.dumps(inputs).encode() + histories.items.tobytes() + histories.starts.tobytes()
    )
    origin: dict[str, object] = {"data": digest.hexdigest(), "settings": config.model_dump(mode="json")}

    with files.sole_writer(folder), torch.random.fork_rng():
        if holds_export(folder):
            raise InputError(f"{folder} holds a copy for serving: choose a new folder")
        if (folder / files.DESCRIPTION).exists():
            if files.read_json(folder / files.DESCRIPTION).get("origin") != origin:
                raise InputError(f"{folder} holds a model with other data or settings: choose a new folder")
            if (folder / files.WEIGHTS).exists():
                return load(folder)
        elif any(folder.glob("*.safetensors")):
            raise InputError(f"{folder} holds weights, but no {files.DESCRIPTION}: choose a new folder")

        if (folder / files.CHECKPOINT).exists():
            model = untrained(folder)
        else:
            torch.manual_seed(config.seed)
            if config.checkpoint:
                titles = dataset.catalog["title"].fill_null(item_ids)
                network = architecture.pretrained(task, titles, len(user_ids), config.checkpoint)
            else:
                network = architecture.compact(task, len(item_ids), len(user_ids), config.width, attributes)
            about = dataset.name, dataset.repeat_consumption, config.seed
            model = Model(folder, network.to(device()), histories, user_ids, item_ids, *about)
            model.save_description(origin)
            files.write_json(folder / files.ATTRIBUTES, {"attributes": attributes})
        _fit(model, config, progress)
    return load(folder)


def _fit(model: Model, config: TrainConfig, progress: Progress) -> None:
    network, known = model.network.train(), model.histories.before("valid")
    optimiser = _optimiser(network, pretrained=config.checkpoint is not None)
    checkpoint = model.folder / files.CHECKPOINT
    steps = math.ceil(len(known.epoch_spans(np.random.default_rng(0))[0]) / _BATCH)
    epochs = config.epochs or min(_MOST_EPOCHS, max(_EPOCHS, _FEWEST_STEPS // steps))

    for epoch in range(_resume(model, optimiser) if checkpoint.exists() else 0, epochs):
        # Seeded by epoch, so that a resumed run ends with the weights of an unbroken one.
        rng = np.random.default_rng([config.seed, epoch])
        torch.manual_seed(int(rng.integers(2**32)))
        histories = known.shuffled(rng) if network.task == "direct" else known
        recommendation_loss = RecommendationLoss(network, histories, model.repeats)
        batches = zip(*(np.array_split(part, steps) for part in histories.epoch_spans(rng)), strict=True)
        for step, (users, first, length) in enumerate(batches, epoch * steps):
            _schedule(optimiser, step / (epochs * steps))
            windows = histories.windows(users, first, length)
            loss = recommendation_loss(network.read(windows, users)[1], windows, rng)
            descend(optimiser, loss)
            progress("Training", step + 1, epochs * steps, f"epoch {epoch + 1}, loss {loss.item():.2f}")
        state = {
            f"{index}:{name}": tensor
            for index, tensors in optimiser.state_dict()["state"].items()
            for name, tensor in tensors.items()
        }
        done = {"epochs": torch.tensor(epoch + 1)}
        files.write_tensors(checkpoint, dict(network.named_parameters()) | state | done, {})

    model.save_weights()
    checkpoint.unlink()


def _resume(model: Model, optimiser: torch.optim.Optimizer) -> int:
    """Restore the weights and the optimiser, and return the number of epochs done."""
    path = model.folder / files.CHECKPOINT
    tensors = restore(model.network, path)
    with files.reading(path):
        epochs = int(tensors.pop("epochs"))
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in tensors.items():
            index, name = key.split(":")
            state.setdefault(int(index), {})[name] = tensor
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return epochs


def _optimiser(network: Network, pretrained: bool) -> torch.optim.AdamW:
    """Embeddings and biases are updated a few rows at a time and hold large numbers, so get a higher rate."""
    named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    tables = [named.pop(name) for name in list(named) if "shared" in name or "bias" in name]
    matrices, embeddings, decay = (3e-4, 3e-2, 0.0) if pretrained else (4e-3, 3e-2, 0.05)
    groups = [
        {"params": list(named.values()), "lr": matrices, "peak": matrices},
        {"params": tables, "lr": embeddings, "peak": embeddings},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=decay, fused=True)


def _schedule(optimiser: torch.optim.Optimizer, done: float) -> None:
    """Warm up, hold, then fall to nothing as `done` goes from 0 to 1."""
    for group in optimiser.param_groups:
        group["lr"] = group["peak"] * min(1, 0.05 + done / 0.02, (1 - done) / 0.7)
