"""An adversary that sees which items a list leaves out, for small catalogues."""

import torch
from torch import Tensor

from recaudit.fair.model.forward import mask_seen
from recaudit.fair.model.histories import Requests
from recaudit.fair.model.mlp import mlp
from recaudit.fair.model.trained import Model

_DEPTHS = (0.1, 0.3, 0.6, 1)
"""As shares of a list's length."""
_SOFTNESS = 0.5


class GapAdversary(torch.nn.Module):
    """Predicts leanings from the lists that a batch of scores gives.

    In a small catalogue, the items that a list leaves out show what its user has already had. That is not
    in the decoder state, and equal exposure doesn't hide it.
    """

    def __init__(self, model: Model, requests: Requests, leanings: int, length: int) -> None:
        super().__init__()
        items = model.network.items
        self.barred = (
            mask_seen(model, torch.zeros(len(requests), items, device=model.network.device), requests) < 0
        )
        self.depths = (torch.tensor(_DEPTHS) * length).round().long().clamp(1, items - 1)
        self.predict = mlp([items, 128, 64, leanings])

    def forward(self, scores: Tensor, rows: Tensor) -> Tensor:
        """A straight-through estimator: it reads the real lists, with the gradient of softened ones."""
        barred = self.barred[rows]
        scores = scores.masked_fill(barred, -1e4)
        ranked = scores.topk(int(self.depths.max()) + 1).values
        margins = scores[:, None] - (ranked[:, self.depths - 1, None] + ranked[:, self.depths, None]) / 2
        soft = (margins / _SOFTNESS).sigmoid()
        listed = ((margins > 0).float() + soft - soft.detach()).mean(1)
        predictions: Tensor = self.predict(2 * listed.masked_fill(barred, 0))
        return predictions
