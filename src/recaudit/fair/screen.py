"""Strict mode's screen, between the decoder and the list."""

import numpy as np
import torch
from torch import Tensor, nn

from recaudit.fair.guesser import Guesser, leanings_of
from recaudit.fair.histories import Moments
from recaudit.fair.network import Network
from recaudit.fair.perceptrons import perceptron

_DRAWS = 1021
_SMALL_CATALOG = 512


class Screen(nn.Module):
    """Makes the decoder state, and then each item's exposure, independent of a history's leaning.

    A plain shift against the leaning defeats linear attackers only: others see that the state was moved, and
    how far. So the shift is learned against an adversary, with noise in the directions that matter least to
    the ranking. Item offsets then take out what is left in the lists, such as the gaps of items already seen.
    """

    def __init__(self, width: int, items: int, leanings: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(width))
        self.whiten = nn.Buffer(torch.eye(width))
        self.colour = nn.Buffer(torch.eye(width))
        self.draws = nn.Buffer(torch.randn(_DRAWS, width))
        self.offsets = nn.Buffer(torch.zeros(leanings, items))
        self.shift = nn.Parameter(torch.zeros(leanings, width))
        self.noise = nn.Parameter(torch.zeros(width, width))
        self.bend = perceptron([width + leanings, 128, 128, width], silent=True)
        self.lean = (
            perceptron([width + leanings, 128, items], silent=True) if items <= _SMALL_CATALOG else None
        )

    def whitened(self, states: Tensor) -> Tensor:
        return (states - self.centre) @ self.whiten

    def move(self, whitened: Tensor, leanings: Tensor, draws: Tensor) -> Tensor:
        bent: Tensor = self.bend(torch.cat([whitened, 2 * leanings], 1))
        return whitened - leanings @ self.shift + bent + draws @ self.noise

    def tilt(self, moved: Tensor, leanings: Tensor) -> Tensor | None:
        """In a small catalogue, item offsets that depend on the state too."""
        return None if self.lean is None else self.lean(torch.cat([moved, 2 * leanings], 1))

    def forward(self, states: Tensor, leanings: Tensor, moments: Moments) -> Tensor:
        """The noise depends on the request alone, so that asking again gives nothing to average."""
        last = moments.histories.at(moments.users, moments.sizes[:, None] - 1)[:, 0]
        keys = moments.tokens * 2_654_435_761 + moments.sizes * 40_503 + last * 69_069
        rows = torch.as_tensor(np.stack([keys % _DRAWS, keys // _DRAWS % _DRAWS]), device=states.device)
        draws = (self.draws[rows[0]] + self.draws[rows[1]]) * 0.5**0.5
        return self.move(self.whitened(states), leanings, draws) @ self.colour + self.centre

    def scores(self, network: Network, screened: Tensor, leanings: Tensor) -> Tensor:
        scores = network.scores(screened).addmm_(leanings, self.offsets, alpha=-1)
        tilt = self.tilt(self.whitened(screened), leanings)
        return scores if tilt is None else scores + tilt

    def apply_to(
        self, network: Network, guessers: list[Guesser], states: Tensor, moments: Moments
    ) -> tuple[Tensor, Tensor]:
        """The screened states and their scores."""
        leanings = leanings_of(network, guessers, moments)
        screened = self(states, leanings, moments)
        return screened, self.scores(network, screened, leanings)
