"""Text ids to numbers: their positions in a list of known ids, and their checksums."""

import itertools
import zlib

import numpy as np
import polars as pl
from numpy.typing import NDArray

_BLOCK = 1 << 17


def checksums(ids: pl.Series) -> NDArray[np.int64]:
    """A 32-bit number for each id that says nothing of its place or its rank."""
    return np.fromiter(map(zlib.crc32, ids.cast(pl.Binary).to_list()), np.int64, len(ids))


class IdIndex:
    """Finds ids by their 64-bit hashes, a block at a time.

    With a million known ids a hash table waits on memory for one id after another, where array look-ups
    overlap their waits: this is several times faster than casting to an Enum. The known ids' hashes are
    distinct, and an unknown id is taken for a known one with a chance of about 1 in 10^18.
    """

    def __init__(self, known: pl.Series) -> None:
        distinct = known.n_unique()
        self._seed = next(seed for seed in itertools.count() if known.hash(seed).n_unique() == distinct)
        self._hashes = known.hash(self._seed).to_numpy()
        self._tables: list[NDArray[np.int32]] = []
        waiting = np.arange(len(known), dtype=np.int32)
        while len(waiting):  # ids that lose their slot to another go into a further, smaller table
            table = np.zeros(4 << len(waiting).bit_length(), np.int32)
            slots = _slots(self._hashes[waiting], len(self._tables), len(table))
            table[slots] = waiting
            waiting = waiting[table[slots] != waiting]
            self._tables.append(table)

    def positions(self, ids: pl.Series) -> NDArray[np.int32]:
        """The position of each of `ids`, or -1 for an unknown or null one."""
        found = np.empty(len(ids), np.int32)
        for start in range(0, len(ids), _BLOCK):
            hashes = ids.slice(start, _BLOCK).cast(pl.String).hash(self._seed).to_numpy()
            found[start : start + _BLOCK] = self._find(hashes, 0)
        return found

    def _find(self, hashes: NDArray[np.uint64], level: int) -> NDArray[np.int32]:
        if level == len(self._tables) or not len(hashes):
            return np.full(len(hashes), -1, np.int32)
        table = self._tables[level]
        found = table.take(_slots(hashes, level, len(table)))
        others = np.flatnonzero(self._hashes.take(found) != hashes)
        found[others] = self._find(hashes[others], level + 1)
        return found


def _slots(hashes: NDArray[np.uint64], level: int, size: int) -> NDArray[np.int64]:
    return (hashes.view(np.int64) >> (8 * level % 40)) & (size - 1)
