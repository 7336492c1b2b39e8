"""Fairness between groups of users: what each group gets, and the widest gap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from recaudit.errors import InputError
from recaudit.metrics.audience import POPULARITY, Audience
from recaudit.metrics.registry import GROUP_METRICS, METRICS
from recaudit.metrics.results import GAPS, GROUPS, Evaluation, GroupFairness, metric_table, stack
from recaudit.stats.arrays import Floats, Ints, divide
from recaudit.stats.intervals import ALPHA, Bounds, Estimate, extremes, margins
from recaudit.stats.significance import corrected, critical, p_values

MOST_GROUPS = 60
MOST_CROSSED = 6
"""Intersections are of each two of the first attributes, up to this many."""


@dataclass(frozen=True)
class _Grouping:
    """`group_of` is each user's place in `names`; past its end for a user in no group."""

    names: list[str]
    group_of: Ints


@dataclass(frozen=True)
class _Summary:
    """One metric, for each group. `variance` is that of a user's value."""

    users: Ints
    mean: Floats
    variance: Floats
    low: Floats
    high: Floats


def group_fairness(
    evaluation: Evaluation, *, attributes: Sequence[str] | None = None, min_users: int = 30
) -> GroupFairness:
    """Accuracy, popularity and genre calibration by group, and the gaps, for every system.

    The groups are those of each attribute (by default, all), of each two attributes, and thirds of the users
    by activity and by mainstream taste. A group with fewer than `min_users` is marked, and is in no gap.
    """
    if min_users < 2:
        raise InputError(f"min_users is {min_users}: it must be at least 2")
    notes: list[str] = []
    groupings = dict(_groupings(evaluation.audience, attributes, notes))
    groups, gaps = [], []
    for system in evaluation.runs:
        for attribute, grouping in groupings.items():
            for metric in (name for name in GROUP_METRICS if name in evaluation.estimates):
                values = evaluation.estimates[metric][system].by_user
                assert values is not None
                found = _summarise(values, grouping, METRICS[metric].bounds)
                names = {"system": system, "attribute": attribute, "metric": metric}
                columns = {"users": found.users, "value": found.mean, "low": found.low, "high": found.high}
                groups.append(pl.DataFrame(names | {"group": grouping.names} | columns))
                gaps.append(names | _gap(found, grouping.names, min_users))
    marked = [pl.concat(groups).with_columns(too_small=pl.col("users") < min_users)] if groups else []
    widest = pl.DataFrame(gaps, GAPS)
    widest = stack([corrected(widest, widest["p_value"].to_numpy())], GAPS)
    rows = widest.select(
        "system", pl.format("{}_gap:{}", "metric", "attribute").alias("name"), "gap", "low", "high"
    )
    table = metric_table((system, name, Estimate(*numbers)) for system, name, *numbers in rows.iter_rows())
    return GroupFairness(stack(marked, GROUPS), widest, table, min_users, tuple(notes))


def _groupings(
    audience: Audience, attributes: Sequence[str] | None, notes: list[str]
) -> Iterator[tuple[str, _Grouping]]:
    sizes = np.diff(audience.history.indptr)
    taste = divide(audience.history_traits[:, POPULARITY], sizes)
    derived = {
        "activity": _thirds(sizes.astype(np.float64), ["low", "medium", "high"]),
        "mainstream_taste": _thirds(np.where(sizes > 0, taste, np.nan), ["niche", "mixed", "mainstream"]),
    }
    derived = {name: grouping for name, grouping in derived.items() if name not in audience.attributes}
    names = audience.attributes if attributes is None else attributes
    columns = {name: audience.attribute(name) for name in names if name not in derived}
    for name, column in columns.items():
        if column.has_nulls():
            notes.append(f"Users with a blank {name} are in none of its groups: {column.null_count():,}.")
    crossed = [name for name, column in columns.items() if 1 < column.drop_nulls().n_unique() <= MOST_GROUPS]
    for first, second in combinations(crossed[:MOST_CROSSED], 2):
        columns[f"{first} × {second}"] = columns[first] + " × " + columns[second]
    for name, column in columns.items():
        counts = (
            column.drop_nulls().alias("group").value_counts().sort("count", "group", descending=[True, False])
        )
        if counts.height > MOST_GROUPS:
            notes.append(
                f"Only the {MOST_GROUPS} largest of the {counts.height:,} groups of {name} are shown."
            )
        kept = counts["group"].head(MOST_GROUPS).sort()
        if len(kept):
            places = column.replace_strict(kept, range(len(kept)), default=len(kept), return_dtype=pl.Int64)
            yield name, _Grouping(kept.to_list(), places.to_numpy())
    yield from ((name, grouping) for name, grouping in derived.items() if grouping.names)


def _thirds(values: Floats, names: Sequence[str]) -> _Grouping:
    """Thirds by mid-rank, so that users who tie stay together. NaN is in no group."""
    known = ~np.isnan(values)
    _, value_of, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    third = (3 * (np.cumsum(counts) - counts / 2) / max(counts.sum(), 1)).astype(np.int64)
    used, place = np.unique(third, return_inverse=True)
    group_of = np.full(len(values), len(used))
    group_of[known] = place[value_of]
    return _Grouping([names[i] for i in used], group_of)


def _summarise(values: Floats, grouping: _Grouping, bounds: Bounds) -> _Summary:
    size = len(grouping.names)
    counted = ~np.isnan(values) & (grouping.group_of < size)
    values, group_of = values[counted].astype(np.float64), grouping.group_of[counted]
    users = np.bincount(group_of, minlength=size)
    mean = divide(np.bincount(group_of, values, size), users)
    residuals = values - mean[group_of]
    powers = np.square(residuals), np.square(residuals) * residuals
    squares, cubes = (np.bincount(group_of, power, size).astype(np.float64) for power in powers)
    # The extremes are everyone's: a small group with no hit could still have had one.
    seen = values if len(values) else np.zeros(1)
    ends = extremes(seen.min(keepdims=True), seen.max(keepdims=True), bounds) - mean
    below, above = margins(users, squares, cubes, ends)
    low = np.clip(mean + below, bounds[0], mean)
    high = np.clip(mean + above, mean, bounds[1])
    low, high = (np.where(users > 1, end, np.nan) for end in (low, high))
    return _Summary(users, np.where(users > 0, mean, np.nan), divide(squares, users - 1), low, high)


def _gap(found: _Summary, names: Sequence[str], min_users: int) -> dict[str, object]:
    """The range of the group means. Its interval and test hold for all pairs at once, so picking is safe."""
    judged = np.flatnonzero(found.users >= min_users)
    if len(judged) < 2:
        return {}
    users, mean, variance = found.users[judged], found.mean[judged], found.variance[judged]
    # A small group without a hit has no variance of its own, so none is taken to vary less than all do.
    squared = np.maximum(variance, np.average(variance, weights=users - 1)) / users
    differences, errors = mean[:, None] - mean, np.sqrt(squared[:, None] + squared)
    pairs, fewest = len(judged) * (len(judged) - 1) / 2, np.minimum.outer(users, users)
    reach = critical(users - 1, ALPHA / pairs)
    reaches = np.maximum.outer(reach, reach) * errors
    # Where hits are so rare that no group varies, only the groups' own intervals allow for one.
    unseen = np.hypot.outer(found.high[judged] - mean, mean - found.low[judged])
    for square in (reaches, unseen):
        np.fill_diagonal(square, 0)
    order = np.argsort(mean, kind="stable")
    widest = (order[-1], order[0])
    return {
        "highest": names[judged[widest[0]]],
        "lowest": names[judged[widest[1]]],
        "gap": differences[widest],
        "low": max(differences[widest] - reaches[widest], 0.0),
        "high": (differences + np.maximum(reaches, unseen)).max(),
        "p_value": min(pairs * float(p_values(differences[widest], errors[widest], fewest[widest])), 1.0),
    }
