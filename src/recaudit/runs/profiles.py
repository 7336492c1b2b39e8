"""What it takes to compare runs that have other users, other requests or another catalogue.

Each cluster's part in each figure's error goes into a bucket that its name chooses. So a user or a request
that both runs have is paired with itself, and any other meets an independent one, which does no harm.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b

import numpy as np
import polars as pl

from recaudit.metrics import METRICS, Estimate, Metric
from recaudit.metrics.attributes import Tally
from recaudit.metrics.changes import score_runs
from recaudit.metrics.schemas import schema
from recaudit.report.privacy import FEWEST_USERS
from recaudit.runs.result import Result
from recaudit.runs.scores import cleaned, secret_of, stored
from recaudit.stats.ratios import BUCKETS, Ratios

PROFILE = pl.Schema(
    schema("system metric", "lists clusters", "value error freedom unseen_variance")
    | {"influence": pl.List(pl.Float32)}
)
"""A metric that grows with the number of `lists` has a row for each of several numbers."""
_THINNER = (0.8, 0.6, 0.45, 0.3, 0.2, 0.12, 0.07, 0.04, 0.02)
"""The parts of a run that an export is also measured on, since it can't be scored again."""

Profile = Callable[[str, int | None], pl.DataFrame]
"""A system's `PROFILE`: for a run with fewer lists to be compared with, or else for any."""


def profile_of(run: Result, *, keyed: bool, attributes_only: bool = False) -> Profile:
    """With `keyed`, only someone who has the run's data can tell which bucket a user is in."""
    if run.is_export:
        kept = run.table("profile")
        return lambda system, lists: kept.filter(system=system)
    scorer, (systems,) = cleaned([run], run.users)
    context, key = scorer.context, secret_of(run) if keyed else b""
    labels = context.requests.cluster_labels.gather(context.clusters.firsts)
    digests = b"".join(blake2b(label.encode(), key=key, digest_size=4).digest() for label in labels)
    bucket_of = (np.frombuffer(digests, "<u4") % BUCKETS).astype(np.int32)
    by_request = bucket_of[context.clusters.of]
    tally = Tally(context, (one for runs in systems.values() for one in runs), FEWEST_USERS)
    growing = [metric for metric in scorer.supported(METRICS.values()) if metric.grows]

    def bucketed(estimate: Estimate) -> Estimate:
        if ratio := estimate.ratio:
            column = Ratios.column(ratio.totals, ratio.weights)
            return column.by_cluster(bucket_of, BUCKETS).estimates((None, None))[0]
        if estimate.influence is None:
            return estimate
        return replace(
            estimate, influence=np.bincount(bucket_of, estimate.influence, BUCKETS).astype(np.float64)
        )

    def rows(system: str, lists: int | None) -> Iterator[tuple[str, int, Estimate]]:
        runs = systems[system]
        sizes = np.cumsum(np.bincount(by_request, runs[0].asked, BUCKETS))
        for block, ratios in zip(tally.blocks, tally.pooled(runs, by_request, BUCKETS), strict=True):
            for metric, estimate in zip(block, ratios.estimates(block[0].bounds), strict=True):
                yield metric.name, int(sizes[-1]), estimate
        if attributes_only:
            return
        further = stored(run, system, np.arange(context.clusters.count), everyone=True)
        for name, estimate in (score_runs(scorer, runs) | further).items():
            yield name, int(sizes[-1]), bucketed(estimate)
        wanted = (
            [part * sizes[-1] for part in _THINNER] if lists is None else [lists] * bool(lists < sizes[-1])
        )
        cuts = np.searchsorted(sizes, wanted, "right")
        for cut in np.unique(cuts if lists is None else [cuts, cuts + 1]):
            if cut and 1 < sizes[cut - 1] < sizes[-1]:
                views = scorer.views([one.only(by_request < cut) for one in runs])
                yield from (
                    (one.name, int(sizes[cut - 1]), bucketed(scorer.estimate(one, views))) for one in growing
                )

    def table(system: str, lists: int | None) -> pl.DataFrame:
        found = list(rows(system, lists))
        cells = [
            (system, name, size, one.clusters, one.value, one.error, one.freedom, one.unseen_variance)
            for name, size, one in found
        ]
        influences = [
            None if one.influence is None else pl.Series(one.influence, dtype=pl.Float32) for *_, one in found
        ]
        frame = pl.DataFrame(cells, list(PROFILE.items())[:-1], orient="row")
        return frame.with_columns(pl.Series("influence", influences, PROFILE["influence"]))

    return table


def shared_profile(run: Result) -> pl.DataFrame:
    """For an export. A user's shares of hundreds of values would be as telling as their list."""
    profile = profile_of(run, keyed=True)
    table = pl.concat(profile(system, None) for system in run.manifest["systems"])
    shares = [name for name, metric in run.definitions.items() if metric.level and run.manifest["has_users"]]
    return table.with_columns(pl.when(~pl.col("metric").is_in(shares)).then("influence"))


def side_by_side(
    old: Result,
    new: Result,
    pairs: Mapping[str, str],
    definitions: Mapping[str, Metric],
    *,
    attributes_only: bool,
) -> Callable[[str], tuple[dict[str, Estimate], dict[str, Estimate]]]:
    """For a system of `new`: its partner's estimates and its own, with influences that can be subtracted."""
    keyed = old.is_export or new.is_export
    profiles = [profile_of(run, keyed=keyed, attributes_only=attributes_only) for run in (old, new)]

    def estimates(system: str) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
        names = pairs[system], system
        lists = min(run.lists_of(name) for run, name in zip((old, new), names, strict=True))
        before, after = (
            _estimates(profile(name, lists), lists, definitions, side)
            for side, (profile, name) in enumerate(zip(profiles, names, strict=True))
        )
        return _with_zeros(before, after, definitions), _with_zeros(after, before, definitions)

    return estimates


def _estimates(
    profile: pl.DataFrame, lists: int, definitions: Mapping[str, Metric], side: int
) -> dict[str, Estimate]:
    found: dict[str, list[tuple[int, Estimate]]] = {}
    for at, row in enumerate(profile.drop("influence").iter_rows(named=True)):
        # Past the buckets, each side has a place of its own, for an error that can't be paired.
        influence = None if row["error"] is None else np.zeros(BUCKETS + 2)
        if influence is not None and (kept := profile["influence"][at]) is not None:
            influence[:BUCKETS] = kept.to_numpy()
        elif influence is not None:
            influence[BUCKETS + side] = row["error"]
        estimate = Estimate(
            row["value"], None, None, influence, row["clusters"], row["freedom"], row["unseen_variance"]
        )
        found.setdefault(row["metric"], []).append((row["lists"], estimate))
    at_size = {
        name: _at_size(points, lists) if definitions[name].grows else points[0][1]
        for name, points in found.items()
        if name in definitions
    }
    return {name: estimate for name, estimate in at_size.items() if estimate}


def _at_size(points: Sequence[tuple[int, Estimate]], lists: int) -> Estimate | None:
    """Between the nearest two numbers of lists, on a scale of logarithms. None if there are not two."""
    above = min((point for point in points if point[0] >= lists), key=lambda point: point[0])
    below = max((point for point in points if point[0] < lists), key=lambda point: point[0], default=None)
    if above[0] == lists or below is None:
        return above[1] if (above[0] - lists) ** 2 <= lists else None
    first, second = below[1], above[1]
    if first.value is None or second.value is None or first.influence is None or second.influence is None:
        return None
    part = float(np.log(lists / below[0]) / np.log(above[0] / below[0]))
    value, influence = (
        (1 - part) * first.value + part * second.value,
        (1 - part) * first.influence + part * second.influence,
    )
    return replace(first, value=value, influence=influence)


def _with_zeros(
    own: dict[str, Estimate], other: Mapping[str, Estimate], definitions: Mapping[str, Metric]
) -> dict[str, Estimate]:
    """A value that only the other run has, such as a new brand, has no share of this one."""
    shares = {
        definitions[name].attribute: one
        for name, one in own.items()
        if definitions[name].level and one.value is not None
    }
    lacking = (name for name in other if name not in own and definitions[name].level)
    zero = np.zeros(BUCKETS + 2)
    return own | {
        name: Estimate(0.0, influence=zero, clusters=shares[definitions[name].attribute].clusters)
        for name in lacking
        if definitions[name].attribute in shares
    }
