"""The recommendation loss, L_rec, and a step of gradient descent."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recaudit.fair.model.histories import MISSING, Histories, Windows
from recaudit.fair.model.network import BLOCKED, Network, Offer, Prefix
from recaudit.stats.arrays import Flags, Floats, Ints

Tick = Callable[[], None]
"""Called after every update."""

_NEGATIVES = 512
_OFFERING_EVERY = 4
"""One batch in this many has candidates in its prompts, which makes it several times as dear."""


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

    def __call__(
        self, windows: Windows, rng: np.random.Generator, update: int, prefix: Prefix | None = None
    ) -> Tensor:
        """In some updates of a model that reads candidates, they are the negatives, and are in its prompt."""
        network = self.network
        offering = network.candidates > 0 and update % _OFFERING_EVERY == 0
        if offering:
            drawn = rng.choice(network.items, min(network.candidates - 1, network.items), replace=False)
        else:
            drawn = np.flatnonzero(rng.random(network.items) < self.chances)
        rows, steps = np.nonzero(windows.targets != MISSING)
        targets = windows.targets[rows, steps]
        barred = drawn == targets[:, None]
        if not self.repeats:
            seen = self.histories.first_seen[windows.users][:, drawn].toarray()
            seen[seen == 0] = np.iinfo(seen.dtype).max
            barred |= seen[rows] <= (windows.first[rows] + steps).astype(seen.dtype)[:, None]
        offer = _offer(windows, drawn, barred) if offering else None
        with network.half_precision():
            decoder = network.read(windows, windows.users, prefix, offer)[1].float()

        items = network.tensor(np.r_[drawn, targets])
        sizes = [len(drawn), len(targets)]
        negative, target = network.t5.shared(items + network.first_item).split(sizes)
        negative_bias, target_bias = torch.split(network.item_bias.index_select(0, items), sizes)
        states = decoder.flatten(0, 1).index_select(0, network.tensor(rows * decoder.shape[1] + steps))
        correction = network.tensor(-np.log(self.chances[drawn]).astype(np.float32))
        logits = functional.linear(states, negative, negative_bias + (0 if offering else correction))
        with torch.no_grad():
            logits.add_(network.tensor(barred.astype(np.float32)), alpha=BLOCKED)
        scores = torch.cat([((states * target).sum(1) + target_bias)[:, None], logits], 1)
        return functional.cross_entropy(scores, items.new_zeros(len(scores)))


def _offer(windows: Windows, drawn: Ints, barred: Flags) -> Offer:
    """The `drawn` items and all of a window's targets, of which each step sees its own alone."""
    count, steps = windows.targets.shape
    shown = np.zeros((count, steps, len(drawn) + steps), bool)
    shown[windows.targets != MISSING] = np.column_stack(
        [~barred, np.eye(steps, dtype=bool)[np.nonzero(windows.targets != MISSING)[1]]]
    )
    return Offer(np.column_stack([np.tile(drawn, (count, 1)), windows.targets]), shown)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """One update of the optimiser's own parameters."""
    optimiser.zero_grad()
    torch.autograd.backward(loss, inputs=[p for group in optimiser.param_groups for p in group["params"]])
    optimiser.step()
