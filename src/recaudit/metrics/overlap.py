"""How alike two lists for the same user are. Identical lists score 1, and so do two empty ones."""

from collections.abc import Callable, Iterable

import numpy as np

from recaudit.metrics.cleaning import MISSING, Run
from recaudit.stats.arrays import Floats, Ints, divide
from recaudit.stats.intervals import Ratio

Measure = Callable[[Ints, Ints], Floats]
"""Takes two arrays of users × item codes, with -1 in the empty places."""


def _places_in(first: Ints, second: Ints) -> Ints:
    """The place in `second` of each item of `first`; past its end where absent."""
    places = np.full(first.shape, second.shape[1], np.int32)
    for place in reversed(range(second.shape[1])):
        places[first == second[:, place, None]] = place
    return np.where(first < 0, second.shape[1], places)


def _distinct(top: Ints) -> Ints:
    ordered = np.sort(top, axis=1)
    count: Ints = (np.diff(ordered, axis=1, prepend=-1) > 0).sum(axis=1)
    return count


def jaccard(first: Ints, second: Ints) -> Floats:
    """The items in both lists, over the items in either."""
    either = _distinct(np.hstack([first, second]))
    return np.where(either > 0, divide(_distinct(first) + _distinct(second) - either, either), 1.0)


def _longer(first: Ints, second: Ints) -> Ints:
    length: Ints = np.maximum((first >= 0).sum(axis=1), (second >= 0).sum(axis=1))
    return length


def serp(first: Ints, second: Ints) -> Floats:
    """The items of `first` that `second` has too, weighted K for rank 1 down to 1 for rank K."""
    k = _longer(first, second)
    weights = k[:, None] - np.arange(first.shape[1])
    shared = (weights * (_places_in(first, second) < second.shape[1])).sum(axis=1)
    return np.where(k > 0, divide(shared, k * (k + 1) / 2), 1.0)


def prag(first: Ints, second: Ints) -> Floats:
    """The share of the pairs of `first` whose earlier item `second` has, and has ahead of the later one."""
    k, places = _longer(first, second), _places_in(first, second)
    agreeing = np.zeros(len(first))
    for later in range(1, first.shape[1]):
        agreeing += (places[:, :later] < places[:, later, None]).sum(axis=1) * (first[:, later] >= 0)
    return np.where(k > 1, divide(agreeing, k * (k - 1) / 2), first[:, 0] == second[:, 0])


def overlap(pairs: Iterable[tuple[Run, Run]], requests: int, k: int, measure: Measure = jaccard) -> Ratio:
    """The mean of `measure` over `pairs` of runs, for each user answered in both runs of some pair."""
    totals, counts = np.zeros(requests), np.zeros(requests)
    for first, second in pairs:
        both = (first.status != MISSING) & (second.status != MISSING)
        totals += both * measure(first.padded(k), second.padded(k))
        counts += both
    return Ratio.mean(divide(totals, counts), counts > 0)
