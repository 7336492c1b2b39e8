"""Every system's lists to the metric table, the comparisons and the curves."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl

from recaudit.data import Split
from recaudit.errors import InputError
from recaudit.metrics.audience import Audience
from recaudit.metrics.cleaning import MISSING, Run, Table, as_tables, clean
from recaudit.metrics.comparisons import all_pairs
from recaudit.metrics.curves import Curves, frontier
from recaudit.metrics.registry import METRICS, describe
from recaudit.metrics.results import SYSTEMS, Evaluation, Protocol, metric_table
from recaudit.metrics.scoring import Scorer
from recaudit.progress import Progress, silent
from recaudit.stats.intervals import Estimate


def evaluate(
    lists: Table,
    split: Split,
    *,
    users: Iterable[object] | None = None,
    k: int = 10,
    protocol: Protocol = "standard",
    statuses: Table | None = None,
    as_shown: Collection[str] = (),
    seed: int = 0,
    metrics: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score every system's lists on the same users, with intervals and paired tests.

    `lists` has `system`, `run`, `user_id`, `rank` and `item_id`, as the systems gave them. `statuses` says
    who answered (`STATUSES`), so that an empty list differs from a missing user. `users` are those sampled;
    the ones with a test item are scored. With `metrics`, only those are computed, and no curves.

    A system's lists are a ranking to be filtered, unless it is in `as_shown`: then its first k rows are what
    the user saw, and one that is unmatched, repeated or already seen keeps its rank and is a miss.
    """
    tables = as_tables(lists, statuses)
    scorer = prepare([tables], split, users, k, protocol, seed)
    audience = scorer.audience
    names = [name for name in _wanted(metrics) if scorer.supports(name)]
    runs = scorer.runs(tables, as_shown)
    curves = Curves(audience) if metrics is None else None
    scores: dict[str, dict[str, Estimate]] = {}
    for system, own in runs.items():
        progress("Scoring", len(scores), len(runs), system)
        shown = scorer.shown(own)
        scores[system] = {
            name: estimate if METRICS[name].tested else replace(estimate, influence=None)
            for name, estimate in scorer.score(shown, names).items()
        }
        if curves:
            curves.add(system, shown)
    progress("Scoring", len(runs), len(runs))

    table = metric_table((system, *named) for system, found in scores.items() for named in found.items())
    estimates = {name: {s: scores[s][name] for s in scores} for name in names if METRICS[name].tested}
    systems = pl.DataFrame([_counts(system, own) for system, own in runs.items()], SYSTEMS, orient="row")
    return Evaluation(
        metrics=table,
        systems=systems,
        comparisons=all_pairs(estimates),
        frontier=frontier(table),
        users=audience.ids,
        catalog_size=audience.n_items,
        k=k,
        protocol=protocol,
        seed=seed,
        as_shown=() if scorer.as_given else tuple(system for system in runs if system in as_shown),
        notes=tuple(_notes(scorer, systems)),
        audience=audience,
        runs=runs,
        estimates=estimates,
        **(curves.frames() if curves else {}),
    )


def prepare(
    tables: Sequence[tuple[pl.DataFrame, pl.DataFrame]],
    split: Split,
    users: Iterable[object] | None,
    k: int,
    protocol: Protocol,
    seed: int,
) -> Scorer:
    """The scorer for the users that `protocol` keeps, given each evaluation's lists and statuses."""
    if protocol not in get_args(Protocol):
        raise InputError(f"there is no protocol {protocol!r}: use {' or '.join(get_args(Protocol))}")
    audience = Audience(split, users)
    if protocol == "paper":
        runs = [run for pair in tables for own in clean(*pair, audience, k).values() for run in own]
        answered = np.all([run.status != MISSING for run in runs], axis=0)
        if not answered.any():
            raise InputError(
                "the paper protocol scores only the users that every system answered, and there are none: "
                "use the standard protocol, or lists for the same users"
            )
        audience = Audience(split, audience.ids.filter(answered))
    return Scorer(audience, k, protocol == "paper", seed)


def _wanted(metrics: Sequence[str] | None) -> list[str]:
    for name in metrics or ():
        if describe(name).name not in METRICS:
            raise InputError(f"{name!r} comes from its own audit: leave it out of `metrics`")
    return [name for name in METRICS if metrics is None or name in metrics]


def _counts(system: str, runs: Sequence[Run]) -> tuple[str, int, int, int, int]:
    missing = np.any([run.status == MISSING for run in runs], axis=0)
    return system, len(runs), len(missing), int(missing.sum()), max(run.unknown_users for run in runs)


def _notes(scorer: Scorer, systems: pl.DataFrame) -> Iterable[str]:
    audience = scorer.audience
    if scorer.as_given:
        yield (
            "The paper protocol is not like for like: it keeps seen items and repeats, measures exposure "
            f"over lists of any length, and has only the {audience.size:,} users that all systems answered."
        )
    if audience.asked > audience.size:
        unscored = audience.asked - audience.size
        yield f"Users with no test item are not scored: {unscored:,} of {audience.asked:,}."
    for column, sentence in (
        ("missing_users", "Users with no answer score 0"),
        ("unknown_users", "Users that the data set lacks are left out"),
    ):
        affected = systems.filter(pl.col(column) > 0).select("system", column).rows()
        if affected:
            counts = ", ".join(f"{count:,} for {system}" for system, count in affected[:5])
            more = f", and some for {len(affected) - 5} more systems" if len(affected) > 5 else ""
            yield f"{sentence}: {counts}{more}."
