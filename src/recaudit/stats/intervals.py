"""95% intervals for averages over users.

Each resample gives every user a random exponential weight (Rubin's Bayesian bootstrap), and adds one user, at
the lowest and the highest value in turn. For a yes-or-no metric that is the exact mid-p interval, so it holds
its level when hits are rare, where the plain percentile bootstrap gives [0, 0].
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recaudit.stats.arrays import Flags, Floats, Ints, divide

ALPHA = 0.05
RESAMPLES = 1000
MOST_RESAMPLED_USERS = 2000
"""Past this, the resamples' quantiles come from their first three moments, which are known exactly."""

_Z = 1.959963984540054
Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class Ratio:
    """A metric that is `sum(totals) / sum(weights)` over users. A user of weight 0 takes no part."""

    totals: Floats
    weights: Floats

    @classmethod
    def mean(cls, values: Floats | Ints | Flags, among: Flags | bool = True) -> "Ratio":
        """The plain mean of `values`, over the users marked in `among`."""
        weights = np.broadcast_to(np.asarray(among, np.float64), len(values))
        return cls(values * weights, weights)

    def __add__(self, other: "Ratio") -> "Ratio":
        return Ratio(self.totals + other.totals, self.weights + other.weights)

    @property
    def value(self) -> float | None:
        weight = self.weights.sum()
        return float(self.totals.sum() / weight) if weight else None

    @property
    def by_user(self) -> Floats:
        """Each user's own value, or NaN."""
        with np.errstate(invalid="ignore"):
            return self.totals / self.weights


@dataclass(frozen=True)
class Estimate:
    """A number with its interval, and each user's part in its sampling error, which paired tests combine.

    The squares of `influence`, and `unseen_variance`, sum to the variance of `value`. That variance has
    `freedom` degrees of freedom, and fewer than the `users` who take part.
    `by_user` has each user's own value, or NaN, for the metrics that are compared between groups.
    """

    value: float | None = None
    low: float | None = None
    high: float | None = None
    influence: Floats | None = None
    users: int = 0
    freedom: float = np.inf
    unseen_variance: float = 0.0
    best: float | None = None
    run_sd: float | None = None
    by_user: Floats | None = None

    @property
    def error(self) -> float | None:
        """The standard error."""
        return None if self.influence is None else float(np.linalg.norm(self.influence.astype(np.float64)))


class Resampler:
    """Estimates ratios over one set of users, with the same seeded resamples for each."""

    def __init__(self, users: int, seed: int) -> None:
        self._users = users
        self._seed = seed

    @cached_property
    def _weights(self) -> tuple[Floats, Floats, Floats]:
        """Users × resamples, its column sums, and the added user's weight at each end."""
        rng = np.random.default_rng(self._seed)
        added = np.tile(np.eye(2), RESAMPLES // 2) * rng.standard_exponential(RESAMPLES)
        weights = rng.standard_exponential((self._users, RESAMPLES), np.float32)
        return weights, weights.sum(axis=0), added

    def estimate(self, ratio: Ratio, bounds: Bounds) -> Estimate:
        """The ratio's value and interval. One user alone gives no interval."""
        value, users = ratio.value, int(np.count_nonzero(ratio.weights))
        if value is None or users < 2:
            return Estimate(value, users=users)
        scale = users / ratio.weights.sum()
        residuals = (ratio.totals - value * ratio.weights) * scale
        least, most = (end.reduce(ratio.by_user, keepdims=True) for end in (np.fmin, np.fmax))
        ends = extremes(least, most, bounds)[:, 0] - value
        if self._users > MOST_RESAMPLED_USERS:
            squares = residuals * residuals
            low, high = margins(np.array(users), squares.sum(), squares @ residuals, ends)
        else:
            weights, mass, added = self._weights
            if np.ptp(ratio.weights):
                mass = (ratio.weights * scale).astype(np.float32) @ weights
            draws = np.sort(
                (residuals.astype(np.float32) @ weights + ends @ added) / (mass + added.sum(axis=0))
            )
            tail = round(RESAMPLES * ALPHA / 2)
            low, high = draws[tail - 1], draws[-tail]
        influence = (residuals / np.sqrt(users * (users - 1.0))).astype(np.float32)
        return Estimate(value, *around(value, low, high, bounds), influence, users)


def mean_interval(
    values: Floats, bounds: Bounds = (None, None), seed: int = 0
) -> tuple[float, float, float] | None:
    """The mean of `values`, one for each user, and its interval. None with under two; NaN is left out."""
    known = np.asarray(values, np.float64)[~np.isnan(values)]
    found = Resampler(len(known), seed).estimate(Ratio.mean(known), bounds)
    if found.value is None or found.low is None or found.high is None:
        return None
    return found.value, found.low, found.high


def extremes(least: Floats, most: Floats, bounds: Bounds) -> Floats:
    """Where the added user stands: at the extremes seen or, if all users agree, at the bounds."""
    same = np.isclose(least, most, rtol=1e-9, atol=1e-12)
    ends = zip((least, most), bounds, strict=True)
    return np.array([seen if bound is None else np.where(same, bound, seen) for seen, bound in ends])


def margins(users: Ints, squares: Floats, cubes: Floats, ends: Floats) -> Floats:
    """The resamples' two quantiles less the mean, from the residuals' sums of squares and of cubes.

    The moments are a Dirichlet-weighted mean's; the quantiles a gamma's, by Wilson and Hilferty's formula.
    """
    mass = users + 1.0
    first, second, third = ends / mass, (squares + ends**2) / mass, (cubes + ends**3) / mass
    variances = np.maximum(second - first**2, 0) / (mass + 1)
    thirds = 2 * (third - 3 * first * second + 2 * first**3) / ((mass + 1) * (mass + 2))
    # Those are for the added user at each end; the resamples are an even mixture of the two.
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
