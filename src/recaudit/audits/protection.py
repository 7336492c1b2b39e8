"""What hiding attributes costs: each protected system against the same one with nothing hidden."""

import re
from collections.abc import Iterator

import polars as pl

from recaudit.audits.base import Audit
from recaudit.audits.results import Results
from recaudit.metrics import Evaluation
from recaudit.numerals import Format
from recaudit.recommenders import System
from recaudit.report import columns, phrases
from recaudit.report.blocks import Block, Finding, Row, Section, Table, Text
from recaudit.report.text import listed, quoted, spoken

_KEY = "protection"
_COSTS = ("ndcg", "hit_rate", "gini", "coverage", "mean_popularity")
_TOLD = ("ndcg", "gini")
_MOST_TOLD = 3


def _protected(results: Results) -> list[System]:
    return [system for system in results.systems if system.hides and system.name in results.kinds]


def _changes(results: Results, system: System) -> pl.DataFrame:
    """The tested differences from the unprotected system, which are among those of all pairs."""
    effects = results.against(system.unprotected or "").filter(
        pl.col("metric").is_in(_COSTS), system=system.name
    )
    return effects.sort(pl.col("metric").cast(pl.Enum(_COSTS))).with_columns(hides=pl.lit(system.hides))


def _findings(results: Results, _: Evaluation) -> Iterator[Finding]:
    for system in _protected(results)[:_MOST_TOLD]:
        rows = _changes(results, system).filter(pl.col("metric").is_in(_TOLD)).to_dicts()
        if not rows:
            continue
        found = [row for row in rows if row["significant"]]
        moved = [
            f"{'raises' if row['value'] > 0 else 'lowers'} {results.metric(row['metric']).noun}"
            for row in found
        ]
        others = [
            (results.metric(row["metric"]), row["low"], row["high"]) for row in rows if row not in found
        ]
        unmoved = listed([metric.noun for metric, _, _ in others])
        effect = listed(moved) if moved else f"makes no detectable difference to {unmoved}"
        yield Finding(
            _KEY,
            f"In {quoted(system.name)}, hiding {system.hides} {effect}",
            "; ".join([*(_from_to(results, row) for row in rows), *_leakage(results, system)]),
            quiet=not found,
        ).noting(phrases.ruled_out(others, results.clusters) if others else None)


def _from_to(results: Results, row: Row) -> str:
    metric = results.metric(row["metric"])
    return f"{metric.noun} from {metric.format(row['against_value'])} to {metric.format(row['level_value'])}"


def _leakage(results: Results, system: System) -> Iterator[str]:
    """What the cost buys, for the attributes that everyone hides."""
    attacks = getattr(results.measurements.get("leakage"), "attacks", None)
    rows = [] if attacks is None else attacks.drop_nulls("auc").select("system", "attribute", "auc").rows()
    aucs = {(name, attribute): auc for name, attribute, auc in rows}
    for (name, attribute), auc in aucs.items():
        before = aucs.get((system.unprotected, attribute))
        if (
            name == system.name
            and before
            and re.search(rf"\b{re.escape(spoken(attribute))}\b", system.hides or "")
        ):
            yield f"the AUC for {spoken(attribute)} from {before:.2f} to {auc:.2f}"


def _sections(results: Results, _: Evaluation) -> Iterator[Section]:
    if not (systems := _protected(results)):
        return

    def form(row: Row) -> Format:
        return results.metric(row["metric"]).format

    def tone(row: Row) -> columns.Tone:
        return columns.judged(row["value"], row["significant"], results.metric(row["metric"]).better)

    shown = [
        columns.SYSTEM,
        columns.words("hides", "Hides"),
        columns.words("against", "Set against"),
        columns.words("metric", "Metric", lambda row: results.metric(row["metric"]).label),
        columns.number("against_value", "Unprotected", form),
        columns.number("level_value", "Protected", form),
        columns.estimate("value", "Change", form, tone=tone),
    ]
    table = pl.concat(_changes(results, system) for system in systems)
    table = table.select("system", "hides", "against", "metric", pl.selectors.numeric(), "significant")
    caption = (
        "Paired by user. Colour marks a change that is detected after correction over all pairs of systems."
    )
    blocks: list[Block] = [Table(_KEY, "Accuracy and exposure", table, shown, caption, spans=3)]
    if alone := [quoted(system.name) for system in systems if system.unprotected not in results.kinds]:
        fix = "add the same model to the study again, with nothing hidden"
        blocks.append(Text(f"The cost is not known for {listed(alone, 6)}: {fix}.", "note"))
    yield Section(_KEY, "The cost of protection", blocks)


AUDIT: Audit[Evaluation] = Audit(name=_KEY, of_some=True, sections=_sections, findings=_findings)
