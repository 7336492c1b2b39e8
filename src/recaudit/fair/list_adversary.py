"""An adversary that reads the lists themselves, for small catalogues."""

import torch
from torch import Tensor

from recaudit.fair.answering import unseen
from recaudit.fair.histories import Moments
from recaudit.fair.model import Model
from recaudit.fair.perceptrons import perceptron

_DEPTHS = (1, 3, 6, 10)
_SOFTNESS = 0.5


class ListAdversary(torch.nn.Module):
    """Guesses leanings from the lists that a batch of scores gives.

    Where users have had much of what suits them, the gaps in a list tell what they have had. The
    decoder state doesn't show that, and equal exposure doesn't hide it.
    """

    def __init__(self, model: Model, moments: Moments, leanings: int) -> None:
        super().__init__()
        items = model.network.items
        self.barred = (
            unseen(model, torch.zeros(len(moments), items, device=model.network.device), moments) < 0
        )
        self.depths = torch.tensor(_DEPTHS).clamp(max=items - 1)
        self.guess = perceptron([items, 128, 64, leanings])

    def forward(self, scores: Tensor, rows: Tensor) -> Tensor:
        """Reads the real lists, but passes back the gradient of softened ones."""
        barred = self.barred[rows]
        scores = scores.masked_fill(barred, -1e4)
        ranked = scores.topk(int(self.depths.max()) + 1).values
        margins = scores[:, None] - (ranked[:, self.depths - 1, None] + ranked[:, self.depths, None]) / 2
        soft = (margins / _SOFTNESS).sigmoid()
        listed = ((margins > 0).float() + soft - soft.detach()).mean(1)
        guesses: Tensor = self.guess(2 * listed.masked_fill(barred, 0))
        return guesses
