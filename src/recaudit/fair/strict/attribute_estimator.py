"""Estimating an attribute from a history, since serving never reads the attribute itself."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn
from torch.nn import functional

from recaudit.fair.model.attributes import Attribute
from recaudit.fair.model.histories import MISSING, Requests
from recaudit.fair.model.network import Network
from recaudit.fair.model.trained import Model

FOLDS = 8
"""Cross-fitting: a user's regression never saw their own value, so known and new users are treated alike."""
_RECENCY = 0.9 ** np.arange(20, dtype=np.float32)
_FACTORS = 256
_INVERSE_PENALTIES = (1, 3, 10, 30, 100, 1000)


@dataclass(frozen=True)
class ItemBags:
    """Histories as two weighted sums of rows of an item table: all their items, and the latest."""

    folds: Tensor
    items: Tensor
    starts: Tensor
    scale: Tensor
    latest: Tensor
    recency: Tensor

    @classmethod
    def of(cls, network: Network, requests: Requests, by_fold: bool = True) -> "ItemBags":
        """With `by_fold`, the table has a block of rows for each fold."""
        folds, sizes = requests.tokens % FOLDS, requests.sizes
        block = folds * network.items * by_fold
        latest = requests.last_items(len(_RECENCY))
        recency = _RECENCY * (latest != MISSING)
        arrays = (
            folds,
            requests.past[1] + np.repeat(block, sizes),
            np.cumsum(sizes) - sizes,
            np.maximum(sizes, 1).astype(np.float32)[:, None] ** -0.5,
            latest.clip(0) + block[:, None],
            recency / recency.sum(1, keepdims=True).clip(1),
        )
        return cls(*map(network.tensor, arrays))

    def sums(self, overall: Tensor, recent: Tensor) -> tuple[Tensor, Tensor]:
        return (
            functional.embedding_bag(self.items, overall, self.starts, mode="sum") * self.scale,
            functional.embedding_bag(self.latest, recent, mode="sum", per_sample_weights=self.recency),
        )


class AttributeEstimator(nn.Module):
    """Logistic regressions from a history to an attribute, one a fold, as weights for each item."""

    def __init__(self, items: int, classes: int) -> None:
        super().__init__()
        self.overall = nn.Buffer(torch.zeros(FOLDS * items, classes))
        self.recent = nn.Buffer(torch.zeros(FOLDS * items, classes))
        self.intercepts = nn.Buffer(torch.zeros(FOLDS, classes))
        self.shares = nn.Buffer(torch.ones(classes))

    def probabilities(self, bags: ItemBags) -> Tensor:
        overall, recent = bags.sums(self.overall, self.recent)
        return (overall + recent + self.intercepts[bags.folds]).softmax(1)


def joined(network: Network, estimators: list[AttributeEstimator]) -> Callable[[Requests], Tensor]:
    """From histories to their leanings, (P(value | history) − P(value)) / √P(value), for all the values.

    Whatever is computed from the history and is independent of these, is independent of the attributes, as
    far as the estimates are right.
    """
    overall, recent, intercepts, shares = (
        torch.cat([getattr(estimator, name) for estimator in estimators], -1)
        for name in ("overall", "recent", "intercepts", "shares")
    )
    classes = [len(estimator.shares) for estimator in estimators]

    def leanings(requests: Requests) -> Tensor:
        bags = ItemBags.of(network, requests)
        logits = torch.add(*bags.sums(overall, recent)) + intercepts[bags.folds]
        chances = torch.cat([part.softmax(1) for part in torch.split(logits, classes, 1)], 1)
        return (chances - shares) * shares.rsqrt()

    return leanings


def fit_estimator(model: Model, attribute: Attribute) -> AttributeEstimator:
    network = model.network
    requests = model.histories.before("valid").at_end(attribute.fit)
    bags, unused = ItemBags.of(network, requests, by_fold=False), network.item_vectors[:, :1]
    tables = [_item_factors(model), network.item_vectors, network.item_vectors]
    blocks = [
        *(bags.sums(table, unused)[0] for table in tables[:2]),
        bags.sums(unused, tables[2])[1],
    ]
    # Most of the signal is in which items a user has; the model's item embeddings refine it.
    scales = [
        w / (float(b.var(0).sum().sqrt()) + 1e-6) for w, b in zip((0.9, 0.4, 0.25), blocks, strict=True)
    ]
    features = torch.cat([block * scale for block, scale in zip(blocks, scales, strict=True)], 1)
    factors, embeddings, recent = (table * scale for table, scale in zip(tables, scales, strict=True))
    overall, centre = torch.cat([factors, embeddings], 1), features.mean(0)

    estimator = AttributeEstimator(network.items, len(attribute.values)).to(network.device)
    centred, labels = (features - centre).cpu().numpy(), attribute.labels[attribute.fit]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = _regressions(centred, labels, attribute.fit % FOLDS, len(attribute.values))
    for fold, (slopes, intercept) in enumerate(fitted):
        weights, rows = network.tensor(slopes), slice(fold * network.items, (fold + 1) * network.items)
        estimator.overall[rows] = overall @ weights[: overall.shape[1]]
        estimator.recent[rows] = recent @ weights[overall.shape[1] :]
        estimator.intercepts[fold] = network.tensor(intercept) - centre @ weights
    estimator.shares.copy_(estimator.probabilities(ItemBags.of(network, requests)).mean(0))
    return estimator


def _item_factors(model: Model) -> Tensor:
    """Items × the leading singular vectors of the histories, with rare items weighted up."""
    had = (model.histories.before("valid").first_seen > 0).astype(np.float32)
    rarity = (had.sum(0) + 10) ** -0.25
    weighted = sparse.csr_array(had * rarity * had.sum(1).clip(1)[:, None] ** -0.5)
    directions = randomized_svd(weighted, min(_FACTORS, *had.shape), n_iter=2, random_state=0)[2]
    return model.network.tensor(np.ascontiguousarray((directions * rarity).T, np.float32))


def _regressions(features: Any, labels: Any, folds: Any, classes: int) -> list[tuple[Any, Any]]:
    """Each fold's slopes and intercepts, learned from the others, with the penalty that predicts best."""

    def fitted(inverse_penalty: float, rows: Any) -> tuple[Any, Any]:
        # One blank example a value, so that a value missing from these rows still has its column.
        inputs = np.vstack([features[rows], np.zeros((classes, features.shape[1]), np.float32)])
        found = LogisticRegression(C=inverse_penalty, max_iter=60)
        found.fit(inputs, np.r_[labels[rows], np.arange(classes)])
        both = np.column_stack([found.coef_, found.intercept_]).astype(np.float32)
        both = np.vstack([np.zeros_like(both), both]) if classes == 2 else both
        return both[:, :-1].T, both[:, -1]

    def log_loss(inverse_penalty: float) -> float:
        held = np.arange(len(labels)) % 4 == 0
        slopes, intercepts = fitted(inverse_penalty, ~held)
        scores = torch.tensor(features[held] @ slopes + intercepts)
        return float(functional.cross_entropy(scores, torch.tensor(labels[held])))

    best = min(_INVERSE_PENALTIES, key=log_loss)
    return [fitted(best, folds != fold) for fold in range(FOLDS)]
