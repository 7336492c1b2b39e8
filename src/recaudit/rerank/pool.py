"""Candidates as flat arrays, each with what it is worth to its user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from recaudit.data import CATALOG, Source, codes, read_catalog
from recaudit.errors import InputError

Ints = NDArray[np.int64]
Codes = NDArray[np.int32]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Pool:
    """Each user's distinct candidates, best first. User u has the places `starts[u]` to `starts[u + 1]`.

    A choice is a users × k array of places, with -1 where a user has too few candidates.
    """

    user_ids: pl.Series
    item_ids: pl.Series
    starts: Ints
    items: Codes
    utility: Floats
    k: int

    @cached_property
    def plain(self) -> Ints:
        """The choice of each user's k best."""
        places = self.starts[:-1, None] + np.arange(self.k)
        return np.where(places < self.starts[1:, None], places, -1)

    def worth(self, choice: Ints) -> Floats:
        """Each user's total utility."""
        return np.asarray(self.taken(self.utility, choice, 0).sum(axis=1))

    def top(self, choice: Ints) -> Ints:
        """The chosen item codes, each user's in the system's own order."""
        ordered = np.sort(choice.view(np.uint64), axis=1).view(np.int64)  # unsigned, so that -1 comes last
        return self.taken(self.items, ordered, -1).astype(np.int64)

    def lists(self, choice: Ints) -> pl.DataFrame:
        """`user_id`, `rank` and `item_id`."""
        top = self.top(choice)
        users, places = np.nonzero(top >= 0)
        rank = (places + 1).astype(np.int32)
        items = self.item_ids.gather(top[users, places])
        return pl.DataFrame({"user_id": self.user_ids.gather(users), "rank": rank, "item_id": items})

    @staticmethod
    def taken(values: NDArray[Any], choice: Ints, empty: int) -> NDArray[Any]:
        """The value at each chosen place."""
        return np.where(choice >= 0, values[choice] if len(values) else empty, empty)


def make_pool(
    candidates: Any,
    item_ids: pl.Series,
    k: int,
    *,
    user_ids: pl.Series | None = None,
    seen: sparse.csr_array | None = None,
) -> Pool:
    """From a frame of `user_id`, `item_id`, and `score` or else `rank`. Null items and repeats are dropped.

    `user_ids` chooses and orders the users, and `seen` has a row of items to leave out for each of them.
    """
    from recaudit.rerank import kernels

    if k < 1:
        raise InputError(f"k is {k}: it must be at least 1")
    frame = candidates if isinstance(candidates, pl.DataFrame) else pl.from_pandas(candidates)
    order = "score" if "score" in frame else "rank"
    if missing := [name for name in ("user_id", "item_id", order) if name not in frame]:
        raise InputError(
            f"the candidates have no {missing[0]} column: give user_id, item_id, and score or rank"
        )
    if frame["user_id"].has_nulls() or frame["item_id"].has_nulls():
        frame = frame.drop_nulls(["user_id", "item_id"])
    scores = frame[order].cast(pl.Float64, strict=False).to_numpy() * (1 if order == "score" else -1)
    if not np.isfinite(scores).all():
        raise InputError(f"some candidates have no finite {order}: drop those rows, or give them one")
    items = codes(frame["item_id"], item_ids)
    if (items < 0).any():
        unknown = frame["item_id"].filter(items < 0)[0]
        raise InputError(f"the candidate {unknown!r} is not in the catalogue: add it there, or drop it")
    runs = frame["user_id"].rle().struct.unnest()
    if user_ids is None:
        user_ids = runs["value"].cast(pl.String).unique(maintain_order=True)
    users = np.repeat(codes(runs["value"], user_ids), runs["len"].to_numpy())
    wanted = users >= 0
    if seen is not None and wanted.any():
        wanted &= seen[users, items] == 0
    if not wanted.all():
        users, items, scores = users[wanted], items[wanted], scores[wanted]
    if (users[1:] < users[:-1]).any() or ((users[1:] == users[:-1]) & (scores[1:] > scores[:-1])).any():
        users, items, scores = _best_first(users, items, scores)
    starts = np.searchsorted(users, np.arange(len(user_ids) + 1, dtype=np.int32))
    size, best = kernels.rate_all(starts, items, scores, k, order == "rank", len(item_ids))
    if (best > 0).any():
        scores /= np.exp(np.log(best[best > 0]).mean())
    return Pool(user_ids, item_ids, starts, items[:size], scores[:size], k)


def as_catalog(catalog: Source) -> pl.DataFrame:
    """A catalogue for re-ranking, in which a frame needs no titles."""
    if isinstance(catalog, pl.DataFrame) and catalog.schema == CATALOG:
        return catalog
    if hasattr(catalog, "columns") and "title" not in catalog.columns:
        frame = catalog if isinstance(catalog, pl.DataFrame) else pl.from_pandas(catalog)
        return read_catalog(frame.with_columns(title=pl.lit("")))
    return read_catalog(catalog)


def _best_first(users: Codes, items: Codes, scores: Floats) -> tuple[Codes, Codes, Floats]:
    """Ties keep their order. Users with as many candidates are sorted together, as rows of one matrix."""
    order = np.argsort(users, kind="stable")
    sizes = np.bincount(users)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        places = starts[sizes == size, None] + np.arange(size)
        rows = order[places]
        order[places] = np.take_along_axis(rows, np.argsort(-scores[rows], axis=1, kind="stable"), axis=1)
    return users[order], items[order], scores[order]
