"""The kinds of column that tables are made of."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import polars as pl

from recaudit.metrics import Better, Metric
from recaudit.numerals import DECIMAL, UNKNOWN, Format, known, p_value
from recaudit.report.blocks import Cell, Column, Row
from recaudit.report.text import line

Tone = Literal["", "best", "good", "bad"]
Form = Format | Callable[[Row], Format]
_LONGEST_CELL = 160

MARKS = "Bold marks a difference that survives the correction: green is better and red is worse."


def words(key: str, heading: str, say: Callable[[Row], object] | None = None, blank: str = "") -> Column:
    """The text in `key`, or what `say` makes of the row."""

    def cell(row: Row) -> Cell:
        value = say(row) if say else row[key]
        return Cell(blank if value is None else line(value, _LONGEST_CELL))

    return Column(heading, cell, numeric=False)


SYSTEM = words("system", "System")
ATTRIBUTE = words("attribute", "Attribute")
CORRECTED_P = Column("p, corrected", lambda row: Cell(p_value(row["p_adjusted"]), value=row["p_adjusted"]))


def number(key: str, heading: str, form: Form = DECIMAL, blank: str = UNKNOWN) -> Column:
    def cell(row: Row) -> Cell:
        return Cell(_format(form, row)(row[key]) if known(row[key]) else blank, value=row[key])

    return Column(heading, cell)


def _format(form: Form, row: Row) -> Format:
    return form if isinstance(form, Format) else form(row)


def estimate(
    key: str,
    heading: str,
    form: Form = DECIMAL,
    *,
    prefix: str = "",
    tone: Callable[[Row], Tone] = lambda row: "",
    hint: str = "",
) -> Column:
    """A number over its interval, and over the best reachable value where the row has one."""

    def cell(row: Row) -> Cell:
        write = _format(form, row)
        best = row.get(f"{prefix}best")
        details = (
            write.interval(row.get(f"{prefix}low"), row.get(f"{prefix}high")),
            f"best {write(best)}" if known(best) else "",
        )
        return Cell(write(row[key]), tuple(filter(None, details)), row[key], tone(row))

    return Column(heading, cell, hint=hint)


def judged(difference: float | None, significant: bool | None, better: Better) -> Tone:
    """How to mark a change: not at all unless its corrected test supports it."""
    if not significant or difference is None:
        return ""
    if better is None:
        return "best"
    return "good" if (difference > 0) == (better == "higher") else "bad"


def marked(flag: str, tone: Tone = "best") -> Callable[[Row], Tone]:
    """`tone` for the rows where `flag` is true."""
    return lambda row: tone if row[flag] else ""


def widened(
    frame: pl.DataFrame, keys: Sequence[str], metrics: Iterable[str], value: str, *extra: str
) -> pl.DataFrame:
    """A long `frame` with a column a metric, and `<metric>_low`, `_high` and each `extra` beside it."""
    wide = frame.select(keys).unique(maintain_order=True)
    for metric in metrics:
        part = frame.filter(metric=metric).select(
            *keys,
            pl.col(value).alias(metric),
            pl.col("low", "high", *extra).name.prefix(f"{metric}_"),
        )
        wide = wide.join(part, on=list(keys), how="left", nulls_equal=True, maintain_order="left")
    return wide


def defined(frame: pl.DataFrame, metrics: Iterable[str], value: str = "value") -> list[str]:
    """Those of `metrics` that have a value somewhere in a long `frame`."""
    present = set(frame.drop_nulls(value)["metric"])
    return [metric for metric in metrics if metric in present]


def _fitted(wide: pl.DataFrame, metric: Metric) -> Format:
    return metric.format.showing(wide[f"{metric.name}_high"] - wide[f"{metric.name}_low"])


def metric_column(wide: pl.DataFrame, metric: Metric) -> Column:
    """A metric of a `widened` frame."""
    name = metric.name
    return estimate(name, metric.label, _fitted(wide, metric), prefix=f"{name}_", hint=metric.reading)


def change_column(wide: pl.DataFrame, metric: Metric) -> Column:
    """A difference in a metric, of a frame `widened` with `significant`."""
    name = metric.name
    return estimate(
        name,
        metric.label,
        _fitted(wide, metric).change,
        prefix=f"{name}_",
        tone=lambda row: judged(row[name], row[f"{name}_significant"], metric.better),
        hint=metric.reading,
    )
