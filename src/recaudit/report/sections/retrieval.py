"""What an LLM adds when it picks among a CF model's candidates."""

from collections.abc import Iterator

import polars as pl

from recaudit.numerals import DECIMAL, PERCENT, Format, relative
from recaudit.report import columns, phrases
from recaudit.report.audit import Audit, Retrieval, Row
from recaudit.report.blocks import Block, Chart, Column, Finding, Section, Table, Text
from recaudit.report.charts import MOST_ROWS, PALETTE, Series, curves
from recaudit.report.sections.scores import MARKS
from recaudit.report.text import quoted
from recaudit.stats.significance import clear_of

_KEY = "retrieval"
_UNBIASED = 0.5


def _by_accuracy(audit: Audit) -> list[Retrieval]:
    ndcg = audit.values("ndcg")
    return sorted((one for one in audit.retrieval if one.system in ndcg), key=lambda one: -ndcg[one.system])


def findings(audit: Audit) -> Iterator[Finding]:
    ranked = _by_accuracy(audit)
    if not ranked:
        return
    best = ranked[0]

    verdicts, figures = [], []
    for other, called in ((best.random, "a random pick from them"), (best.cf, f"{quoted(best.cf)} alone")):
        contrast = audit.contrast(best.system, other)
        if row := phrases.detected(contrast, phrases.ACCURACY):
            verdicts.append(f"{relative(row['value'], row['reference_value'])} accurate than {called}")
        elif "accuracy" in phrases.tested(contrast):
            row = contrast.get("ndcg")
            verdicts.append(f"not detectably different in accuracy from {called}")
        figures += [phrases.figures(row)] if row else []
    if verdicts:
        text = f"Picking among candidates, {quoted(best.system)} was {', and '.join(verdicts)}"
        yield Finding(_KEY, text, "; ".join(figures))
    users, position = len(audit.evaluation.users), best.mean_position
    if position and clear_of(_UNBIASED, position, users, len(ranked)):
        end = "first" if position[0] < _UNBIASED else "last"
        mean = f"mean position {position[0]:.2f}, where 0.50 is no preference"
        yield Finding(_KEY, f"{quoted(best.system)} favoured the candidates shown {end}", mean)


def _row(audit: Audit, retrieval: Retrieval) -> Row:
    ndcg = audit.values("ndcg")
    row: Row = {"system": retrieval.system, "cf": retrieval.cf, "ndcg": ndcg[retrieval.system]}
    for name, other in (("cf", retrieval.cf), ("random", retrieval.random)):
        test = audit.contrast(retrieval.system, other).get("ndcg", {})
        row[f"{name}_ndcg"] = ndcg.get(other)
        row |= {f"over_{name}_{key}": test.get(key) for key in ("difference", "low", "high", "significant")}
    position = zip(("", "_low", "_high"), retrieval.mean_position or (None,) * 3, strict=True)
    return (
        row | {f"position{end}": value for end, value in position} | {"outside_rate": retrieval.outside_rate}
    )


def _gain(name: str, heading: str) -> Column:
    key = f"over_{name}_difference"
    return columns.estimate(
        key,
        heading,
        DECIMAL.change,
        prefix=f"over_{name}_",
        tone=lambda row: columns.judged(row[key], row[f"over_{name}_significant"], "higher"),
    )


def section(audit: Audit) -> Section:
    ranked = _by_accuracy(audit)
    if not ranked:
        return Section(_KEY, "", [])
    blocks: list[Block] = [
        Text(
            "A CF model proposed the candidates, which were shuffled before the LLM saw them. The LLM earns "
            "only what it gains over a random pick, and is worth its cost only if it gains over CF alone."
        ),
        Table(
            "retrieval",
            "NDCG beside CF alone and a random pick",
            pl.DataFrame([_row(audit, one) for one in ranked], infer_schema_length=None),
            [
                columns.SYSTEM,
                columns.number("ndcg", "LLM"),
                columns.number("cf_ndcg", "CF alone"),
                columns.number("random_ndcg", "Random pick"),
                _gain("cf", "Gain over CF"),
                _gain("random", "Gain over random"),
                columns.estimate("position", "Mean position", Format(2), prefix="position_"),
                columns.number("outside_rate", "Outside the candidates", PERCENT),
            ],
            f"The position of a pick runs from 0, shown first, to 1, shown last. {MARKS}",
        ),
    ]
    colours = iter(PALETTE)
    series = [
        Series(one.system, list(enumerate(one.pick_rates[:200], 1)), next(colours, None))
        for one in ranked[:MOST_ROWS]
        if len(one.pick_rates)
    ]
    if series:
        x = {
            "title": "Place in the prompt",
            "axis": {"format": "d", "tickMinStep": 1},
            "scale": {"zero": False},
        }
        y = {"title": "Share of prompts in which it was picked", "axis": {"format": "~%"}}
        caption = "The order was random, so a model with no position bias has a flat line."
        blocks.append(Chart("position-bias", "Position bias", caption, curves(series, x, y)))
    return Section(_KEY, "Picking from candidates", blocks)
