"""What lists hold: how popular the items are, their genres and their years, beside the user's own history."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from recaudit.metrics.calibration import MISCALIBRATION, Trait, miscalibration
from recaudit.metrics.context import HAS_GENRE, HAS_YEAR, IN_TAIL, NOVELTY, POPULARITY, YEAR, Context
from recaudit.metrics.metric import ANY, POSITIVE, Metric
from recaudit.metrics.view import RunView
from recaudit.numerals import PERCENT, TENTHS, Format
from recaudit.stats.arrays import Floats, divide, row_sums
from recaudit.stats.intervals import Estimate, Ratio, Resampler


def _mean_trait(trait: int, view: RunView) -> Ratio:
    return Ratio.mean(divide(view.traits[:, trait], view.run.lengths), view.run.lengths > 0)


def _popularity_shift(view: RunView) -> Ratio:
    lengths, sizes = view.run.lengths, np.diff(view.context.history.indptr)
    own = divide(view.context.history_traits[:, POPULARITY], sizes)
    return Ratio.mean(divide(view.traits[:, POPULARITY], lengths) - own, (lengths > 0) & (sizes > 0))


def _year_shift(view: RunView) -> Ratio:
    sums, own = view.traits, view.context.history_traits
    shift = divide(sums[:, YEAR], sums[:, HAS_YEAR]) - divide(own[:, YEAR], own[:, HAS_YEAR])
    return Ratio.mean(shift, (sums[:, HAS_YEAR] > 0) & (own[:, HAS_YEAR] > 0))


def _intra_list_diversity(view: RunView) -> Ratio:
    """The mean cosine distance between the genres of two items of a list."""
    # For unit vectors, the squared length of their sum is their number plus every ordered pair's cosine.
    summed, items = view.context.genres.summed_directions(view.items), view.traits[:, HAS_GENRE]
    cosine = divide(row_sums(summed, summed.data**2) - items, items * (items - 1))
    return Ratio.mean(np.clip(1 - cosine, 0, 1), items > 1)


def _miscalibration(by: Trait, view: RunView) -> Ratio:
    classes, own = view.context.mix(by)
    return miscalibration(view.items @ classes, own)


def _over_all_lists(
    measure: Callable[[sparse.csr_array, Context, Resampler], Estimate], views: Sequence[RunView]
) -> Estimate:
    (first, *others), shared = (view.items for view in views), (views[0].context, views[0].resampler)
    each = [measure(view.items, *shared).value for view in views if others]
    return measure(sum(others, first), *shared).over_runs(each)


def _year_spread(shown: sparse.csr_array, context: Context, resampler: Resampler) -> Estimate:
    """The standard deviation of the years of everything recommended."""
    dated = context.traits[:, HAS_YEAR]
    weights = shown @ dated
    centre = Ratio(shown @ context.traits[:, YEAR], weights).value
    if centre is None:
        return Estimate()
    squares = shown @ (dated * (context.traits[:, YEAR] - centre) ** 2)
    variance = resampler.estimate(Ratio(squares, weights), (0, None))
    value, low, high = (None if x is None else x**0.5 for x in (variance.value, variance.low, variance.high))
    influence = None if variance.influence is None or not value else variance.influence / (2 * value)
    return replace(variance, value=value, low=low, high=high, influence=influence, ratio=None)


def _year_median(shown: sparse.csr_array, context: Context, resampler: Resampler) -> Estimate:
    """The median year of everything recommended, with Woodruff's interval: that of the share below it."""
    dated = context.traits[:, HAS_YEAR]
    years, year_of = context.year_codes
    below = np.cumsum(np.bincount(year_of[shown.indices], shown.data, len(years) + 1)[: len(years)])
    if not below[-1]:
        return Estimate()

    def at(share: float) -> Floats:
        place = np.clip(share * below[-1], 0.5, below[-1] - 0.5)
        return np.array([years[np.searchsorted(below, place, side)] for side in ("left", "right")])

    median = float(at(0.5).mean())
    sides = dated * (1 + np.sign(median - context.traits[:, YEAR])) / 2
    share = resampler.estimate(Ratio(shown @ sides, shown @ dated), (0, 1))
    if share.low is None or share.high is None:
        return Estimate(median)
    reach = (share.high - share.low) / 2
    return Estimate(median, float(at(0.5 - reach)[0]), float(at(0.5 + reach)[1]))


_popularity = partial(Metric, family="popularity", needs=("history",))
_content = partial(Metric, family="content")
_years = partial(_content, needs=("years",), bounds=ANY, format=TENTHS, tested=False)

METRICS = [
    _popularity(
        "mean_popularity",
        "Mean popularity",
        "How many training users a recommended item has, on average.",
        partial(_mean_trait, POPULARITY),
        better="lower",
        bounds=POSITIVE,
        format=TENTHS,
        clause="chose {change} popular items",
        by_group=True,
    ),
    _popularity(
        "long_tail_share",
        "Long-tail share",
        "The share of a list from outside the most popular fifth of the catalogue.",
        partial(_mean_trait, IN_TAIL),
        better="higher",
        format=PERCENT,
    ),
    _popularity(
        "novelty",
        "Novelty",
        "In bits; one more means items that half as many users know.",
        partial(_mean_trait, NOVELTY),
        better="higher",
        bounds=POSITIVE,
        format=Format(2),
    ),
    _popularity(
        "popularity_shift",
        "Popularity shift",
        "A list's mean popularity less that of the user's own history.",
        _popularity_shift,
        bounds=ANY,
        format=TENTHS,
        tested=False,
    ),
    _popularity(
        MISCALIBRATION["popularity"],
        "Popularity miscalibration",
        "The share of a list that would have to move between head, middle and tail to match the history.",
        partial(_miscalibration, "popularity"),
        better="lower",
    ),
    _content(
        "intra_list_diversity",
        "Intra-list diversity",
        "0 if a list's items all have the same genres, 1 if no two share one.",
        _intra_list_diversity,
        better="higher",
        needs=("genres",),
        clause="made lists {change} varied in genre",
    ),
    _content(
        MISCALIBRATION["genres"],
        "Genre miscalibration",
        "The share of a list that would have to change genre to match the user's history.",
        lambda view: miscalibration(view.genres, view.context.history_genres),
        better="lower",
        needs=("genres", "history"),
        by_group=True,
    ),
    _years(
        "year_median",
        "Median year",
        "The median release year of everything recommended.",
        pooled=partial(_over_all_lists, _year_median),
        is_average=False,
        format=Format(0, grouped=False),
    ),
    _years(
        "year_spread",
        "Year spread",
        "The standard deviation of release years, over everything recommended.",
        pooled=partial(_over_all_lists, _year_spread),
        is_average=False,
        bounds=POSITIVE,
    ),
    _years(
        "year_shift",
        "Year shift",
        "How many years newer a list is than the user's own history.",
        _year_shift,
        needs=("years", "history"),
        tested=True,
        clause="chose items {size:.1f} years {direction}",
        directions=("newer", "older"),
    ),
    _content(
        MISCALIBRATION["years"],
        "Year miscalibration",
        "The share of a list that would have to change decade to match the user's history.",
        partial(_miscalibration, "years"),
        better="lower",
        needs=("years", "history"),
    ),
]
