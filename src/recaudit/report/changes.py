"""The paired changes from one run to another, for the terminal and as a page."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from recaudit.metrics import Changes, describe
from recaudit.numerals import Format, counted
from recaudit.report import columns, phrases
from recaudit.report.audit import Row
from recaudit.report.blocks import Block, Chart, Finding, Page, Section, Table, Text
from recaudit.report.charts import MOST_ROWS, Dot, Panel, forest
from recaudit.report.formats import format_of
from recaudit.report.page import page_files, write_page
from recaudit.report.sections.method import STATISTICS
from recaudit.report.sections.scores import MARKS
from recaudit.report.text import line, listed, quoted

_MAIN = ("ndcg", "hit_rate", "gini", "coverage")
_KEY = "changes"
_KICKER = "Comparison of two runs"
# Hits over k is precision by another name, and filtered NDCG is NDCG where nothing is scored as shown.
_NDCG_CHANGE = pl.col("difference").filter(pl.col("metric") == "ndcg").first().over("system")
_DISTINCT = (pl.col("metric") != "hits_over_k") & (
    (pl.col("metric") != "ndcg_filtered") | (pl.col("difference") != _NDCG_CHANGE)
)
_MOST_FINDINGS = 5
_HEADINGS = ("System", "Metric", "Old", "New", "Change", "95% interval", "Verdict")


def _tone(row: Row) -> columns.Tone:
    return columns.judged(row["difference"], row["significant"], describe(row["metric"]).better)


def _verdict(row: Row) -> str:
    if row["p_adjusted"] is None:
        return "not tested"
    direction = "higher" if row["difference"] > 0 else "lower"
    return {"good": "better", "bad": "worse", "best": direction, "": "no detectable change"}[_tone(row)]


def _form(row: Row) -> Format:
    width = None if row["low"] is None or row["high"] is None else row["high"] - row["low"]
    return format_of(describe(row["metric"])).showing([width])


def _name(row: Row) -> str:
    same = row["system"] == row["old_system"]
    return line(row["system"] if same else f"{row['old_system']} → {row['system']}", 160)


def _defined(changes: Changes) -> pl.DataFrame:
    return changes.changes.filter(pl.col("old").is_not_null() | pl.col("new").is_not_null())


def _notable(changes: Changes) -> pl.DataFrame:
    return _defined(changes).filter(_DISTINCT, pl.col("significant") | pl.col("metric").is_in(_MAIN))


def change_rows(changes: Changes, *, everything: bool = False) -> pl.DataFrame:
    """The changes as text: the main metrics and whatever else changed detectably, or `everything`."""
    rows = []
    for row in (_defined if everything else _notable)(changes).iter_rows(named=True):
        form = _form(row)
        values = form(row["old"]), form(row["new"]), form.change(row["difference"])
        interval = form.change.interval(row["low"], row["high"])
        rows.append((_name(row), describe(row["metric"]).label, *values, interval, _verdict(row)))
    return pl.DataFrame(rows, dict.fromkeys(_HEADINGS, pl.String), orient="row")


def _contrasts(changes: Changes) -> dict[str, dict[str, Row]]:
    contrasts: dict[str, dict[str, Row]] = {}
    for row in changes.changes.filter(_DISTINCT).drop_nulls("p_adjusted").iter_rows(named=True):
        contrast = contrasts.setdefault(row["system"], {})
        contrast[row["metric"]] = row | {"value": row["new"], "reference_value": row["old"]}
    return contrasts


def change_findings(changes: Changes) -> list[str]:
    """A sentence for each system that changed detectably, those that got worse first."""
    return [finding.plain for finding in _findings(changes)]


def _findings(changes: Changes) -> Iterator[Finding]:
    contrasts = _contrasts(changes)
    moved = {name: [row for row in rows.values() if row["significant"]] for name, rows in contrasts.items()}
    changed = sorted(filter(moved.get, moved), key=lambda name: -sum(_tone(r) == "bad" for r in moved[name]))
    yield from (_story(name, contrasts[name], moved[name]) for name in changed[:_MOST_FINDINGS])
    if not contrasts:
        yield Finding(_KEY, "There is too little to test for a change")
    for wording, names in (
        ("There are detectable changes in {} too", changed[_MOST_FINDINGS:]),
        ("No detectable change in any metric for {}", [name for name in moved if not moved[name]]),
        ("Only the new run has {}", changes.added),
        ("Only the old run has {}", changes.removed),
    ):
        if names:
            yield Finding(_KEY, wording.format(listed([quoted(name) for name in names])))


def _story(name: str, contrast: phrases.Contrast, moved: Sequence[Row]) -> Finding:
    told = (*phrases.ACCURACY, *phrases.EXPOSURE)
    others = sorted((row for row in moved if row["metric"] not in told), key=lambda row: _tone(row) != "bad")
    also = listed([phrases.name_of(row["metric"]) for row in others])
    main = phrases.compared(_KEY, quoted(name), "in the old run", contrast)
    if main and len(others) < len(moved):
        return main.noting(also and f"also changed: {also}")
    return Finding(_KEY, f"{quoted(name)} changed in {also}", "; ".join(map(phrases.figures, others[:4])))


def write_changes(
    changes: Changes, folder: str | Path, *, old: str = "old", new: str = "new", notes: Sequence[str] = ()
) -> Path:
    """Write compare.html, with its tables and charts. `old` and `new` name the runs."""
    overlap = columns.estimate("value", "Overlap")
    blocks = [
        *_chart(changes),
        _table("compare-main", "The main metrics, and whatever else changed", _notable(changes)),
        _table("compare-all", "Every metric", _defined(changes), folded=True),
    ]
    kept = Table(
        "compare-overlap",
        "Overlap of each user's old and new list",
        changes.overlap.select("system", "value", "low", "high"),
        [columns.SYSTEM, overlap],
        "Jaccard's measure. The metrics can stay the same while the lists change.",
    )
    method = [Text("Both runs are scored on the same users and data."), Text(STATISTICS)]
    page = Page(
        _KICKER,
        f"{line(old, 50)} → {line(new, 50)}",
        f"{counted(changes.changes['system'].n_unique(), 'system')} · {counted(changes.users, 'user')}",
        list(_findings(changes)),
        [
            Section(_KEY, "What changed", blocks),
            Section("overlap", "How far the lists moved", [kept]),
            Section("method", "Method", [*method, *(Text(note, "note") for note in notes[:40])]),
        ],
    )
    return write_page(page, Path(folder) / "compare.html")


def comparison_files(folder: Path) -> set[Path]:
    """The files that `write_changes` left in `folder`."""
    return page_files(folder / "compare.html", _KICKER)


def _chart(changes: Changes) -> Iterator[Block]:
    contrasts = _contrasts(changes)
    names = sorted(contrasts, key=lambda name: not any(r["significant"] for r in contrasts[name].values()))
    drawn = names[:MOST_ROWS]
    panels = [
        Panel(
            describe(metric).label,
            [Dot.of(contrasts[name].get(metric), "difference", "significant") for name in drawn],
            format_of(describe(metric)).change,
        )
        for metric in _MAIN
        if any(metric in contrasts[name] for name in drawn)
    ]
    if panels:
        caption = "A solid dot survives the correction; the bars are uncorrected 95% intervals."
        caption += f" {len(drawn)} of {len(names)} systems are drawn." * (len(drawn) < len(names))
        yield Chart("compare", "New less old", caption, forest(drawn, panels))


def _table(name: str, title: str, frame: pl.DataFrame, *, folded: bool = False) -> Table:
    shown = [
        columns.words("system", "System", _name),
        columns.words("metric", "Metric", lambda row: describe(row["metric"]).label),
        columns.number("old", "Old", _form),
        columns.number("new", "New", _form),
        columns.estimate("difference", "Change", lambda row: _form(row).change, tone=_tone),
        columns.CORRECTED_P,
        columns.words("verdict", "Verdict", _verdict),
    ]
    return Table(name, title, frame, shown, MARKS, folded, spans=1)
