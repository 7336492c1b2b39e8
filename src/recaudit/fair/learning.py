"""The recommendation loss, L_rec, and the optimiser that trains the recommender on it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recaudit.fair.histories import NOTHING, Histories, Windows
from recaudit.fair.network import BLOCKED, Network

_RIVALS = 512


def rival_chances(histories: Histories) -> NDArray[np.float64]:
    """Each item's chance of being in a sampled softmax: higher if popular, and 1 in a small catalogue."""
    if histories.catalog_size <= _RIVALS:
        return np.ones(histories.catalog_size)
    weights = np.sqrt(np.bincount(histories.items, minlength=histories.catalog_size) + 1.0)
    chances: NDArray[np.float64] = np.minimum(1, _RIVALS * weights / weights.sum())
    return chances


class RecommendationLoss:
    """The negative log-likelihood of each next item, among the items that could be recommended there.

    In a large catalogue the softmax runs over a sample of rival items, each weighted by the inverse of its
    chance of being drawn.
    """

    def __init__(self, network: Network, histories: Histories, repeats: bool) -> None:
        self.network, self.histories, self.repeats = network, histories, repeats
        self.chances = rival_chances(histories)

    def __call__(self, decoder: Tensor, windows: Windows, rng: np.random.Generator) -> Tensor:
        network = self.network
        drawn = np.flatnonzero(rng.random(network.items) < self.chances)
        rows, steps = np.nonzero(windows.targets != NOTHING)
        targets = windows.targets[rows, steps]
        barred = drawn == targets[:, None]
        if not self.repeats:
            seen = self.histories.first_seen[windows.users][:, drawn].toarray()
            seen[seen == 0] = np.iinfo(seen.dtype).max
            barred |= seen[rows] <= (windows.first[rows] + steps).astype(seen.dtype)[:, None]

        items = network.tensor(np.r_[drawn, targets])
        sizes = [len(drawn), len(targets)]
        rival, right = network.t5.shared(items + network.first_item).split(sizes)
        rival_bias, right_bias = torch.split(network.item_bias.index_select(0, items), sizes)
        states = decoder.flatten(0, 1).index_select(0, network.tensor(rows * decoder.shape[1] + steps))
        weight = network.tensor(-np.log(self.chances[drawn]).astype(np.float32))
        rivals = functional.linear(states, rival, rival_bias + weight)
        with torch.no_grad():
            rivals.add_(network.tensor(barred.astype(np.float32)), alpha=BLOCKED)
        scores = torch.cat([((states * right).sum(1) + right_bias)[:, None], rivals], 1)
        return functional.cross_entropy(scores, items.new_zeros(len(scores)))


def optimiser(network: Network, pretrained: bool) -> torch.optim.AdamW:
    """Tables are updated a few rows at a time and hold large numbers, so they get larger steps."""
    named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    tables = [named.pop(name) for name in list(named) if "shared" in name or "bias" in name]
    matrices, embeddings, decay = (3e-4, 3e-2, 0.0) if pretrained else (4e-3, 3e-2, 0.05)
    groups = [
        {"params": list(named.values()), "lr": matrices, "peak": matrices},
        {"params": tables, "lr": embeddings, "peak": embeddings},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=decay, fused=True)


def schedule(optimiser: torch.optim.Optimizer, done: float) -> None:
    """Warm up, hold, then fall to nothing as `done` goes from 0 to 1."""
    for group in optimiser.param_groups:
        group["lr"] = group["peak"] * min(1, 0.05 + done / 0.02, (1 - done) / 0.7)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """One update of the optimiser's own parameters."""
    optimiser.zero_grad()
    torch.autograd.backward(loss, inputs=[p for group in optimiser.param_groups for p in group["params"]])
    optimiser.step()
