"""The validated tables that every other package works on. Ids are text everywhere."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

Part = Literal["train", "valid", "test"]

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
"""What every recommender yields. Runs and ranks count from 1. A null item is a mention that matched nothing."""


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

    @cached_property
    def user_ids(self) -> pl.Series:
        """Every user with an interaction, sorted. A user's position is their code."""
        return (
            pl.concat([part["user_id"].unique() for part in (self.train, self.valid, self.test)])
            .unique()
            .sort()
        )

    @property
    def item_ids(self) -> pl.Series:
        """The catalogue's ids. An item's position is its code."""
        return self.catalog["item_id"]

    def user_codes(self, ids: pl.Series) -> NDArray[np.int32]:
        """The code of each id, or -1 for an unknown one."""
        return codes(ids, self.user_ids)

    def item_codes(self, ids: pl.Series) -> NDArray[np.int32]:
        """The code of each id, or -1 for an unknown or null one."""
        return codes(ids, self.item_ids)

    def matrix(self, *parts: Part) -> sparse.csr_array:
        """Users × items, with 1 where one of `parts` has the pair."""
        frames: list[pl.DataFrame] = [getattr(self, part) for part in parts]
        rows = np.concatenate([self.user_codes(frame["user_id"]) for frame in frames])
        columns = np.concatenate([self.item_codes(frame["item_id"]) for frame in frames])
        shape = (len(self.user_ids), len(self.item_ids))
        matrix = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)
        matrix.data[:] = 1
        return matrix


def codes(ids: pl.Series, known: pl.Series) -> NDArray[np.int32]:
    """The position of each of `ids` in `known`, or -1."""
    return ids.cast(pl.Enum(known), strict=False).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
