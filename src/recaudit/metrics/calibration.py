"""How far a list's mix of genres, popularity or years is from the user's own (Steck, 2018)."""

from typing import Literal

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.metrics.genres import Genres
from recaudit.stats.arrays import Floats, row_shares, row_sums
from recaudit.stats.intervals import Ratio

Trait = Literal["genres", "popularity", "years"]

MISCALIBRATION: dict[Trait, str] = {
    "genres": "genre_miscalibration",
    "popularity": "popularity_miscalibration",
    "years": "year_miscalibration",
}
"""The name of each trait's metric."""


def item_classes(catalog: pl.DataFrame, popularity: Floats, by: Trait) -> sparse.csr_array:
    """Items × classes. A row adds up to 1, or is empty where the catalogue does not say."""
    if by == "genres":
        return Genres(catalog["genres"]).sums(sparse.eye_array(catalog.height, format="csr"))
    labels = (catalog["year"] // 10).cast(pl.Float64).to_numpy() if by == "years" else _tiers(popularity)
    known = np.flatnonzero(~np.isnan(labels))
    names, columns = np.unique(labels[known], return_inverse=True)
    return sparse.csr_array((np.ones(len(known)), (known, columns)), shape=(catalog.height, len(names)))


def _tiers(popularity: Floats) -> Floats:
    """Tail, middle and head. Each end has a fifth of all interactions (Abdollahpouri et al., 2021)."""
    levels, level_of, items = np.unique(popularity, return_inverse=True, return_counts=True)
    below = (np.cumsum(levels * items) - levels * items / 2) / max(popularity.sum(), 1)
    return np.asarray(np.digitize(below, [0.2, 0.8])[level_of], np.float64)


def miscalibration(listed: sparse.csr_array, own: sparse.csr_array) -> Ratio:
    """The total variation distance between the shares of a list's sums by class, and the history's shares.

    Both are users × classes. A user with an empty row in either takes no part.
    """
    shared = row_shares(listed).minimum(own)
    distance = np.maximum(1 - row_sums(shared, shared.data), 0)
    return Ratio.mean(distance, (np.diff(listed.indptr) > 0) & (np.diff(own.indptr) > 0))
