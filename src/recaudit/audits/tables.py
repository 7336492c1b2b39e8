"""The tables and plots of metrics that several audits show."""

from collections.abc import Iterator, Sequence

import polars as pl

from recaudit.audits.results import Results
from recaudit.metrics import METRICS, Evaluation
from recaudit.numerals import DECIMAL
from recaudit.recommenders.base import Kind
from recaudit.report import columns
from recaudit.report.blocks import Table
from recaudit.report.charts import BLUE, GREEN, PLUM, RUST, SOFT, Dot, Panel, Spec, forest
from recaudit.report.scatter import Axis, Point
from recaudit.report.text import line, listed

KINDS: dict[Kind, tuple[str, str]] = {
    "llm": ("LLM", RUST),
    "baseline": ("Baseline", BLUE),
    "imported": ("Imported lists", PLUM),
    "reranked": ("Re-ranked", GREEN),
    "control": ("Control", SOFT),
}
_COMPARED = ("ndcg", "hit_rate", "gini", "coverage", "mean_popularity", "intra_list_diversity", "year_shift")


def family(results: Results, name: str) -> list[str]:
    return [metric.name for metric in results.evaluation.definitions.values() if metric.family == name]


def compared(results: Results) -> list[str]:
    """The metrics whose differences are shown: the main ones, and those from outside the package."""
    evaluation = results.evaluation
    usual = {*METRICS, *(metric.at(k).name for metric in METRICS.values() for k in evaluation.cut_offs)}
    return [*_COMPARED, *(name for name in evaluation.definitions if name not in usual)]


def scored_on(evaluation: Evaluation) -> str:
    requests = evaluation.context.requests
    return "the requests that it answered" if requests.are_logged else f"the same {requests.noun}s"


def metric_table(
    results: Results, name: str, title: str, metrics: Sequence[str], caption: str, *, folded: bool = False
) -> Iterator[Table]:
    """A row a system, if any of `metrics` is defined."""
    table = results.evaluation.metrics
    if names := columns.defined(table, metrics):
        bests = table.filter(pl.col("metric").is_in(names)).select("metric", "best").drop_nulls()
        bests = bests.unique(maintain_order=True)
        shared = not bests["metric"].is_duplicated().any()
        wide = columns.widened(table, ["system"], names, "value", *[] if shared else ["best"])
        if shared and bests.height:
            limits = [
                f"{results.metric(m).noun} {results.metric(m).format.showing([b], 2)(b)}"
                for m, b in bests.rows()
            ]
            caption += f" The best reachable here: {listed(limits)}."
        shown = [columns.SYSTEM, *(columns.metric_column(wide, results.metric(metric)) for metric in names)]
        yield Table(name, title, wide, shown, caption, folded)


def ranking(results: Results, systems: Sequence[str], metric: str) -> Spec:
    """A forest plot of one metric, from the highest value down."""
    values = results.values(metric)
    names = sorted((name for name in systems if name in values), key=lambda name: -values[name])
    dots = [Dot.of(results.estimates[name, metric]) for name in names]
    return forest(names, [Panel(results.metric(metric).label, dots, results.metric(metric).format)])


def point(results: Results, name: str, series: int, metric: str = "gini", *, ringed: bool = False) -> Point:
    """A system by its NDCG and `metric`."""
    ndcg, other = results.estimates[name, "ndcg"], results.estimates[name, metric]
    measures = [
        f"{label} {DECIMAL.with_interval(row['value'], row['low'], row['high'])}"
        for label, row in (("NDCG", ndcg), (results.metric(metric).label, other))
    ]
    return Point(
        other["value"],
        ndcg["value"],
        series,
        tip=f"{line(name, 100)}: {', '.join(measures)}",
        label=name,
        ringed=ringed,
        x_span=(other["low"], other["high"]),
        y_span=(ndcg["low"], ndcg["high"]),
    )


def axes(
    title: str, points: Sequence[Point], more: Sequence[tuple[float, float]] = (), *, gini: bool
) -> tuple[Axis, Axis]:
    """Room for the points with their intervals, and for `more` places."""
    xs = [x for p in points for x in (p.x, *p.x_span) if x is not None and (x < 1 or x == p.x or not gini)]
    ys = [y for p in points for y in (p.y, *p.y_span) if y is not None]
    return (
        Axis.over(title, [*xs, *(x for x, _ in more)], falling=True, gini=gini),
        Axis.over("NDCG (more accurate upwards)", [*ys, *(y for _, y in more)]),
    )
