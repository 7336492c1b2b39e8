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
    """For each shrink, the k rows most like each of `rows`, and their similarities. Overlaps are counted once."""
    count, transposed = matrix.shape[0], matrix.T.tocsr()
    norms = np.sqrt(np.maximum(np.diff(matrix.indptr), 1), dtype=np.float32)
    shape = (len(rows), min(k, count))
    found = [(np.empty(shape, np.int32), np.empty(shape, np.float32)) for _ in shrinks]
    for block in blocks(len(rows), count, cells=2**17):
        overlaps = product(matrix, rows[block], transposed)
        cosines = np.empty_like(overlaps)
        for shrink, (neighbours, similarity) in zip(shrinks, found, strict=True):
            _cosines(overlaps, rows[block], norms, np.float32(shrink), cosines)
            neighbours[block], similarity[block] = top(cosines, k)
    return found


@kernel
def _cosines(overlaps: Floats, rows: Indices, norms: Floats, shrink: np.float32, out: Floats) -> None:
    for r in range(len(rows)):
        norm = norms[rows[r]]
        for column in range(len(norms)):
            out[r, column] = overlaps[r, column] / (norm * norms[column] + shrink)
        out[r, rows[r]] = 0
