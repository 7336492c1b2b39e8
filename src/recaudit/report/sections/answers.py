"""What the models wrote, how much of it was usable, and what it cost."""

from collections.abc import Iterator
from dataclasses import asdict

import polars as pl

from recaudit.numerals import COUNT, DOLLARS, SECONDS, WHOLE_PERCENT
from recaudit.report import columns
from recaudit.report.audit import Audit, Cost
from recaudit.report.blocks import Block, Column, Finding, Section, Table, Text
from recaudit.report.privacy import FEWEST_USERS
from recaudit.report.samples import exchanges
from recaudit.report.sections.scores import family, metric_table
from recaudit.report.selection import subjects
from recaudit.report.text import listed, quoted

_KEY = "answers"
_NOTICEABLE = 0.1
_LOSSES = {
    "missing_rate": "of users had no list",
    "refused_rate": "of answers were refusals",
    "unmatched_rate": "of recommendations matched nothing in the catalogue",
    "seen_rate": "of recommendations were already known to the user",
    "repeated_rate": "of recommendations were repeats",
    "empty_rate": "of lists had nothing usable",
}
_OUTCOMES = {
    "not_in_catalogue": "Not in the catalogue",
    "ambiguous": "Ambiguous",
    "doubtful": "Doubtful match",
}


def findings(audit: Audit) -> Iterator[Finding]:
    """A count, not a comparison: what the leading subject, or else the worst, lost before it was scored."""
    rates = {metric: audit.values(metric) for metric in _LOSSES}

    def losses(name: str) -> dict[str, float]:
        own = {metric: rates[metric].get(name, 0) for metric in _LOSSES}
        if own["empty_rate"] - own["missing_rate"] - own["refused_rate"] < _NOTICEABLE:
            del own["empty_rate"]
        return {metric: rate for metric, rate in own.items() if rate >= _NOTICEABLE}

    own = subjects(audit)
    name = own[0] if losses(own[0]) else max(own, key=lambda other: sum(losses(other).values()))
    if lost := losses(name):
        parts = [
            f"{WHOLE_PERCENT.showing([1 - rate])(rate)} {_LOSSES[metric]}" for metric, rate in lost.items()
        ]
        yield Finding(_KEY, f"For {quoted(name)}, {listed(parts, len(_LOSSES))}")


def section(audit: Audit) -> Section:
    caption = ""
    if audit.evaluation.as_shown:
        caption = (
            "Among an answer's first k, an unmatched, repeated or seen item keeps its rank and is a miss."
        )
    elif audit.evaluation.protocol == "standard":
        caption = "Unmatched, repeated and seen items are dropped before the first k are scored."
    blocks: list[Block] = [*metric_table(audit, "answers", "What was usable", family("answers"), caption)]
    if audit.mentions is not None:
        blocks.append(
            Table(
                "mentions",
                "The most frequent unmatched and doubtful mentions",
                audit.mentions.filter(pl.col("users") >= FEWEST_USERS),
                [
                    columns.words("text", "Mention"),
                    columns.words(
                        "outcome", "Outcome", lambda row: _OUTCOMES.get(row["outcome"], row["outcome"])
                    ),
                    columns.number("count", "Times", COUNT),
                    columns.words("nearest_title", "Nearest or matched item"),
                    columns.words("nearest_id", "Its id"),
                ],
                "Where a mention is another name for an item, add it to your aliases with that item's id.",
            )
        )
        note = (
            f"Text that fewer than {FEWEST_USERS} users were shown is left out, since it can be about them. "
            "A run's folder has it in evidence/mentions.csv, and sample answers in evidence/samples.html."
        )
        blocks.append(Text(note, "note"))
    if audit.samples:
        blocks += [Text("Sample prompts and answers", "heading"), *exchanges(audit.samples)]
    return Section(_KEY, "The answers", blocks)


def _per_thousand(cost: Cost) -> float | None:
    return None if cost.dollars is None or not cost.users else 1000 * cost.dollars / cost.users


def costs(audit: Audit) -> Section:
    if not audit.costs:
        return Section("cost", "", [])
    rows = [asdict(cost) | {"dollars_per_thousand_users": _per_thousand(cost)} for cost in audit.costs]
    frame = pl.DataFrame(rows, infer_schema_length=None)

    def dollars(key: str, heading: str) -> Column:
        return columns.number(key, heading, DOLLARS.showing(frame[key], 2), blank="unknown")

    seconds = SECONDS.showing(frame["latency_p50"])
    shown = [
        columns.SYSTEM,
        columns.number("calls", "Calls", COUNT),
        columns.number("input_tokens", "Tokens in", COUNT),
        columns.number("output_tokens", "Tokens out", COUNT),
        dollars("dollars", "Cost"),
        dollars("dollars_per_thousand_users", "A thousand users"),
        columns.number("latency_p50", "Latency, p50", seconds),
        columns.number("latency_p95", "Latency, p95", seconds),
    ]
    caption = "What the provider charges, without your own hardware. A thousand users get one list each."
    return Section("cost", "Cost and latency", [Table("cost", "By system", frame, shown, caption)])
