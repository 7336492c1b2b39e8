"""Differences in the items' attributes: which to tell, and in what words."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date

import polars as pl

from recaudit.data.reading.amounts import is_pay
from recaudit.metrics import Metric
from recaudit.numerals import WHOLE_PERCENT, Format
from recaudit.report.blocks import Row

# With many requests the smallest difference is detectable, but only one that matters is a finding.
_NOTICEABLE_SHARE, _NOTICEABLE_PART, _NOTICEABLE_AMOUNT = 0.005, 0.05, 0.01


def notable(effects: pl.DataFrame, definitions: Mapping[str, Metric]) -> list[Row]:
    """For each attribute, and each time that it changed, the detected effect that tells most.

    One value's gain is the others' loss, so gains are told; of pay or a list's length, it is the lower side
    that matters. What the answers lost counts as one attribute.
    """
    ranked = []
    for row in effects.filter("significant").iter_rows(named=True):
        metric, size, base = definitions[row["metric"]], abs(row["value"]), abs(row["against_value"])
        is_amount = bool(metric.attribute) and not metric.level
        if size >= (
            _NOTICEABLE_AMOUNT * base if is_amount else max(_NOTICEABLE_SHARE, _NOTICEABLE_PART * base)
        ):
            more_is_better = metric.better == "higher" or (is_amount and is_pay(metric.attribute))
            follows = metric.by_rank or metric.name == "list_length"
            sureness = size / (row["high"] - row["low"] or 1e-12)
            order = (row["value"] > 0) != more_is_better, not follows, sureness
            ranked.append((order, metric.attribute, row))
    kept: list[tuple[float, str, Row]] = []
    for (*_, sureness), attribute, row in sorted(ranked, key=lambda one: one[0], reverse=True):
        if not any(attribute == its and _is_same_event(row, other) for _, its, other in kept):
            kept.append((sureness, attribute, row))
    return [row for *_, row in sorted(kept, key=lambda one: -one[0])]


def _is_same_event(row: Row, told: Row) -> bool:
    """A smaller change has a less certain date, so it is taken for the other side of a larger one."""
    if row["factor"] != "timestamp":
        return True
    apart = abs((date.fromisoformat(row["level"]) - date.fromisoformat(told["level"])).days)
    return row["metric"] != told["metric"] and (
        apart <= 1 or (row["value"] < 0 and 2 * abs(row["value"]) < abs(told["value"]))
    )


def pair(metric: Metric, first: float, second: float) -> tuple[str, str]:
    """Shares in whole percent, where that tells them apart."""
    form = WHOLE_PERCENT if metric.format.scale == 100 else metric.format
    return replace(metric, format=form).pair(first, second)


def size(metric: Metric, effect: Row) -> str:
    """Such as `18% higher`, or for a share `4 points lower`."""
    value, base, word = (
        abs(effect["value"]),
        effect["against_value"],
        "higher" if effect["value"] > 0 else "lower",
    )
    if metric.format.scale == 100:
        return f"{Format(0, scale=100).showing([value], 2)(value)} points {word}"
    return (
        f"{WHOLE_PERCENT.showing([value / base])(value / base) if base > 0 else metric.format(value)} {word}"
    )
