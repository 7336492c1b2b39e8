"""Lists with a gradient, and an adversary that reads them.

A list can reveal what its items, one by one, don't: that it was moved away from a taste.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from recaudit.fair.model.forward import batch_size, mask_seen
from recaudit.fair.model.histories import Requests
from recaudit.fair.model.mlp import mlp
from recaudit.fair.model.network import Network
from recaudit.fair.model.trained import Model

_SPARE, _NEAR = 86, 14
"""Beyond a list's length: the items that a filter may move into it, and those near enough for a gradient."""
_SOFTNESS = 0.15
_ORDER_WEIGHT = 0.1
_WIDTH, _OWN_RATE = 64, 3.0
_NEVER = -1e4


class Pools:
    """The best items of each request before the filter, with their chances of being the next."""

    def __init__(self, model: Model, requests: Requests, states: Tensor, length: int) -> None:
        network, size = model.network, batch_size(model.network)
        found = [
            mask_seen(model, network.scores(part), batch)
            .softmax(1)
            .nan_to_num(0)
            .topk(min(length + _SPARE, network.items))
            for batch, part in zip(requests.batches(size), torch.split(states, size), strict=True)
        ]
        self.chances, self.items = (torch.cat(part) for part in zip(*found, strict=True))
        self.length = min(length, network.items - 1)
        self.hit_rate = self.chances[:, :length].sum(1).mean()

    def lists(self, rows: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From the pools' new `scores`: the leading items, each one's weight in the list, and the loss.

        The weights are those of the real list, with the gradient of a softened one. The loss is the share of
        the expected hits that is lost, and a little for the change in the order.
        """
        chances, length = self.chances[rows], self.length
        scores = scores.masked_fill(chances == 0, _NEVER)
        leading, places = scores.topk(min(length + _NEAR, scores.shape[1]))

        def within(depth: int) -> Tensor:
            return ((leading - leading[:, depth - 1 : depth + 1].mean(1, keepdim=True)) / _SOFTNESS).sigmoid()

        ranks = torch.arange(leading.shape[1], device=scores.device)
        real = (ranks < length) * (1 - ranks / (2 * length))
        soft = 0.7 * within(length) + 0.3 * within(max(2 * length // 5, 1))
        hits = (within(length) * chances.gather(1, places)).sum(1).mean() / self.hit_rate
        order = functional.cross_entropy(scores, functional.normalize(chances, 1))
        listed = (real + soft - soft.detach()) * (leading > _NEVER)
        return self.items[rows].gather(1, places), listed, _ORDER_WEIGHT * order - hits


class ListAdversary(nn.Module):
    """Predicts leanings from a list's items. It knows the recommender's embeddings, and learns its own."""

    def __init__(self, network: Network, leanings: int) -> None:
        super().__init__()
        centred = network.item_vectors - network.item_vectors.mean(0)
        known = centred @ torch.linalg.eigh(centred.T @ centred)[1][:, -_WIDTH:]
        self.known = functional.pad(known / known.std(), (0, _WIDTH - known.shape[1]))
        self.own = nn.Parameter(torch.zeros_like(self.known))
        self.predict = mlp([_WIDTH, 128, 64, leanings]).to(network.device)

    def forward(self, items: Tensor, weights: Tensor) -> Tensor:
        table = self.known + _OWN_RATE * self.own
        summed = functional.embedding_bag(items, table, mode="sum", per_sample_weights=weights)
        predictions: Tensor = self.predict(summed / 4)
        return predictions
