"""Item-based nearest neighbours (Sarwar et al., 2001), with a shrunk cosine over implicit feedback."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from recaudit.baselines.jit import kernel
from recaudit.baselines.ranking import ItemToItem, blocks, product, top
from recaudit.baselines.registry import ItemKnnSettings
from recaudit.baselines.training import Floats, Indices, Scorer, Training


def train(data: Training, settings: Sequence[ItemKnnSettings], seed: int) -> Iterator[Scorer]:
    """An item's score is its summed similarity to those of its k neighbours that the user has."""
    items = data.history.shape[1]
    shrinks = list(dict.fromkeys(setting.shrink for setting in settings))
    found = nearest(
        data.history.T.tocsr(), np.arange(items, dtype=np.int32), max(s.k for s in settings), shrinks
    )
    for setting in settings:
        neighbours, similarity = (array[:, : setting.k] for array in found[shrinks.index(setting.shrink)])
        starts = np.arange(items + 1, dtype=np.int32) * neighbours.shape[1]
        links = sparse.csc_array(
            (similarity.ravel(), neighbours.ravel(), starts), shape=(items, items)
        ).tocsr()
        links.eliminate_zeros()
        yield ItemToItem(data.history, links)


def nearest(
    matrix: sparse.csr_array, rows: Indices, k: int, shrinks: Sequence[float]
) -> list[tuple[Indices, Floats]]:
    """For each shrink, the k other rows most like each of `rows`, and their similarities.

    Overlaps are counted once for all shrinks, and once for equal rows, of which a long tail has many.
    """
    count, transposed = matrix.shape[0], matrix.T.tocsr()
    norms = np.sqrt(np.maximum(np.diff(matrix.indptr), 1), dtype=np.float32)
    hashes = matrix.astype(np.uint64) @ np.random.default_rng(0).bit_generator.random_raw(matrix.shape[1])
    _, firsts, copies = np.unique(hashes[rows], return_index=True, return_inverse=True)
    distinct = rows[firsts]
    shape = (len(distinct), min(k + 1, count))
    found = [(np.empty(shape, np.int32), np.empty(shape, np.float32)) for _ in shrinks]
    for block in blocks(len(distinct), count, cells=2**18):
        overlaps = product(matrix, distinct[block], transposed)
        cosines = np.empty_like(overlaps)
        for shrink, (neighbours, similarity) in zip(shrinks, found, strict=True):
            _cosines(overlaps, norms[distinct[block]], norms, np.float32(shrink), cosines)
            neighbours[block], similarity[block] = top(cosines, k + 1)
    return [_without_self(rows, neighbours[copies], similarity[copies]) for neighbours, similarity in found]


def _without_self(rows: Indices, neighbours: Indices, similarity: Floats) -> tuple[Indices, Floats]:
    others = neighbours != rows[:, None]
    others[:, -1] &= ~others.all(axis=1)
    shape = (len(rows), neighbours.shape[1] - 1)
    return neighbours[others].reshape(shape), similarity[others].reshape(shape)


@kernel
def _cosines(overlaps: Floats, row_norms: Floats, norms: Floats, shrink: np.float32, out: Floats) -> None:
    for r in range(len(overlaps)):
        norm = row_norms[r]
        for column in range(len(norms)):
            out[r, column] = overlaps[r, column] / (norm * norms[column] + shrink)
