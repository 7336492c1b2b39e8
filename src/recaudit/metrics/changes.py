"""Paired changes from one run's lists to another's, on the same data and requests."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from recaudit.data import Requests, Split
from recaudit.errors import InputError
from recaudit.metrics.builtin import METRICS
from recaudit.metrics.cleaning import Run, Table, as_tables
from recaudit.metrics.effects import as_effects
from recaudit.metrics.metric import Metric
from recaudit.metrics.overlap import overlap
from recaudit.metrics.schemas import TEST, metric_table, schema, stack
from recaudit.metrics.scoring import EvaluationProtocol, Scorer
from recaudit.stats.arrays import Floats
from recaudit.stats.intervals import Estimate
from recaudit.stats.limits import Figure
from recaudit.stats.significance import Joint, critical, tested

_CHANGES = schema("system old_system metric", numbers=f"old new difference {TEST}", flags="significant")
_ERRORS = schema("system metric", "clusters freedom", "old new old_error new_error error")
_RARE = 1e-3

Scores = Mapping[str, Callable[[], dict[str, Estimate]]]
"""What scores each system of a run. Estimates are large, so they are made for one system at a time."""


@dataclass(frozen=True)
class Changes:
    """Paired changes from one run to another."""

    changes: pl.DataFrame
    overlap: pl.DataFrame
    added: tuple[str, ...]
    removed: tuple[str, ...]
    users: int
    definitions: Mapping[str, Metric] = field(repr=False)
    errors: pl.DataFrame = field(repr=False)
    """The standard errors of each run's value, and of their difference."""
    same_data: bool = True
    """False where the runs' users, requests or catalogues differ. `users` is then the smaller run's."""

    @property
    def effects(self) -> pl.DataFrame:
        """`changes`, as effects of the factor `run`."""
        named = {"audit": "compare", "factor": "run", "level": "new", "against": "old"}
        values = {"value": "difference", "level_value": "new", "against_value": "old"}
        return as_effects(
            self.changes.with_columns(**values), **{key: pl.lit(word) for key, word in named.items()}
        )

    def figure(self, system: str, metric: str, factor: float) -> Figure | None:
        """The new value less `factor` times the old. None for a metric that has no paired test."""
        rows = self.errors.filter(system=system, metric=metric).drop_nulls()
        if rows.is_empty():
            return None
        row = rows.row(0, named=True)
        # The covariance of the two runs follows from the three variances.
        apart = row["new_error"] ** 2 - factor * row["old_error"] ** 2
        variance = max(factor * row["error"] ** 2 + (1 - factor) * apart, 0)
        reach = float(critical(np.asarray(row["freedom"]))) * variance**0.5
        value = row["new"] - factor * row["old"]
        return Figure(value, value - reach, value + reach, row["clusters"])


def compare(
    old_lists: Table,
    new_lists: Table,
    split: Split | Requests,
    *,
    users: Iterable[object] | None = None,
    k: int = 10,
    protocol: EvaluationProtocol = "standard",
    old_statuses: Table | None = None,
    new_statuses: Table | None = None,
    old_as_shown: Collection[str] = (),
    new_as_shown: Collection[str] = (),
    pairs: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Changes:
    """Every metric's change, new less old, with its interval and a test corrected over all of them.

    `pairs` maps new systems to old ones. The others are paired by name or, if each side has just one left,
    with each other.
    """
    tables = [as_tables(old_lists, old_statuses), as_tables(new_lists, new_statuses)]
    scorer = Scorer(tables, split, users, k, protocol, seed)
    old, new = scorer.runs(tables[0], old_as_shown), scorer.runs(tables[1], new_as_shown)
    pairs = pair_systems(list(old), list(new), pairs or {})
    before, after = (
        {name: partial(score_runs, scorer, runs) for name, runs in side.items()} for side in (old, new)
    )
    both = ((system, before[partner](), after[system]()) for system, partner in pairs.items())
    alike = overlaps(scorer, old, new, pairs)
    return changes_between(both, (list(old), list(new)), pairs, scorer.context.size, METRICS, alike)


def score_runs(scorer: Scorer, runs: Sequence[Run]) -> dict[str, Estimate]:
    """Every built-in metric of one system."""
    views = scorer.views(runs)
    return {metric.name: scorer.estimate(metric, views) for metric in scorer.supported(METRICS.values())}


def overlaps(
    scorer: Scorer, old: Mapping[str, list[Run]], new: Mapping[str, list[Run]], pairs: Mapping[str, str]
) -> list[tuple[str, Estimate]]:
    """How alike each system's new lists are to its partner's old ones."""
    size, k = scorer.context.size, scorer.k
    alike = {
        system: overlap(product(old[partner], new[system]), size, k) for system, partner in pairs.items()
    }
    return [(system, scorer.resampler.estimate(ratio, (0, 1))) for system, ratio in alike.items()]


def changes_between(
    estimates: Iterable[tuple[str, Mapping[str, Estimate], Mapping[str, Estimate]]],
    systems: tuple[Sequence[str], Sequence[str]],
    pairs: Mapping[str, str],
    users: int,
    definitions: Mapping[str, Metric],
    overlaps: Iterable[tuple[str, Estimate]] = (),
) -> Changes:
    """The change in each of `definitions` that both have.

    `estimates` has each new system, with its partner's and its own on the same clusters. `systems` are all
    those of the old run and of the new.
    """
    rows, (old, new) = [], systems
    for system, before, after in estimates:
        pair = {"system": system, "old_system": pairs[system]}
        rows += [
            pair | {"metric": name} | _change(before[name], after[name])
            for name in after
            if name in before and name in definitions
        ]
    found = pl.DataFrame(rows, infer_schema_length=None)
    found = found.with_columns(weight=_weights([definitions[name] for name in found["metric"]]))
    return Changes(
        changes=stack([tested(found)], _CHANGES),
        overlap=metric_table((system, "list_overlap", estimate) for system, estimate in overlaps),
        added=tuple(name for name in new if name not in pairs),
        removed=tuple(name for name in old if name not in pairs.values()),
        users=users,
        definitions=definitions,
        errors=stack([found], _ERRORS),
    )


def pair_systems(
    old: Sequence[str], new: Sequence[str], given: Mapping[str, str], yardsticks: Collection[str] = ()
) -> dict[str, str]:
    """Each new system's old partner: as `given`, else its namesake, else the only other one left.

    `yardsticks`, such as baselines, are only ever paired by name.
    """
    for side, names, known in (("new", given.keys(), new), ("old", given.values(), old)):
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"the {side} run has no system {unknown[0]!r}: use one of {', '.join(known)}")
    pairs = {name: name for name in new if name in old} | dict(given)
    added = [name for name in new if name not in pairs and name not in yardsticks]
    removed = [name for name in old if name not in pairs.values() and name not in yardsticks]
    if len(added) == len(removed) == 1:
        pairs[added[0]] = removed[0]
    if not pairs:
        raise InputError(
            f"the runs share no system's name (old: {', '.join(old[:5])}; new: {', '.join(new[:5])}): "
            "say which match, with --pair NEW=OLD"
        )
    return pairs


def _weights(metrics: Sequence[Metric]) -> Floats:
    """The attributes share half of the chance of a false finding, and a rare value has next to none of it."""
    tests = Counter(metric.attribute for metric in metrics if metric.tested or not metric.attribute)
    attributes = max(len(tests.keys() - {""}), 1)
    weights = [
        (1 if metric.tested else _RARE) / max(tests[metric.attribute], 1) / attributes
        if metric.attribute
        else 1 / tests[""]
        for metric in metrics
    ]
    return np.array(weights)


def _change(old: Estimate, new: Estimate) -> dict[str, object]:
    values = {"old": old.value, "new": new.value, "old_error": old.error, "new_error": new.error}
    if old.influence is None or new.influence is None:
        difference = np.nan if old.value is None or new.value is None else new.value - old.value
        return {**values, "difference": difference, "error": np.nan, "clusters": 0, "freedom": 0}
    test = Joint([new, old]).differences(np.array([[0]]), np.array([[1]]))
    return {**values, **{name: row[0] for name, row in test.items()}}
