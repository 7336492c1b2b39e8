"""Paired differences between the systems of one evaluation: all pairs, and each prompt factor's effect."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from recaudit.errors import InputError
from recaudit.metrics.cleaning import Table, as_table
from recaudit.metrics.results import COMPARISONS, EFFECTS, Evaluation, stack
from recaudit.stats.intervals import Estimate
from recaudit.stats.significance import Joint, tested


def _joints(estimates: Mapping[str, Mapping[str, Estimate]]) -> Iterator[tuple[str, list[str], Joint]]:
    """Each metric, with the systems that have a variance for it, and their estimates."""
    for metric, by_system in estimates.items():
        usable = {name: estimate for name, estimate in by_system.items() if estimate.influence is not None}
        if len(usable) > 1:
            yield metric, list(usable), Joint(list(usable.values()))


def all_pairs(estimates: Mapping[str, Mapping[str, Estimate]]) -> pl.DataFrame:
    """Every pair of systems on every metric of `estimates`, as one family of tests."""
    parts = []
    for metric, systems, joint in _joints(estimates):
        (first, second), names = np.triu_indices(len(systems), 1), pl.Series(systems)
        pairs = pl.DataFrame(joint.differences(first[:, None], second[:, None]))
        parts.append(pairs.with_columns(metric=pl.lit(metric), system=names[first], other=names[second]))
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
    for metric, systems, joint in _joints(evaluation.estimates):
        place = {name: i for i, name in enumerate(systems)}
        for order, (names, pairs) in enumerate(contrasts):
            if usable := [(place[a], place[b]) for a, b in pairs if a in place and b in place]:
                changed, reference = np.transpose(usable)
                test = {
                    name: row[0] for name, row in joint.differences(changed[None], reference[None]).items()
                }
                means = {
                    "reference_value": joint.values[reference].mean(),
                    "value": joint.values[changed].mean(),
                }
                rows.append(
                    {"order": order, "metric": metric, "pairs": len(usable), **names, **means, **test}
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
