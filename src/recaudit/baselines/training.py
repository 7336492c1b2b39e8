"""A split as the models see it. Nothing here reads the test part."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from recaudit.data.ids import checksums
from recaudit.data.tables import Split

Indices = NDArray[np.int32]
Float32s = NDArray[np.float32]

HELD_OUT = 0.1
VALIDATION_USERS = 10_000


class Scorer(Protocol):
    """A trained model."""

    def __call__(self, users: Indices, /) -> Float32s:
        """A new array with a row for each user, and a column for each item up to the last that it knows."""


@runtime_checkable
class Reader(Scorer, Protocol):
    """A model that scores a history, and so can be given a longer one than it was trained on."""

    def reading(self, data: "Training") -> Scorer:
        """The same model for the users and histories of `data`, whose items are numbered alike."""


@dataclass(frozen=True)
class Events:
    """Interactions in order of user, then of time."""

    users: Indices
    items: Indices

    def __getitem__(self, chosen: NDArray[np.bool_]) -> "Events":
        return Events(self.users[chosen], self.items[chosen])

    def matrix(self, shape: tuple[int, int]) -> sparse.csr_array:
        """1 for each pair, however often it occurs."""
        matrix = sparse.csr_array(
            (np.ones(len(self.users), np.float32), (self.users, self.items)), shape=shape
        )
        matrix.data[:] = 1
        return matrix


@dataclass(frozen=True)
class Training:
    """What a trial needs. Items are numbered by falling popularity: those with training data are first."""

    train: Events
    valid: Events
    users: int
    catalog: int
    repeat_consumption: bool
    timed: bool

    @cached_property
    def history(self) -> sparse.csr_array:
        """Users × the items that have training data."""
        return self.train.matrix((self.users, int(self.train.items.max()) + 1))

    def history_of(self, items: int) -> sparse.csr_array:
        """Users × the first `items` items, which are those that a model knows."""
        return self.history if self.history.shape[1] == items else self.history[:, :items]

    @cached_property
    def relevant(self) -> sparse.csr_array:
        """Users × catalogue, for the validation part."""
        return self.valid.matrix((self.users, self.catalog))

    @cached_property
    def valid_users(self) -> Indices:
        """The users who are scored on validation: on large data, a fixed sample."""
        users = np.flatnonzero(np.diff(self.relevant.indptr)).astype(np.int32)
        return np.sort(np.random.default_rng(0).permutation(users)[:VALIDATION_USERS])

    @cached_property
    def digest(self) -> str:
        """A checksum of everything that a trial's result depends on."""
        arrays = (self.train.users, self.train.items, self.valid.users, self.valid.items)
        digest = hashlib.sha256(repr((*map(len, arrays), self.catalog, self.repeat_consumption)).encode())
        for array in arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()

    def with_holdout(self, seed: int) -> "Training":
        """With a tenth of each user's training events as validation: the latest, or without times, any."""
        users = self.train.users
        counts = np.bincount(users)
        place = np.arange(len(users)) - (np.cumsum(counts) - counts)[users]
        if not self.timed:
            place = place[np.lexsort((np.random.default_rng(seed).random(len(users)), users))]
        kept = np.maximum(counts - np.ceil(HELD_OUT * counts), 1)
        held = place >= kept[users]
        return replace(self, train=self.train[~held], valid=self.train[held])


@dataclass(frozen=True)
class Numbering:
    """The ids behind the numbers of a `Training`."""

    user_ids: pl.Series
    item_numbers: Indices
    """The number of each item of the catalogue."""


def prepare(split: Split, like: Numbering | None = None) -> tuple[Training, Numbering]:
    """Number the users who have training data, and the catalogue: as in `like`, if that is given."""
    users, items = split.pairs("train")
    known = np.bincount(users, minlength=len(split.user_ids)) > 0
    user_number = np.where(known, np.cumsum(known) - 1, -1).astype(np.int32)
    order = np.argsort(like.item_numbers) if like else _by_popularity(split)
    item_number = np.argsort(order).astype(np.int32)

    timed = "timestamp" in split.train.columns and split.train["timestamp"].null_count() < len(split.train)
    times = split.train["timestamp"].fill_null(-np.inf).to_numpy() if timed else 0
    events = pl.DataFrame({"user": user_number[users], "item": item_number[items], "time": times})
    events = events.sort("user", "time", maintain_order=True)
    train = Events(events["user"].to_numpy(writable=True), events["item"].to_numpy(writable=True))
    users, items = split.pairs("valid")
    valid = Events(user_number[users], item_number[items])[known[users]]
    data = Training(train, valid, int(known.sum()), len(order), split.repeat_consumption, timed)
    return data, Numbering(split.user_ids.filter(known), item_number)


def _by_popularity(split: Split) -> NDArray[np.intp]:
    popularity = np.bincount(split.matrix("train").indices, minlength=len(split.catalog))
    # This order settles ties. The catalogue's own must not: one built from a log lists the latest plays
    # first, and those are the test part.
    return np.lexsort((checksums(split.item_ids), -popularity))
