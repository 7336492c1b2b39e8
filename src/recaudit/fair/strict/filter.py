"""Strict mode's filter, between the decoder and the list."""

import numpy as np
import torch
from torch import Tensor, nn

from recaudit.fair.model.forward import Head
from recaudit.fair.model.histories import Requests
from recaudit.fair.model.mlp import mlp
from recaudit.fair.model.network import Network
from recaudit.fair.strict.attribute_estimator import AttributeEstimator, joined

_DRAWS = 1021
SMALL_CATALOG = 512


class Filter(nn.Module):
    """Makes the decoder state, and then each item's exposure, independent of a history's leaning.

    A plain shift against the leaning defeats linear attackers only: others see that the state was moved, and
    how far. So the shift is learned against an adversary, with noise in the directions that matter least to
    the ranking. Item offsets then take out what is left in the lists, such as the gaps of items already seen.

    The attributes' names are the keys of the stored tensors. `bend` is the nonlinear part of the shift, and
    `lean` that of the offsets. `colour` undoes `whiten`.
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
        self.bend = mlp([width + leanings, 128, 128, width], zero_output=True)
        self.lean = mlp([width + leanings, 128, items], zero_output=True) if items <= SMALL_CATALOG else None

    def whitened(self, states: Tensor) -> Tensor:
        return (states - self.centre) @ self.whiten

    def perturb(self, whitened: Tensor, leanings: Tensor, draws: Tensor) -> Tensor:
        bent: Tensor = self.bend(torch.cat([whitened, 2 * leanings], 1))
        return whitened - leanings @ self.shift + bent + draws @ self.noise

    def state_offsets(self, perturbed: Tensor, leanings: Tensor) -> Tensor | None:
        """In a small catalogue, item offsets that depend on the state too."""
        return None if self.lean is None else self.lean(torch.cat([perturbed, 2 * leanings], 1))

    def forward(self, states: Tensor, leanings: Tensor, requests: Requests) -> Tensor:
        """The noise depends on the request alone, so that asking again gives nothing to average."""
        last = requests.last_items(1)[:, 0]
        keys = requests.tokens * 2_654_435_761 + requests.sizes * 40_503 + last * 69_069
        rows = torch.as_tensor(np.stack([keys % _DRAWS, keys // _DRAWS % _DRAWS]), device=states.device)
        draws = (self.draws[rows[0]] + self.draws[rows[1]]) * 0.5**0.5
        return self.perturb(self.whitened(states), leanings, draws) @ self.colour + self.centre

    def item_table(self, network: Network) -> Tensor:
        """The items' vectors over their offsets, so that one product gives the scores."""
        return torch.cat([network.item_vectors.T, -self.offsets])

    def scores(self, network: Network, table: Tensor, filtered: Tensor, leanings: Tensor) -> Tensor:
        scores = torch.addmm(network.item_bias, torch.cat([filtered, leanings], 1), table)
        if self.lean is not None:
            scores += self.lean(torch.cat([self.whitened(filtered), 2 * leanings], 1))
        return scores

    def head(self, network: Network, estimators: list[AttributeEstimator]) -> Head:
        """The finished filter, in place of the output layer."""
        table, leanings_of = self.item_table(network), joined(network, estimators)

        def apply(states: Tensor, requests: Requests) -> tuple[Tensor, Tensor]:
            leanings = leanings_of(requests)
            filtered = self(states, leanings, requests)
            return filtered, self.scores(network, table, filtered, leanings)

        return apply
