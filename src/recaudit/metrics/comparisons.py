"""Paired differences between the systems of one evaluation: all pairs, and each prompt factor's effect."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from recaudit.errors import InputError
from recaudit.metrics.arrays import Floats, Ints
from recaudit.metrics.cleaning import Table, as_table
from recaudit.metrics.intervals import Estimate
from recaudit.metrics.results import COMPARISONS, EFFECTS, Evaluation, stack
from recaudit.metrics.significance import covariance, tested


@dataclass(frozen=True)
class _Joint:
    """One metric's estimates, for the systems that have one with a variance."""

    systems: list[str]
    values: Floats
    covariance: Floats
    users: Ints


def _joints(estimates: Mapping[str, Mapping[str, Estimate]]) -> Iterator[tuple[str, _Joint]]:
    for metric, by_system in estimates.items():
        influences = {name: e.influence for name, e in by_system.items() if e.influence is not None}
        if len(influences) > 1:
            values = np.array([by_system[name].value for name in influences])
            users = np.array([by_system[name].users for name in influences])
            yield metric, _Joint(list(influences), values, covariance(list(influences.values())), users)


def all_pairs(estimates: Mapping[str, Mapping[str, Estimate]]) -> pl.DataFrame:
    """Every pair of systems on every metric of `estimates`, as one family of tests."""
    parts = []
    for metric, joint in _joints(estimates):
        first, second = np.triu_indices(len(joint.systems), 1)
        own, names = joint.covariance.diagonal(), pl.Series(joint.systems)
        variance = own[first] + own[second] - 2 * joint.covariance[first, second]
        columns = {
            "system": names.gather(first),
            "other": names.gather(second),
            "difference": joint.values[first] - joint.values[second],
            "error": np.sqrt(np.maximum(variance, 0)),
            "users": np.minimum(joint.users[first], joint.users[second]),
        }
        parts.append(pl.DataFrame(columns).with_columns(metric=pl.lit(metric)))
    return stack([tested(pl.concat(parts))] if parts else [], COMPARISONS)


def factor_effects(evaluation: Evaluation, factors: Table) -> pl.DataFrame:
    """Each level of each factor against its reference, averaged over the systems that differ in it alone.

    `factors` has `system`, `factor` and `level`. The first level listed of a factor is its reference.
    """
    table = as_table(factors, "the factors table", ["system", "factor", "level"])
    if unknown := set(table["system"]) - set(evaluation.systems["system"]):
        raise InputError(
            f"the factors table names the system {min(unknown)!r}, which has no lists: remove it"
        )
    contrasts = list(_contrasts(table))
    rows = []
    for metric, joint in _joints(evaluation.estimates):
        place = {name: i for i, name in enumerate(joint.systems)}
        for order, (names, pairs) in enumerate(contrasts):
            usable = np.array([(place[a], place[b]) for a, b in pairs if a in place and b in place])
            if len(usable):
                changed, reference = (
                    np.bincount(side, minlength=len(place)) / len(side) for side in usable.T
                )
                weights = changed - reference
                rows.append(
                    names
                    | {
                        "order": order,
                        "metric": metric,
                        "pairs": len(usable),
                        "reference_value": reference @ joint.values,
                        "value": changed @ joint.values,
                        "difference": np.mean(joint.values[usable[:, 0]] - joint.values[usable[:, 1]]),
                        "error": np.sqrt(max(weights @ joint.covariance @ weights, 0)),
                        "users": joint.users[usable].min(),
                    }
                )
    return stack([tested(pl.DataFrame(rows)).sort("order", maintain_order=True)] if rows else [], EFFECTS)


def _contrasts(table: pl.DataFrame) -> Iterator[tuple[dict[str, object], list[tuple[str, str]]]]:
    """For each level but the references: its names, and its (system, system at the reference) pairs."""
    settings: dict[str, dict[str, str]] = {}
    levels: dict[str, dict[str, None]] = {}
    for system, factor, level in table.select("system", "factor", "level").iter_rows():
        settings.setdefault(system, {})[factor] = level
        levels.setdefault(factor, {})[level] = None
    named: dict[frozenset[tuple[str, str]], list[str]] = {}
    for system, setting in settings.items():
        named.setdefault(frozenset(setting.items()), []).append(system)
    for factor, (reference, *others) in levels.items():
        for level in others:
            pairs = [
                (system, partner)
                for system, setting in settings.items()
                if factor in setting and setting[factor] == level
                for partner in named.get(frozenset((setting | {factor: reference}).items()), [])
            ]
            yield {"factor": factor, "level": level, "reference": reference}, pairs
