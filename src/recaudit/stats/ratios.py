"""Many ratios with one denominator, such as the shares of a few hundred brands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recaudit.stats.arrays import Floats, Ints, column_sums, divide
from recaudit.stats.intervals import Bounds, Estimate, around, extremes, margins
from recaudit.stats.significance import critical, freedom_of

BUCKETS = 2048
"""Clusters past this number are merged at random. A variance then loses about 3% of its precision."""
_HEAVY, _TIMES_THE_MEAN = 0.02, 4
_ROUNDING = 1e-6
"""Totals may be sums in single precision."""


@dataclass(frozen=True)
class Ratios:
    """Each column's sum over the sum of `weights`. A row is an observation."""

    totals: sparse.csr_array
    weights: Floats

    def __add__(self, other: "Ratios") -> "Ratios":
        return Ratios(self.totals + other.totals, self.weights + other.weights)

    @classmethod
    def column(cls, totals: Floats | Ints, weights: Floats | Ints) -> "Ratios":
        return cls(sparse.csr_array(totals[:, None].astype(np.float64)), weights.astype(np.float64))

    @classmethod
    def stacked(cls, parts: Sequence["Ratios"]) -> "Ratios":
        if len(parts) == 1:
            return parts[0]
        totals = sparse.vstack([part.totals for part in parts], format="csr")
        return cls(totals, np.concatenate([part.weights for part in parts]))

    @property
    def values(self) -> Floats:
        """NaN where nothing has weight."""
        return column_sums(self.totals) / (self.weights.sum() or np.nan)

    def by_cluster(self, cluster_of: Ints, count: int | None = None) -> "Ratios":
        """With a row for each of `count` clusters. By default, there are at most `BUCKETS`."""
        count = count or min(int(cluster_of.max(initial=0)) + 1, BUCKETS)
        members = indicator(cluster_of % count, count).T.tocsr()
        return Ratios(members @ self.totals, members @ self.weights)

    def influences(self) -> Floats:
        """Clusters × columns.

        A heavy cluster pulls the value towards itself, which this allows for. It may also lie near the value
        by chance, so it is never taken to lie nearer than clusters of its weight tend to.
        """
        residuals = self.totals.toarray() - np.outer(self.weights, np.nan_to_num(self.values))
        shares, present = divide(self.weights, np.asarray(self.weights.sum())), self.weights > 0
        heavy = shares > max(_HEAVY, _TIMES_THE_MEAN / max(present.sum(), 1))
        if heavy.any():
            # A cluster's own value varies by one part that is its own, and one that falls with its weight.
            terms = np.column_stack([np.ones(len(shares)), divide(1.0, self.weights)])
            weights = self.weights[present, None]
            parts = np.linalg.lstsq(terms[present] * weights**0.5, residuals[present] ** 2 / weights**1.5)[0]
            usual = self.weights[heavy, None] * np.sqrt(terms[heavy] @ np.maximum(parts, 0))
            residuals[heavy] = np.copysign(np.maximum(np.abs(residuals[heavy]), usual), residuals[heavy])
        return divide(residuals, self.weights.sum() * np.sqrt(1 - shares)[:, None])

    def estimates(self, bounds: Bounds) -> list[Estimate]:
        """Each column's, where a row is a cluster. The interval is that of `intervals`, by its moments."""
        values, present = self.values, self.weights > 0
        count = int(present.sum())
        if count < 2:
            return [Estimate(float(value) if count else None, clusters=count) for value in values]
        influences = self.influences()
        own = self.totals[present].toarray() / self.weights[present, None]
        residuals = influences * np.sqrt(count * (count - 1.0))
        ends = extremes(own.min(axis=0), own.max(axis=0), bounds) - values
        reach = margins(np.array(count), (residuals**2).sum(axis=0), (residuals**3).sum(axis=0), ends)
        # A few heavy clusters tell less of the variance than their number suggests.
        effective = self.weights.sum() ** 2 / (self.weights @ self.weights)
        reach *= critical(np.asarray(max(effective - 1, 1))) / critical(np.asarray(count - 1))
        freedom = freedom_of(influences[present])
        return [
            Estimate(
                float(value),
                *around(value, reach[0, at], reach[1, at], bounds),
                influences[:, at],
                count,
                freedom[at],
            )
            for at, value in enumerate(values)
        ]

    def less(self, other: "Ratios") -> dict[str, Floats | int]:
        """The columns that `tested` takes, with both values. The rows of both are the same clusters."""
        influences = self.influences() - other.influences()
        difference, error = self.values - other.values, np.linalg.norm(influences, axis=0)
        differs = ~(np.abs(difference) + error <= _ROUNDING * np.abs(self.values))
        return {
            "level_value": self.values,
            "against_value": other.values,
            "difference": difference * differs,
            "error": error * differs,
            "freedom": freedom_of(influences[self.weights + other.weights > 0]),
            "clusters": int(min(np.count_nonzero(one.weights) for one in (self, other))),
        }


def indicator(column_of: Ints, columns: int, values: Floats | None = None) -> sparse.csr_array:
    """A matrix with one entry in each row: 1, or that of `values`."""
    entries = np.ones(len(column_of)) if values is None else values
    return sparse.csr_array((entries, column_of, np.arange(len(column_of) + 1)), (len(column_of), columns))
