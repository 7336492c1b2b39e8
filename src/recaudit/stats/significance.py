"""Paired t-tests, corrected for how many there are."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import special

from recaudit.stats.arrays import Floats, Ints, divide
from recaudit.stats.intervals import ALPHA, Estimate

_ROUNDING = 1e-12


def critical(freedom: Floats | Ints, alpha: float | Floats = ALPHA) -> Floats:
    """How many standard errors a two-sided interval reaches on each side."""
    reach: Floats = -special.stdtrit(freedom, np.divide(alpha, 2))
    return reach


def p_values(difference: Floats, error: Floats, users: Ints, freedom: Ints | None = None) -> Floats:
    """Two-sided p-values; NaN with fewer than two users.

    None is below the chance that all users fall on one side, which is all that a constant difference shows.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(np.abs(difference) < _ROUNDING, 0, np.abs(difference) / error)
    p = np.maximum(2 * special.stdtr(users - 1 if freedom is None else freedom, -size), np.exp2(1.0 - users))
    return np.where(users > 1, p, np.nan)


def holm(p: Floats) -> Floats:
    """Holm's adjusted p-values, which hold the chance of any false finding. NaN is not a test."""
    order = np.argsort(p, kind="stable")[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def corrected(frame: pl.DataFrame, p: Floats) -> pl.DataFrame:
    """`frame` with `p_value`, `p_adjusted` and `significant`, its rows being one family of tests."""
    adjusted = holm(p)
    return frame.with_columns(p_value=p, p_adjusted=adjusted, significant=adjusted < ALPHA)


def tested(frame: pl.DataFrame) -> pl.DataFrame:
    """Add intervals and corrected tests to rows of `difference`, its standard `error`, and `users`.

    The degrees of freedom are the users less one, unless there is a column `freedom`.
    """
    difference, error = (frame[name].cast(pl.Float64).to_numpy() for name in ("difference", "error"))
    users = frame["users"].to_numpy().astype(np.int64)
    freedom = frame["freedom"].to_numpy().astype(np.int64) if "freedom" in frame.columns else users - 1
    p = np.where(np.isnan(error), np.nan, p_values(difference, error, users, freedom))
    sizes, size_of = np.unique(freedom, return_inverse=True)
    plain = critical(sizes)[size_of] * error
    joint = critical(sizes, ALPHA / max(int((~np.isnan(p)).sum()), 1))[size_of] * error
    return corrected(frame, p).with_columns(
        low=difference - plain,
        high=difference + plain,
        low_adjusted=difference - joint,
        high_adjusted=difference + joint,
    )


class Joint:
    """Estimates made on the same users, with their covariance. Each must have a value and an influence."""

    def __init__(self, estimates: Sequence[Estimate]) -> None:
        influences = np.array([e.influence for e in estimates], np.float64)
        self._covariance = influences @ influences.T
        self.values, self._users, self._freedom, self._unseen = np.array(
            [(e.value, e.users, e.freedom, e.unseen_variance) for e in estimates]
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
        users = self._users[both].min(axis=1)
        return {
            "difference": difference,
            "error": np.sqrt(np.maximum(variance, 0)),
            "users": users,
            "freedom": np.round(1 / np.maximum(unsteadiness, 1 / (users - 1))),
        }


def mean_and_error(sums: Floats, squares: Floats, users: int | Ints) -> tuple[Floats, Floats]:
    """Means and their standard errors, from sums and sums of squares. NaN with too few users."""
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = sums / users
        return mean, np.sqrt(np.maximum(squares - sums * mean, 0) / (users * (users - 1.0)))


def clear_of(reference: float, estimate: tuple[float, float, float], clusters: int, tests: int) -> bool:
    """Whether a (value, low, high) still excludes `reference` once widened for `tests` looks (Bonferroni)."""
    value, low, high = estimate
    if clusters < 2 or not np.isfinite(np.array(estimate, np.float64)).all():
        return False
    widening = critical(np.asarray(clusters - 1), ALPHA / tests) / critical(np.asarray(clusters - 1))
    reach = value - low if value > reference else high - value
    return bool(abs(value - reference) > widening * reach > 0)
