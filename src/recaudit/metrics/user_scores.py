"""What a paired comparison needs of each user, kept as numbers alone: no list, item or history."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from recaudit.data import Split
from recaudit.metrics.cleaning import Table, as_tables
from recaudit.metrics.evaluation import prepare
from recaudit.metrics.registry import METRICS
from recaudit.metrics.results import Protocol
from recaudit.stats.arrays import Ints
from recaudit.stats.intervals import Estimate, Ratio, Resampler

_NAMES = {"system": pl.String, "metric": pl.String}
_SUMMARY = {"value": pl.Float64, "users": pl.Int64, "freedom": pl.Float64, "unseen_variance": pl.Float64}
_BY_USER = ("totals", "weights", "influence")


def user_scores(
    lists: Table,
    split: Split,
    *,
    users: Iterable[object] | None = None,
    k: int = 10,
    protocol: Protocol = "standard",
    statuses: Table | None = None,
    as_shown: Collection[str] = (),
) -> pl.DataFrame:
    """A row a system and metric, with lists that have a number for each user, in the order of their ids.

    An average over users has each user's `totals` and `weights`, and any other metric their `influence`.
    """
    tables = as_tables(lists, statuses)
    scorer = prepare([tables], split, users, k, protocol, seed=0)
    rows = []
    for system, runs in scorer.runs(tables, as_shown).items():
        shown = scorer.shown(runs)
        for name, estimate in scorer.score(shown, scorer.supported()).items():
            ratio = scorer.ratio(shown, name)
            parts = (ratio.totals, ratio.weights, None) if ratio else (None, None, estimate.influence)
            lists_of_one = (
                pl.Series(column, [None if part is None else pl.Series(part)], pl.List(pl.Float64))
                for column, part in zip(_BY_USER, parts, strict=True)
            )
            summary = {"system": system, "metric": name} | {key: getattr(estimate, key) for key in _SUMMARY}
            rows.append(pl.DataFrame([summary], _NAMES | _SUMMARY).with_columns(lists_of_one))
    return pl.concat(rows)


def of_users(scores: pl.DataFrame, places: Ints, everyone: bool) -> pl.DataFrame:
    """`scores` for the users at `places`. Unless that is `everyone`, only the averages can be had."""
    kept = scores if everyone else scores.filter(pl.col("totals").is_not_null())
    return kept.with_columns(pl.col(_BY_USER).list.gather(pl.Series(places).implode()))


def estimates(scores: pl.DataFrame, system: str) -> dict[str, Estimate]:
    """The estimates that one system's rows of `scores` stand for."""
    own, found = scores.filter(pl.col("metric").is_in(list(METRICS)), system=system), {}
    for place, (name, *summary) in enumerate(own.select("metric", *_SUMMARY).iter_rows()):
        totals, weights, influence = (own[column][place] for column in _BY_USER)
        if totals is not None:
            ratio = Ratio(totals.to_numpy(), weights.to_numpy())
            found[name] = Resampler(len(totals), seed=0).estimate(ratio, METRICS[name].bounds)
        else:
            estimate = Estimate(**dict(zip(_SUMMARY, summary, strict=True)))
            found[name] = (
                estimate if influence is None else replace(estimate, influence=np.asarray(influence))
            )
    return found
