"""Lists whose mix of genres, popularity or years is the user's own (Steck, 2018)."""

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.data import codes
from recaudit.errors import InputError
from recaudit.rerank.config import Trait
from recaudit.rerank.pool import Floats, Ints, Pool

_METRICS = {
    "genres": "genre_miscalibration",
    "popularity": "popularity_miscalibration",
    "years": "year_miscalibration",
}
_RESTART_WORK = 10_000_000  # swaps tried from fresh starts, over all users: about a tenth of a second
_MOST_RESTARTS = 300


def classes_of(catalog: pl.DataFrame, popularity: Floats, by: Trait) -> sparse.csr_array:
    """Items × classes, each row adding up to 1. Items of which nothing is known share the last class."""
    if by == "genres":
        labels = catalog["genres"]
    elif by == "years":
        labels = (catalog["year"] // 10).cast(pl.String)
    elif by == "popularity":
        # The head and the tail each have a fifth of all interactions (Abdollahpouri et al., 2021).
        levels, level_of, items = np.unique(popularity, return_inverse=True, return_counts=True)
        below = (np.cumsum(levels * items) - levels * items / 2) / max(popularity.sum(), 1)
        labels = pl.Series(np.digitize(below, [0.2, 0.8])[level_of]).cast(pl.String)
    else:
        raise InputError(f'can\'t calibrate {by!r}: choose "genres", "popularity" or "years"')
    pairs = pl.DataFrame({"label": labels}).with_row_index("item")
    if by == "genres":
        pairs = pairs.explode("label", empty_as_null=True)
    names = pairs["label"].drop_nulls().unique().sort()
    if names.is_empty():
        raise InputError(f'the catalogue has no {by} to calibrate: add them, or calibrate "popularity"')
    rows, columns = pairs["item"].to_numpy().astype(np.int64), codes(pairs["label"], names) % (len(names) + 1)
    return sparse.csr_array((1 / np.bincount(rows)[rows], (rows, columns)), (catalog.height, len(names) + 1))


class Calibration:
    """For each user: utility + strength × k × the overlap of the list's mix and the history's.

    The overlap is 1 less the total variation distance, which is what the audit reports.
    """

    rungs = 21

    def __init__(self, pool: Pool, classes: sparse.csr_array, history: sparse.csr_array, by: Trait) -> None:
        """`history` has a row for each of the pool's users."""
        self.pool = pool
        self.metric = _METRICS[by]
        self._classes = classes
        mix = sparse.csr_array(history @ classes)
        self._totals = np.asarray(mix.sum(axis=1))
        self._mix = sparse.csr_array(sparse.diags_array(1 / np.maximum(self._totals, 1e-12)) @ mix)

    def improve(self, choice: Ints, strength: float, restarts: int = 0) -> Ints:
        from recaudit.rerank.swaps import calibrate

        pool, choice = self.pool, choice.copy()
        classes, mix = (
            (rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data)
            for rows in (self._classes, self._mix)
        )
        width = self._classes.shape[1]
        calibrate(pool.starts, pool.utility, pool.items, choice, classes, mix, width, strength, restarts)
        return choice

    def finish(self, choice: Ints, strength: float) -> Ints:
        restarts = _RESTART_WORK // max(len(self.pool.items) * self.pool.k, 1)
        return self.improve(choice, strength, min(restarts, _MOST_RESTARTS))

    def value(self, choice: Ints) -> float:
        users, slots = np.nonzero(choice >= 0)
        sizes = np.bincount(users, minlength=len(choice))
        shape = (len(choice), self._classes.shape[0])
        shown = sparse.csr_array((1 / sizes[users], (users, self.pool.items[choice[users, slots]])), shape)
        distance = abs(shown @ self._classes - self._mix).sum(axis=1) / 2
        judged = (sizes > 0) & (self._totals > 0)
        return float(distance[judged].mean()) if judged.any() else float("nan")
