"""The catalogue's genres, and their sums over lists and histories."""

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.data import codes
from recaudit.stats.arrays import Floats, column_sums, divide, row_shares, scale_rows


class Genres:
    """Items are grouped by their set of genres. The sets are few, so sums over them stay in the cache."""

    def __init__(self, genres: pl.Series) -> None:
        sets = genres.alias("genre").to_frame().with_row_index("item").group_by("genre", maintain_order=True)
        found = sets.agg("item").with_row_index("set")
        items = found.select("set", "item").explode("item")
        self._set_of = np.zeros(len(genres), np.int32)
        self._set_of[items["item"].to_numpy()] = items["set"].to_numpy()

        pairs = found.select("set", "genre").explode("genre").drop_nulls().unique(maintain_order=True)
        self.names = pairs["genre"].unique().sort()
        places = (pairs["set"].to_numpy().astype(np.int32), codes(pairs["genre"], self.names))
        members = sparse.csr_array((np.ones(pairs.height), places), shape=(found.height, len(self.names)))
        sizes = np.diff(members.indptr)
        self._shares = row_shares(members)
        self._directions = scale_rows(members, divide(1.0, np.sqrt(sizes)))
        self.known = sizes[self._set_of] > 0
        """Whether each item has a genre."""

    def sums(self, items: sparse.csr_array) -> sparse.csr_array:
        """Users × items to users × genres. An item with g genres gives 1/g to each."""
        return self._by_set(items) @ self._shares

    def summed_directions(self, items: sparse.csr_array) -> sparse.csr_array:
        """Like `sums`, but each item is a vector of length 1."""
        return self._by_set(items) @ self._directions

    def typical_share(self) -> Floats:
        """How much an item that has the genre usually gives to it."""
        return divide(column_sums(self._shares.power(2)), column_sums(self._shares))

    def _by_set(self, items: sparse.csr_array) -> sparse.csr_array:
        shape = (items.shape[0], self._shares.shape[0])
        return sparse.csr_array((items.data, self._set_of[items.indices], items.indptr), shape=shape)
