"""The re-rankers as functions of all users' candidates at once.

Candidates are a polars or pandas frame of `user_id`, `item_id`, and `score` or else `rank`. Leave out what
must not be shown, such as items that the user has seen.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.data import Source, as_catalog, codes, read_interactions, read_users
from recaudit.errors import InputError
from recaudit.metrics.calibration import Trait
from recaudit.rerank.calibration import Calibration, classes_of
from recaudit.rerank.candidates import make_pool
from recaudit.rerank.config import Over
from recaudit.rerank.even_exposure import Exposure, TwoSided
from recaudit.rerank.search import Objective, Reranked, at_most, at_strength
from recaudit.stats.arrays import Codes


def exposure(
    candidates: Any,
    catalog: Source,
    *,
    k: int = 10,
    strength: float | None = None,
    max_gini: float | None = None,
    over: Over = "items",
) -> Reranked:
    """Even out exposure over the catalogue's items or providers, at a `strength` or down to `max_gini`."""
    items = as_catalog(catalog, needs_titles=False)
    return _solve(Exposure(make_pool(candidates, items["item_id"], k), items, over), strength, max_gini)


def calibrated(
    candidates: Any, catalog: Source, history: Source, *, strength: float, k: int = 10, by: Trait = "genres"
) -> Reranked:
    """Match each list to the user's mix in `history`, which are all users' past interactions."""
    items, past = as_catalog(catalog, needs_titles=False), read_interactions(history, pairs_only=True)
    pool = make_pool(candidates, items["item_id"], k)
    past = past.unique().join(items, on="item_id", how="semi")
    users, had = codes(past["user_id"], pool.user_ids), codes(past["item_id"], pool.item_ids)
    ours = users >= 0
    if not ours.any():
        raise InputError("the history has no user and item in common with the candidates: use the same ids")
    matrix = sparse.csr_array(
        (np.ones(ours.sum()), (users[ours], had[ours])), (len(pool.user_ids), items.height)
    )
    classes = classes_of(items, np.bincount(had, minlength=items.height).astype(np.float64), by)
    return _solve(Calibration(pool, classes, matrix, by), strength, None)


def two_sided(
    candidates: Any,
    catalog: Source,
    users: Source,
    *,
    group: str,
    accuracy: Mapping[str, float] | None = None,
    k: int = 10,
    strength: float | None = None,
    max_gini: float | None = None,
    over: Over = "providers",
) -> Reranked:
    """`exposure`, at the expense of the best served among the groups in the column `group` of `users`.

    `accuracy` is each group's NDCG, or the like, before re-ranking. Without it the groups count as equally
    well served, and so give up equal shares.
    """
    items = as_catalog(catalog, needs_titles=False)
    pool = make_pool(candidates, items["item_id"], k)
    names, group_of = groups_of(read_users(users), group, pool.user_ids)
    levels = np.array([1.0 if accuracy is None else accuracy.get(name, np.nan) for name in names])
    if not (np.isfinite(levels) & (levels >= 0)).all():
        raise InputError(f"accuracy needs a number of 0 or more for each group: {', '.join(names[:10])}")
    return _solve(TwoSided(pool, items, over, group_of, levels), strength, max_gini)


def groups_of(users: pl.DataFrame, attribute: str, user_ids: pl.Series) -> tuple[pl.Series, Codes]:
    """The attribute's values among `user_ids`, and each user's place in them, or -1 where unknown."""
    if attribute not in users or attribute == "user_id":
        known = ", ".join(name for name in users.columns if name != "user_id") or "none"
        raise InputError(
            f"the users have no attribute {attribute!r} (they have: {known}): choose another group"
        )
    labels = user_ids.replace_strict(users["user_id"], users[attribute], default=None, return_dtype=pl.String)
    names = labels.drop_nulls().unique().sort()
    if names.is_empty():
        raise InputError(f"none of these users has a {attribute}: choose another group")
    return names, codes(labels, names)


def _solve(objective: Objective, strength: float | None, aim: float | None) -> Reranked:
    if strength is not None and aim is None:
        choice = at_strength(objective, strength)
    elif aim is not None and strength is None and 0 <= aim <= 1:
        strength, choice = at_most(objective, aim)
    else:
        raise InputError("give either strength, or a max_gini between 0 and 1")
    value = objective.value(choice)
    return Reranked(objective.pool.lists(choice), strength, value, aim is None or value <= aim)
