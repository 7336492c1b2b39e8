"""The users being scored, and what the data set says of them and of the items, built on first use."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.data import Part, Split, codes
from recaudit.errors import InputError
from recaudit.metrics.calibration import Trait, item_classes
from recaudit.metrics.copies import Copies, copied_test
from recaudit.metrics.genres import Genres
from recaudit.stats.arrays import Floats, Ints, row_shares

HEAD = 0.2
"""The most popular share of the catalogue; the rest is the long tail."""

POPULARITY, IN_TAIL, NOVELTY, YEAR, HAS_YEAR, HAS_GENRE = range(6)
"""The columns of `Audience.traits`."""


class Audience:
    """Those of `users` (by default, everyone) who have a test item. Matrices have a row each, by id."""

    def __init__(self, split: Split, users: Iterable[object] | None = None) -> None:
        self.split = split
        self.n_items = split.catalog.height
        test = split.matrix("test")
        chosen = np.diff(test.indptr) > 0
        self.asked = len(chosen)
        if users is not None:
            ids = (users if isinstance(users, pl.Series) else pl.Series(list(users))).cast(pl.String).unique()
            self.asked = len(ids)
            chosen &= np.isin(np.arange(len(chosen)), split.user_codes(ids))
        self.codes = np.flatnonzero(chosen)
        self.size = len(self.codes)
        if not self.size:
            raise InputError(
                f"none of the users has a test item in {split.name}: "
                "check that the test data is not empty and has the same user ids"
            )
        self.ids = split.user_ids.gather(self.codes).alias("user_id")
        self.test = self._own_rows(test)
        self.row_of = np.full(len(chosen) + 1, -1, np.int32)
        """By user code; -1 for a user who is not scored, and for the code -1."""
        self.row_of[self.codes] = np.arange(self.size)
        self._mixes: dict[Trait, tuple[sparse.csr_array, sparse.csr_array]] = {}

    def _own_rows(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """The audience's rows, with a byte an entry: histories are the largest thing that is kept."""
        own = matrix if matrix.shape[0] == self.size else matrix[self.codes]
        return sparse.csr_array((np.ones(own.nnz, np.int8), own.indices, own.indptr), shape=own.shape)

    def _part(self, part: Part) -> sparse.csr_array:
        return self._own_rows(self.split.matrix(part))

    @cached_property
    def _training(self) -> tuple[sparse.csr_array, Floats, int]:
        matrix = self.split.matrix("train")
        popularity = np.bincount(matrix.indices, minlength=self.n_items).astype(np.float64)
        return self._own_rows(matrix), popularity, int(np.count_nonzero(np.diff(matrix.indptr)))

    @property
    def history(self) -> sparse.csr_array:
        """Each user's distinct training items."""
        return self._training[0]

    @cached_property
    def seen(self) -> list[sparse.csr_array]:
        """The items that may not be recommended again."""
        if self.split.repeat_consumption:
            return []
        return [self.history, self._part("valid")] if self.split.valid.height else [self.history]

    @cached_property
    def copies(self) -> Copies | None:
        """What shows that the test part is a copy of the others, if anything."""
        return copied_test(self.split)

    @cached_property
    def years(self) -> Floats:
        """Each item's release year, or NaN."""
        return self.split.catalog["year"].cast(pl.Float64).to_numpy()

    @cached_property
    def year_codes(self) -> tuple[Floats, Ints]:
        """The distinct years in order, and each item's place among them; past the end if it has none."""
        years = np.unique(self.years[~np.isnan(self.years)])
        return years, np.searchsorted(years, self.years)

    @cached_property
    def traits(self) -> Floats:
        """Items × the numbers that are averaged over lists and histories."""
        _, popularity, trainers = self._training
        # Items tied with the first of the tail are all in the tail, so the catalogue's order does not matter.
        cut = np.sort(popularity)[::-1][int(HEAD * self.n_items)]
        novelty = np.log2(max(trainers, 1) / np.maximum(popularity, 1))
        dated = ~np.isnan(self.years)
        return np.column_stack(
            [popularity, popularity <= cut, novelty, np.nan_to_num(self.years), dated, self.genres.known]
        )

    @cached_property
    def history_traits(self) -> Floats:
        """Users × the sums of `traits` over their histories."""
        sums: Floats = self.history @ self.traits
        return sums

    @cached_property
    def genres(self) -> Genres:
        return Genres(self.split.catalog["genres"])

    @cached_property
    def history_genres(self) -> sparse.csr_array:
        """Users × genres: the shares of each history."""
        return row_shares(self.genres.sums(self.history))

    def mix(self, by: Trait) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Items × the trait's classes, and users × classes: the shares of each history."""
        if by not in self._mixes:
            classes = item_classes(self.split.catalog, self.traits[:, POPULARITY], by)
            self._mixes[by] = classes, row_shares(self.history @ classes)
        return self._mixes[by]

    @cached_property
    def provider_of(self) -> Ints:
        """Each item's provider code, or -1."""
        providers = self.split.catalog["provider"]
        return codes(providers, providers.drop_nulls().unique().sort())

    @cached_property
    def provider_sizes(self) -> Ints:
        """How many items each provider has."""
        return np.bincount(self.provider_of[self.provider_of >= 0])

    def attribute(self, name: str) -> pl.Series:
        """Each user's value of the attribute, null where it is blank or the user is not listed."""
        people = self.split.users
        if name == "user_id" or name not in people.columns:
            known = ", ".join(self.attributes) or "none"
            raise InputError(f"the users have no attribute {name!r}: add the column, or use one of: {known}")
        text = pl.col(name).cast(pl.String).str.strip_chars()
        values = people.select("user_id", pl.when(text != "").then(text)).unique("user_id", keep="first")
        return self.ids.to_frame().join(values, on="user_id", how="left", maintain_order="left")[name]

    @property
    def attributes(self) -> list[str]:
        return [name for name in self.split.users.columns if name != "user_id"]
