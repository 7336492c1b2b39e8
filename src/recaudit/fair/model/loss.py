"""The recommendation loss, L_rec, and a step of gradient descent."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recaudit.fair.model.histories import MISSING, Histories, Windows
from recaudit.fair.model.network import BLOCKED, Network
from recaudit.stats.arrays import Floats

Tick = Callable[[], None]
"""Called after every update."""

_NEGATIVES = 512


def sampling_chances(histories: Histories) -> Floats:
    """Each item's chance of being in a sampled softmax: higher if popular, and 1 in a small catalogue."""
    if histories.catalog_size <= _NEGATIVES:
        return np.ones(histories.catalog_size)
    weights = np.sqrt(np.bincount(histories.items, minlength=histories.catalog_size) + 1.0)
    chances: Floats = np.minimum(1, _NEGATIVES * weights / weights.sum())
    return chances


class RecommendationLoss:
    """The negative log-likelihood of each next item, among the items that could be recommended there.

    In a large catalogue the softmax runs over sampled negative items, each weighted by the inverse of its
    chance of being drawn.
    """

    def __init__(self, network: Network, histories: Histories, repeats: bool) -> None:
        self.network, self.histories, self.repeats = network, histories, repeats
        self.chances = sampling_chances(histories)

    def __call__(self, decoder: Tensor, windows: Windows, rng: np.random.Generator) -> Tensor:
        network = self.network
        drawn = np.flatnonzero(rng.random(network.items) < self.chances)
        rows, steps = np.nonzero(windows.targets != MISSING)
        targets = windows.targets[rows, steps]
        barred = drawn == targets[:, None]
        if not self.repeats:
            seen = self.histories.first_seen[windows.users][:, drawn].toarray()
            seen[seen == 0] = np.iinfo(seen.dtype).max
            barred |= seen[rows] <= (windows.first[rows] + steps).astype(seen.dtype)[:, None]

        items = network.tensor(np.r_[drawn, targets])
        sizes = [len(drawn), len(targets)]
        negative, target = network.t5.shared(items + network.first_item).split(sizes)
        negative_bias, target_bias = torch.split(network.item_bias.index_select(0, items), sizes)
        states = decoder.flatten(0, 1).index_select(0, network.tensor(rows * decoder.shape[1] + steps))
        correction = network.tensor(-np.log(self.chances[drawn]).astype(np.float32))
        logits = functional.linear(states, negative, negative_bias + correction)
        with torch.no_grad():
            logits.add_(network.tensor(barred.astype(np.float32)), alpha=BLOCKED)
        scores = torch.cat([((states * target).sum(1) + target_bias)[:, None], logits], 1)
        return functional.cross_entropy(scores, items.new_zeros(len(scores)))


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """One update of the optimiser's own parameters."""
    optimiser.zero_grad()
    torch.autograd.backward(loss, inputs=[p for group in optimiser.param_groups for p in group["params"]])
    optimiser.step()
