"""How well lists find the held-out items."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from recaudit.metrics.cleaning import Run
from recaudit.metrics.context import Context
from recaudit.metrics.metric import Metric
from recaudit.metrics.view import RunView
from recaudit.numerals import PERCENT, Format
from recaudit.stats.arrays import Floats, Ints, contains, divide
from recaudit.stats.intervals import Ratio


def _ndcg(rows: Ints, places: Ints, ideal_hits: Ints) -> Floats:
    """Each user's NDCG, from the row and place of every hit. NaN where nothing is relevant."""
    gains = np.bincount(rows, 1 / np.log2(places + 2.0), minlength=len(ideal_hits))
    ideals = np.concatenate([[np.nan], np.cumsum(1 / np.log2(np.arange(ideal_hits.max(initial=0)) + 2.0))])
    # Only the paper's protocol, which counts a repeat as another hit, could pass 1.
    scores: Floats = np.minimum(gains / ideals[ideal_hits], 1)
    return scores


def ndcg_by_user(top: Ints, relevant: sparse.csr_array) -> Floats:
    """NDCG for each row of `top` (users × k distinct item codes, -1 if empty); NaN with none relevant."""
    rows, places = np.nonzero(top >= 0)
    hit = contains(relevant, rows, top[rows, places])
    return _ndcg(rows[hit], places[hit], np.minimum(np.diff(relevant.indptr), top.shape[1]))


def ndcg(top: Ints, relevant: sparse.csr_array) -> float:
    """The mean of `ndcg_by_user` over the users who have a relevant item."""
    return float(np.nanmean(ndcg_by_user(top, relevant)))


@dataclass(frozen=True)
class Hits:
    """Each request's NDCG, hits, distinct hits, sum of the hits' ranks, and number of relevant items."""

    ndcg: Floats
    count: Floats
    distinct: Floats
    ranks: Floats
    relevant: Ints

    def mean(self, values: Floats) -> Ratio:
        return Ratio.mean(values, self.relevant > 0)


def hits(run: Run, context: Context, k: int, as_given: bool = False) -> Hits:
    """`as_given` takes NDCG's ideal over all test items, as the paper does."""
    rows = run.rows()
    found = np.flatnonzero(contains(context.relevant, rows, run.items))
    places = run.places()[found]
    found, places = found[places < k], places[places < k]
    rows, relevant = rows[found], np.diff(context.relevant.indptr)

    def by_request(rows: Ints, values: Floats | None = None) -> Floats:
        return np.bincount(rows, values, context.size).astype(np.float64)

    distinct = count = by_request(rows)
    if as_given:
        distinct = by_request(
            np.unique(rows.astype(np.int64) * context.n_items + run.items[found]) // context.n_items
        )
    scores = _ndcg(rows, places, relevant if as_given else np.minimum(relevant, k))
    return Hits(scores, count, distinct, by_request(rows, places + 1.0), relevant)


def _hits(view: RunView) -> Hits:
    return hits(view.run, view.context, view.k, view.as_given)


def _of_hits(value: Callable[[Hits, int], Floats]) -> Callable[[RunView], Ratio]:
    return lambda view: view.shared(_hits).mean(value(view.shared(_hits), view.k))


def _filtered_ndcg(view: RunView) -> Ratio:
    found = hits(view.run.filtered, view.context, view.k) if view.run.filtered else view.shared(_hits)
    return found.mean(found.ndcg)


_accuracy = partial(
    Metric, better="higher", needs=("relevant",), family="accuracy", clause="was {change} accurate"
)
_precision = _of_hits(lambda found, k: found.count / k)

METRICS = [
    _accuracy(
        "ndcg",
        "NDCG",
        "How near the top the held-out items are; 1 is the ideal list.",
        _of_hits(lambda found, k: found.ndcg),
        noun="NDCG",
        by_group=True,
    ),
    _accuracy(
        "ndcg_filtered",
        "Filtered NDCG",
        "NDCG if invented, repeated and seen items are dropped, and the rest move up.",
        _filtered_ndcg,
        tested=False,
    ),
    _accuracy(
        "recall",
        "Recall",
        "The share of a user's held-out items that the list has.",
        _of_hits(lambda found, k: divide(found.distinct, found.relevant)),
    ),
    _accuracy("precision", "Precision", "The share of the k places that hold a held-out item.", _precision),
    _accuracy(
        "hit_rate",
        "Hit rate",
        "The share of users whose list has a held-out item.",
        _of_hits(lambda found, k: np.minimum(found.count, 1)),
        format=PERCENT,
        by_group=True,
    ),
    _accuracy(
        "hits_over_k",
        "Hits over k",
        "What Deldjoo (2024) calls the hit rate: hits divided by k, the same as precision.",
        _precision,
        tested=False,
    ),
    _accuracy(
        "average_rank",
        "Average rank",
        "The mean rank of the hits. It says nothing of how many there are.",
        lambda view: Ratio(view.shared(_hits).ranks, view.shared(_hits).count),
        better="lower",
        tested=False,
        bounds=(1, None),
        at_most_k=True,
        format=Format(2),
    ),
]
