"""Every metric with its interval, the paired differences, and stability over repeats."""

from collections.abc import Iterator, Sequence

import polars as pl

from recaudit.metrics import METRICS, describe
from recaudit.numerals import COUNT, DECIMAL
from recaudit.report import columns
from recaudit.report.audit import Audit
from recaudit.report.blocks import Block, Chart, Section, Table, Text
from recaudit.report.charts import Dot, Panel, Spec, forest
from recaudit.report.formats import format_of
from recaudit.report.phrases import name_of
from recaudit.report.selection import place, rivals, shortlist, subjects
from recaudit.report.text import listed, quoted

MARKS = "Bold marks a difference that survives the correction: green is better and red is worse."
_BEST = "These depend on the number of users and on the length of the lists."
_FAMILIES = {
    "accuracy": ("Accuracy", "Measured on each user's held-out items."),
    "exposure": ("Exposure of items", _BEST),
    "providers": ("Exposure of providers", _BEST),
    "popularity": ("Popularity", "Popularity is the number of users who have an item in the training data."),
    "content": ("Genres and release years", "Shifts are from each user's own history."),
}
COMPARED = ("ndcg", "hit_rate", "gini", "coverage", "mean_popularity", "intra_list_diversity", "year_shift")


def family(name: str) -> list[str]:
    return [metric.name for metric in METRICS.values() if metric.family == name]


def metric_table(
    audit: Audit, name: str, title: str, metrics: Sequence[str], caption: str, *, folded: bool = False
) -> Iterator[Table]:
    """A row a system, if any of `metrics` is defined."""
    table = audit.evaluation.metrics
    if names := columns.defined(table, metrics):
        bests = table.filter(pl.col("metric").is_in(names)).select("metric", "best").drop_nulls()
        bests = bests.unique(maintain_order=True)
        shared = not bests["metric"].is_duplicated().any()
        wide = columns.widened(table, ["system"], names, "value", *[] if shared else ["best"])
        if shared and bests.height:
            limits = [f"{name_of(m)} {format_of(describe(m)).showing([b], 2)(b)}" for m, b in bests.rows()]
            caption += f" The best reachable here: {listed(limits)}."
        shown = [columns.SYSTEM, *(columns.metric_column(wide, metric) for metric in names)]
        yield Table(name, title, wide, shown, caption, folded)


def ranking(audit: Audit, systems: Sequence[str], metric: str) -> Spec:
    """A forest plot of one metric, from the highest value down."""
    values = audit.values(metric)
    names = sorted((name for name in systems if name in values), key=lambda name: -values[name])
    dots = [Dot.of(audit.estimates[name, metric]) for name in names]
    return forest(names, [Panel(describe(metric).label, dots, format_of(describe(metric)))])


def section(audit: Audit) -> Section:
    blocks: list[Block] = [
        Text("Every system is scored on the same users, by the same rules. The method defines each metric.")
    ]
    for key, (title, caption) in _FAMILIES.items():
        metrics = [name for name in family(key) if name != "hits_over_k"]
        if key == "exposure":
            metrics.append("list_length")
        folded = key not in ("accuracy", "exposure")
        blocks += metric_table(audit, key, title, metrics, caption, folded=folded)
    return Section("metrics", "All metrics", [*blocks, *_differences(audit)])


def _differences(audit: Audit) -> Iterator[Block]:
    reference = (rivals(audit) or subjects(audit))[0]
    tests = audit.against(reference)
    if names := columns.defined(tests, COMPARED, "difference"):
        order = place(list(audit.kinds))
        wide = columns.widened(tests, ["system"], names, "difference", "p_adjusted", "significant").sort(
            order
        )
        yield Table(
            "differences",
            f"Each system less {quoted(reference)}",
            wide,
            [columns.SYSTEM, *(columns.change_column(wide, name) for name in names)],
            f"Paired by user, with uncorrected 95% intervals. {MARKS}",
        )
        yield Table("all-pairs", "Every pair of systems, with its tests", audit.evaluation.comparisons)


def stability(audit: Audit) -> Section:
    table = audit.evaluation.metrics
    repeated = audit.evaluation.systems.filter(pl.col("runs") > 1).select("system", "runs")
    names = columns.defined(table, (*COMPARED[:5], "entropy"), "run_sd")
    if repeated.is_empty() or not audit.values("run_overlap"):
        return Section("stability", "Stability", [])
    wide = repeated.join(
        columns.widened(table, ["system"], ["run_overlap"], "value"), on="system", maintain_order="left"
    ).join(
        columns.widened(table, ["system"], names, "run_sd").select(
            "system", pl.col(names).name.suffix("_sd")
        ),
        on="system",
        maintain_order="left",
    )
    spreads = [
        columns.number(
            f"{name}_sd",
            f"{describe(name).label}, SD",
            format_of(describe(name)).showing(wide[f"{name}_sd"], 2),
        )
        for name in names
    ]
    systems, left_out = shortlist(audit, repeated["system"])
    overlap = columns.estimate("run_overlap", "Overlap", DECIMAL, prefix="run_overlap_")
    return Section(
        "stability",
        "Stability",
        [
            Chart(
                "stability",
                "How much of a list stays when the same prompt is asked again",
                f"1 is the same items every time, and 0 is none in common.{left_out}",
                ranking(audit, systems, "run_overlap"),
            ),
            Table(
                "stability",
                "Spread over repeats",
                wide,
                [columns.SYSTEM, columns.number("runs", "Runs", COUNT), overlap, *spreads],
                "SD is the standard deviation of a metric from one run to the next.",
            ),
        ],
    )
