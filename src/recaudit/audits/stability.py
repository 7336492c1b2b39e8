"""How much the lists and the metrics change when the same prompt is asked again."""

from collections.abc import Iterator

import polars as pl

from recaudit.audits.base import Audit
from recaudit.audits.results import Results
from recaudit.audits.selection import shortlist
from recaudit.audits.tables import ranking
from recaudit.metrics import Evaluation
from recaudit.numerals import COUNT, DECIMAL
from recaudit.report import columns
from recaudit.report.blocks import Chart, Section, Table

_SPREADS = ("ndcg", "hit_rate", "gini", "coverage", "mean_popularity", "entropy")


def _sections(results: Results, evaluation: Evaluation) -> Iterator[Section]:
    table = evaluation.metrics
    repeated = evaluation.systems.filter(pl.col("runs") > 1).select("system", "runs")
    names = columns.defined(table, _SPREADS, "run_sd")
    if repeated.is_empty() or not results.values("run_overlap"):
        return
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
            f"{results.metric(name).label}, SD",
            results.metric(name).format.showing(wide[f"{name}_sd"], 2),
        )
        for name in names
    ]
    systems, left_out = shortlist(results, repeated["system"])
    overlap = columns.estimate("run_overlap", "Overlap", DECIMAL, prefix="run_overlap_")
    yield Section(
        "stability",
        "Stability",
        [
            Chart(
                "stability",
                "How much of a list stays when the same prompt is asked again",
                f"1 is the same items every time, and 0 is none in common.{left_out}",
                ranking(results, systems, "run_overlap"),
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


AUDIT: Audit[Evaluation] = Audit(name="stability", sections=_sections)
