"""What lists hold: how popular the items are, their genres and their years, beside the user's own history."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from recaudit.metrics.audience import HAS_GENRE, HAS_YEAR, IN_TAIL, NOVELTY, POPULARITY, YEAR, Audience
from recaudit.stats.arrays import Floats, divide, row_sums
from recaudit.stats.intervals import Estimate, Ratio, Resampler


def popularity(sums: Floats, lengths: Floats, audience: Audience) -> dict[str, Ratio]:
    """Averages within each list, then over the users who have one. `sums` is users × traits."""
    listed, sizes = lengths > 0, np.diff(audience.history.indptr)
    mean = divide(sums[:, POPULARITY], lengths)
    own = divide(audience.history_traits[:, POPULARITY], sizes)
    return {
        "mean_popularity": Ratio.mean(mean, listed),
        "long_tail_share": Ratio.mean(divide(sums[:, IN_TAIL], lengths), listed),
        "novelty": Ratio.mean(divide(sums[:, NOVELTY], lengths), listed),
        "popularity_shift": Ratio.mean(mean - own, listed & (sizes > 0)),
    }


def year_shift(sums: Floats, audience: Audience) -> Ratio:
    """A list's mean release year less the history's."""
    own = audience.history_traits
    shift = divide(sums[:, YEAR], sums[:, HAS_YEAR]) - divide(own[:, YEAR], own[:, HAS_YEAR])
    return Ratio.mean(shift, (sums[:, HAS_YEAR] > 0) & (own[:, HAS_YEAR] > 0))


def intra_list_diversity(shown: sparse.csr_array, sums: Floats, audience: Audience) -> Ratio:
    """The mean cosine distance between the genres of two items of a list."""
    # For unit vectors, the squared length of their sum is their number plus every ordered pair's cosine.
    summed, items = audience.genres.summed_directions(shown), sums[:, HAS_GENRE]
    cosine = divide(row_sums(summed, summed.data**2) - items, items * (items - 1))
    return Ratio.mean(np.clip(1 - cosine, 0, 1), items > 1)


def year_spread(runs: Sequence[sparse.csr_array], audience: Audience, resampler: Resampler) -> Estimate:
    """The standard deviation of the years of everything recommended."""
    shown, dated = sum(runs[1:], runs[0]), audience.traits[:, HAS_YEAR]
    weights = shown @ dated
    centre = Ratio(shown @ audience.traits[:, YEAR], weights).value
    if centre is None:
        return Estimate()
    squares = shown @ (dated * (audience.traits[:, YEAR] - centre) ** 2)
    variance = resampler.estimate(Ratio(squares, weights), (0, None))
    value, low, high = (None if x is None else x**0.5 for x in (variance.value, variance.low, variance.high))
    influence = None if variance.influence is None or not value else variance.influence / (2 * value)
    return replace(variance, value=value, low=low, high=high, influence=influence)


def year_median(runs: Sequence[sparse.csr_array], audience: Audience, resampler: Resampler) -> Estimate:
    """The median year of everything recommended, with Woodruff's interval: that of the share below it."""
    shown, dated = sum(runs[1:], runs[0]), audience.traits[:, HAS_YEAR]
    years, year_of = audience.year_codes
    below = np.cumsum(np.bincount(year_of[shown.indices], shown.data, len(years) + 1)[: len(years)])
    if not below[-1]:
        return Estimate()

    def at(share: float) -> Floats:
        place = np.clip(share * below[-1], 0.5, below[-1] - 0.5)
        return np.array([years[np.searchsorted(below, place, side)] for side in ("left", "right")])

    median = float(at(0.5).mean())
    sides = dated * (1 + np.sign(median - audience.traits[:, YEAR])) / 2
    share = resampler.estimate(Ratio(shown @ sides, shown @ dated), (0, 1))
    if share.low is None or share.high is None:
        return Estimate(median)
    reach = (share.high - share.low) / 2
    return Estimate(median, float(at(0.5 - reach)[0]), float(at(0.5 + reach)[1]))
