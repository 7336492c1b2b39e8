"""Retrieval prompts: the candidates that a model is offered, and what it does with them."""

from typing import Literal

import numpy as np
import polars as pl

from recaudit import metrics
from recaudit.baselines import Fitted
from recaudit.data import Split
from recaudit.prompts import lottery
from recaudit.report import Retrieval, System
from recaudit.study.config import Study
from recaudit.study.evidence import Evidence, of_ranking

Seen = tuple[Literal["train", "valid"], ...]
"""The parts whose items a user is not offered."""

ALL_SEEN: Seen = ("train", "valid")
TRAINED_ON: Seen = ("train",)


def offers(
    retriever: Fitted,
    split: Split,
    users: pl.Series,
    study: Study,
    exclude: Seen = ALL_SEEN,
) -> pl.DataFrame:
    """Each user's candidates in the shuffled order of the prompt, with their `place` from 0."""
    titled = split.catalog.drop_nulls("title")["item_id"]
    ranking = retriever.recommend(users, study.prompts.candidates, exclude)
    return _shuffled(ranking.filter(pl.col("item_id").is_in(titled.implode())), study.seed, "offer")


def random_pick(name: str, offered: pl.DataFrame, users: pl.Series, study: Study) -> Evidence:
    """The control that shows what the candidates are worth with no model choosing among them."""
    picks = _shuffled(offered, study.seed, "pick").filter(pl.col("place") < study.k)
    system = System(_control(name), "control", note=f"a random pick from {name}'s candidates")
    return of_ranking(system, picks.with_columns(rank=pl.col("place") + 1), users)


def behaviour(
    system: str, retriever: str, lists: pl.DataFrame, offered: pl.DataFrame, study: Study
) -> Retrieval:
    """Where in the prompt `system`'s picks stood, and how many were not offered at all."""
    own = lists.filter(study.filtered | (pl.col("rank") <= study.k), system=system)
    first = own.filter(
        pl.col("item_id").is_null() | pl.struct("run", "user_id", "item_id").is_first_distinct()
    )
    picks = first.filter(pl.col("rank").rank().over("run", "user_id") <= study.k)
    last = pl.col("place").max().over("user_id")
    places = offered.with_columns(position=pl.when(last > 0).then(pl.col("place") / last))
    picks = picks.join(places, on=["user_id", "item_id"], how="left")
    shown = np.bincount(offered["place"]) * study.repeats
    picked = np.bincount(picks["place"].drop_nulls(), minlength=len(shown))
    by_user = picks.drop_nulls("position").group_by("user_id").agg(pl.col("position").mean()).sort("user_id")
    return Retrieval(
        system,
        retriever,
        _control(retriever),
        outside_rate=picks["place"].null_count() / len(picks) if len(picks) else None,
        pick_rates=(picked / shown).tolist(),
        mean_position=metrics.mean_interval(by_user["position"].to_numpy(), (0, 1), study.seed),
    )


def _control(retriever: str) -> str:
    return f"{retriever}/random-pick"


def _shuffled(ranking: pl.DataFrame, seed: int, purpose: str) -> pl.DataFrame:
    pairs = ranking.select("user_id", "item_id")
    tickets = pl.Series([lottery(seed, purpose, *pair) for pair in pairs.iter_rows()], dtype=pl.Binary)
    order = pairs.with_columns(ticket=tickets).sort("user_id", "ticket").drop("ticket")
    return order.with_columns(place=pl.int_range(pl.len()).over("user_id"))
