"""Scores to top lists, a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recaudit.baselines.jit import kernel
from recaudit.baselines.training import Floats, Indices, Scorer, Training

BLOCK_CELLS = 2**20


def blocks(rows: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Runs of rows that hold about `cells` values each."""
    step = max(1, cells // width)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def product(left: sparse.csr_array, rows: Indices, right: sparse.csr_array) -> Floats:
    """`left[rows] @ right`, dense."""
    out = np.zeros((len(rows), right.shape[1]), np.float32)
    _add_product(rows, *_arrays(left), *_arrays(right), out)
    return out


def _arrays(matrix: sparse.csr_array) -> tuple[NDArray[np.uint32], NDArray[np.uint32], Floats]:
    # Unsigned indices spare the compiled loops a test for negative ones.
    indptr, indices = (
        a.astype(np.int32, copy=False).view(np.uint32) for a in (matrix.indptr, matrix.indices)
    )
    return indptr, indices, matrix.data


@kernel
def _add_product(
    rows: Indices,
    starts: NDArray[np.uint32],
    middles: NDArray[np.uint32],
    weights: Floats,
    right_starts: NDArray[np.uint32],
    columns: NDArray[np.uint32],
    values: Floats,
    out: Floats,
) -> None:
    for r in range(len(rows)):
        row = out[r]
        for a in range(starts[rows[r]], starts[rows[r] + 1]):
            weight, middle = weights[a], middles[a]
            for b in range(right_starts[middle], right_starts[middle + 1]):
                row[columns[b]] += weight * values[b]


@dataclass(frozen=True)
class ItemToItem:
    """Scores are a user's weighted history times a sparse matrix of links between items."""

    history: sparse.csr_array
    links: sparse.csr_array

    def __call__(self, users: Indices) -> Floats:
        return product(self.history, users, self.links)


@dataclass(frozen=True)
class Factors:
    """Scores are inner products of a user's and an item's vector."""

    users: Floats
    items: Floats

    def __call__(self, users: Indices) -> Floats:
        return self.users[users] @ self.items.T

    @property
    def finite(self) -> bool:
        """False once training has diverged."""
        return all(abs(table).max() < 1e15 for table in (self.users, self.items))


def top(scores: Floats, n: int) -> tuple[Indices, Floats]:
    """The columns and values of each row's `n` highest scores, in order. Ties go to the earlier column."""
    n = min(n, scores.shape[1])
    keys = np.empty((len(scores), n), np.int64)
    _collect(scores, np.partition(scores, -n, axis=1)[:, -n].copy(), keys)
    keys.sort(axis=1)
    columns = keys.astype(np.int32)
    return columns, np.take_along_axis(scores, columns, axis=1)


@kernel
def _collect(scores: Floats, lowest: Floats, keys: NDArray[np.int64]) -> None:
    """Fill each row of `keys` with integers that sort by falling score, then by column."""
    n = keys.shape[1]
    for r in range(len(scores)):
        row, bound = scores[r], lowest[r]
        above, tied = 0, n
        for column in range(len(row)):
            # Ties fill the row from its end, so that higher scores overwrite the latest of them.
            if row[column] > bound:
                place = above
                above += 1
            elif tied > above and row[column] == bound:
                tied -= 1
                place = tied
            else:
                continue
            bits = np.int64(np.float32(row[column]).view(np.int32))
            keys[r, place] = ((-bits if bits >= 0 else bits & 0x7FFFFFFF) << 32) | column


def best_unseen(
    scorer: Scorer, users: Indices, seen: sparse.csr_array | None, n: int, width: int
) -> tuple[Indices, Floats]:
    """Each user's top `n` of the first `width` items. `seen` has a row for each; its items score -inf."""
    items = np.empty((len(users), min(n, width)), np.int32)
    values = np.empty(items.shape, np.float32)
    for block in blocks(len(users), width):
        scores = scorer(users[block])
        if seen is not None:
            starts = seen.indptr[block.start : block.stop + 1]
            rows = np.repeat(np.arange(len(scores)), np.diff(starts))
            scores[rows, seen.indices[starts[0] : starts[-1]]] = -np.inf
        items[block], values[block] = top(scores, n)
    return items, values


def validation_ndcg(scorer: Scorer, data: Training, k: int) -> float:
    """NDCG@k on the validation part by the standard protocol, with only train items excluded."""
    seen = None if data.repeat_consumption else data.history[data.judges]
    items, values = best_unseen(scorer, data.judges, seen, k, data.history.shape[1])
    hits = data.relevant[np.repeat(data.judges, items.shape[1]), items.ravel()].reshape(items.shape)
    counts = np.minimum(np.diff(data.relevant.indptr)[data.judges], k)
    discounts = 1 / np.log2(np.arange(max(counts.max(), items.shape[1])) + 2)
    gains = (hits * (values > -np.inf) * discounts[: items.shape[1]]).sum(axis=1)
    return float(np.mean(gains / np.cumsum(discounts)[counts - 1]))
