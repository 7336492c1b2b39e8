"""Requests: the occasions on which something is recommended."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recaudit.data.files import as_catalog
from recaudit.data.reading.reader import as_frame
from recaudit.data.tables import Split, codes
from recaudit.errors import InputError


@dataclass(frozen=True)
class Requests:
    """A row of `table` a request, with whatever else is known.

    Only `request_id` is needed. `user_id` says who asked, and `topic` what about. `relevant` and `seen` list
    item ids, and stand in for the user's held-out items and history in `split`. Any other column is an
    attribute. `catalog` is for requests that come with no split.
    """

    table: pl.DataFrame
    split: Split | None = None
    catalog: pl.DataFrame | None = None
    are_users: bool = False
    """Whether each request is one user with their history, and has that user's id."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", as_frame(self.table))
        if self.catalog is not None:
            object.__setattr__(self, "catalog", as_catalog(self.catalog, needs_titles=False))
        for name in ("relevant", "seen"):
            if name in self.table and self.table[name].dtype != pl.List:
                raise InputError(f"the requests' {name} must hold a list of ids in each row")
        if "request_id" not in self.table:
            raise InputError("the requests have no request_id column: add one")
        if not self.are_users and (self.ids.has_nulls() or not self.ids.is_unique().all()):
            raise InputError("some requests have no request_id, or share one: give each its own")

    @classmethod
    def of_users(cls, split: Split, users: Iterable[object] | None = None) -> "Requests":
        """One request for each of `users`, sorted; by default, for everyone."""
        ids = split.user_ids
        if users is not None:
            ids = (users if isinstance(users, pl.Series) else pl.Series(list(users))).cast(pl.String)
            ids = ids.unique().sort()
        return cls(pl.DataFrame({"request_id": ids, "user_id": ids}), split, are_users=True)

    def __len__(self) -> int:
        return self.table.height

    @cached_property
    def ids(self) -> pl.Series:
        return self.column("request_id")

    @cached_property
    def users(self) -> pl.Series:
        """Each request's user, or null."""
        return self.column("user_id")

    @property
    def key(self) -> str:
        """The column by which tables that people read name a request."""
        return "user_id" if self.are_users else "request_id"

    @property
    def items(self) -> pl.DataFrame | None:
        """The catalogue, if there is one."""
        return self.split.catalog if self.split else self.catalog

    @cached_property
    def clusters(self) -> NDArray[np.int32]:
        """A number for each request, shared by those of one user or, where there is none, of one topic."""
        if self.are_users:
            return np.arange(len(self), dtype=np.int32)
        marked = (pl.lit(mark) + self.column(name) for mark, name in zip("utr", _CLUSTERED_BY, strict=True))
        labels = pl.select(pl.coalesce(marked)).to_series()
        return codes(labels, labels.unique(maintain_order=True))

    def column(self, name: str) -> pl.Series:
        """A column as text, which is all null if the table lacks it."""
        if name in self.table:
            return self.table[name].cast(pl.String)
        return pl.repeat(None, len(self), dtype=pl.String, eager=True).alias(name)

    def filter(self, keep: pl.Expr | pl.Series | NDArray[np.bool_]) -> "Requests":
        return replace(self, table=self.table.filter(keep))

    def history(self, for_validation: bool = False) -> pl.DataFrame:
        """`request_id` and `item_id` of what was seen before each request, or before validation."""
        if "seen" in self.table:
            return self.listed("seen")
        asked = pl.DataFrame([self.ids, self.users])
        if self.split is None:
            return asked.clear().select("request_id", item_id="user_id")
        parts = [self.split.train] if for_validation else [self.split.train, self.split.valid]
        rows = pl.concat(part.select("user_id", "item_id") for part in parts)
        return asked.join(rows, on="user_id", maintain_order="left").drop("user_id")

    def listed(self, column: str) -> pl.DataFrame:
        """`request_id` and `item_id` of each item in a column of lists."""
        items = self.table[column].cast(pl.List(pl.String)).alias("item_id")
        return pl.DataFrame([self.ids, items]).explode("item_id").drop_nulls()


_CLUSTERED_BY = ("user_id", "topic", "request_id")
