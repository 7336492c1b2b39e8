"""Scores to top lists, a block of rows at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recaudit.baselines.training import Float32s, Indices, Scorer, Training
from recaudit.jit import vector_kernel
from recaudit.metrics import ndcg

Int64s = NDArray[np.int64]

BLOCK_CELLS = 2**20


def blocks(rows: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Runs of rows that hold about `cells` values each."""
    step = max(1, cells // width)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def product(left: sparse.csr_array, rows: Indices, right: sparse.csr_array) -> Float32s:
    """`left[rows] @ right`, dense."""
    out = np.zeros((len(rows), right.shape[1]), np.float32)
    _add_product(rows, *_arrays(left), *_arrays(right), out)
    return out


def _arrays(matrix: sparse.csr_array) -> tuple[NDArray[np.uint32], NDArray[np.uint32], Float32s]:
    # The matrix keeps the narrow indices for the next block. Unsigned ones spare numba a test for negatives.
    matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    matrix.indices = matrix.indices.astype(np.int32, copy=False)
    return matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data


@vector_kernel
def _add_product(
    rows: Indices,
    starts: NDArray[np.uint32],
    middles: NDArray[np.uint32],
    weights: Float32s,
    right_starts: NDArray[np.uint32],
    columns: NDArray[np.uint32],
    values: Float32s,
    out: Float32s,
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
    weigh: Callable[[Training, int], sparse.csr_array] = Training.history_of
    """What makes `history`, given the number of items."""

    def __call__(self, users: Indices) -> Float32s:
        return product(self.history, users, self.links)

    def reading(self, data: Training) -> Scorer:
        return replace(self, history=self.weigh(data, self.links.shape[0]))


@dataclass(frozen=True)
class Factors:
    """Scores are inner products of a user's and an item's vector."""

    users: Float32s
    items: Float32s

    def __call__(self, users: Indices) -> Float32s:
        return self.users[users] @ self.items.T

    @property
    def finite(self) -> bool:
        """False once training has diverged."""
        return all(-1e15 < table.min() <= table.max() < 1e15 for table in (self.users, self.items))


def top(scores: Float32s, n: int) -> tuple[Indices, Float32s]:
    """The columns and values of each row's `n` highest scores, in order. Ties go to the earlier column."""
    rows, width = scores.shape
    n = min(n, width)
    keys, maxima = np.empty((rows, n), np.int64), np.empty(math.isqrt(n * width), np.int32)
    _select(scores.view(np.int32), keys, maxima, *np.empty((2, width + 1), np.int64))
    keys.sort(axis=1)
    columns = ~keys[:, ::-1].astype(np.int32)
    return columns, np.take_along_axis(scores, columns, axis=1)


@vector_kernel
def _select(bits: Indices, keys: Int64s, maxima: Indices, groups: Int64s, found: Int64s) -> None:
    """Fill `keys` with each row's best, as integers: the score in the high half, the inverted column below.

    Columns are dealt into groups. The nth highest of the groups' maxima is a floor for the answer, so after
    one vectorised pass only about n groups need to be read again.
    """
    n, width, size = keys.shape[1], bits.shape[1], len(maxima)
    for r in range(len(bits)):
        row = bits[r]
        for g in range(size):
            maxima[g] = _ordinal(row[g])
        for start in range(size, width, size):
            chunk = row[start : start + size]
            for g in range(len(chunk)):
                value = _ordinal(chunk[g])
                maxima[g] = value if value > maxima[g] else maxima[g]
        for g in range(size):
            found[g] = maxima[g]
        floor = _threshold(found, size, n)
        live = 0
        for g in range(size):
            groups[live] = g
            live += maxima[g] >= floor

        count = ties = 0
        for start in range(0, width, size):
            for g in range(live):
                column = start + groups[g]
                if column < width:
                    score = _ordinal(row[column])
                    ties += score == floor
                    found[count] = (np.int64(score) << 32) | (0xFFFFFFFF - column)
                    count += (score > floor) | ((score == floor) & (ties <= n))
        floor = _threshold(found, count, n)
        kept = 0
        for c in range(count):
            found[kept] = found[c]
            kept += found[c] >= floor
        for c in range(n):
            keys[r, c] = found[c]


@vector_kernel
def _ordinal(bits: np.int32) -> np.int32:
    """An integer that orders as the float with these bits does."""
    return bits if bits >= 0 else np.int32(-(bits & 0x7FFFFFFF))


@vector_kernel
def _threshold(values: Int64s, count: int, n: int) -> int:
    """By bisection, a value that n of the first `count` reach, and more only where the nth is tied."""
    low = high = values[0]
    for i in range(count):
        low = values[i] if values[i] < low else low
        high = values[i] if values[i] > high else high
    while low < high:
        middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
        reached = 0
        for i in range(count):
            reached += values[i] >= middle
        if reached == n:
            low = high = middle
        elif reached > n:
            low = middle
        else:
            high = middle - 1
    return int(low)


def best_unseen(
    scorer: Scorer, users: Indices, seen: sparse.csr_array | None, n: int, width: int
) -> tuple[Indices, Float32s]:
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
    seen = None if data.repeat_consumption else data.history[data.valid_users]
    items, values = best_unseen(scorer, data.valid_users, seen, k, scorer(data.valid_users[:1]).shape[1])
    lists = np.full((len(items), min(k, data.catalog)), -1, np.int32)
    lists[:, : items.shape[1]] = np.where(values > -np.inf, items, -1)
    return ndcg(lists, data.relevant[data.valid_users])
