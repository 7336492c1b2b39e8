"""The validated tables that every other package works on. Ids are text everywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from recaudit.data.ids import IdIndex

Part = Literal["train", "valid", "test"]
PARTS: tuple[Part, ...] = ("train", "valid", "test")
Pairs = tuple[NDArray[np.int32], NDArray[np.int32]]

_STRAY_ROWS = 0.05
"""The share of rows that may be out of order between two parts. A random split has a half or more."""

CATALOG = pl.Schema(
    {
        "item_id": pl.String(),
        "title": pl.String(),
        "year": pl.Int32(),
        "genres": pl.List(pl.String()),
        "creator": pl.String(),
        "provider": pl.String(),
    }
)
"""One row an item. `title` is as the file has it; what is unknown is null, or an empty list of genres."""

LISTS = pl.Schema(
    {
        "system": pl.String(),
        "run": pl.Int32(),
        "user_id": pl.String(),
        "rank": pl.Int32(),
        "item_id": pl.String(),
    }
)
"""What every recommender yields. Runs and ranks count from 1. A null item is an unmatched mention."""


def _no_users() -> pl.DataFrame:
    return pl.DataFrame(schema={"user_id": pl.String})


@dataclass(frozen=True)
class Dataset:
    """A catalogue with its interactions.

    Interactions keep the file's order. They have `user_id` and `item_id` and, where the source does,
    `rating` (float; a play count is one too) and `timestamp` (float, seconds). `users` has `user_id` and a
    text column an attribute, null where blank. `notes` count the rows that were dropped or merged.
    """

    catalog: pl.DataFrame
    interactions: pl.DataFrame
    users: pl.DataFrame = field(default_factory=_no_users)
    name: str = "your data"
    domain: str = "movies"
    repeat_consumption: bool = False
    notes: tuple[str, ...] = ()

    def divided(self, train: pl.DataFrame, valid: pl.DataFrame, test: pl.DataFrame) -> "Split":
        """This data set with these parts in place of its interactions."""
        described = (self.users, self.name, self.domain, self.repeat_consumption, self.notes)
        return Split(self.catalog, train, valid, test, *described)


@dataclass(frozen=True)
class Split:
    """A `Dataset` whose interactions are in three parts, with the integer codes that matrices use."""

    catalog: pl.DataFrame
    train: pl.DataFrame
    valid: pl.DataFrame
    test: pl.DataFrame
    users: pl.DataFrame = field(default_factory=_no_users)
    name: str = "your data"
    domain: str = "movies"
    repeat_consumption: bool = False
    notes: tuple[str, ...] = ()
    in_order: bool | None = None
    """Whether each user's train, validation and test follow one another. By default the times tell."""
    everyone: pl.Series | None = None
    """The users, where some have no interactions."""

    @property
    def at_test(self) -> "Split":
        """The split whose train part is each user's history when they are tested.

        Where validation comes between train and test in time, it is appended to train. Otherwise it is not
        history, and the split is returned unchanged.
        """
        return self._joined or self

    @cached_property
    def _joined(self) -> "Split | None":
        if self.valid.is_empty() or not (self._timed_in_order() if self.in_order is None else self.in_order):
            return None
        history = pl.concat([self.train, self.valid], how="diagonal_relaxed").select(self.train.columns)
        return replace(self, train=history, valid=self.valid.clear())

    def _timed_in_order(self) -> bool:
        later, earlier = self._beside_last("valid", "train")
        if not later or earlier > _STRAY_ROWS * (later + earlier):
            return False
        later, earlier = self._beside_last("test", "valid")
        return earlier <= _STRAY_ROWS * (later + earlier)

    def _beside_last(self, part: Part, other: Part) -> tuple[int, int]:
        """How many rows of `part` are later than their user's last in `other`, and how many are earlier."""
        rows, others = getattr(self, part), getattr(self, other)
        if "timestamp" not in rows or "timestamp" not in others:
            return 0, 0
        last = np.full(len(self.user_ids), np.nan)
        np.fmax.at(last, self.pairs(other)[0], others["timestamp"].cast(pl.Float64).to_numpy())
        gaps = rows["timestamp"].cast(pl.Float64).to_numpy() - last[self.pairs(part)[0]]
        return int((gaps > 0).sum()), int((gaps < 0).sum())

    @cached_property
    def user_ids(self) -> pl.Series:
        """Every user with an interaction, sorted. A user's position is their code."""
        if self.everyone is not None:
            return self.everyone.sort()
        heads = [_heads(part["user_id"])[0].unique() for part in (self.train, self.valid, self.test)]
        return pl.concat(heads).unique().sort()

    @property
    def item_ids(self) -> pl.Series:
        """The catalogue's ids. An item's position is its code."""
        return self.catalog["item_id"]

    def user_codes(self, ids: pl.Series) -> NDArray[np.int32]:
        """The code of each id, or -1 for an unknown one."""
        heads, lengths = _heads(ids)
        return np.repeat(self._user_index.positions(heads), lengths)

    def item_codes(self, ids: pl.Series) -> NDArray[np.int32]:
        """The code of each id, or -1 for an unknown or null one."""
        return self._item_index.positions(ids)

    def pairs(self, part: Part) -> Pairs:
        """The user code and the item code of each row of `part`. They are kept, and so are read-only."""
        if part not in self._pairs:
            frame: pl.DataFrame = getattr(self, part)
            self._pairs[part] = _frozen(self.user_codes(frame["user_id"]), self.item_codes(frame["item_id"]))
        return self._pairs[part]

    def matrix(self, *parts: Part) -> sparse.csr_array:
        """Users × items, with 1 where one of `parts` has the pair. Each row's indices are sorted."""
        rows, columns = (np.concatenate(side) for side in zip(*map(self.pairs, parts), strict=True))
        shape = (len(self.user_ids), len(self.item_ids))
        marks = sparse.csr_array((np.ones(len(rows), np.bool_), (rows, columns)), shape=shape)
        return marks.astype(np.float32)

    def keeping(self, rows: Mapping[Part, NDArray[np.bool_]], **changes: Any) -> "Split":
        """This split with only the marked `rows` of some parts, and with `changes` to its description.

        Coding ids is the slow step with many rows, so the codes carry over unless a user is lost.
        """
        marks = {part: mark for part, mark in rows.items() if not mark.all()}
        fewer = {str(part): getattr(self, part).filter(mark) for part, mark in marks.items()}
        kept = replace(self, **fewer, **changes)
        pairs = {part: self.pairs(part) for part in PARTS}
        pairs |= {part: _frozen(pairs[part][0][mark], pairs[part][1][mark]) for part, mark in marks.items()}
        present = np.zeros(len(self.user_ids), np.bool_)
        for users, _ in pairs.values():
            present[users] = True
        if present.all():
            vars(kept).update(
                _pairs=pairs,
                user_ids=self.user_ids,
                _user_index=self._user_index,
                _item_index=self._item_index,
            )
        return kept

    @cached_property
    def _pairs(self) -> dict[Part, Pairs]:
        return {}

    @cached_property
    def _user_index(self) -> IdIndex:
        return IdIndex(self.user_ids)

    @cached_property
    def _item_index(self) -> IdIndex:
        return IdIndex(self.item_ids)


def codes(ids: pl.Series, known: pl.Series) -> NDArray[np.int32]:
    """The position of each of `ids` in `known`, or -1."""
    return IdIndex(known.cast(pl.String)).positions(ids)


def stretches(frame: pl.DataFrame, keys: Sequence[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The start and the length of each stretch of consecutive rows that agree on `keys`. Nulls agree."""
    changes = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys)
    starts = frame.select(changes.arg_true()).to_series().to_numpy().astype(np.int64)
    if frame.height and 0 not in starts[:1]:  # a first row of nulls equals what `shift` puts before it
        starts = np.insert(starts, 0, 0)
    return starts, np.diff(starts, append=frame.height)


def _heads(ids: pl.Series) -> tuple[pl.Series, NDArray[np.int64]]:
    """The id and the length of each stretch. A user's rows mostly stand together, so these are few."""
    starts, lengths = stretches(ids.to_frame("id"), ["id"])
    return ids.gather(starts), lengths


def _frozen(users: NDArray[np.int32], items: NDArray[np.int32]) -> Pairs:
    users.flags.writeable = items.flags.writeable = False
    return users, items
