"""A filter and its adversaries, which take turns to learn."""

import copy

import torch
from torch import Tensor, nn

from recaudit.fair.model.loss import descend
from recaudit.fair.strict.filter import Filter

_RATE = 2e-3


def explained(guesses: Tensor, leanings: Tensor) -> Tensor:
    """The variance of each leaning that `guesses`, (..., rows, leanings), explain."""
    return (guesses * (2 * leanings - guesses)).mean(-2)


class Game:
    """Adversarial training oscillates, so its result is `average`, the filter's running average."""

    def __init__(self, layer: Filter, adversaries: list[nn.Parameter], steps: int) -> None:
        self.layer, self.steps, self.step = layer, steps, 0
        self.average = copy.deepcopy(layer).requires_grad_(False)
        self.ours = torch.optim.Adam(layer.parameters(), _RATE, (0.5, 0.99), fused=True)
        self.theirs = torch.optim.AdamW(adversaries, 3e-3, (0.5, 0.99), 1e-8, 0.1, fused=True)

    def teach(self, guesses: Tensor, leanings: Tensor) -> None:
        """The adversaries' turn."""
        descend(self.theirs, (guesses - leanings).square().mean(-2).sum())

    def move(self, loss: Tensor) -> None:
        """The filter's turn."""
        self.ours.param_groups[0]["lr"] = _RATE * min(1, 2 * (1 - self.step / self.steps))
        descend(self.ours, loss)
        with torch.no_grad():
            for mean, weight in zip(self.average.parameters(), self.layer.parameters(), strict=True):
                mean.lerp_(weight, max(0.005, 4 / (self.step + 4)))
        self.step += 1
