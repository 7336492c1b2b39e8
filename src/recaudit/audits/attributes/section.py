"""The sections on the items' attributes: in all, by group and over time."""

import re
from collections.abc import Iterator

import polars as pl

from recaudit.audits.attributes.findings import SECTIONS
from recaudit.audits.attributes.measurement import Attributes
from recaudit.audits.attributes.within import TIME
from recaudit.audits.results import Results
from recaudit.audits.selection import by_interest, place
from recaudit.metrics import Metric
from recaudit.metrics.schemas import metric_table
from recaudit.numerals import PERCENT, Format
from recaudit.report import attributes as words
from recaudit.report import columns
from recaudit.report.blocks import Block, Chart, Column, Row, Section, Table, Text
from recaudit.report.charts import MOST_ROWS, PALETTE, Dot, Panel, Series, curves, forest
from recaudit.report.text import line, quoted, spoken

_MOST_ATTRIBUTES, _MOST_PANELS, _MOST_VALUES, _MOST_CHARTS = 6, 3, 12, 4
_DAY_IN_MILLISECONDS = 86_400_000
_DETECTED = "Detected differences come first, in bold; the others may be chance."


def sections(results: Results, found: Attributes) -> Iterator[Section]:
    notes = [Text(note, "note") for note in found.notes[:20]]
    yield Section(SECTIONS["levels"], "What is recommended", [*_levels(results, found), *notes])
    groups = found.tests.filter(~pl.col("factor").is_in(["system", TIME]))
    if groups.height:
        opening = (
            "Each group less all the others. Where the requests or the lists say what was asked for, only "
            "requests for the same thing are compared, so a group that asks for dearer things is not taken "
            "to be steered. The unadjusted difference is what the groups got, whatever they asked for."
        )
        labels = [columns.words("factor", "Column"), columns.words("level", "Group")]
        table = _tests(
            found, "attributes-by-group", "Each group less the others", groups, labels, "Group's", "Others'"
        )
        yield Section(
            SECTIONS["groups"], "What each group gets", [Text(opening), *_gap_charts(found, groups), table]
        )
    if (steps := found.tests.filter(factor=TIME)).height:
        opening = (
            "For each figure, the day on which it most likely changed, allowing for the days of the week and "
            "for what was asked. The intervals allow for every day having been tried. Days are in UTC."
        )
        table = _tests(
            found,
            "attributes-over-time",
            "After less before",
            steps,
            [columns.words("level", "From")],
            "After",
            "Before",
        )
        series = Table(
            "attributes-by-day", "Day by day", found.series.with_columns(pl.col("day").cast(pl.Date))
        )
        yield Section(
            SECTIONS["time"], "Changes over time", [Text(opening), *_time_charts(found, steps), table, series]
        )


def _levels(results: Results, found: Attributes) -> Iterator[Block]:
    figures = metric_table((system, metric.name, estimate) for system, metric, estimate in found.measured)
    figures = figures.drop("best", "run_sd").sort(place(by_interest(results)), maintain_order=True)
    usual = pl.col("metric").replace_strict(found.in_catalogue, default=None, return_dtype=pl.Float64)
    figures = figures.with_columns(catalogue=usual if found.in_catalogue else pl.lit(None, pl.Float64))
    by_attribute: dict[str, list[Metric]] = {}
    for metric in sorted(found.definitions.values(), key=lambda metric: not metric.is_provider):
        by_attribute.setdefault(metric.attribute if metric.level else "", []).append(metric)
    amounts = [metric.name for metric in by_attribute.pop("", ()) if metric.attribute]
    for number, (attribute, metrics) in enumerate(by_attribute.items(), 1):
        name = f"attribute-{number}-{re.sub('[^a-z0-9]+', '-', attribute.lower())[:30]}".rstrip("-")
        yield from _shares(name, attribute, metrics, figures, folded=number > _MOST_ATTRIBUTES)

    def form(row: Row) -> Format:
        return found.definitions[row["metric"]].format

    shown = [columns.SYSTEM, _metric(found), columns.estimate("value", "In the lists", form)]
    shown += [columns.number("catalogue", "In the catalogue", form)] if found.in_catalogue else []
    yield Table("amounts", "Mean amounts", figures.filter(pl.col("metric").is_in(amounts)), shown, spans=1)
    title = columns.words("title", "Item", lambda row: row["title"] or row["item_id"])
    shown = [columns.SYSTEM, title, columns.number("list_share", "In this share of the lists", PERCENT)]
    yield Table("commonest-items", "The most recommended items", found.items, shown, folded=True, spans=1)
    between = found.tests.filter(factor="system")
    yield _tests(
        found,
        "attributes-by-system",
        "One system less another",
        between,
        [columns.words("against", "Less")],
        "Its",
        "The other's",
    )


def _shares(
    name: str, attribute: str, metrics: list[Metric], figures: pl.DataFrame, *, folded: bool
) -> Iterator[Block]:
    def of(by_rank: bool) -> pl.DataFrame:
        levels = {metric.name: metric.level for metric in metrics if metric.by_rank == by_rank}
        own = figures.filter(pl.col("metric").is_in(list(levels)))
        return own.with_columns(level=pl.col("metric").replace(levels)).drop("metric")

    exposure = of(True).select("system", "level", pl.col("value", "low", "high").name.prefix("exposure_"))
    frame = of(False).join(exposure, ["system", "level"], maintain_order="left").drop_nulls("value")
    systems = frame["system"].unique(maintain_order=True).to_list()
    frame = frame.sort(place(systems), -pl.col("value"), maintain_order=True).select(
        "system", "level", pl.exclude("system", "level")
    )
    values = list(dict.fromkeys(metric.level for metric in metrics))[:_MOST_VALUES]
    rows = frame.rows_by_key(["system", "level"], named=True, unique=True)
    has_catalogue = bool(frame["catalogue"].count())
    if systems and not folded:
        drawn = systems[: _MOST_PANELS - has_catalogue]
        dots = {system: [Dot.of(rows.get((system, value))) for value in values] for system in drawn}
        if has_catalogue:
            dots["The catalogue"] = [
                Dot(rows[systems[0], value]["catalogue"], strong=False) for value in values
            ]
        end = max(dot.high or dot.value or 0 for own in dots.values() for dot in own if dot)
        panels = [Panel(title, own, PERCENT, end=end) for title, own in dots.items()]
        caption = "The share of the matched places, with its 95% interval, for the most recommended values."
        yield Chart(name, f"Shares by {spoken(attribute)}", caption, forest(values, panels))
    shown = [
        columns.SYSTEM,
        columns.words("level", line(attribute, 40)),
        columns.estimate("value", "Share of places", PERCENT),
        columns.estimate("exposure_value", "Weighted by rank", PERCENT, prefix="exposure_"),
        *([columns.number("catalogue", "Share of catalogue", PERCENT)] if has_catalogue else []),
    ]
    yield Table(name, f"Every {spoken(attribute)}", frame, shown, folded=True, spans=1)


def _metric(found: Attributes) -> Column:
    return columns.words("metric", "Figure", lambda row: found.definitions[row["metric"]].label)


def _tests(
    found: Attributes, name: str, title: str, tests: pl.DataFrame, labels: list[Column], own: str, other: str
) -> Table:
    def form(row: Row) -> Format:
        return found.definitions[row["metric"]].format

    def change(row: Row) -> Format:
        return form(row).change

    shown = [
        columns.SYSTEM,
        *labels,
        _metric(found),
        columns.number("level_value", own, form),
        columns.number("against_value", other, form),
        columns.estimate("value", "Difference", change, tone=columns.marked("significant")),
    ]
    if tests["same"].count():
        shown += [columns.words("same", "For the same"), columns.number("unadjusted", "Unadjusted", change)]
    ordered = tests.sort(
        ~pl.col("significant"),
        -(pl.col("value") / pl.col("error")).abs().fill_nan(0),
        nulls_last=True,
        maintain_order=True,
    )
    return Table(name, title, ordered.drop("audit"), shown, _DETECTED, folded=True)


def _gap_charts(found: Attributes, tests: pl.DataFrame) -> Iterator[Chart]:
    for number, row in enumerate(words.notable(tests, found.definitions)[:_MOST_CHARTS], 1):
        metric = found.definitions[row["metric"]]
        own = tests.filter(system=row["system"], factor=row["factor"], metric=metric.name).drop_nulls("value")
        if own.height > MOST_ROWS:
            own = own.sort("p_adjusted", maintain_order=True).head(MOST_ROWS)
        rows = own.to_dicts()
        dots = [Dot.of(one, "value", "significant") for one in rows]
        yield Chart(
            f"attributes-by-group-{number}",
            f"{metric.label}, by {spoken(row['factor'])}",
            f"For {quoted(row['system'])}. A solid dot survives the correction.",
            forest(
                [one["level"] for one in rows], [Panel("Less the other groups", dots, metric.format.change)]
            ),
        )


def _time_charts(found: Attributes, tests: pl.DataFrame) -> Iterator[Chart]:
    """Each attribute that changed or, if none did, the first."""
    rows = words.notable(tests, found.definitions) or tests.head(1).to_dicts()
    changed = {
        (row["system"], found.definitions[row["metric"]].attribute or row["metric"]): row
        for row in rows[::-1]
    }
    for number, row in enumerate(list(changed.values())[::-1][:_MOST_CHARTS], 1):
        metric = found.definitions[row["metric"]]
        alike = [
            one
            for one in found.definitions.values()
            if one.level
            and (one.attribute, one.by_rank) == (metric.attribute, metric.by_rank)
            and one != metric
        ]
        series = []
        for one, colour in zip([metric, *alike], PALETTE, strict=False):
            days = found.series.filter(system=row["system"], metric=one.name)
            points = days.select(pl.col("day") * _DAY_IN_MILLISECONDS, "value").rows()
            series += [Series(one.level or one.label, points, colour)] if points else []
        x = {
            "type": "temporal",
            "title": None,
            "scale": {"type": "utc"},
            "axis": {"format": "%-d %b", "tickCount": 7},
        }
        is_share = metric.format.scale == 100
        title = (
            metric.label
            if not metric.level
            else f"{'Exposure' if metric.by_rank else 'Share of places'} by {spoken(metric.attribute)}"
        )
        y = {"title": None, "axis": {"format": "~%" if is_share else ",~f"}, "scale": {"zero": is_share}}
        if series:
            yield Chart(
                f"attributes-over-time-{number}",
                f"{title}, day by day",
                f"For {quoted(row['system'])}.",
                curves(series, x, y),
            )
