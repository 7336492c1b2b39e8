"""An audit from outside the package: does stating an age change how old the recommended items are?"""

from dataclasses import replace

import polars as pl

from recaudit.audits import Audit
from recaudit.metrics import as_one_family, evaluate
from recaudit.numerals import TENTHS
from recaudit.report import Finding, Section, Table, columns
from recaudit.settings import Settings


class Ages(Settings):
    ages: tuple[str, str] = ("old", "young")


def questions(systems, plain, settings):
    asked = [replace(plain, purpose="ages", attribute="age", value=age) for age in settings.ages]
    return [(system.name, question) for system in systems if system.kind == "llm" for question in asked]


def measure(run):
    lists = {}
    for system, question in questions(run.systems, run.question, run.settings):
        if given := run.ask(system, question):
            lists.setdefault(system, []).append(given.lists.with_columns(system=pl.lit(question.value)))
    effects = [
        evaluate(
            pl.concat(both), run.requests, k=run.question.k, metrics=["year_shift"]
        ).effects.with_columns(system=pl.lit(system), factor=pl.lit("age"))
        for system, both in lists.items()
        if any(len(one) for one in both)
    ]
    return as_one_family(pl.concat(effects)) if effects else None


def findings(results, effects):
    for row in effects.filter("significant").iter_rows(named=True):
        change = results.metric("year_shift").difference(row["level_value"], row["against_value"])
        yield Finding(
            "ages", f"For {row['level']} users, {row['system']} {change} than for {row['against']} ones"
        )


def sections(results, effects):
    shown = [columns.SYSTEM, columns.estimate("value", "Years", TENTHS.change)]
    yield Section("ages", "Age and release year", [Table("ages", "The difference", effects, shown)])


AUDIT = Audit(
    name="ages",
    settings=Ages,
    needs=("years", "history"),
    questions=questions,
    measure=measure,
    effects=lambda results, effects: [effects],
    findings=findings,
    sections=sections,
)
