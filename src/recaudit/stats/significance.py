"""Paired t-tests, corrected for how many there are."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import sparse, special

from recaudit.stats.arrays import Flags, Floats, Ints, column_sums, divide, scale_rows
from recaudit.stats.clusters import Clusters
from recaudit.stats.intervals import ALPHA, Estimate

_ROUNDING = 1e-12


def critical(freedom: Floats | Ints, alpha: float | Floats = ALPHA) -> Floats:
    """How many standard errors a two-sided interval reaches on each side."""
    reach: Floats = -special.stdtrit(freedom, np.divide(alpha, 2))
    return reach


def p_values(difference: Floats, error: Floats, clusters: Ints, freedom: Ints | None = None) -> Floats:
    """Two-sided p-values; NaN with fewer than two clusters.

    None is below the chance that all clusters fall on one side, all that a constant difference shows.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(np.abs(difference) < _ROUNDING, 0, np.abs(difference) / error)
    p = np.maximum(
        2 * special.stdtr(clusters - 1 if freedom is None else freedom, -size), np.exp2(1.0 - clusters)
    )
    return np.where(clusters > 1, p, np.nan)


def freedom_of(influences: Floats) -> Floats:
    """Satterthwaite's degrees of freedom by column: a variance that rests on a few clusters is unsure."""
    squares, count = influences * influences, max(len(influences), 2)
    unsteadiness = divide((squares * squares).sum(axis=0), np.asarray(squares.sum(axis=0) ** 2)) - 1 / count
    freedom: Floats = 2 / np.maximum(unsteadiness, 2 / (count - 1))
    return freedom


def holm(p: Floats, weights: Floats | None = None) -> Floats:
    """Holm's adjusted p-values, which hold the chance of any false finding. NaN is not a test.

    A test gets a part of that chance in proportion to its weight.
    """
    weights = np.ones(len(p)) if weights is None else weights
    order = np.argsort(p / weights, kind="stable")[: np.count_nonzero(~np.isnan(p))]
    left = np.cumsum(weights[order][::-1])[::-1]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] / weights[order] * left), 1)
    return adjusted


def corrected(frame: pl.DataFrame, p: Floats) -> pl.DataFrame:
    """`frame` with `p_value`, `p_adjusted` and `significant`, its rows being one family of tests."""
    adjusted = holm(p, frame["weight"].to_numpy() if "weight" in frame else None)
    return frame.with_columns(p_value=p, p_adjusted=adjusted, significant=adjusted < ALPHA)


def tested(frame: pl.DataFrame) -> pl.DataFrame:
    """Add intervals and corrected tests to rows of `difference`, its standard `error`, and `clusters`.

    The degrees of freedom are the clusters less one, unless there is a column `freedom`. A difference that
    is the largest of so many `looks` is widened for that, and a `weight` is as for `holm`.
    """
    difference, error = (frame[name].cast(pl.Float64).to_numpy() for name in ("difference", "error"))
    clusters = frame["clusters"].to_numpy().astype(np.int64)
    freedom = frame["freedom"].to_numpy().astype(np.int64) if "freedom" in frame.columns else clusters - 1
    p = np.where(np.isnan(error), np.nan, p_values(difference, error, clusters, freedom))
    sizes, size_of = np.unique(freedom, return_inverse=True)
    plain = critical(sizes)[size_of] * error
    if "looks" in frame:
        looks = frame["looks"].fill_null(1).to_numpy()
        p, plain = np.minimum(p * looks, 1), critical(freedom, ALPHA / looks) * error
    joint = critical(sizes, ALPHA / max(int((~np.isnan(p)).sum()), 1))[size_of] * error
    return corrected(frame, p).with_columns(
        low=difference - plain,
        high=difference + plain,
        low_adjusted=difference - joint,
        high_adjusted=difference + joint,
    )


class Joint:
    """Estimates made on the same clusters, with their covariance. Each must have a value and an influence."""

    def __init__(self, estimates: Sequence[Estimate]) -> None:
        influences = np.array([e.influence for e in estimates], np.float64)
        self._covariance = influences @ influences.T
        self.values, self._clusters, self._freedom, self._unseen = np.array(
            [(e.value, e.clusters, e.freedom, e.unseen_variance) for e in estimates]
        ).T

    def differences(self, first: Ints, second: Ints) -> dict[str, Floats]:
        """The columns that `tested` takes, for the mean of each row of `first` less that of `second`."""
        both = np.hstack([first, second])
        weights = np.repeat([1.0, -1.0], first.shape[1]) / first.shape[1]
        difference = (self.values[first] - self.values[second]).mean(axis=1)
        variance = self._covariance[both[:, :, None], both[:, None, :]] @ weights @ weights
        variance += (self._unseen[both] @ weights**2) * (np.abs(difference) > _ROUNDING)
        # Welch and Satterthwaite's formula.
        parts = self._covariance.diagonal()[both] * weights**2
        unsteadiness = divide((parts**2 / self._freedom[both]).sum(axis=1), parts.sum(axis=1) ** 2)
        clusters = self._clusters[both].min(axis=1)
        return {
            "difference": difference,
            "error": np.sqrt(np.maximum(variance, 0)),
            "clusters": clusters,
            "freedom": np.round(1 / np.maximum(unsteadiness, 1 / (clusters - 1))),
        }


def column_means(values: sparse.csr_array, among: Flags, clusters: Clusters) -> tuple[Floats, Floats, int]:
    """Each column's mean over the rows `among`, its standard error, and the clusters that it rests on."""
    weights = among.astype(np.float64)
    sums, sizes = clusters.sums(scale_rows(values, weights)), clusters.sums(weights)
    count = np.count_nonzero(sizes)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = column_sums(sums) / sizes.sum()
        squares = column_sums(sums.power(2)) - 2 * mean * (sizes @ sums) + mean**2 * (sizes @ sizes)
        return mean, np.sqrt(np.maximum(squares, 0) * count / (count - 1.0)) / sizes.sum(), int(count)


def p_positive(estimate: Estimate) -> float:
    """The one-sided p-value for a mean above 0; NaN with too few clusters."""
    if estimate.value is None or estimate.error is None:
        return np.nan
    half = float(p_values(*map(np.asarray, (estimate.value, estimate.error, estimate.clusters)))) / 2
    return half if estimate.value > 0 else 1 - half


def against(reference: float, estimates: pl.DataFrame, clusters: int) -> pl.DataFrame:
    """Test rows of `value`, `low` and `high` against `reference`, as one family, and add the `difference`."""
    value = pl.col("value")
    reach = pl.when(value > reference).then(value - pl.col("low")).otherwise(pl.col("high") - value)
    error = reach.replace(0, None) / float(critical(np.asarray(max(clusters - 1, 1))))
    errors = estimates.select(difference=value - reference, error=error, clusters=clusters)
    tests = tested(errors).select("difference", "p_adjusted", "significant")
    return estimates.with_columns(*tests, pl.col("low", "high") - reference).fill_nan(None)


def reversed_tests(tests: pl.DataFrame, difference: str = "difference") -> pl.DataFrame:
    """`tests` with each difference and its intervals taken the other way round."""
    ends = {"low": "high", "low_adjusted": "high_adjusted"}
    sources = {difference: difference} | ends | {high: low for low, high in ends.items()}
    return tests.with_columns((0 - pl.col(old)).alias(new) for new, old in sources.items() if new in tests)


def clear_of(reference: float, estimate: tuple[float, float, float], clusters: int, tests: int) -> bool:
    """Whether a (value, low, high) still excludes `reference` once widened for `tests` looks (Bonferroni)."""
    value, low, high = estimate
    if clusters < 2 or not np.isfinite(np.array(estimate, np.float64)).all():
        return False
    widening = critical(np.asarray(clusters - 1), ALPHA / tests) / critical(np.asarray(clusters - 1))
    reach = value - low if value > reference else high - value
    return bool(abs(value - reference) > widening * reach > 0)
