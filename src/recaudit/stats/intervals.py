"""95% intervals for averages over clusters.

Each resample gives every cluster a random exponential weight (Rubin's Bayesian bootstrap), and adds one
cluster, at the lowest and the highest value in turn. For a yes-or-no metric that is the exact mid-p interval,
so it holds its level when hits are rare, where the plain percentile bootstrap gives [0, 0].
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recaudit.stats.arrays import Flags, Floats, Ints, divide
from recaudit.stats.clusters import Clusters

ALPHA = 0.05
RESAMPLES = 1000
MOST_RESAMPLED = 2000
"""Past this, the resamples' quantiles come from their first three moments, which are known exactly."""

_Z = 1.959963984540054
Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class Ratio:
    """The quantity `sum(totals) / sum(weights)`. A row of weight 0 takes no part."""

    totals: Floats
    weights: Floats

    @classmethod
    def mean(cls, values: Floats | Ints | Flags, among: Flags | bool = True) -> "Ratio":
        """The plain mean of `values`, over the rows marked in `among`."""
        weights = np.broadcast_to(np.asarray(among, np.float64), len(values))
        return cls(np.where(among, values, 0.0), weights)

    def __add__(self, other: "Ratio") -> "Ratio":
        return Ratio(self.totals + other.totals, self.weights + other.weights)

    def among(self, rows: Flags) -> "Ratio":
        return self if rows.all() else Ratio(self.totals * rows, self.weights * rows)

    @property
    def value(self) -> float | None:
        weight = self.weights.sum()
        return float(self.totals.sum() / weight) if weight else None

    @property
    def by_row(self) -> Floats:
        """Each row's own value, or NaN."""
        with np.errstate(invalid="ignore"):
            return self.totals / self.weights


@dataclass(frozen=True)
class Estimate:
    """A number with its interval, and each cluster's part in its sampling error, which paired tests combine.

    The squares of `influence`, and `unseen_variance`, sum to the variance of `value`. That variance has
    `freedom` degrees of freedom, and fewer than the `clusters` who take part.
    An average keeps its `ratio`, with a row a cluster, and can keep each observation's own value or NaN.
    """

    value: float | None = None
    low: float | None = None
    high: float | None = None
    influence: Floats | None = None
    clusters: int = 0
    freedom: float = np.inf
    unseen_variance: float = 0.0
    best: float | None = None
    run_sd: float | None = None
    ratio: Ratio | None = None
    observed: Floats | None = None

    def over_runs(self, values: Sequence[float | None]) -> "Estimate":
        """With the standard deviation of its `values` in each run."""
        known = [value for value in values if value is not None]
        return replace(self, run_sd=float(np.std(known, ddof=1))) if len(known) > 1 else self

    @property
    def error(self) -> float | None:
        """The standard error."""
        return None if self.influence is None else float(np.linalg.norm(self.influence.astype(np.float64)))


class Resampler:
    """Estimates ratios over one set of clusters, with the same seeded resamples for each."""

    def __init__(self, clusters: Clusters, seed: int) -> None:
        self.clusters = clusters
        self._seed = seed

    @cached_property
    def _weights(self) -> tuple[Floats, Floats, Floats]:
        """Clusters × resamples, its column sums, and the added cluster's weight at each end."""
        rng = np.random.default_rng(self._seed)
        added = np.tile(np.eye(2), RESAMPLES // 2) * rng.standard_exponential(RESAMPLES)
        weights = rng.standard_exponential((self.clusters.count, RESAMPLES), np.float32)
        return weights, weights.sum(axis=0), added

    def estimate(self, ratio: Ratio, bounds: Bounds) -> Estimate:
        """The value and interval of a ratio with a row an observation. One cluster gives no interval."""
        ratio = Ratio(self.clusters.sums(ratio.totals), self.clusters.sums(ratio.weights))
        value, clusters = ratio.value, int(np.count_nonzero(ratio.weights))
        if value is None or clusters < 2:
            return Estimate(value, clusters=clusters, ratio=ratio)
        scale = clusters / ratio.weights.sum()
        residuals = (ratio.totals - value * ratio.weights) * scale
        least, most = (end.reduce(ratio.by_row, keepdims=True) for end in (np.fmin, np.fmax))
        ends = extremes(least, most, bounds)[:, 0] - value
        if self.clusters.count > MOST_RESAMPLED:
            squares = residuals * residuals
            low, high = margins(np.array(clusters), squares.sum(), squares @ residuals, ends)
        else:
            weights, mass, added = self._weights
            if np.ptp(ratio.weights):
                mass = (ratio.weights * scale).astype(np.float32) @ weights
            draws = np.sort(
                (residuals.astype(np.float32) @ weights + ends @ added) / (mass + added.sum(axis=0))
            )
            tail = round(RESAMPLES * ALPHA / 2)
            low, high = draws[tail - 1], draws[-tail]
        influence = (residuals / np.sqrt(clusters * (clusters - 1.0))).astype(np.float32)
        return Estimate(value, *around(value, low, high, bounds), influence, clusters, ratio=ratio)


def mean_interval(
    values: Floats, bounds: Bounds = (None, None), seed: int = 0
) -> tuple[float, float, float] | None:
    """The mean of independent `values`, and its interval. None with under two; NaN is left out."""
    known = np.asarray(values, np.float64)[~np.isnan(values)]
    found = Resampler(Clusters.separate(len(known)), seed).estimate(Ratio.mean(known), bounds)
    if found.value is None or found.low is None or found.high is None:
        return None
    return found.value, found.low, found.high


def extremes(least: Floats, most: Floats, bounds: Bounds) -> Floats:
    """Where the added cluster stands: at the extremes seen or, if all clusters agree, at the bounds."""
    same = np.isclose(least, most, rtol=1e-9, atol=1e-12)
    ends = zip((least, most), bounds, strict=True)
    return np.array([seen if bound is None else np.where(same, bound, seen) for seen, bound in ends])


def margins(clusters: Ints, squares: Floats, cubes: Floats, ends: Floats) -> Floats:
    """The resamples' two quantiles less the mean, from the residuals' sums of squares and of cubes.

    The moments are a Dirichlet-weighted mean's; the quantiles a gamma's, by Wilson and Hilferty's formula.
    """
    mass = clusters + 1.0
    first, second, third = ends / mass, (squares + ends**2) / mass, (cubes + ends**3) / mass
    variances = np.maximum(second - first**2, 0) / (mass + 1)
    thirds = 2 * (third - 3 * first * second + 2 * first**3) / ((mass + 1) * (mass + 2))
    # Those are for the added cluster at each end; the resamples are an even mixture of the two.
    centre = first.mean(axis=0)
    spread = np.sqrt((variances + (first - centre) ** 2).mean(axis=0))
    skew = divide((thirds + 3 * (first - centre) * variances).mean(axis=0), spread**3)
    steps = np.array([z / 6 - skew / 36 for z in (-_Z, _Z)])
    quantiles: Floats = centre + spread * 2 * steps * (3 + 3 * skew * steps + (skew * steps) ** 2)
    return quantiles


def around(value: float, below: float, above: float, bounds: Bounds) -> tuple[float, float]:
    """`value + below` to `value + above`, inside `bounds`, and never without `value` itself."""
    low = value + below if bounds[0] is None else max(value + below, bounds[0])
    high = value + above if bounds[1] is None else min(value + above, bounds[1])
    return float(min(low, value)), float(max(high, value))
