"""Candidates as flat arrays, each with its utility to its user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from recaudit.data import as_frame, codes, stretches
from recaudit.data.ids import checksums
from recaudit.errors import InputError
from recaudit.stats.arrays import Codes, Floats, Ints


@dataclass(frozen=True)
class CandidatePool:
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
    def top_k(self) -> Ints:
        """The choice of each user's k best."""
        places = self.starts[:-1, None] + np.arange(self.k)
        return np.where(places < self.starts[1:, None], places, -1)

    def user_utility(self, choice: Ints) -> Floats:
        """Each user's total utility."""
        return np.asarray(_chosen(self.utility, choice, 0).sum(axis=1))

    def items_of(self, choice: Ints) -> Ints:
        """The chosen item codes, each user's in the system's own order."""
        ordered = np.sort(choice.view(np.uint64), axis=1).view(np.int64)  # unsigned, so that -1 comes last
        return _chosen(self.items, ordered, -1).astype(np.int64)

    def lists(self, choice: Ints) -> pl.DataFrame:
        """`user_id`, `rank` and `item_id`."""
        top = self.items_of(choice)
        users, places = np.nonzero(top >= 0)
        rank = (places + 1).astype(np.int32)
        items = self.item_ids.gather(top[users, places])
        return pl.DataFrame({"user_id": self.user_ids.gather(users), "rank": rank, "item_id": items})

    def shown(self, choice: Ints, units: Codes, width: int, dtype: DTypeLike) -> sparse.csr_array:
        """Users × `width`: how often each user is shown each unit, given every candidate's unit."""
        users, slots = np.nonzero(choice >= 0)
        cells = users, units[choice[users, slots]]
        return sparse.csr_array((np.ones(len(users), dtype), cells), (len(choice), width))


def make_pool(
    candidates: Any,
    item_ids: pl.Series,
    k: int,
    *,
    user_ids: pl.Series | None = None,
    seen: sparse.csr_array | None = None,
) -> CandidatePool:
    """From a frame of `user_id`, `item_id`, and `score` or else `rank`. Null items and repeats are dropped.

    `user_ids` chooses and orders the users, and `seen` has a row of items to leave out for each of them.
    """
    from recaudit.rerank.exposure_kernels import prepare_utilities

    check_k(k)
    frame = as_frame(candidates, "candidates")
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
    firsts, lengths = stretches(frame, ["user_id"])
    owners = frame["user_id"].gather(firsts)
    if user_ids is None:
        user_ids = owners.cast(pl.String).unique(maintain_order=True)
    users = np.repeat(codes(owners, user_ids), lengths)
    wanted = users >= 0
    if seen is not None and wanted.any():
        wanted &= seen[users, items] == 0
    ranks = frame["rank" if "rank" in frame else "score"]
    if not wanted.all():
        users, items, scores, ranks = users[wanted], items[wanted], scores[wanted], ranks.filter(wanted)
    rows: Ints | slice = slice(None)
    tied = _not_falling(users, scores)
    if (users[1:] < users[:-1]).any() or (scores[tied] > scores[tied - 1]).any():
        rows = _by_score(users, scores)
        users, items, scores = users[rows], items[rows], scores[rows]
        tied = _not_falling(users, scores)
    if len(tied):
        _break_ties(items, tied, ranks[rows], item_ids)
    starts = np.searchsorted(users, np.arange(len(user_ids) + 1, dtype=np.int32))
    size, best = prepare_utilities(starts, items, scores, k, order == "rank", len(item_ids))
    if (best > 0).any():
        scores /= np.exp(np.log(best[best > 0]).mean())
    return CandidatePool(user_ids, item_ids, starts, items[:size], scores[:size], k)


def check_k(k: int) -> None:
    if k < 1:
        raise InputError(f"k is {k}: it must be at least 1")


def _chosen(values: NDArray[Any], choice: Ints, empty: int) -> NDArray[Any]:
    return np.where(choice >= 0, values[choice] if len(values) else empty, empty)


def _not_falling(users: Codes, scores: Floats) -> Ints:
    """The rows that score at least as high as the same user's row before them."""
    return np.flatnonzero((users[1:] == users[:-1]) & (scores[1:] >= scores[:-1])) + 1


def _by_score(users: Codes, scores: Floats) -> Ints:
    """The rows by user, then by falling score. Users with equally many are sorted together, as one matrix."""
    order = np.argsort(users, kind="stable")
    sizes = np.bincount(users)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        places = starts[sizes == size, None] + np.arange(size)
        rows = order[places]
        order[places] = np.take_along_axis(rows, np.argsort(-scores[rows], axis=1, kind="stable"), axis=1)
    return order


def _break_ties(items: Codes, tied: Ints, ranks: pl.Series, item_ids: pl.Series) -> None:
    """Order equal scores in place, by rank and then by the id's checksum. `tied` rows equal the row before.

    The rows' own order must not decide: a file often has the held-out item first.
    """

    def rank_at(rows: Ints) -> Floats:
        return ranks.gather(rows).cast(pl.Float64, strict=False).to_numpy()

    if (rank_at(tied) > rank_at(tied - 1)).all():
        return
    continues = np.zeros(len(items) + 1, bool)
    continues[tied] = True
    rows = np.flatnonzero(continues[:-1] | continues[1:])
    distinct, which = np.unique(items[rows], return_inverse=True)
    keys = which, checksums(item_ids.gather(distinct))[which], rank_at(rows), np.cumsum(~continues[rows])
    items[rows] = items[rows[np.lexsort(keys)]]
