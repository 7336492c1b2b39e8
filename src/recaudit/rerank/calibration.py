"""Lists whose mix of genres, popularity or years is the user's own (Steck, 2018)."""

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.errors import InputError
from recaudit.metrics.calibration import MISCALIBRATION, Trait, item_classes, miscalibration
from recaudit.rerank.candidates import CandidatePool
from recaudit.stats.arrays import Floats, Ints, row_shares

_RESTART_WORK = 10_000_000  # swaps tried from fresh starts, over all users: about a tenth of a second
_MOST_RESTARTS = 300


def classes_of(catalog: pl.DataFrame, popularity: Floats, by: Trait) -> sparse.csr_array:
    """The metric's `item_classes`, or `InputError` if there are none."""
    if by not in MISCALIBRATION:
        raise InputError(f'can\'t calibrate {by!r}: choose "genres", "popularity" or "years"')
    classes = item_classes(catalog, popularity, by)
    if not classes.nnz:
        raise InputError(f'the catalogue has no {by} to calibrate: add them, or calibrate "popularity"')
    return classes


class Calibration:
    """For each user: utility + strength × k × the overlap of the list's mix and the history's.

    The overlap is 1 less the total variation distance. The audit's metric leaves out the items that have no
    class, so a list could improve it by filling up with those. In the search they are a class of their own.
    """

    steps = 21

    def __init__(
        self, pool: CandidatePool, classes: sparse.csr_array, history: sparse.csr_array, by: Trait
    ) -> None:
        """`history` has a row for each of the pool's users."""
        self.pool = pool
        self.metric = MISCALIBRATION[by]
        self._known, self._own = classes, row_shares(history @ classes)
        unknown = sparse.csr_array(np.diff(classes.indptr)[:, None] == 0, dtype=np.float64)
        self._classes = sparse.csr_array(sparse.hstack([classes, unknown])).sorted_indices()
        self._mix = row_shares(history @ self._classes)

    def improve(self, choice: Ints, strength: float, restarts: int = 0) -> Ints:
        from recaudit.rerank.calibration_kernels import calibrate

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
        shown = self.pool.shown(choice, self.pool.items, self._known.shape[0], np.float64)
        value = miscalibration(shown @ self._known, self._own).value
        return float("nan") if value is None else value
