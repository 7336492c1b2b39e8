"""Paired changes from one run's lists to another's, on the same data and users."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from recaudit.data import Split
from recaudit.errors import InputError
from recaudit.metrics.cleaning import Table, as_tables
from recaudit.metrics.evaluation import prepare
from recaudit.metrics.overlap import overlap
from recaudit.metrics.results import CHANGE_ERRORS, CHANGES, Changes, Protocol, metric_table, stack
from recaudit.metrics.user_scores import estimates
from recaudit.stats.intervals import Bounds, Estimate
from recaudit.stats.limits import Figure
from recaudit.stats.significance import Joint, critical, tested

_Side = Mapping[str, Callable[[], dict[str, Estimate]]]
"""What scores each system of a run. Estimates are large, so they are made for one system at a time."""


def compare(
    old_lists: Table,
    new_lists: Table,
    split: Split,
    *,
    users: Iterable[object] | None = None,
    k: int = 10,
    protocol: Protocol = "standard",
    old_statuses: Table | None = None,
    new_statuses: Table | None = None,
    old_as_shown: Collection[str] = (),
    new_as_shown: Collection[str] = (),
    pairs: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Changes:
    """Every metric's change, new less old, with its interval and a test corrected over all of them.

    `pairs` maps each new system to an old one. By default, systems of the same name are compared or, where
    no name is shared and each side has one system, those two.
    """
    tables = [as_tables(old_lists, old_statuses), as_tables(new_lists, new_statuses)]
    scorer = prepare(tables, split, users, k, protocol, seed)
    audience = scorer.audience
    old, new = scorer.runs(tables[0], old_as_shown), scorer.runs(tables[1], new_as_shown)
    pairs = _pairs(list(old), list(new), pairs)
    overlaps = []
    for system, partner in pairs.items():
        alike = overlap(product(old[partner], new[system]), audience.size, k)
        overlaps.append((system, "list_overlap", scorer.resampler.estimate(alike, (0, 1))))
    before, after = (
        {name: partial(scorer.score_all, runs) for name, runs in side.items()} for side in (old, new)
    )
    return replace(_changes(before, after, pairs, audience.size), overlap=metric_table(overlaps))


def compare_scores(old: pl.DataFrame, new: pl.DataFrame, pairs: Mapping[str, str]) -> Changes:
    """`compare`, from two tables of `user_scores` that have the same users in the same order."""
    before, after = (
        {name: partial(estimates, side, name) for name in side["system"].unique(maintain_order=True)}
        for side in (old, new)
    )
    return _changes(before, after, pairs, len(new["totals"].drop_nulls()[0]))


def paired_figure(changes: Changes, system: str, metric: str, factor: float, bounds: Bounds) -> Figure | None:
    """The new value less `factor` times the old, where each user's values lie within `bounds`.

    None for a metric that has no paired test.
    """
    rows = changes.errors.filter(system=system, metric=metric).drop_nulls()
    if rows.is_empty():
        return None
    row = rows.row(0, named=True)
    # The covariance of the two runs follows from the three variances.
    variance = factor * row["error"] ** 2 + (1 - factor) * (
        row["new_error"] ** 2 - factor * row["old_error"] ** 2
    )
    reach = float(critical(np.asarray(row["freedom"]))) * max(variance, 0) ** 0.5
    value, (least, most) = row["new"] - factor * row["old"], bounds
    worst: Bounds = (None, None)
    if least is not None and most is not None:
        taken = sorted((factor * least, factor * most))
        worst = least - taken[1], most - taken[0]
    return Figure(value, value - reach, value + reach, row["users"], worst)


def _changes(old: _Side, new: _Side, pairs: Mapping[str, str], users: int) -> Changes:
    rows = []
    for system, partner in pairs.items():
        before, after = old[partner](), new[system]()
        pair = {"system": system, "old_system": partner}
        rows += [
            pair | {"metric": name} | _change(before[name], after[name]) for name in after if name in before
        ]
    found = pl.DataFrame(rows, infer_schema_length=None)
    return Changes(
        changes=stack([tested(found)], CHANGES),
        overlap=metric_table([]),
        added=tuple(name for name in new if name not in pairs),
        removed=tuple(name for name in old if name not in pairs.values()),
        users=users,
        errors=stack([found], CHANGE_ERRORS),
    )


def _pairs(old: list[str], new: list[str], asked: Mapping[str, str] | None) -> Mapping[str, str]:
    pairs = asked or {name: name for name in new if name in old}
    if not pairs and len(old) == len(new) == 1:
        return {new[0]: old[0]}
    if not pairs:
        raise InputError(
            f"the runs share no system (old: {', '.join(old[:5])}; new: {', '.join(new[:5])}): "
            "give them the same names, or say which to pair"
        )
    for side, wanted, known in (("new", pairs.keys(), new), ("old", pairs.values(), old)):
        if unknown := set(wanted) - set(known):
            raise InputError(f"the {side} run has no system {min(unknown)!r}: use one of {', '.join(known)}")
    return pairs


def _change(old: Estimate, new: Estimate) -> dict[str, object]:
    values = {"old": old.value, "new": new.value, "old_error": old.error, "new_error": new.error}
    if old.influence is None or new.influence is None:
        difference = np.nan if old.value is None or new.value is None else new.value - old.value
        return {**values, "difference": difference, "error": np.nan, "users": 0, "freedom": 0}
    test = Joint([new, old]).differences(np.array([[0]]), np.array([[1]]))
    return {**values, **{name: row[0] for name, row in test.items()}}
