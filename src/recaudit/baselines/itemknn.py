"""Item-based nearest neighbours (Sarwar et al., 2001), with a shrunk cosine over implicit feedback."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from scipy import sparse

from recaudit.baselines.ranking import ItemToItem, blocks, product, top
from recaudit.baselines.registry import ItemKnnSettings
from recaudit.baselines.training import Float32s, Indices, Scorer, Training
from recaudit.jit import vector_kernel


def train(data: Training, settings: Sequence[ItemKnnSettings], seed: int) -> Iterator[Scorer]:
    """An item's score is its summed similarity to those of its k neighbours that the user has."""
    items, most = data.history.shape[1], max(setting.k for setting in settings)
    shrinks = {setting.shrink for setting in settings}
    with_shrink = nearest(data.history.T.tocsr(), np.arange(items, dtype=np.int32), most, shrinks)
    for shrink, group in itertools.groupby(settings, lambda setting: setting.shrink):
        found = with_shrink(shrink)
        for setting in group:
            neighbours, similarity = (table[:, : setting.k] for table in found)
            starts = np.arange(items + 1, dtype=np.int32) * neighbours.shape[1]
            links = sparse.csc_array((similarity.ravel(), neighbours.ravel(), starts), (items, items)).tocsr()
            links.eliminate_zeros()
            yield ItemToItem(data.history, links)


def nearest(
    matrix: sparse.csr_array, rows: Indices, k: int, shrinks: Iterable[float]
) -> Callable[[float], tuple[Indices, Float32s]]:
    """A look-up from each shrink to the k other rows most like each of `rows`, and their similarities.

    Overlaps are counted once for all shrinks, and once for equal rows, of which a long tail has many.
    """
    count, transposed = matrix.shape[0], matrix.T.tocsr()
    norms = np.sqrt(np.maximum(np.diff(matrix.indptr), 1), dtype=np.float32)
    hashes = matrix.astype(np.uint64) @ np.random.default_rng(0).bit_generator.random_raw(matrix.shape[1])
    _, firsts, copies = np.unique(hashes[rows], return_index=True, return_inverse=True)
    distinct = rows[firsts]
    shape = (len(distinct), min(k + 1, count))
    found = {shrink: (np.empty(shape, np.int32), np.empty(shape, np.float32)) for shrink in shrinks}
    for block in blocks(len(distinct), count, cells=2**18):
        overlaps = product(matrix, distinct[block], transposed)
        cosines = np.empty_like(overlaps)
        for shrink, (neighbours, similarity) in found.items():
            _cosines(overlaps, norms[distinct[block]], norms, np.float32(shrink), cosines)
            neighbours[block], similarity[block] = top(cosines, k + 1)
    return lambda shrink: _without_self(rows, found[shrink][0][copies], found[shrink][1][copies])


def _without_self(rows: Indices, neighbours: Indices, similarity: Float32s) -> tuple[Indices, Float32s]:
    """Drop each row from its own neighbours or, if identical rows pushed it out of them, drop the last."""
    own = neighbours == rows[:, None]
    own[:, -1] = True
    # It is nearly always at the front, so moving what precedes it is the least work.
    row, place = np.nonzero(np.arange(own.shape[1]) < own.argmax(axis=1)[:, None])
    for table in (neighbours, similarity):
        table[row, place + 1] = table[row, place]
    return neighbours[:, 1:], similarity[:, 1:]


@vector_kernel
def _cosines(
    overlaps: Float32s, row_norms: Float32s, norms: Float32s, shrink: np.float32, out: Float32s
) -> None:
    for r in range(len(overlaps)):
        norm = row_norms[r]
        for column in range(len(norms)):
            out[r, column] = overlaps[r, column] / (norm * norms[column] + shrink)
