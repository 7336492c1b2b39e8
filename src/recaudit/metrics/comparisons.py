"""Paired differences between the systems of one evaluation."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import polars as pl

from recaudit.metrics.schemas import TEST, schema, stack
from recaudit.stats.intervals import Estimate
from recaudit.stats.significance import Joint, tested

COMPARISONS = schema("metric system other", numbers=f"difference {TEST}", flags="significant")


def joints(estimates: Mapping[str, Mapping[str, Estimate]]) -> Iterator[tuple[str, list[str], Joint]]:
    """Each metric, with the systems that have a variance for it, and their estimates."""
    for metric, by_system in estimates.items():
        usable = {name: estimate for name, estimate in by_system.items() if estimate.influence is not None}
        if len(usable) > 1:
            yield metric, list(usable), Joint(list(usable.values()))


def all_pairs(
    estimates: Mapping[str, Mapping[str, Estimate]], sizes: Mapping[str, int], by_size: Collection[str]
) -> pl.DataFrame:
    """Every pair of systems on every metric of `estimates`, as one family of tests.

    The metrics `by_size` change with the number of lists, so they are compared only where `sizes` agree.
    """
    parts = []
    for metric, systems, joint in joints(estimates):
        (first, second), names = np.triu_indices(len(systems), 1), pl.Series(systems)
        if metric in by_size:
            lists = np.array([sizes[name] for name in systems])
            alike = (lists[first] - lists[second]) ** 2 <= 4 * (lists[first] + lists[second])
            first, second = first[alike], second[alike]
        pairs = pl.DataFrame(joint.differences(first[:, None], second[:, None]))
        parts.append(pairs.with_columns(metric=pl.lit(metric), system=names[first], other=names[second]))
    return stack([tested(pl.concat(parts))] if parts else [], COMPARISONS)
