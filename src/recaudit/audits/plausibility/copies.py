"""Test rows that are copies of earlier rows. Only data with repeat consumption keeps such rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.data import Part, Split
from recaudit.stats.arrays import column_sums, divide, row_sums

_FEWEST = 10
_SHARE = 0.05
_FEWEST_ITEMS = 5


@dataclass(frozen=True)
class Copies:
    """So many of the test part's rows or, for the sign "same histories", of its users."""

    sign: Literal["same times", "nothing new", "same histories"]
    count: int
    total: int


def copied_test(split: Split) -> Copies | None:
    """What shows that the test part overlaps the others by more than repeat consumption explains."""
    if not split.repeat_consumption:
        return None
    earlier, test = _counts(split, "train", "valid"), _counts(split, "test")
    return _same_times(split) or _nothing_new(earlier, test) or _same_histories(earlier, test)


def _counts(split: Split, *parts: Part) -> sparse.csr_array:
    rows, columns = (np.concatenate(side) for side in zip(*map(split.pairs, parts), strict=True))
    shape = (len(split.user_ids), len(split.item_ids))
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def _same_times(split: Split) -> Copies | None:
    """One user, item and time in both. Coarse times bring that about within a part as often."""
    parts = [part for part in (split.train, split.valid, split.test) if part.height]
    if any("timestamp" not in part for part in parts):
        return None
    columns = "user_id", "item_id", pl.col("timestamp").cast(pl.Float64)
    *others, test = (part.select(columns).drop_nulls() for part in parts)
    earlier = pl.concat([test.clear(), *others])
    if earlier["timestamp"].n_unique() < _FEWEST:
        return None
    known = earlier.hash_rows()
    count, twins = (
        int(test.hash_rows().is_in(known.implode()).sum()),
        int(known.is_duplicated().sum()) / len(known),
    )
    found = count >= max(_FEWEST, (_SHARE + 2 * twins) * test.height)
    return Copies("same times", count, test.height) if found else None


def _nothing_new(earlier: sparse.csr_array, test: sparse.csr_array) -> Copies | None:
    """Next to no test row is new to its user, though their history and the catalogue both promise many.

    The share of a history's rows that occur once estimates the chance that the next is new (Good, 1953).
    """
    rows, popularity = test.sum(axis=1), column_sums(earlier)
    once = divide(row_sums(earlier, (earlier.data == 1).astype(np.float64)), earlier.sum(axis=1))
    untried = 1 - earlier.sign() @ popularity / max(popularity.sum(), 1)
    expected = rows @ np.minimum(once, untried)
    total, old = int(rows.sum()), int(test.multiply(earlier.sign()).sum())
    found = expected >= _FEWEST and total - old <= expected / 100
    return Copies("nothing new", old, total) if found else None


def _same_histories(earlier: sparse.csr_array, test: sparse.csr_array) -> Copies | None:
    """Users whose test rows are their history over again, in a catalogue with room to differ."""
    items, popularity = np.diff(test.indptr), column_sums(earlier)
    roomy = earlier.sign() @ popularity <= popularity.sum() / 2
    same = (np.diff((earlier != test).indptr) == 0) & (items >= _FEWEST_ITEMS) & roomy
    count, total = int(same.sum()), int(np.count_nonzero(items))
    return Copies("same histories", count, total) if count >= max(3, _SHARE * total) else None
