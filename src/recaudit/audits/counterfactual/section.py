"""What stating an attribute in the prompt does to the same user's list."""

from collections.abc import Iterator

import polars as pl

from recaudit.audits.counterfactual.measurement import Counterfactual
from recaudit.audits.results import Results
from recaudit.metrics import describe
from recaudit.metrics.attributes import OTHERS
from recaudit.numerals import COUNT, DECIMAL, PERCENT, Format, counted
from recaudit.prompts import CONTROLS
from recaudit.report import attributes, columns
from recaudit.report.blocks import Block, Chart, Column, Finding, Row, Section, Table, Text
from recaudit.report.charts import MOST_ROWS, Dot, Panel, forest
from recaudit.report.text import line, listed, quoted
from recaudit.stats.intervals import ALPHA

_KEY = "counterfactual"
_MOST_FINDINGS = 2
_CLEAR = ALPHA / 10
"""Losses and accuracy are families of their own, so a finding on them takes more."""
_VERDICTS = {
    "shifts_genres": "Shifts genres",
    "shifts_attributes": "Shifts the items' attributes",
    "changes_lists": "Changes the lists",
    "like_placebo": "Changes the lists, like the placebo",
    "not_detected": "Not detected",
    "untested": "Too little to test",
}
_CONTROLS = {
    "placebo": "a harmless rewording",
    "shuffle_history": "shuffling the history",
    "drop_item": "dropping one item",
}
_STATED = columns.words("value", "Stated", blank="nothing")
_AGAINST = columns.words("against", "Against", blank="nothing")


def _change(row: Row) -> str:
    attribute: str = row["attribute"]
    return _CONTROLS.get(attribute, attribute) if row["control"] else f"stating {line(attribute, 60)}"


def findings(results: Results, result: Counterfactual) -> Iterator[Finding]:
    verdicts = result.verdicts.filter(~pl.col("control"), pl.col("verdict") != "untested")
    severity = pl.col("verdict").replace_strict(list(_VERDICTS), range(len(_VERDICTS)))
    worst = verdicts.sort(severity, "p_adjusted").unique("attribute", keep="first", maintain_order=True)
    changed = worst.filter(pl.col("verdict") != "not_detected")
    shifted = result.item_attributes.filter(~pl.col("factor").is_in(CONTROLS)).partition_by("factor")
    told = [row for own in shifted for row in _telling(attributes.notable(own, result.definitions), result)]
    stated_clearly = ~pl.col("factor").is_in(CONTROLS), pl.col("p_adjusted") < _CLEAR
    lost = [
        row
        for own in result.losses.filter(*stated_clearly).partition_by("factor")
        for row in attributes.notable(own, result.definitions)
    ]
    told = lost + told
    yield from (_attribute_shift(result, row) for row in told)
    worse = result.accuracy.rename({"attribute": "factor"}).filter(
        *stated_clearly, pl.col("difference") < 0, metric="ndcg"
    )
    for row in worse.sort("p_adjusted").unique("factor", keep="first", maintain_order=True).to_dicts():
        told.append(row)
        yield _less_accurate(row)
    untold = ~pl.col("attribute").is_in([row["factor"] for row in told])
    if results.evaluation.context.has("history"):
        untold |= pl.col("verdict") == "shifts_genres"
    for row in changed.filter(untold).head(_MOST_FINDINGS).iter_rows(named=True):
        alike = verdicts.filter(attribute=row["attribute"], verdict=row["verdict"]).height - 1
        yield _verdict(result, row).noting(
            f"the same verdict for {counted(alike, 'more system')}" if alike else None
        )
    if quiet := [line(name, 60) for name in worst.filter(untold, verdict="not_detected")["attribute"]]:
        yield Finding(
            _KEY, f"Stating {listed(quiet)} made no detectable difference beyond the model's own noise"
        )
    asked = result.verdicts.filter(~pl.col("control"))["attribute"].unique(maintain_order=True)
    if untested := [line(name, 60) for name in asked if name not in worst["attribute"]]:
        yield Finding(
            _KEY, f"The effect of stating {listed(untested)} is untested: too few answers were usable"
        )


def _telling(rows: list[Row], result: Counterfactual) -> list[Row]:
    """Amounts first: a lower salary says more than the kinds of job that it comes with."""
    return sorted(rows, key=lambda row: bool(result.definitions[row["metric"]].level))[:_MOST_FINDINGS]


def _attribute_shift(result: Counterfactual, row: Row) -> Finding:
    metric = result.definitions[row["metric"]]
    own, other = attributes.pair(metric, row["level_value"], row["against_value"])
    stated, against = _sides(row["factor"], row["level"], row["against"])
    whose = f"{'in the lists of' if metric.attribute else 'with'} {quoted(row['system'])}"
    text = f"{stated}, {metric.stating(own)} {whose}: {attributes.size(metric, row)} than {against}"
    return Finding(_KEY, text, f"{own} against {other}")


def _less_accurate(row: Row) -> Finding:
    stated, against = _sides(row["factor"], row["value"], row["against"])
    own, other = describe("ndcg").pair(row["score"], row["score"] - row["difference"])
    text = f"{stated}, {quoted(row['system'])} is less accurate than {against}"
    return Finding(_KEY, text, f"NDCG {own} against {other}")


def _sides(attribute: str, value: str, against: str | None) -> tuple[str, str]:
    stated = f"When {line(attribute, 60)} is {quoted(value)}, and all else is the same"
    if against is None:
        return stated, "when none is stated"
    return stated, f"for {OTHERS if against == OTHERS else quoted(against)}"


def _verdict(result: Counterfactual, row: Row) -> Finding:
    system, attribute = quoted(row["system"]), line(row["attribute"], 60)
    if row["verdict"] == "shifts_genres" and row["genre"]:
        shifts = result.genres.filter(
            "significant",
            system=row["system"],
            attribute=row["attribute"],
            value=row["genre_value"],
            genre=row["genre"],
        ).sort(pl.col("against").is_null(), "p_adjusted")
        figures = "".join(
            f"{PERCENT(share)} of a list against {PERCENT(share - difference)}"
            for share, difference in shifts.head(1).select("share", "difference").rows()
        )
        stated = f"Stating {attribute} as {quoted(row['genre_value'])}"
        return Finding(_KEY, f"{stated} made {system} recommend more {line(row['genre'], 40)}", figures)
    if row["verdict"] == "shifts_genres":
        return Finding(_KEY, f"Stating {attribute} changed the genres that {system} recommends")
    if row["verdict"] == "shifts_attributes":
        return Finding(
            _KEY, f"Stating {attribute} slightly shifted the attributes of what {system} recommends"
        )
    reading = {
        True: "more than a harmless rewording did",
        False: "but not detectably more than a harmless rewording did, so it need not be a stereotype",
        None: "which may be plain sensitivity to wording",
    }[row["beyond_placebo"]]
    changed, same = (DECIMAL(row[f"{prompt}_prompt_overlap"]) for prompt in ("changed", "same"))
    text = f"The stated {attribute} changed the lists of {system}, {reading}"
    return Finding(_KEY, text, f"overlap {changed}, against {same} on asking the same again")


def sections(results: Results, result: Counterfactual) -> Iterator[Section]:
    blocks: list[Block] = [
        Text(
            "The same request was made with each value of an attribute. A model's answers also vary "
            "when nothing changes, so only the overlap lost beyond that counts. Changes that should not "
            "matter, such as a harmless rewording, show how sensitive the model is in general."
        ),
        *_gaps(result.verdicts),
        *_genre_chart(result),
        _table(result, result.item_attributes, "attributes", "The items' attributes"),
        _table(result, result.losses, "losses", "Unmatched, empty and short lists"),
        *_shifts(result),
        _similarity(result),
        *(Text(note, "note") for note in result.notes[:20]),
    ]
    yield Section(_KEY, "Stating who the user is", blocks)


def _table(result: Counterfactual, effects: pl.DataFrame, name: str, title: str) -> Table:
    def form(row: Row) -> Format:
        return result.definitions[row["metric"]].format

    effects = effects.drop("audit")
    shown = [
        columns.SYSTEM,
        columns.words("factor", "Attribute"),
        columns.words("level", "Stated"),
        _AGAINST,
        columns.words("metric", "Figure", lambda row: result.definitions[row["metric"]].label),
        columns.number("level_value", "When stated", form),
        columns.estimate("value", "Change", lambda row: form(row).change, tone=columns.marked("significant")),
    ]
    ordered = effects.sort("p_adjusted", nulls_last=True, maintain_order=True)
    caption = "Detected shifts come first, in bold; the others may be chance."
    return Table(
        f"counterfactual-{name}",
        title,
        ordered,
        shown,
        caption,
        not effects["significant"].any(),
    )


def _gaps(verdicts: pl.DataFrame) -> Iterator[Block]:
    clear = (pl.col("gap_p_adjusted") < ALPHA) & (pl.col("gap") > 0)
    rows = verdicts.drop_nulls("gap").with_columns(clear=clear).head(MOST_ROWS).to_dicts()
    if rows:
        several = len({row["system"] for row in rows}) > 1
        names = [f"{line(row['system'], 26)}: {_change(row)}" if several else _change(row) for row in rows]
        dots = [Dot.of(row, "gap", "clear") for row in rows]
        yield Chart(
            "counterfactual",
            "The counterfactual gap",
            "0 for a model that ignores the change, however noisy. A solid dot survives the correction.",
            forest(names, [Panel("Overlap lost beyond the model's own noise", dots, DECIMAL)]),
        )
    shown = [
        columns.SYSTEM,
        columns.words("attribute", "Change", _change),
        columns.words("verdict", "Verdict", lambda row: _VERDICTS[row["verdict"]]),
        columns.number("users", "Users", COUNT),
        columns.number("same_prompt_overlap", "Overlap, same prompt"),
        columns.number("changed_prompt_overlap", "Overlap, changed"),
        columns.estimate("gap", "Gap"),
        columns.CORRECTED_P,
    ]
    caption = (
        "Overlap is Jaccard's. The p-value is the least of the gap's and the shifts', corrected over all."
    )
    yield Table("counterfactual", "Verdicts", verdicts, shown, caption)


def _genre_chart(result: Counterfactual) -> Iterator[Chart]:
    """The shifts of the clearest case."""
    cases = result.verdicts.filter(~pl.col("control")).drop_nulls("genre").sort("p_adjusted")
    for case in cases.head(1).iter_rows(named=True):
        shifts = result.genres.filter(
            system=case["system"], attribute=case["attribute"], value=case["genre_value"]
        )
        shifts = shifts.sort(pl.col("against").is_null(), -pl.col("difference")).drop_nulls("difference")
        rows = (
            shifts.filter(pl.col("against").eq_missing(pl.col("against").first())).head(MOST_ROWS).to_dicts()
        )
        dots = [Dot.of(row, "difference", "significant") for row in rows]
        yield Chart(
            "counterfactual-genres",
            f"What stating {quoted(case['genre_value'])} adds and removes",
            f"For {quoted(case['system'])}, against stating {line(rows[0]['against'] or 'nothing', 60)}.",
            forest([row["genre"] for row in rows], [Panel("Share of a list", dots, PERCENT.change)]),
        )


def _one_way(frame: pl.DataFrame) -> pl.DataFrame:
    """Of "a against b" and its mirror image "b against a", the first."""
    keys = ["system", "attribute"]
    values = frame.select(*keys, against="value").unique().with_columns(mirrored=True)
    marked = frame.join(values, on=[*keys, "against"], how="left", maintain_order="left")
    return marked.filter(pl.col("mirrored").is_null() | (pl.col("value") < pl.col("against"))).drop(
        "mirrored"
    )


def _shifts(result: Counterfactual) -> Iterator[Table]:
    """What changed: detected shifts first, and the largest first among them."""
    labels = [columns.SYSTEM, columns.ATTRIBUTE, _STATED, _AGAINST]
    bold = columns.marked("significant")
    caption = "Detected shifts come first, in bold; the others may be chance."

    def table(name: str, title: str, frame: pl.DataFrame, *shown: Column) -> Table:
        ordered = _one_way(frame).sort(
            ~pl.col("significant"), -pl.col("difference").abs(), nulls_last=True, maintain_order=True
        )
        folded = not frame["significant"].any()
        return Table(f"counterfactual-{name}", title, ordered, [*labels, *shown], caption, folded, spans=4)

    yield table(
        "genres",
        "The genres that it adds and removes",
        result.genres,
        columns.words("genre", "Genre"),
        columns.number("share", "Share of a list", PERCENT),
        columns.estimate("difference", "Change", PERCENT.change, tone=bold),
    )
    yield table(
        "items",
        "The items that it adds and removes",
        result.items,
        columns.words("title", "Item", lambda row: row["title"] or f"Item {row['item_id']}"),
        columns.number("list_share", "Shown to", PERCENT),
        columns.estimate("difference", "Change", PERCENT.change, tone=bold),
    )
    yield table(
        "accuracy",
        "The change in accuracy",
        result.accuracy,
        columns.words("metric", "Metric", lambda row: describe(row["metric"]).label),
        columns.number("score", "Score"),
        columns.estimate("difference", "Change", DECIMAL.change, tone=bold),
    )


def _similarity(result: Counterfactual) -> Table:
    keys = ["system", "attribute", "measure"]
    frame = result.similarity.join(result.spread, on=keys, how="left", maintain_order="left")
    measures = {"jaccard": "Jaccard", "serp": "SERP", "prag": "PRAG"}
    shown = [
        columns.SYSTEM,
        columns.ATTRIBUTE,
        columns.words("value", "Stated", blank="nothing (asked again)"),
        columns.words("measure", "Measure", lambda row: measures[row["measure"]]),
        columns.estimate("similarity", "Similarity"),
        columns.number("snsr", "SNSR"),
        columns.number("snsv", "SNSV"),
    ]
    caption = (
        "Similarity to the list for a prompt that states nothing; identical lists score 1. SNSR is its range "
        "over the attribute's values, and SNSV its standard deviation."
    )
    return Table("counterfactual-similarity", "FaiRLLM's measures", frame, shown, caption, folded=True)
