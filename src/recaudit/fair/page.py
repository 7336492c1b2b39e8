"""The page of `recaudit fair`: what a recommender reveals about its users, before and after protection."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from recaudit import outputs
from recaudit.fair.results import DECODER, LISTS, SURFACES, USER_TOKENS, Assessment
from recaudit.metrics import LEAKAGE
from recaudit.numerals import COUNT, DECIMAL, PERCENT, WHOLE_PERCENT, counted
from recaudit.report import columns
from recaudit.report.blocks import Block, Chart, Column, Facts, Finding, Page, Row, Section, Table, Text
from recaudit.report.charts import BLUE, GREEN, MOST_ROWS, RUST, Dot, Panel, forest
from recaudit.report.page import page_files, write_page
from recaudit.report.phrases import ruled_out
from recaudit.report.scatter import Axis, Point, Trace, scatter
from recaudit.report.text import line, listed, quoted, sentence
from recaudit.stats.attacks import CHANCE
from recaudit.stats.significance import clear_of

_METHODS = {
    "unprotected": "unprotected",
    "popularity": "popularity",
    "lambda0": "prompts at λ = 0",
    "leace": "LEACE",
    "paper": "paper mode",
    "strict": "strict mode",
}
_COLOURS = {"strict": GREEN, "paper": RUST, "leace": BLUE}
# By whether the leakage fell, and whether any remains.
_OUTCOMES = {
    (True, False): "the lists no longer detectably reveal {}",
    (True, True): "the lists reveal less of {}, though some remains",
    (False, False): "the lists do not detectably reveal {}, but the change is within the margin of error",
    (False, True): "the lists still reveal {}, with no clear fall",
}
_MOST_ATTRIBUTES = 6
_MOST_FINDINGS = 8
_KICKER = "Hidden attributes"
_NO_GUARANTEE = (
    "This is measured protection against these attackers, not a guarantee. One with more data, a better "
    "model or a view of the user's history may learn more."
)
_METHOD = (
    "Leakage is the AUC of the best of a linear, an MLP and a tree attacker, each trained afresh: never the "
    "adversary that the prompts were trained against. It is measured on users whose attributes neither the "
    "attackers nor the protection saw. An AUC under 0.5 counts as its mirror image, so pure noise reads a "
    "little above 0.5. The figure is for the worst value against the rest: the one with the highest lower "
    "bound. Intervals are 95%, over users, and allow for that choice, so a rare value widens them upwards. "
    "A fall in leakage is stated only where the intervals before and after do not overlap."
)
_REFERENCES = (
    "Popularity gives everyone the most popular items that they have not seen. Prompts at λ = 0 are trained "
    "with no adversary. LEACE erases what a linear attacker could read from the decoder's state."
)


def protection_findings(assessment: Assessment) -> list[str]:
    """What the lists reveal, and what each protection changed and cost."""
    return [finding.plain for finding in _findings(assessment)]


def guard_protection(folder: str | Path) -> None:
    """Refuse, ahead of a long assessment, a folder whose report.html `write_protection` may not replace."""
    page = Path(folder) / "report.html"
    outputs.guard([page], page_files(page, _KICKER).__contains__)


def write_protection(assessment: Assessment, folder: str | Path) -> Path:
    """Write report.html, with its tables and charts."""
    facts = [("Data", assessment.data), ("Task", assessment.task)]
    page = Page(
        _KICKER,
        f"What a recommender reveals on {line(assessment.data, 60)}",
        f"{counted(assessment.users, 'user')}, {COUNT(assessment.test_users)} of them attacked · "
        f"{assessment.task} task · lists of {assessment.k}",
        _findings(assessment),
        [
            Section("leakage", "Leakage before and after", list(_leakage(assessment))),
            Section("accuracy", "What it costs", list(_accuracy(assessment))),
            Section("curve", "Accuracy against leakage", list(_curves(assessment.curve))),
            Section("others", "Attributes that were not hidden", list(_others(assessment))),
            Section("probes", "The paper's probes", [_probes(assessment.leakage)]),
            Section("method", "Method", [Text(_METHOD), Text(_REFERENCES), Facts(facts)]),
        ],
        warnings=[_NO_GUARANTEE],
    )
    return write_page(page, Path(folder) / "report.html")


def _method(row: Row) -> str:
    return _METHODS.get(row["method"]) or line(row["method"], 40)


def _hidden(row: Row) -> str:
    return listed([line(name, 40) for name in row["hidden"].split(",") if name])


def _label(row: Row) -> str:
    return f"{_method(row)}, hiding {_hidden(row)}" if row["hidden"] else _method(row)


_SYSTEM = columns.words("system", "System", lambda row: sentence(_label(row)))


def _value(row: Row) -> str:
    return f" for {quoted(row['worst_value'])}" if row.get("worst_value") else ""


def _auc(row: Row) -> str:
    return DECIMAL.with_interval(row["auc"], row["low"], row["high"]) + _value(row)


def _findings(assessment: Assessment) -> list[Finding]:
    lists = assessment.leakage.drop_nulls(["auc", "low", "high"]).filter(surface=LISTS)
    before = {row["attribute"]: row for row in lists.filter(method="unprotected").iter_rows(named=True)}
    if not before:
        return [Finding("leakage", "There are too few users with attributes to attack the lists")]
    leaking = [
        name
        for name, row in before.items()
        if clear_of(CHANCE, (row["auc"], row["low"], row["high"]), row["users"], len(before))
    ]
    verdict = "reveal" if leaking else "do not detectably reveal"
    named = listed([line(name, 40) for name in leaking or before])
    figures = "; ".join(
        f"{line(name, 40)} {_auc(row)}" for name, row in list(before.items())[:_MOST_ATTRIBUTES]
    )
    headline = f"Unprotected, the lists {verdict} {named}"
    unprotected = Finding("leakage", headline, f"AUC, where 0.5 is chance: {figures}")
    found = [unprotected.noting(None if leaking else _ruled_out(list(before.values())))]
    hit_rates = {row["system"]: row for row in _hit_rates(assessment).iter_rows(named=True)}
    for method, inner in (("strict", DECODER), ("paper", USER_TOKENS)):
        for part in lists.filter("is_hidden", method=method).partition_by("system"):
            rows = [row for row in part.iter_rows(named=True) if row["attribute"] in before]
            if rows:
                system = rows[0]["system"]
                found.append(
                    _effect(rows, before, hit_rates.get(system)).noting(
                        _inner_leakage(assessment, system, inner)
                    )
                )
    return found[:_MOST_FINDINGS]


def _hit_rates(assessment: Assessment) -> pl.DataFrame:
    return assessment.accuracy.filter(metric=f"hit@{assessment.k}")


def _ruled_out(rows: list[Row]) -> str | None:
    auc = replace(LEAKAGE, noun="these attackers' AUC")
    tests = [(auc, 0, row["high"] - CHANCE) for row in rows]
    return ruled_out(tests, min(row["users"] for row in rows), "a gain over chance") if rows else None


def _inner_leakage(assessment: Assessment, system: str, surface: str) -> str | None:
    """The leakage from the model's own states, which can remain even where the lists show none."""
    rows = assessment.leakage.filter("is_hidden", system=system, surface=surface).drop_nulls("auc")
    highest = [_auc(row) for row in rows.top_k(1, by="auc").iter_rows(named=True)]
    return f"highest AUC from the {surface} {highest[0]}" if highest else None


def _effect(rows: list[Row], before: Mapping[str, Row], accuracy: Row | None) -> Finding:
    outcomes: dict[str, list[str]] = {}
    for row in rows:
        fell, remains = row["high"] < before[row["attribute"]]["low"], row["low"] > CHANCE
        outcomes.setdefault(_OUTCOMES[fell, remains], []).append(line(row["attribute"], 40))
    text = "; ".join(
        outcome.format(listed(names) if len(outcomes) > 1 else "it" if len(names) == 1 else "them")
        for outcome, names in outcomes.items()
    )
    figures = [
        f"AUC for {line(row['attribute'], 40)} from {DECIMAL(before[row['attribute']]['auc'])}"
        f"{_value(before[row['attribute']])} to {_auc(row)}"
        for row in rows[:_MOST_ATTRIBUTES]
    ]
    if rows[0].get("refused"):
        text = "lists of this length can't be made to hide enough, and are refused"
    elif accuracy and accuracy["relative"] is not None:
        share = "all" if accuracy["relative"] >= 1 else WHOLE_PERCENT(accuracy["relative"])
        text += f". As measured, that keeps {share} of the hit rate"
        kept = PERCENT.with_interval(
            accuracy["relative"], accuracy["relative_low"], accuracy["relative_high"]
        )
        name = accuracy["metric"].capitalize()
        figures.append(f"{name} {DECIMAL(accuracy['value'])}, which is {kept} of the unprotected model's")
    return Finding(
        "leakage", f"With {_hidden(rows[0])} hidden in {_method(rows[0])}, {text}", "; ".join(figures)
    ).noting(_ruled_out([row for row in rows if row["low"] <= CHANCE]))


def _in_order(frame: pl.DataFrame) -> pl.DataFrame:
    """By attribute, and then by method from no protection to the most."""
    attribute = pl.col("attribute").cast(pl.Enum(frame["attribute"].unique(maintain_order=True)))
    method = pl.col("method").replace_strict(list(_METHODS), range(len(_METHODS)), default=len(_METHODS))
    return frame.sort(attribute, method, maintain_order=True)


def _attacks(name: str, title: str, frame: pl.DataFrame, caption: str) -> Table:
    """A row an attribute and system, and a column a surface."""
    long = _in_order(frame).rename({"surface": "metric"})
    surfaces = columns.defined(long, SURFACES, "auc")
    wide = columns.widened(long, ["attribute", "system", "method", "hidden"], surfaces, "auc", "attacker")

    def column(surface: str) -> Column:
        def tone(row: Row) -> columns.Tone:
            return "bad" if (row[f"{surface}_low"] or CHANCE) > CHANCE else ""

        return columns.estimate(surface, sentence(surface), prefix=f"{surface}_", tone=tone)

    caption += " Bold marks an AUC whose interval, uncorrected, is above chance; a dash, no attack."
    return Table(name, title, wide, [columns.ATTRIBUTE, _SYSTEM, *map(column, surfaces)], caption, spans=1)


def _leakage(assessment: Assessment) -> Iterator[Block]:
    frame = assessment.leakage.filter(pl.col("surface").is_in(SURFACES))
    frame = _in_order(frame.filter(pl.col("is_hidden") | (pl.col("hidden") == "")))
    yield Text(
        "An attacker can look at the states of the user's tokens, at all of the encoder's states, at the "
        "decoder's state, or at the lists. The lists are what users receive, and so what has to be fair. "
        "Strict mode aims at the lists and the decoder's state; paper mode only at the user's tokens."
    )
    for i, part in enumerate(frame.drop_nulls("auc").partition_by("attribute")[:_MOST_ATTRIBUTES], 1):
        found = {(row["system"], row["surface"]): row for row in part.iter_rows(named=True)}
        systems = part.unique("system", keep="first", maintain_order=True).head(MOST_ROWS).to_dicts()
        highest = max(row["high"] or row["auc"] for row in found.values())
        panels = [
            Panel(
                sentence(name),
                [Dot.of(found.get((row["system"], name)), "auc") for row in systems],
                DECIMAL,
                CHANCE,
                highest,
            )
            for name in SURFACES
            if name in part["surface"]
        ]
        title = f"Guessing {line(part['attribute'][0], 40)}"
        caption = "The best attacker's AUC; 0.5 is chance."
        yield Chart(f"leakage-{i}", title, caption, forest([_label(row) for row in systems], panels))
    yield _attacks("leakage", "AUC by attribute and surface", frame, "")
    if "worst_value" in frame:
        yield _worst_values(frame.filter(surface=LISTS).drop_nulls("auc"))
    notes = assessment.leakage.drop_nulls("note").select("attribute", "note").unique(maintain_order=True)
    yield from (Text(f"{attribute}: {note}.", "note") for attribute, note in notes.head(12).rows())


def _worst_values(lists: pl.DataFrame) -> Table:
    shown = [
        columns.ATTRIBUTE,
        _SYSTEM,
        columns.words("worst_value", "Worst value"),
        columns.estimate("auc", "Its AUC"),
        columns.number("macro_auc", "Mean over values"),
    ]
    caption = "The mean, which papers report, can be near chance while one value is given away."
    return Table("worst-values", "The value that the lists reveal most", lists, shown, caption, spans=1)


def _others(assessment: Assessment) -> Iterator[Block]:
    frame = assessment.leakage.filter(pl.col("surface").is_in(SURFACES), ~pl.col("is_hidden"))
    affected = frame.filter(pl.col("hidden") != "")["attribute"].to_list()
    frame = frame.filter(pl.col("attribute").is_in(affected), pl.col("method") != "popularity")
    caption = "Hiding one attribute promises nothing about another."
    yield _attacks("not-hidden", "AUC of the attributes left alone", frame, caption)


def _accuracy(assessment: Assessment) -> Iterator[Block]:
    frame, keys = assessment.accuracy, ["system", "method", "hidden"]
    names = columns.defined(frame, frame["metric"].unique(maintain_order=True))
    kept = _hit_rates(assessment).select("system", "relative", "relative_low", "relative_high")
    wide = columns.widened(frame, keys, names, "value").join(
        kept, on="system", how="left", maintain_order="left"
    )
    shown = [columns.estimate(name, sentence(name), prefix=f"{name}_") for name in names]
    shown.insert(1, columns.estimate("relative", "Share kept", PERCENT, prefix="relative_"))
    caption = (
        f"Hit@{assessment.k} ranks the whole catalogue, and the share kept is of the unprotected model's, "
        "paired by user. The others rank the held-out item among 100 sampled ones, which is far easier."
    )
    yield Table("accuracy", "Hit rates", wide, [_SYSTEM, *shown], caption)


def _curves(curve: pl.DataFrame) -> Iterator[Block]:
    measured = curve.drop_nulls(["auc", "hit_rate"]).filter(pl.col("method").is_in(list(_COLOURS)))
    for i, part in enumerate(measured.partition_by("attribute")[:_MOST_ATTRIBUTES], 1):
        for surface in (LISTS, USER_TOKENS):
            rows = part.filter(surface=surface)
            # Only paper mode aims at the user's tokens.
            if rows.height and (surface == LISTS or "paper" in rows["method"]):
                yield _curve(f"curve-{i}-{surface.replace(' ', '-')}", rows.sort("strength").head(200))
    shown = [
        columns.ATTRIBUTE,
        columns.words("method", "Method", lambda row: sentence(_method(row))),
        columns.words(
            "strength",
            "Strength",
            lambda row: f"{row['strength']:g}" + (" (chosen)" if row["chosen"] else ""),
        ),
        columns.words("surface", "Surface"),
        columns.estimate("auc", "AUC"),
        columns.number("hit_rate", "Hit@10"),
        columns.number("relative", "Share kept", PERCENT),
    ]
    caption = "On validation. The strength is λ or, for LEACE, the share erased."
    yield Table("curve", "The curves in figures", curve, shown, caption, folded=True, spans=3)


def _curve(name: str, rows: pl.DataFrame) -> Chart:
    methods = [method for method in _COLOURS if method in rows["method"]]

    def point(row: Row) -> Point:
        strength = (
            f"{WHOLE_PERCENT(row['strength'])} erased"
            if row["method"] == "leace"
            else f"λ = {row['strength']:g}"
        )
        tip = f"{_METHODS[row['method']]}, {strength}: AUC {_auc(row)}, Hit@10 {DECIMAL(row['hit_rate'])}"
        series, span = methods.index(row["method"]), (row["low"], row["high"])
        return Point(row["auc"], row["hit_rate"], series, tip, strength, row["chosen"], x_span=span)

    points = [point(row) for row in rows.iter_rows(named=True)]
    x = Axis.over(
        "AUC (less revealed to the right)", [CHANCE, *rows["auc"], *rows["high"].drop_nulls()], falling=True
    )
    # The axis spans at least a tenth of the hit rate, so that noise does not look like a trend.
    y = Axis.over("Hit@10 (more accurate upwards)", [*rows["hit_rate"], 0.9 * max(p.y for p in points)])
    traces = [Trace([(p.x, p.y) for p in points if p.series == i], i) for i in range(len(methods))]
    traces.append(Trace([(CHANCE, y.low), (CHANCE, y.high)]))
    legend = [(sentence(_METHODS[method]), _COLOURS[method]) for method in methods]
    return Chart(
        name,
        f"Hiding {line(rows['attribute'][0], 40)}: the {rows['surface'][0]}",
        "On validation, as the strength grows. A ring marks the one chosen, and the dashed line is chance.",
        scatter(sorted(points, key=lambda p: not p.ringed), legend, x, y, traces),
    )


def _probes(leakage: pl.DataFrame) -> Table:
    frame = _in_order(leakage.filter(~pl.col("surface").is_in(SURFACES)))
    shown = [
        columns.ATTRIBUTE,
        columns.words("surface", "Probe", lambda row: sentence(row["surface"])),
        columns.estimate("auc", "AUC"),
        columns.number("users", "Users", COUNT),
    ]
    return Table("probes", "UP5's probes of the unprotected model", frame, shown, "0.5 is chance.", spans=1)
