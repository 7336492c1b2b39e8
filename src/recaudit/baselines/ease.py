"""EASE (Steck, 2019): B = I - P / diag(P), where P is the inverse of XᵀX + λI. Scores are XB."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from recaudit.baselines.ranking import blocks, product
from recaudit.baselines.registry import EaseSettings
from recaudit.baselines.training import Float32s, Indices, Scorer, Training


def train(data: Training, settings: Sequence[EaseSettings], seed: int) -> Iterator[Scorer]:
    """Invert over users or over items, whichever are fewer. One Gram matrix serves every setting."""
    history = data.history
    over_users = history.shape[0] < history.shape[1]
    side = history if over_users else history.T.tocsr()
    gram = product(side, np.arange(side.shape[0], dtype=np.int32), side.T.tocsr())
    solve = _over_users if over_users else _over_items
    for setting in settings:
        yield solve(history, _inverse(gram, setting.l2), setting.l2)


def _inverse(gram: Float32s, l2: float) -> NDArray[np.float64]:
    matrix = gram.astype(np.float64)
    matrix.flat[:: len(matrix) + 1] += l2
    factor, _ = lapack.dpotrf(matrix.T, overwrite_a=True)
    inverse: NDArray[np.float64] = lapack.dpotri(factor, overwrite_c=True)[0].T
    # LAPACK fills one triangle; mirroring it in blocks needs no second matrix.
    for block in blocks(len(inverse), len(inverse)):
        inverse[block, block] += np.tril(inverse[block, block], -1).T
        inverse[block, block.stop :] = inverse[block.stop :, block].T
    return inverse


@dataclass(frozen=True)
class _OverItems:
    history: sparse.csr_array
    weights: Float32s

    def __call__(self, users: Indices) -> Float32s:
        scores: Float32s = self.history[users] @ self.weights
        return scores

    def reading(self, data: Training) -> Scorer:
        return replace(self, history=data.history_of(len(self.weights)))


def _over_items(history: sparse.csr_array, inverse: NDArray[np.float64], l2: float) -> Scorer:
    inverse /= -inverse.diagonal()
    np.fill_diagonal(inverse, 0)
    return _OverItems(history, inverse.astype(np.float32))


@dataclass(frozen=True)
class _OverUsers:
    """By Woodbury's identity, with K the inverse of XXᵀ + λI: λP = I - XᵀKX, and so XP = KX."""

    history: sparse.csr_array
    by_item: sparse.csr_array
    inverse: NDArray[np.float64]
    diagonal: NDArray[np.float64]
    l2: float

    def __call__(self, users: Indices) -> Float32s:
        residuals = (self.by_item @ self.inverse[users].T).T / self.diagonal
        return np.ascontiguousarray(self.history[users] - residuals, np.float32)

    def reading(self, data: Training) -> Scorer:
        history = data.history_of(len(self.diagonal))

        def scores(users: Indices) -> Float32s:
            own = history[users]
            explained = (self.by_item @ (own @ self.by_item @ self.inverse).T).T
            return np.ascontiguousarray(own - (own - explained) / (self.l2 * self.diagonal), np.float32)

        return scores


def _over_users(history: sparse.csr_array, inverse: NDArray[np.float64], l2: float) -> Scorer:
    by_item = history.T.tocsr().astype(np.float64)
    explained = [
        by_item[block].multiply(by_item[block] @ inverse).sum(axis=1) for block in blocks(*by_item.shape)
    ]
    return _OverUsers(history, by_item, inverse, (1 - np.concatenate(explained)) / l2, l2)
