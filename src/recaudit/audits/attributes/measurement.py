"""Each attribute's figures, and their tests between systems, between groups and over time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import polars as pl

from recaudit.audits.attributes import strata
from recaudit.audits.base import AuditRun, Measured
from recaudit.data import codes, display_titles
from recaudit.metrics import EFFECTS, Metric
from recaudit.metrics.attributes import OTHERS, Tally, named, weighed
from recaudit.metrics.cleaning import Run
from recaudit.metrics.context import Context
from recaudit.metrics.schemas import schema, stack
from recaudit.report.privacy import FEWEST_USERS
from recaudit.stats.arrays import Floats, Ints
from recaudit.stats.ratios import Ratios, indicator
from recaudit.stats.significance import reversed_tests, tested
from recaudit.stats.steps import FULL_RHYTHM, steps
from recaudit.stats.stratified import Stratified

TIME = "timestamp"
_DAY = 86_400
_MOST_LEVELS, _FEWEST_CLUSTERS = 20, 5
_MOST_PERIODS = 400
"""A longer log is cut into weeks."""
_MOST_PAIRED = 4
"""With more systems, each is set against the first alone."""
_MOST_ITEMS = 10
_TESTS = pl.Schema(EFFECTS | schema("same", numbers="error unadjusted"))
_SERIES = schema("system metric", "day", "value")
_ITEMS = schema("system item_id title", numbers="list_share")


@dataclass
class Attributes:
    definitions: Mapping[str, Metric]
    measured: list[Measured]
    in_catalogue: Mapping[str, float]
    items: pl.DataFrame
    """Each system's most recommended."""
    tests: pl.DataFrame = field(default_factory=_TESTS.to_frame)
    """`EFFECTS`, with what is the `same` on both sides and the difference when nothing is, `unadjusted`."""
    series: pl.DataFrame = field(default_factory=_SERIES.to_frame)
    """The tested metrics, day by day."""
    known: dict[tuple[str, str], float] = field(default_factory=dict)
    """By system, and an amount's metric or a factor: the share of its places that the figures rest on."""
    notes: list[str] = field(default_factory=list)


def measure(run: AuditRun) -> Attributes | None:
    evaluation, context = run.evaluation, run.evaluation.context
    tally = Tally(context, (one for runs in evaluation.runs.values() for one in runs), FEWEST_USERS)
    times = {name: _times(context, run.given[name].statuses, runs) for name, runs in evaluation.runs.items()}
    if not tally.blocks and (
        context.requests.are_users or not (context.attributes or any(map(len, times.values())))
    ):
        return None
    definitions = {metric.name: metric for block in (*tally.blocks, *tally.tested) for metric in block}
    found = Attributes(definitions, [], tally.in_catalogue(), _commonest(context, evaluation.runs))
    found.notes += [
        f"{count:,} rarely shown value(s) of {name} have no figures of their own."
        for name, count in tally.left_out.items()
        if count
    ]
    groups = {name: _levels(context, name, found.notes) for name in context.attributes}
    kinds = {system.name: system.kind for system in run.systems}
    pooled, within = {}, []
    for done, (system, runs) in enumerate(evaluation.runs.items()):
        run.progress("Auditing attributes", done, len(evaluation.runs), system)
        blocks = [Ratios.stacked(parts) for parts in zip(*map(tally.of, runs), strict=True)]
        clusters, places = np.tile(context.clusters.of, len(runs)), sum(len(one.items) for one in runs)
        for metrics, ratios in zip(tally.blocks, blocks, strict=True):
            estimates = ratios.by_cluster(clusters).estimates(metrics[0].bounds)
            found.measured += [(system, *pair) for pair in zip(metrics, estimates, strict=True)]
            if not metrics[0].level:
                found.known[system, metrics[0].name] = ratios.weights.sum() / max(places, 1)
        blocks = tally.compared(blocks, runs)
        if kinds[system] != "control":
            pooled[system] = [ratios.by_cluster(clusters) for ratios in blocks[: len(tally.blocks)]]
            tests = _Within(system, context, runs, tally.tested, blocks, found)
            within += [
                *(frame for name in groups for frame in tests.groups(name, *groups[name])),
                *tests.days(times[system]),
            ]
    run.progress("Auditing attributes", len(evaluation.runs), len(evaluation.runs))
    families = [within, list(_between(pooled, tally.tested))]
    found.tests = stack([_as_tests(family) for family in families if family], _TESTS)
    found.notes = list(dict.fromkeys(found.notes))
    return found


def _as_tests(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One family. Two groups are one test, which is listed from both sides."""
    rows = pl.concat([pl.DataFrame(schema={"mirrored": pl.Boolean}), *frames], how="diagonal_relaxed")
    rows = tested(weighed(rows.fill_nan(None).drop_nulls("error"), "system", "factor"))
    rows = pl.concat([_TESTS.to_frame(), rows.with_columns(value="difference")], how="diagonal_relaxed")
    others = pl.col("level_value") - pl.col("unadjusted")
    turned = reversed_tests(rows.filter("mirrored"), "value").with_columns(
        level="against",
        against="level",
        level_value=others,
        against_value=others - pl.col("value"),
        unadjusted=-pl.col("unadjusted"),
    )
    return pl.concat([rows, turned])


def _between(pooled: Mapping[str, list[Ratios]], metrics: list[list[Metric]]) -> Iterator[pl.DataFrame]:
    systems = list(pooled)
    pairs = (
        combinations(systems, 2)
        if len(systems) <= _MOST_PAIRED
        else ((one, systems[0]) for one in systems[1:])
    )
    for system, other in pairs:
        for block, ours, theirs in zip(metrics, pooled[system], pooled[other], strict=False):
            labels = {"system": system, "factor": "system", "level": system, "against": other}
            yield named(ours.less(theirs), block, **labels)


@dataclass
class _Within:
    """The tests within one system's answers. `blocks` have a row for each run and request."""

    system: str
    context: Context
    runs: Sequence[Run]
    metrics: list[list[Metric]]
    blocks: list[Ratios]
    found: Attributes

    def __post_init__(self) -> None:
        self._candidates: list[strata.Strata] = []

    def _stratified(
        self, factor: str, cell_of: Ints, cells: int
    ) -> Iterator[tuple[list[Metric], Stratified, str | None]]:
        self._candidates = self._candidates or [
            strata.Strata(np.tile(one.of, len(self.runs)), one.same, one.attribute)
            for one in strata.candidates(self.context, list(self.runs))
        ]
        lengths = np.concatenate([one.lengths for one in self.runs])
        self.found.known[self.system, factor] = lengths[cell_of >= 0].sum() / max(lengths.sum(), 1)
        chosen, clusters = (
            strata.suited(self._candidates, cell_of),
            np.tile(self.context.clusters.of, len(self.runs)),
        )
        if chosen.attribute:
            self.found.notes.append(
                f"A list's {chosen.attribute} stands for what was asked, and so is not itself compared."
            )
        for metrics, ratios in zip(self.metrics, self.blocks, strict=True):
            own = [at for at, metric in enumerate(metrics) if metric.attribute != chosen.attribute]
            # An empty list has no category, and so would stand in a stratum of its own.
            unlike = chosen.attribute and not metrics[0].attribute if metrics else False
            by = self._candidates[-1] if unlike else chosen
            if own and (ratios.weights[cell_of >= 0] > 0).any() and ratios.totals.count_nonzero():
                part = ratios if len(own) == len(metrics) else Ratios(ratios.totals[:, own], ratios.weights)
                yield [metrics[at] for at in own], Stratified(part, cell_of, cells, by.of, clusters), by.same

    def groups(self, factor: str, levels: list[str], level_of: Ints) -> Iterator[pl.DataFrame]:
        """`level_of` is past the `levels` for a smaller group, which counts among the others."""
        two = len(levels) == 2 and level_of.max() == 1
        cell_of, choices = np.tile(level_of, len(self.runs)), np.eye(len(levels) + 1)
        for metrics, data, same in self._stratified(factor, cell_of, len(choices)) if levels else ():
            for place, level in enumerate(levels[:1] if two else levels):
                tests = data.test(choices[place], choices[:, :0], np.arange(len(metrics)))
                own, others = data.unadjusted(choices[place]), data.unadjusted(1 - choices[place])
                values = {
                    "level_value": own,
                    "against_value": own - tests["difference"],
                    "unadjusted": own - others,
                }
                labels = {"factor": factor, "level": level, "against": levels[1] if two else OTHERS}
                if tests["clusters"] >= _FEWEST_CLUSTERS:
                    yield named(
                        tests | values, metrics, system=self.system, same=same, **labels
                    ).with_columns(mirrored=two)

    def days(self, seconds: Floats) -> Iterator[pl.DataFrame]:
        dated = (
            ~np.isnan(seconds) & np.concatenate([one.asked for one in self.runs])
            if len(seconds)
            else seconds > 0
        )
        day_of = (seconds[dated] // _DAY).astype(np.int64)
        if len(np.unique(day_of)) > _MOST_PERIODS:
            day_of -= (day_of + 3) % 7
        days, places = np.unique(day_of, return_inverse=True)
        if len(days) < 2:
            return
        if days[-1] - days[0] + 1 < FULL_RHYTHM:
            self.found.notes.append(
                "With under two weeks of answers, only the weekend's part in a weekly rhythm is allowed for."
            )
        cell_of = np.full(len(seconds), -1)
        cell_of[dated] = places
        for metrics, data, same in self._stratified(TIME, cell_of, len(days)):
            self._keep_series(metrics, data, days)
            if (found := steps(data, days)).height:
                own = [metrics[column] for column in found["column"]]
                yield named(
                    found, own, system=self.system, factor=TIME, against="before", same=same
                ).with_columns(
                    level=pl.col("day").cast(pl.Date).cast(pl.String),
                    unadjusted=pl.col("level_value") - pl.col("against_value"),
                )

    def _keep_series(self, metrics: list[Metric], data: Stratified, days: Ints) -> None:
        """A day with very few users would show what they were given."""
        busy = np.flatnonzero(
            data.clusters(np.eye(len(days))) >= (FEWEST_USERS if self.context.requests.has_users else 1)
        )
        values = data.plain.totals.toarray()[busy] / data.plain.weights[busy, None]
        names = pl.Series([metric.name for metric in metrics]).gather(
            np.repeat(np.arange(len(metrics)), len(busy))
        )
        series = pl.DataFrame(
            {"metric": names, "day": np.tile(days[busy], len(metrics)), "value": values.T.ravel()}
        )
        self.found.series = stack(
            [self.found.series, series.with_columns(system=pl.lit(self.system))], _SERIES
        )


def _levels(context: Context, factor: str, notes: list[str]) -> tuple[list[str], Ints]:
    """The groups that are large enough to name, and each request's place among them, or -1 if blank."""
    values = context.attribute(factor)
    sizes = pl.DataFrame({"value": values, "asker": context.requests.askers}).drop_nulls("value")
    sizes = (
        sizes.group_by("value")
        .agg(pl.col("asker").n_unique())
        .sort("asker", "value", descending=[True, False])
    )
    levels = sizes.filter(pl.col("asker") >= FEWEST_USERS)["value"].head(_MOST_LEVELS)
    if sizes.height < 2 or levels.is_empty():
        notes.append(
            f"Nothing is compared by {factor}: that takes two groups, one with {FEWEST_USERS} users or more."
        )
        levels = levels.clear()
    elif smaller := sizes.height - len(levels):
        notes.append(f"{smaller:,} smaller group(s) of {factor} count only among the others.")
    if values.has_nulls():
        notes.append(f"{values.null_count():,} request(s) with a blank {factor} are in none of its groups.")
    level_of = codes(values, levels)
    return levels.to_list(), np.where((level_of < 0) & values.is_not_null().to_numpy(), len(levels), level_of)


def _times(context: Context, statuses: pl.DataFrame, runs: Sequence[Run]) -> Floats:
    """When each run's requests were answered or else made, or NaN. Empty where nothing says."""
    table = context.requests.table
    if "timestamp" not in statuses:
        known = "timestamp" in table and table["timestamp"].dtype.is_float()
        return np.tile(table["timestamp"].to_numpy(), len(runs)) if known else np.zeros(0)
    seconds = np.full((len(runs), context.size + 1), np.nan)
    run_of = np.searchsorted([one.number for one in runs], statuses["run"].to_numpy())
    seconds[run_of, context.rows(statuses["request_id"])[0]] = statuses["timestamp"].to_numpy()
    return seconds[:, :-1].ravel()


def _commonest(context: Context, systems: Mapping[str, Sequence[Run]]) -> pl.DataFrame:
    """Beside histories, the audit of the catalogue lists them. Only what many were shown is named."""
    if context.has("history"):
        return _ITEMS.to_frame()
    frames, askers = [], codes(context.requests.askers, context.requests.askers.unique())
    for system, runs in systems.items():
        counts = sum(np.bincount(one.items, minlength=context.n_items) for one in runs)
        top = np.argsort(-np.asarray(counts), kind="stable")[:_MOST_ITEMS]
        shown = [indicator(askers, context.size).T @ one.matrix(context.n_items)[:, top] for one in runs]
        fewest = FEWEST_USERS if context.requests.has_users else 2
        top = top[np.count_nonzero(sum(shown[1:], shown[0]).toarray(), axis=0) >= fewest]
        items, lists = context.catalog[top], sum(int(one.asked.sum()) for one in runs)
        frames.append(
            items.select(
                "item_id",
                system=pl.lit(system),
                title=display_titles(items),
                list_share=np.asarray(counts)[top] / lists,
            )
        )
    return stack(frames, _ITEMS)
