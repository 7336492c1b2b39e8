"""Paired changes from one run's lists to another's, on the same data and users."""

from collections.abc import Iterable, Mapping
from itertools import product

import numpy as np
import polars as pl

from recaudit.data import Split
from recaudit.errors import InputError
from recaudit.metrics.cleaning import Table, as_tables, clean
from recaudit.metrics.evaluation import prepare
from recaudit.metrics.intervals import Estimate
from recaudit.metrics.overlap import overlap
from recaudit.metrics.registry import METRICS
from recaudit.metrics.results import CHANGES, Changes, Protocol, metric_table, stack
from recaudit.metrics.significance import Joint, tested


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
    old, new = (
        {key[0]: runs for key, runs in clean(*side, audience, k, as_given=scorer.as_given).items()}
        for side in tables
    )
    pairs = _pairs(list(old), list(new), pairs)
    names = [name for name in METRICS if scorer.supports(name)]
    rows, overlaps = [], []
    for system, partner in pairs.items():
        before, after = (scorer.score(scorer.shown(runs), names) for runs in (old[partner], new[system]))
        pair = {"system": system, "old_system": partner}
        rows += [pair | {"metric": name} | _change(before[name], after[name]) for name in names]
        alike = overlap(product(old[partner], new[system]), audience.size, k)
        overlaps.append((system, "list_overlap", scorer.resampler.estimate(alike, (0, 1))))
    return Changes(
        changes=stack([tested(pl.DataFrame(rows, infer_schema_length=None))], CHANGES),
        overlap=metric_table(overlaps),
        added=tuple(name for name in new if name not in pairs),
        removed=tuple(name for name in old if name not in pairs.values()),
        users=audience.size,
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
    values = {"old": old.value, "new": new.value}
    if old.influence is None or new.influence is None:
        difference = np.nan if old.value is None or new.value is None else new.value - old.value
        return {**values, "difference": difference, "error": np.nan, "users": 0, "freedom": 0}
    test = Joint([new, old]).differences(np.array([[0]]), np.array([[1]]))
    return {**values, **{name: row[0] for name, row in test.items()}}
