"""Paired t-tests, corrected for how many there are."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import special

from recaudit.metrics.arrays import Floats, Ints
from recaudit.metrics.intervals import ALPHA

_ROUNDING = 1e-12


def critical(freedom: Floats | Ints, alpha: float | Floats = ALPHA) -> Floats:
    """How many standard errors a two-sided interval reaches on each side."""
    reach: Floats = -special.stdtrit(freedom, np.divide(alpha, 2))
    return reach


def p_values(difference: Floats, error: Floats, users: Ints) -> Floats:
    """Two-sided p-values; NaN with fewer than two users.

    None is below the chance that all users fall on one side, which is all that a constant difference shows.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(np.abs(difference) < _ROUNDING, 0, np.abs(difference) / error)
    p = np.maximum(2 * special.stdtr(users - 1.0, -size), np.exp2(1.0 - users))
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
    """Add intervals and corrected tests to rows of `difference`, its standard `error`, and `users`."""
    difference, error = (frame[name].cast(pl.Float64).to_numpy() for name in ("difference", "error"))
    users = frame["users"].to_numpy().astype(np.int64)
    p = np.where(np.isnan(error), np.nan, p_values(difference, error, users))
    sizes, size_of = np.unique(users, return_inverse=True)
    plain = critical(sizes - 1)[size_of] * error
    joint = critical(sizes - 1, ALPHA / max(np.count_nonzero(~np.isnan(p)), 1))[size_of] * error
    return corrected(frame, p).with_columns(
        low=difference - plain,
        high=difference + plain,
        low_adjusted=difference - joint,
        high_adjusted=difference + joint,
    )


def covariance(influences: Sequence[Floats]) -> Floats:
    """The covariance matrix of estimates made on the same users."""
    stacked = np.array(influences, np.float64)
    return stacked @ stacked.T


def mean_and_error(sums: Floats, squares: Floats, users: int | Ints) -> tuple[Floats, Floats]:
    """Means and their standard errors, from sums and sums of squares. NaN with too few users."""
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = sums / users
        return mean, np.sqrt(np.maximum(squares - sums * mean, 0) / (users * (users - 1.0)))
