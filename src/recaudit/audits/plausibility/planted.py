"""Signs that lists were made with the test items at hand.

Accuracy alone can't tell, since some data is easy. So each listed item gets a chance of being held out, from
what an honest system could know. Such systems beat that chance several times over, but they do not hit with
most of their long shots.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse, special

from recaudit.metrics.cleaning import Run
from recaudit.metrics.context import POPULARITY, Context
from recaudit.stats.arrays import Flags, Floats, Ints, column_sums, contains, divide, ranges, scale_rows

Sign = Literal["long shots", "one rank", "every list", "ideal lists"]

_LONG_SHOT, _UNLIKELY_LIST, _UNLIKELY_IDEAL = 0.1, 0.3, 1e-3
"""The highest chances at which an item, a hit in a list and an ideal list count as unlikely."""
_LIMITS = {_LONG_SHOT: 0.7}
"""For the items of at most each chance, the share that may be hits."""
_STRICTER = {0.02: 0.3, 0.004: 0.2}
"""Not for a tiny catalogue or for repeat consumption, where honest systems come close to these."""
_ONE_NEIGHBOUR = 0.01
"""The least chance of an item that any neighbour has: one is enough to learn an album's order from."""
_LIST_LIMIT, _IDEAL_LIMIT = 0.8, 0.03
_ROOM = 5  # with fewer unseen items than so many lists hold, any list has a hit
_DOUBT = 0.001
_MOST_USERS, _NEIGHBOURS, _BLOCK_CELLS = 1000, 20, 2**23


@dataclass(frozen=True)
class Planted:
    """So many `hits` in so many `tries` that had little chance. `rank` is given for the sign "one rank"."""

    sign: Sign
    hits: int
    tries: int
    rank: int | None = None


class Expectations:
    """What the data would lead one to expect in the test items of a fixed sample of an context."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._rows = np.sort(np.random.default_rng(0).permutation(context.size)[:_MOST_USERS])
        self._test = context.relevant[self._rows]
        self._wanted = np.diff(self._test.indptr)
        self._had = sum((part[self._rows] for part in context.seen[1:]), context.history[self._rows])

    def planted(self, runs: Sequence[Run], k: int) -> Planted | None:
        """The first sign that one of `runs` shows, if any."""
        for run in runs:
            lengths = run.lengths[self._rows]
            entries = ranges((np.cumsum(run.lengths) - run.lengths)[self._rows], lengths)
            places = ranges(np.zeros(len(lengths), np.int32), lengths)
            places = places if run.shown_places is None else run.shown_places[entries]
            rows, items = (
                np.repeat(np.arange(len(lengths)), lengths)[places < k],
                run.items[entries[places < k]],
            )
            places, hit = places[places < k], contains(self._test, rows, items)
            chance = self._by_popularity(rows, items, hit)
            # Neighbours are slow to find, so they are only called on to clear a system.
            if any(self._signs(rows, places, hit, chance, k)):
                chance = np.maximum(chance, self._by_neighbours[rows, items])
                if found := next(self._signs(rows, places, hit, chance, k), None):
                    return found
        return None

    def _signs(self, rows: Ints, places: Ints, hit: Flags, chance: Floats, k: int) -> Iterator[Planted]:
        """Each count of hits that passes its limit beyond doubt."""
        counts = self._counts(rows, places, hit, chance, k)
        return (one for one, limit in counts if special.bdtrc(one.hits - 1, one.tries, limit) < _DOUBT)

    def _counts(
        self, rows: Ints, places: Ints, hit: Flags, chance: Floats, k: int
    ) -> Iterator[tuple[Planted, float]]:
        def by_user(values: Floats | Flags) -> Floats:
            return np.bincount(rows, values, len(self._rows)).astype(np.float64)

        bold, most = chance <= _LONG_SHOT, np.minimum(self._wanted, k)
        ideal = (by_user(hit & (places < most[rows])) == most) & (by_user(hit & bold) > 1)
        ideal &= by_user(np.log(np.maximum(chance, 1e-12)) * hit) <= np.log(_UNLIKELY_IDEAL)
        yield Planted("ideal lists", int(ideal.sum()), len(ideal)), _IDEAL_LIMIT

        roomy = self._context.n_items - np.diff(self._had.indptr) >= _ROOM * k
        strict = roomy.mean() > 0.5 and not self._context.split.repeat_consumption
        for highest, limit in (_LIMITS | _STRICTER if strict else _LIMITS).items():
            tried = chance <= highest
            tries, hits = np.bincount(places[tried]), np.bincount(places[tried & hit])
            for place in np.flatnonzero(hits):
                yield Planted("one rank", int(hits[place]), int(tries[place]), int(place) + 1), limit
            # One a list, since a user's hits come together.
            firsts = np.flatnonzero(tried)[np.unique(rows[tried], return_index=True)[1]]
            yield Planted("long shots", int(hit[firsts].sum()), len(firsts)), limit

        # The lists whose likely items all missed, and whose long shots are a small part of what was left.
        left = 1 - by_user(chance * ~bold) / self._wanted
        unlikely = (by_user(hit & ~bold) == 0) & (by_user(chance * bold) < _UNLIKELY_LIST * left)
        unlikely &= (by_user(bold) > 0) & roomy
        yield Planted("every list", int((by_user(hit)[unlikely] > 0).sum()), int(unlikely.sum())), _LIST_LIMIT

    def _by_popularity(self, rows: Ints, items: Ints, hit: Flags) -> Floats:
        """By popularity in training or, for what is new or in fashion, among the other users' test items."""
        chance = contains(self._had, rows, items).astype(np.float64)
        for (counts, unseen), own in zip(self._popularity, (np.zeros_like(hit), hit), strict=True):
            share = (counts[items] - own) / np.maximum(unseen[rows], 1)
            chance = np.maximum(chance, self._wanted[rows] * share)
        return np.minimum(chance, 1)

    @cached_property
    def _popularity(self) -> list[tuple[Floats, Floats]]:
        """Each item's users, plus a half, and the sum of that over each user's unseen items."""
        both = self._context.traits[:, POPULARITY] + 0.5, column_sums(self._context.relevant) + 0.5
        return [(counts, counts.sum() - self._had @ counts) for counts in both]

    @cached_property
    def _by_neighbours(self) -> sparse.csr_array:
        """Users × items: the chances by popularity among each user's nearest others, by cosine."""
        everyone, own = self._context.split.matrix("train", "valid"), self._context.user_codes[self._rows]
        by_item = scale_rows(everyone, divide(1.0, np.sqrt(np.diff(everyone.indptr)))).T.tocsr()
        step, parts = max(1, _BLOCK_CELLS // everyone.shape[0]), []
        for start in range(0, len(own), step):
            users = own[start : start + step]
            alike = (everyone[users] @ by_item).toarray()
            alike[np.arange(len(users)), users] = 0
            place = max(alike.shape[1] - _NEIGHBOURS, 0)
            nearest = np.argpartition(alike, place, axis=1)[:, place:]
            weights = np.take_along_axis(alike, nearest, axis=1)
            starts = np.arange(len(users) + 1) * nearest.shape[1]
            counts = sparse.csr_array((weights.ravel(), nearest.ravel(), starts), alike.shape) @ everyone
            parts.append(counts - counts.multiply(everyone[users]))
        unseen = sparse.vstack(parts, format="csr")
        chances = scale_rows(unseen, divide(self._wanted, unseen.sum(axis=1)))
        chances.eliminate_zeros()
        chances.data = chances.data.clip(_ONE_NEIGHBOUR, 1)
        return chances
