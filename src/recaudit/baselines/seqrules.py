"""Sequential rules (Ludewig and Jannach, 2018), applied to a whole history in which recent events weigh most.

An event is linked to each of the next `window` events of its user, with weight 1 / √distance, and at half
that weight in the other direction. It needs no dense table, so it suits catalogues of millions.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from recaudit.baselines.ranking import ItemToItem
from recaudit.baselines.registry import RULES_PER_ITEM, SeqRulesSettings
from recaudit.baselines.training import Events, Scorer, Training

BACKWARD = 0.5
LINKS_AT_ONCE = 2**23


def train(data: Training, settings: Sequence[SeqRulesSettings], seed: int) -> Iterator[Scorer]:
    """With repeat consumption each item also leads to itself, with the weight `repeat`."""
    items = data.history.shape[1]
    for (window, damping), group in itertools.groupby(settings, lambda s: (s.window, s.damping)):
        rules = _rules(data.train, items, window, damping)
        for setting in group:
            again = sparse.eye_array(items, dtype=np.float32) * (setting.repeat * data.repeat_consumption)
            weigh = partial(_recency, half_life=setting.half_life)
            yield ItemToItem(weigh(data, items), (rules + again).tocsr(), weigh)


def _recency(data: Training, items: int, half_life: float) -> sparse.csr_array:
    """Users × items: the sum over a user's events of 1 / (1 + age / half_life)."""
    users = data.train.users
    age = np.cumsum(np.bincount(users))[users] - 1 - np.arange(len(users))
    weights = (1 / (1 + age / half_life)).astype(np.float32)
    recency = sparse.csr_array((weights, (users, data.train.items)), shape=data.history.shape)
    return recency if recency.shape[1] == items else recency[:, :items]


def _rules(events: Events, items: int, window: int, damping: float) -> sparse.csr_array:
    """Items × items, built for a run of items at a time so that the raw links are never all in memory."""
    offsets = np.r_[1 : window + 1, -window:0]
    weights = (np.where(offsets > 0, 1, BACKWARD) / np.sqrt(abs(offsets))).astype(np.float32)
    # A gap between users keeps every link within one history. Column `items` stands for it.
    places = np.arange(len(events.items)) + window * (events.users.astype(np.int64) + 1)
    timeline = np.full(places[-1] + window + 1, items, np.int32)
    timeline[places] = events.items
    places = places[np.argsort(events.items, kind="stable")]

    occurrences = np.bincount(events.items)
    discount = sparse.diags_array(
        np.maximum(occurrences, 1).astype(np.float32) ** -damping, shape=(items + 1, items)
    ).tocsr()
    starts = np.r_[0, np.cumsum(occurrences)] * len(offsets)
    cuts = np.unique(np.r_[0, np.searchsorted(starts, np.arange(0, starts[-1], LINKS_AT_ONCE)), items])
    parts = []
    for first, last in itertools.pairwise(cuts):
        sources = places[starts[first] // len(offsets) : starts[last] // len(offsets), None]
        links = sparse.csr_array(
            (
                np.tile(weights, len(sources)),
                timeline[sources + offsets].ravel(),
                starts[first : last + 1] - starts[first],
            ),
            shape=(last - first, items + 1),
        )
        parts.append(_strongest(links @ discount, first))
    return sparse.vstack(parts, format="csr")


def _strongest(links: sparse.csr_array, first: int) -> sparse.csr_array:
    """Each row's strongest links to other items, ties included, scaled to length 1. Row 0 is item `first`."""
    counts = np.diff(links.indptr)
    rows = np.repeat(np.arange(len(counts)), counts)
    links.data[links.indices == rows + first] = 0
    # The bits of positive floats order as the floats do, so one sort of integers ranks every row.
    keys = (rows << 32) | links.data.view(np.int32)
    floors = np.maximum(links.indptr[1:] - RULES_PER_ITEM, links.indptr[:-1])
    links.data[keys < np.sort(keys)[floors[rows]]] = 0
    links.data /= np.sqrt(np.bincount(rows, links.data**2))[rows].clip(min=1e-30)
    links.eliminate_zeros()
    return links.copy()
