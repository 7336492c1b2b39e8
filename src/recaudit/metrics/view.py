"""One run's lists, as a metric sees them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.metrics.cleaning import Run
from recaudit.metrics.context import Context
from recaudit.stats.arrays import Floats, divide
from recaudit.stats.intervals import Resampler

T = TypeVar("T")


class RunView:
    """It holds the large arrays that metrics share, so keep it only while scoring."""

    def __init__(self, run: Run, context: Context, k: int, as_given: bool, resampler: Resampler) -> None:
        self.run, self.context, self.k, self.as_given, self.resampler = run, context, k, as_given, resampler
        self._shared: dict[Callable[..., Any], Any] = {}

    @property
    def catalog(self) -> pl.DataFrame:
        return self.context.catalog

    @cached_property
    def items(self) -> sparse.csr_array:
        """Requests × the catalogue's rows, with 1 for each item that is scored."""
        return self.run.matrix(self.context.n_items)

    def mean(self, values: pl.Series | Floats) -> Floats:
        """Each list's mean of `values`, which has one for each item. Nulls are left out; NaN if all are."""
        numbers = pl.Series(values).cast(pl.Float64).to_numpy()
        known = self.items @ ~np.isnan(numbers)
        return np.where(known > 0, divide(self.items @ np.nan_to_num(numbers), known), np.nan)

    @cached_property
    def genres(self) -> sparse.csr_array:
        return self.context.genres.sums(self.items)

    @cached_property
    def traits(self) -> Floats:
        """Requests × the sums of `Context.traits` over their lists."""
        sums: Floats = self.items @ self.context.traits
        return sums

    def shared(self, work: Callable[["RunView"], T]) -> T:
        """`work(self)`, done once for all the metrics that ask."""
        if work not in self._shared:
            self._shared[work] = work(self)
        return self._shared[work]  # type: ignore[no-any-return]
