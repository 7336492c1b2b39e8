"""How well lists find the held-out items."""

import numpy as np
from scipy import sparse

from recaudit.metrics.audience import Audience
from recaudit.metrics.cleaning import Run
from recaudit.stats.arrays import Floats, Ints, contains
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


def accuracy(run: Run, audience: Audience, k: int, as_given: bool = False) -> dict[str, Ratio]:
    """The accuracy metrics. `as_given` takes NDCG's ideal over all test items, as the paper does."""
    rows = run.rows()
    found = np.flatnonzero(contains(audience.test, rows, run.items))
    places = run.places()[found]
    found, places = found[places < k], places[places < k]
    rows = rows[found]
    relevant = np.diff(audience.test.indptr)
    hits = np.bincount(rows, minlength=audience.size).astype(np.float64)
    distinct = hits
    if as_given:
        pairs = np.unique(rows.astype(np.int64) * audience.n_items + run.items[found])
        distinct = np.bincount(pairs // audience.n_items, minlength=audience.size).astype(np.float64)
    precision = Ratio.mean(hits / k)
    return {
        "ndcg": Ratio.mean(_ndcg(rows, places, relevant if as_given else np.minimum(relevant, k))),
        "recall": Ratio.mean(distinct / relevant),
        "precision": precision,
        "hit_rate": Ratio.mean(np.minimum(hits, 1)),
        "hits_over_k": precision,
        "average_rank": Ratio(np.bincount(rows, places + 1.0, audience.size).astype(np.float64), hits),
    }
