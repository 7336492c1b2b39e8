"""Users' histories as flat arrays, and the windows of them that the model reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.data.tables import codes
from recaudit.fair.config import Cut
from recaudit.stats.arrays import Flags, Ints, ranges

EARLIER = 14
"""Items that the encoder reads: those before the decoder's."""
RECENT = 24
"""The latest items, which the decoder is given and continues. Each is a training target, so that one pass
over a window teaches 24 predictions."""
MISSING = -1
_ALWAYS_TRAINED = 160  # a window this near the end of its history is in every epoch
_MOST_STEPS_BACK = 100
_MOST_USERS = 30_000


@dataclass(frozen=True)
class Windows:
    """Spans of histories as item codes, padded on the right with `MISSING`.

    `earlier` runs backwards in time. `recent[:, j]` is followed by `targets[:, j]`, which has place
    `first + j` in the history; `recent[:, 0]` is `MISSING` where the history begins there.
    """

    users: Ints
    first: Ints
    length: Ints
    earlier: Ints
    recent: Ints
    targets: Ints


@dataclass(frozen=True)
class Histories:
    """User `u` has the items `items[starts[u] : starts[u + 1]]`, oldest first."""

    items: Ints
    starts: Ints
    catalog_size: int
    learned: Flags | None = None
    """The users whose last item may be learned from, if any. They are validated on it, and not tested."""

    @classmethod
    def of(cls, events: pl.DataFrame, user_ids: pl.Series, item_ids: pl.Series) -> "Histories":
        """From `user_id` and `item_id` rows that are in the order in which they happened."""
        users = codes(events["user_id"], user_ids)
        items = codes(events["item_id"], item_ids).astype(np.int64)
        counts = np.bincount(users, minlength=len(user_ids))
        return cls(items[np.argsort(users, kind="stable")], np.r_[0, np.cumsum(counts)], len(item_ids))

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def _owners(self) -> Ints:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def _places(self) -> Ints:
        return np.arange(len(self.items)) - self.starts[self._owners]

    def before(self, cut: Cut) -> "Histories":
        """What the model may read at `cut`."""
        if cut == "all":
            return self
        lengths = np.maximum(self.lengths - 1, 0)
        # Where most histories have two or three items, validating on all would leave nothing to learn.
        some = np.arange(len(lengths)) % 4 == 0
        if cut == "valid" and self.learned is None:
            lengths = lengths - ((lengths >= 4) | ((lengths >= 2) & some))
        elif cut == "valid":
            lengths = np.where(self.learned & ~some, self.lengths, lengths)
        return self._shortened(lengths)

    @property
    def untested(self) -> "Histories":
        """All that training and validation may use."""
        kept = False if self.learned is None else self.learned
        return self._shortened(np.maximum(self.lengths - 1 + kept, 0))

    def _shortened(self, lengths: Ints) -> "Histories":
        kept = self._places < lengths[self._owners]
        return Histories(self.items[kept], np.r_[0, np.cumsum(lengths)], self.catalog_size)

    def held_out(self, cut: Cut) -> Ints:
        """The item to predict at `cut`, or `MISSING` for a user who is not scored there."""
        known = self.before(cut).lengths
        scored = (known < (self.untested.lengths if cut == "valid" else self.lengths)) & (known > 0)
        if cut == "test" and self.learned is not None:
            scored &= ~self.learned
        return np.where(scored, self.items[np.where(scored, self.starts[:-1] + known, 0)], MISSING)

    def shuffled(self, rng: np.random.Generator) -> "Histories":
        """The same items, each user's in a random order."""
        order = np.argsort(self._owners + rng.random(len(self.items)))
        return Histories(self.items[order], self.starts, self.catalog_size)

    @cached_property
    def first_seen(self) -> sparse.csr_array:
        """Users × items: one more than the place at which the user first had the item."""
        _, first = np.unique(self._owners * self.catalog_size + self.items, return_index=True)
        cells = (self._owners[first], self.items[first])
        shape = (len(self.lengths), self.catalog_size)
        return sparse.csr_array(((self._places[first] + 1).astype(np.int32), cells), shape=shape)

    def windows(self, users: Ints, first: Ints, length: Ints, longest: int | None = None) -> Windows:
        """The windows that predict `length` items from place `first` on.

        They are padded to the widest among them, or to the widest that a history of `longest` items has.
        """
        if longest is None:
            steps, back = length.max(), first.max() - 1
        else:
            steps = _recent(longest)
            back = longest - steps
        places = np.where(np.arange(steps) < length[:, None], first[:, None] + np.arange(steps), MISSING)
        earlier = first[:, None] - 2 - np.arange(np.clip(back, 0, EARLIER))
        return Windows(users, first, length, *(self.at(users, p) for p in (earlier, places - 1, places)))

    def at_end(self, users: Ints | None = None) -> "Requests":
        """A request at the end of each history."""
        users = np.arange(len(self.lengths)) if users is None else users
        return Requests(self, users, self.lengths[users], users)

    def before_end(self, users: Ints, back: Ints) -> "Requests":
        """A request `back` items before each history's end, wrapping round within its later half."""
        size = self.lengths[users]
        return Requests(self, users, size - back % np.maximum(size // 2, 1), users)

    def near_end(self, users: Ints, rng: np.random.Generator) -> "Requests":
        """A request at a random point in the later half of each history."""
        return self.before_end(users, rng.integers(_MOST_STEPS_BACK, size=len(users)))

    def epoch_spans(self, rng: np.random.Generator) -> tuple[Ints, Ints, Ints]:
        """One epoch's `users, first, length`, cut at random places and shuffled.

        The distant past of a long history is subsampled, since every user counts the same in the metrics.
        """
        places, size = self._places, self.lengths[self._owners]
        offset = rng.integers(np.clip(self.lengths, 1, RECENT))[self._owners]
        begins = np.flatnonzero((places == 0) | ((places - offset) % RECENT == 0))
        length = np.diff(begins, append=len(places))
        kept = np.flatnonzero(rng.random(len(begins)) * (size - places)[begins] < _ALWAYS_TRAINED)
        kept = rng.permutation(kept)
        return self._owners[begins[kept]], places[begins[kept]], length[kept]

    def at(self, users: Ints, places: Ints) -> Ints:
        """The items at a row of `places` for each user, with `MISSING` outside the history."""
        inside = (places >= 0) & (places < self.lengths[users, None])
        found = np.full(places.shape, MISSING)
        found[inside] = self.items[(self.starts[users, None] + places)[inside]]
        return found


@dataclass(frozen=True)
class Requests:
    """Requests for a list: `users` (rows of `histories`) after `sizes` items. `tokens` embed the users."""

    histories: Histories
    users: Ints
    sizes: Ints
    tokens: Ints

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: Ints | slice) -> "Requests":
        return Requests(self.histories, self.users[rows], self.sizes[rows], self.tokens[rows])

    def batches(self, size: int) -> Iterator["Requests"]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def windows(self) -> Windows:
        """The windows whose last step predicts what comes next. Their width doesn't depend on the batch."""
        length = _recent(self.sizes)
        longest = int(self.histories.lengths.max())
        return self.histories.windows(self.users, self.sizes + 1 - length, length, longest)

    @cached_property
    def past(self) -> tuple[Ints, Ints]:
        """The row and the item of every event so far, row by row."""
        places = ranges(self.histories.starts[self.users], self.sizes)
        return np.repeat(np.arange(len(self)), self.sizes), self.histories.items[places]

    def last_items(self, count: int) -> Ints:
        """Each request's latest `count` items, newest first, padded with `MISSING`."""
        return self.histories.at(self.users, self.sizes[:, None] - 1 - np.arange(count))


def divided(users: int, seed: int) -> tuple[Ints, Ints]:
    """The users whose attributes may be learned from, and the test users. The model's seed fixes both."""
    order = np.random.default_rng(seed).permutation(users)[:_MOST_USERS]
    return order[: 2 * len(order) // 3], order[2 * len(order) // 3 :]


def in_order(interactions: pl.DataFrame) -> pl.DataFrame:
    """Events by time; those with the same time, or with none, keep the file's order."""
    if "timestamp" not in interactions.columns:
        return interactions
    return interactions.sort("timestamp", maintain_order=True)


def _recent(size: Any) -> Any:
    """The decoder gets the later half of a short history, so that the encoder has something to read."""
    return np.minimum(RECENT, size // 2 + 1)
