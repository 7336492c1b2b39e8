"""Even exposure, alone or together with the gap between groups of users."""

import numpy as np
import polars as pl

from recaudit.data import codes
from recaudit.errors import InputError
from recaudit.metrics import gini
from recaudit.rerank.candidates import CandidatePool
from recaudit.rerank.config import Over
from recaudit.stats.arrays import Codes, Floats, Ints
from recaudit.stats.concentration import Jackknife, concentration

GAP_WEIGHT = 2.0
"""What the variance of the groups' expected accuracy costs, against utility."""

_LEAST_WEIGHT = 0.1  # no group's utility is ever thrown away just to close the gap
_EXACT_WORK = 30_000_000  # candidates visited in search of the exact optimum: about a tenth of a second


def units_of(catalog: pl.DataFrame, over: Over) -> tuple[pl.Series, Codes]:
    """What shares the exposure, and each item's code among them. Items with no provider share the last."""
    if over == "items":
        return catalog["item_id"], np.arange(catalog.height, dtype=np.int32)
    if over != "providers":
        raise InputError(f'over is {over!r}: it must be "items" or "providers"')
    if catalog["provider"].null_count() == catalog.height:
        raise InputError('the catalogue has no providers: add a provider column, or set over = "items"')
    names = catalog["provider"].unique().sort(nulls_last=True)
    unit_of = codes(catalog["provider"], names.drop_nulls())
    unit_of[unit_of < 0] = len(names) - 1
    return names, unit_of


class Exposure:
    """Utility + strength × Σ share / (share + c), over each unit's showings c = 0, 1, 2, ...

    That sum is the discrete form of log(1 + showings / share): proportional fairness among the units.
    """

    steps = 97

    def __init__(self, pool: CandidatePool, catalog: pl.DataFrame, over: Over) -> None:
        names, unit_of = units_of(catalog, over)
        self.pool = pool
        self.metric = "gini" if over == "items" else "provider_gini"
        self._units = pool.items if over == "items" else unit_of[pool.items]
        self._named = names.is_not_null().to_numpy()
        self._share = max(float((pool.top_k >= 0).sum()) / len(names), 1.0)

    def improve(self, choice: Ints, strength: float) -> Ints:
        from recaudit.rerank.exposure_kernels import sweep

        pool, bonuses, choice = self.pool, strength / self._weights(choice), choice.copy()
        sweep(pool.starts, pool.utility, self._units, choice, self._counts(choice), bonuses, self._share)
        return choice

    def finish(self, choice: Ints, strength: float) -> Ints:
        return self._exchange(self.improve(choice, strength), self._weights(choice) / strength, _EXACT_WORK)

    def value(self, choice: Ints) -> float:
        return gini(self._counts(choice)[self._named])

    def upper_bound(self, choice: Ints) -> float:
        """The upper end of the audit's interval for `value`, or NaN where there is none."""
        shown = self.pool.shown(choice, self._units, len(self._named), np.float32)[:, self._named]
        high = concentration("gini", [Jackknife(shown)]).high
        return float("nan") if high is None else high

    def _weights(self, choice: Ints) -> Floats:
        """The weight of each user's utility in the objective."""
        return np.ones(len(choice))

    def _counts(self, choice: Ints) -> Floats:
        return np.bincount(self._units[choice[choice >= 0]], minlength=len(self._named)).astype(np.float64)

    def _exchange(self, choice: Ints, weights: Floats, work: int) -> Ints:
        from recaudit.rerank.exposure_kernels import cancel_cycles

        pool = self.pool
        passes = work // (len(pool.items) + 4 * len(self._named))
        if passes < 10:  # too few to find a cycle; with so many users, single swaps leave little to gain
            return choice
        shown = np.zeros(len(pool.items), np.int64)
        shown[choice[choice >= 0]] = 1
        gains = pool.utility * np.repeat(weights, np.diff(pool.starts))
        cancel_cycles(pool.starts, gains, self._units, shown, self._counts(choice), self._share, passes)
        better = choice.copy()
        better[choice >= 0] = np.flatnonzero(shown)
        return better


class TwoSided(Exposure):
    """`Exposure`, less `GAP_WEIGHT` × the showings × the variance over users of their group's accuracy.

    This joins the two sides as CPFair does (Naghiaei et al., 2022). A group's expected accuracy is its
    level before re-ranking, relative to the mean, times the share of its utility that it keeps.
    """

    def __init__(
        self, pool: CandidatePool, catalog: pl.DataFrame, over: Over, group_of: Ints, levels: Floats
    ) -> None:
        """`group_of` is each user's place in `levels`, or -1."""
        super().__init__(pool, catalog, over)
        self._members = group_of >= 0
        self._group_of = group_of[self._members]
        sizes = np.bincount(self._group_of, minlength=len(levels))
        self._sizes = sizes / max(sizes.sum(), 1)
        self._best = self._group_utility(pool.top_k)
        self._levels = levels / (self._sizes @ levels or 1)
        self._cost = GAP_WEIGHT * float((pool.top_k >= 0).sum())

    def finish(self, choice: Ints, strength: float) -> Ints:
        """Solve for fixed weights, move them towards what the solution calls for, and keep the best."""
        rounds, weights, tried = 20, self._weights(choice), [choice]
        for step in range(rounds):
            tried.append(self._exchange(tried[-1], weights / strength, _EXACT_WORK // rounds))
            weights += (self._weights(tried[-1]) - weights) / (step + 2)
        return max(tried, key=lambda one: self._total(one, strength))

    def _group_utility(self, choice: Ints) -> Floats:
        totals = np.bincount(self._group_of, self.pool.user_utility(choice)[self._members], len(self._sizes))
        return totals.astype(np.float64) + 1e-12

    def _above_mean(self, choice: Ints) -> Floats:
        accuracy = self._levels * self._group_utility(choice) / self._best
        return np.asarray(accuracy - self._sizes @ accuracy)

    def _weights(self, choice: Ints) -> Floats:
        slope = 2 * self._cost * self._sizes * self._above_mean(choice) * self._levels / self._best
        weights = np.ones(len(choice))
        weights[self._members] = np.maximum(1 - slope, _LEAST_WEIGHT)[self._group_of]
        return weights

    def _total(self, choice: Ints, strength: float) -> float:
        counts = self._counts(choice).astype(np.int64)
        earned = np.cumsum(self._share / (self._share + np.arange(counts.max())))
        gap = self._cost * self._sizes @ self._above_mean(choice) ** 2
        return float(
            self.pool.user_utility(choice).sum() + strength * earned[counts[counts > 0] - 1].sum() - gap
        )
