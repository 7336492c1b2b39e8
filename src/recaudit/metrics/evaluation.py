"""Every system's lists to the metric table, the comparisons and the curves."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from recaudit.data import Requests, Split
from recaudit.errors import InputError
from recaudit.metrics.builtin import AT_CUT_OFFS, METRICS, describe
from recaudit.metrics.cleaning import MISSING, Run, Table, as_tables
from recaudit.metrics.comparisons import all_pairs
from recaudit.metrics.context import Context
from recaudit.metrics.curves import Curves, frontier
from recaudit.metrics.effects import as_effects
from recaudit.metrics.metric import Metric
from recaudit.metrics.schemas import metric_table, schema
from recaudit.metrics.scoring import EvaluationProtocol, Scorer
from recaudit.progress import Progress, silent
from recaudit.stats.intervals import Estimate

_SYSTEMS = schema("system", "runs users missing_users unknown_users")


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Every system's metrics on the same requests, with frames whose size does not grow with the data."""

    metrics: pl.DataFrame
    systems: pl.DataFrame
    comparisons: pl.DataFrame
    frontier: pl.DataFrame
    long_tail: pl.DataFrame
    lorenz: pl.DataFrame
    years: pl.DataFrame
    genres: pl.DataFrame
    over_exposed: pl.DataFrame
    k: int
    cut_offs: tuple[int, ...]
    """The further ones."""
    protocol: EvaluationProtocol
    seed: int
    as_shown: tuple[str, ...]
    """The systems whose misses keep their ranks."""
    notes: tuple[str, ...]
    definitions: Mapping[str, Metric] = field(repr=False)
    """The metrics that were measured, by name."""
    context: Context = field(repr=False)
    runs: Mapping[str, Sequence[Run]] = field(repr=False)
    estimates: Mapping[str, Mapping[str, Estimate]] = field(repr=False)
    """By metric, then by system."""

    @property
    def users(self) -> pl.Series:
        """The ids of the requests that were scored, which for histories are their users'."""
        return self.context.requests.ids.alias(self.context.requests.key)

    @cached_property
    def effects(self) -> pl.DataFrame:
        """`comparisons`, as effects of the factor `system`."""
        pairs, values = self.comparisons, self.metrics.select("system", "metric", "value")
        for side, name in (("system", "level_value"), ("other", "against_value")):
            pairs = pairs.join(
                values.rename({"system": side, "value": name}), [side, "metric"], maintain_order="left"
            )
        return as_effects(pairs, factor=pl.lit("system"), level="system", against="other", value="difference")

    def iter_lists(self) -> Iterator[pl.DataFrame]:
        """`lists`, a part at a time, for when all at once would not fit in memory."""
        for system, runs in self.runs.items():
            for run in runs:
                yield from run.tables(system, self.context)

    @cached_property
    def lists(self) -> pl.DataFrame:
        """The lists that were scored, after cleaning."""
        return pl.concat(self.iter_lists())


def evaluate(
    lists: Table,
    split: Split | Requests,
    *,
    users: Iterable[object] | None = None,
    k: int = 10,
    cut_offs: Sequence[int] = (),
    protocol: EvaluationProtocol = "standard",
    statuses: Table | None = None,
    as_shown: Collection[str] = (),
    seed: int = 0,
    metrics: Sequence[str | Metric] | None = None,
    further: Sequence[Metric] = (),
    progress: Progress = silent,
) -> Evaluation:
    """Score every system's lists on the same requests, with intervals and paired tests.

    `lists` has `system`, `run`, `user_id` or `request_id`, `rank` and `item_id`, as the systems gave them.
    `statuses` says who answered (`STATUSES`), so that an empty list differs from a missing one. Of a split,
    the `users` with a test item are scored. With `metrics`, only those are computed, and no curves; `further`
    are computed as well as the built-in ones. Accuracy and exposure are also given at each of `cut_offs`.

    A system's lists are a ranking to be filtered, unless it is in `as_shown`: then its first k rows are what
    the user saw, and one that is unmatched, repeated or already seen keeps its rank and is a miss.
    """
    tables = as_tables(lists, statuses)
    scorer = Scorer([tables], split, users, k, protocol, seed)
    wanted, runs = scorer.supported(_wanted(metrics, further)), scorer.runs(tables, as_shown)
    curves = Curves(scorer.context)
    estimates: dict[str, dict[str, Estimate]] = {metric.name: {} for metric in wanted}
    for done, (system, own) in enumerate(runs.items()):
        progress("Scoring", done, len(runs), system)
        views = scorer.views(own)
        for metric in wanted:
            estimates[metric.name][system] = _lightened(scorer.estimate(metric, views), metric)
        if metrics is None:
            curves.add(system, views)
    cut_offs = tuple(dict.fromkeys(other for other in cut_offs if other != k))
    for shorter in map(scorer.at, cut_offs):
        cut = [metric for metric in METRICS.values() if metric in wanted and metric.family in AT_CUT_OFFS]
        for system, own in shorter.runs(tables, as_shown).items():
            views = shorter.views(own)
            for metric in cut:
                estimates.setdefault(metric.at(shorter.k).name, {})[system] = shorter.estimate(metric, views)
        wanted += [metric.at(shorter.k) for metric in cut]
    progress("Scoring", len(runs), len(runs))

    table = metric_table(
        (system, name, found[system]) for system in runs for name, found in estimates.items()
    )
    systems = pl.DataFrame([_counts(system, own) for system, own in runs.items()], _SYSTEMS, orient="row")
    return Evaluation(
        metrics=table,
        systems=systems,
        comparisons=all_pairs(
            {metric.name: estimates[metric.name] for metric in wanted if metric.tested},
            {system: int(own[0].asked.sum()) for system, own in runs.items()},
            [metric.name for metric in wanted if metric.grows],
        ),
        frontier=frontier(table),
        k=k,
        cut_offs=cut_offs,
        protocol=protocol,
        seed=seed,
        as_shown=() if scorer.as_given else tuple(system for system in runs if system in as_shown),
        notes=tuple(_notes(scorer, systems)),
        definitions={metric.name: metric for metric in wanted},
        context=scorer.context,
        runs=runs,
        estimates=estimates,
        **curves.frames(),
    )


def _wanted(chosen: Sequence[str | Metric] | None, further: Sequence[Metric]) -> list[Metric]:
    asked = [describe(one) if isinstance(one, str) else one for one in chosen or ()]
    built_in = [metric for metric in METRICS.values() if chosen is None or metric in asked]
    return built_in + check_metrics([*further, *(metric for metric in asked if metric not in built_in)])


def check_metrics(further: list[Metric]) -> list[Metric]:
    """`further`, if each can be measured beside the built-in metrics."""
    for place, metric in enumerate(further):
        if (metric.measure is None) == (metric.pooled is None):
            raise InputError(f"{metric.name!r} comes from its own audit, or needs one of measure and pooled")
        if metric.name in (*METRICS, *(other.name for other in further[:place])):
            raise InputError(f"two metrics are named {metric.name!r}: rename one")
    return further


def _lightened(estimate: Estimate, metric: Metric) -> Estimate:
    """Without the arrays that nothing will read. A comparison works built-in metrics out again."""
    if metric.name not in METRICS:
        return estimate
    return replace(
        estimate,
        ratio=None,
        influence=estimate.influence if metric.tested or metric.family == "stability" else None,
    )


def _counts(system: str, runs: Sequence[Run]) -> tuple[str, int, int, int, int]:
    missing = np.any([(run.status == MISSING) & run.asked for run in runs], axis=0)
    asked = int(np.any([run.asked for run in runs], axis=0).sum())
    return system, len(runs), asked, int(missing.sum()), max(run.unknown for run in runs)


def _notes(scorer: Scorer, systems: pl.DataFrame) -> Iterable[str]:
    context = scorer.context
    if scorer.as_given:
        yield (
            "The paper protocol is not like for like: it keeps seen items and repeats, measures exposure "
            f"over lists of any length, and has only the {context.size:,} users that all systems answered."
        )
    if context.asked > context.size:
        unscored = context.asked - context.size
        yield f"Users with no test item are not scored: {unscored:,} of {context.asked:,}."
    for column, sentence in (
        ("missing_users", f"{context.requests.noun.capitalize()}s with no answer score 0"),
        ("unknown_users", f"{context.requests.noun.capitalize()}s that the data set lacks are left out"),
    ):
        affected = systems.filter(pl.col(column) > 0).select("system", column).rows()
        if affected:
            counts = ", ".join(f"{count:,} for {system}" for system, count in affected[:5])
            more = f", and some for {len(affected) - 5} more systems" if len(affected) > 5 else ""
            yield f"{sentence}: {counts}{more}."
