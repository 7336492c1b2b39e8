"""How evenly recommendations are spread over items or providers.

These metrics change with the number of users, so an interval is for the metric's expected value over a fresh
sample of as many users. Its variance is the jackknife's: each user is left out in turn, and none is repeated.
Each metric is a function of the total exposure and of a sum of one term a unit, so leaving a user out is a
look-up for each entry of their list.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from recaudit.stats.arrays import Floats, Ints, column_sums, divide, row_sums
from recaudit.stats.intervals import Estimate, around
from recaudit.stats.significance import critical

_FEW_USERS = 4
_PAIR_WEIGHT = 0.6
"""The jackknife counts twice the variance that comes from two users sharing an item (Efron and Stein, 1981).
Taking it all off overshoots when more users share one; for Zipf tails, 0.61 to 0.77 of it is exact."""


def exposure_counts(top: Ints, n_items: int) -> Ints:
    """How often each item is in `top`, an array of item codes with -1 in the empty places."""
    return np.bincount(top[top >= 0], minlength=n_items)


def gini(counts: Ints | Floats) -> float:
    """The Gini index of `counts`, which has a number for every item of the catalogue. NaN if all are 0."""
    n, total = len(counts), counts.sum()
    return float(np.arange(1.0 - n, n, 2) @ np.sort(counts) / n / total) if total else float("nan")


def _distances(levels: Floats, units_at: Ints) -> Floats:
    """For each count, the sum of its distances to every unit's count."""
    below, mass = np.cumsum(units_at), np.cumsum(units_at * levels)
    distances: Floats = levels * (2 * below - below[-1]) + mass[-1] - 2 * mass
    return distances


@dataclass(frozen=True)
class _Form:
    """`term` is a unit's part at each count; `finish` takes their sum, the total count and the units."""

    term: Callable[[Floats, Ints], Floats]
    finish: Callable[[Floats, Floats, int], Floats]
    pairwise: bool = False


_FORMS = {
    "gini": _Form(_distances, lambda terms, total, units: terms / total / units, pairwise=True),
    "hhi": _Form(lambda levels, _: levels**2, lambda terms, total, _: terms / total**2),
    "entropy": _Form(
        lambda levels, _: special.xlogy(levels, levels),
        lambda terms, total, _: np.maximum(np.log(total) - terms / total, 0),
    ),
    "coverage": _Form(lambda levels, _: np.minimum(levels, 1), lambda terms, _, units: terms / units),
}
EXPOSURE_METRICS = tuple(_FORMS)


class _Counts:
    """Every unit's exposure, as the number of units at each count."""

    def __init__(self, counts: Ints) -> None:
        self.units = len(counts)
        self.total = np.array(counts.sum(), np.float64)
        self.units_at = np.bincount(counts)
        self.levels = np.arange(len(self.units_at), dtype=np.float64)

    def terms(self, form: _Form) -> tuple[Floats, Floats]:
        """The term at each count, and its sum over the units."""
        term = form.term(self.levels, self.units_at)
        return term, np.asarray(term @ self.units_at / (2 if form.pairwise else 1))

    def value(self, form: _Form) -> float:
        return float(form.finish(self.terms(form)[1], self.total, self.units))


class _Jackknife:
    """One run's exposure, with each user left out in turn."""

    def __init__(self, shown: sparse.csr_array) -> None:
        self._shown = shown
        self._by_unit = counts = column_sums(shown).astype(np.int64)
        self.counts = _Counts(counts)
        self._lengths = row_sums(shown, shown.data).astype(np.float64)
        # Entries above 1: a provider with several items in one list, or a repeat under the paper protocol.
        several = np.flatnonzero(shown.data > 1)
        units, times = shown.indices[several], shown.data[several].astype(np.int64)
        self._several = np.searchsorted(shown.indptr, several, "right") - 1, counts[units], times
        # Pairs of users who share a unit, by its count. A unit that everyone is shown does not vary.
        users = counts - np.bincount(units, times - 1, len(counts))
        pairs = users * (users - 1) / 2 * (1 - users / shown.shape[0]) ** 2
        self._pairs_at = np.bincount(counts, pairs)
        self.fragile = bool(((users > 0) & (users <= _FEW_USERS)).any())

    def errors(self, form: _Form) -> tuple[Floats, float]:
        """Each user's influence, and the part of their variance that is counted twice."""
        counts, users = self.counts, len(self._lengths)
        term, terms = counts.terms(form)
        step, (rows, count, times) = np.diff(term, prepend=0), self._several
        lost = self._shown @ step.take(self._by_unit)
        lost += np.bincount(rows, term[count] - term[count - times] - times * step[count], users)
        if form.pairwise:
            lost += self._lengths  # a unit has no distance to itself, before or after
        rest = counts.total - self._lengths
        left_out = form.finish(terms - lost, np.maximum(rest, 1), counts.units)
        influence = (left_out.mean() - left_out) * np.sqrt((users - 1) / users)
        slope = np.diff(form.finish(terms + np.array([-1.0, 0.0]), counts.total, counts.units))[0]
        return influence, float(slope**2 * (np.diff(term, 2) ** 2 @ self._pairs_at[2:]))


def most_even(total: int, room: Ints) -> Ints:
    """`total` exposures spread as evenly as possible over units that can each take only their `room`."""
    room = np.sort(room)
    before = np.cumsum(room) - room
    full = np.count_nonzero(before + room * np.arange(len(room), 0, -1) <= total)
    if full < len(room):
        level, extra = divmod(total - before[full], len(room) - full)
        room[full:] = level
        room[full : full + extra] += 1
    return room


def exposure(runs: Sequence[sparse.csr_array], names: Sequence[str], best: Ints) -> dict[str, Estimate]:
    """The metrics `names` from each run's users × units counts. `best` is the most even spread there can be.

    A run that shows nothing has a coverage of 0, and no part in the other metrics.
    """
    jackknives = [_Jackknife(shown) for shown in runs]
    users = int(np.count_nonzero(sum(np.diff(shown.indptr) for shown in runs)))
    reachable = _Counts(best)
    estimates = {}
    for name in names:
        parts = [part for part in jackknives if part.counts.total or name == "coverage"]
        values = [part.counts.value(_FORMS[name]) for part in parts]
        estimate = Estimate(float(np.mean(values)) if values else None)
        if estimate.value is not None and users > 1:
            estimate = _with_interval(name, estimate.value, parts, users)
        run_sd = float(np.std(values, ddof=1)) if len(values) > 1 else None
        estimates[name] = replace(estimate, best=reachable.value(_FORMS[name]), run_sd=run_sd)
    return estimates


def _with_interval(name: str, value: float, runs: Sequence[_Jackknife], users: int) -> Estimate:
    influences, counted_twice = zip(*(run.errors(_FORMS[name]) for run in runs), strict=True)
    influence, units = np.mean(influences, axis=0), runs[0].counts.units
    squares = influence * influence
    variance = squares.sum()
    # Satterthwaite's degrees of freedom: a variance that rests on a few users is itself uncertain.
    unsteadiness = divide(squares @ squares, np.asarray(variance**2)) - 1 / len(squares)
    freedom = 2 / max(float(unsteadiness), 2 / (users - 1))
    variance = max(variance - _PAIR_WEIGHT * sum(counted_twice) / len(runs) ** 2, variance / 2)
    # A unit shown to a few users could be lost, though leaving out any one of them keeps it.
    unseen = (name == "coverage" and any(run.fragile for run in runs)) / units**2
    margin = float(critical(np.asarray(freedom)) * np.sqrt(variance + unseen))
    low, high = around(value, -margin, margin, (0, float(np.log(units)) if name == "entropy" else 1))
    return Estimate(value, low, high, influence.astype(np.float32), users, freedom, unseen)
