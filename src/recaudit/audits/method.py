"""How the numbers were made, in enough detail to cite and to repeat."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

import polars as pl

from recaudit.audits.base import Audit
from recaudit.audits.results import Results
from recaudit.audits.tables import KINDS, scored_on
from recaudit.metrics import Need
from recaudit.metrics.context import Context
from recaudit.numerals import COUNT, DECIMAL, PERCENT, TENTHS, Format
from recaudit.recommenders import System
from recaudit.recommenders.baseline import Tuning
from recaudit.report import columns
from recaudit.report.blocks import Block, Facts, Section, Table, Text
from recaudit.report.phrases import statistics_over

PAPER_WARNING = (
    "This report uses the paper protocol, which is not like for like: lists are scored as given, with seen "
    "items and repeats, and exposure is measured over lists of any length. Use it to compare with Deldjoo "
    "(2024), and the standard protocol to compare systems."
)
_PROTOCOLS = {
    "standard": (
        "Standard protocol. Every system is scored on {whom}. In a ranking, unmatched mentions, "
        "repeats and items that the user had seen are dropped (the last are kept where "
        "items are consumed again, as music is), and the first {k} are scored. {answers}A refusal, an "
        "unusable answer or a missing one is an empty list and scores 0. NDCG has binary gains, with its "
        "ideal at the lesser of {k} and the held-out items. Exposure is counted over those lists, across "
        "the whole catalogue or, where there is none, the items that were mentioned."
    ),
    "paper": (
        "Paper protocol, which is not like for like. Only the users that every system answered are scored. "
        "Lists stay as given, with seen items and repeats. Accuracy is over the first {k}, with NDCG's ideal "
        "over all of a user's test items. Exposure is counted over the whole list, whatever its length."
    ),
}
_AS_SHOWN = (
    "An answer is scored as shown: its first {k} mentions are its list, and one that a ranking would lose "
    "keeps its rank and is a miss. "
)
_DECODING = {
    "catalog": "catalogue (held to unseen titles)",
    "free": "free",
}
_STATISTICS: dict[str, tuple[str, Format]] = {
    "users": ("Users", COUNT),
    "items": ("Items", COUNT),
    "interactions": ("Interactions", COUNT),
    "sparsity": ("Sparsity", Format(2, PERCENT.scale, suffix="%")),
    "interactions_per_user": ("Interactions a user", TENTHS),
    "interactions_per_item": ("Interactions an item", TENTHS),
    "item_gini": ("Gini over items", DECIMAL),
    "user_gini": ("Gini over users", DECIMAL),
}
_MOST_NOTES = 40


def _sections(results: Results, tunings: Sequence[Tuning]) -> Iterator[Section]:
    evaluation, method = results.evaluation, results.method
    context = evaluation.context
    noun, cluster = context.requests.noun, context.requests.cluster_noun
    facts: list[tuple[str, object]] = [
        ("Protocol", evaluation.protocol),
        ("List length, k", evaluation.k),
        (f"{noun.capitalize()}s scored", COUNT(len(evaluation.users))),
        *(
            [(f"{cluster.capitalize()}s among them", COUNT(context.clusters.count))]
            if cluster != noun
            else []
        ),
        ("Items in the catalogue" if context.has("catalog") else "Items mentioned", COUNT(context.n_items)),
        ("Seed", evaluation.seed),
        *method.settings.items(),
    ]
    definitions = [
        (
            metric.label,
            f"{metric.reading} {metric.better.capitalize()} is better." if metric.better else metric.reading,
        )
        for metric in evaluation.definitions.values()
    ]
    trained = [note for one in tunings for note in one.notes]
    notes = list(dict.fromkeys([*evaluation.notes, *results.data.notes, *method.notes, *trained]))
    answers = _AS_SHOWN.format(k=evaluation.k) if evaluation.as_shown else ""
    blocks: list[Block] = [
        Text(
            _PROTOCOLS[evaluation.protocol].format(
                k=evaluation.k, answers=answers, whom=scored_on(evaluation)
            )
        ),
        Text(statistics_over(context.requests.cluster_noun)),
        Facts(facts),
        *(Text(note, "note") for note in notes[:_MOST_NOTES]),
        Facts([("Note", note) for note in notes[_MOST_NOTES:]], "Further notes"),
        Facts([("Not audited", advice) for advice in (*_unmeasured(context), *results.skipped)]),
        *_data(results),
        _systems(results),
        *_baselines([one for one in tunings if one.settings]),
        Facts(definitions, "What each metric means"),
        Facts(list(method.versions.items()), "Versions"),
        Facts(list(method.checksums.items()), "Checksums of the data"),
    ]
    yield Section("method", "Method", blocks)


def _unmeasured(context: Context) -> list[str]:
    advice: dict[Need, str] = {
        "relevant": "Accuracy: give the requests a column relevant, with the ids that a good answer has",
        "catalog": "Invented items, the Gini and coverage: give a catalogue",
        "history": "Popularity, and collaborative filtering as a yardstick: give interactions",
    }
    return [text for need, text in advice.items() if not context.has(need)]


def _data(results: Results) -> Iterator[Table]:
    if statistics := results.data.statistics:
        frame = pl.DataFrame([{"data": results.data.name} | dict(statistics)])
        shown = [columns.number(key, *_STATISTICS.get(key, (key, DECIMAL))) for key in statistics]
        yield Table("data", "The data", frame, [columns.words("data", "Data set"), *shown])


def _systems(results: Results) -> Table:
    given = {system.name: system for system in results.systems}
    described = pl.DataFrame(
        [asdict(given.get(name, System(name))) for name in results.kinds],
        dict.fromkeys(("name", "kind", "model", "decoding", "note"), pl.String),
    )
    frame = results.evaluation.systems.hstack(described.drop("name"))
    optional = {
        "model": columns.words("model", "Model"),
        "decoding": columns.words(
            "decoding", "Decoding", lambda row: _DECODING.get(row["decoding"], row["decoding"])
        ),
        "note": columns.words("note", "Note"),
    }
    shown = [
        columns.SYSTEM,
        columns.words("kind", "Kind", lambda row: KINDS[row["kind"]][0]),
        *(column for key, column in optional.items() if frame[key].is_not_null().any()),
        columns.number("runs", "Runs", COUNT),
        columns.number("missing_users", "Missing answers", COUNT),
    ]
    return Table("systems", "The systems", frame, shown)


def _spelled(settings: Mapping[str, object]) -> str:
    return (
        ", ".join(f"{k} {v:g}" if isinstance(v, float) else f"{k} {v}" for k, v in settings.items()) or "none"
    )


def _baselines(tunings: Sequence[Tuning]) -> Iterator[Table]:
    rows = [
        (
            one.system,
            _spelled(one.settings),
            one.validation_ndcg,
            None if one.trials is None else one.trials.height,
        )
        for one in tunings
    ]
    schema = {"system": pl.String, "settings": pl.String, "validation_ndcg": pl.Float64, "trials": pl.Int64}
    settings, validation = columns.words("settings", "Settings"), Format(4)
    yield Table(
        "baselines",
        "The baselines' settings",
        pl.DataFrame(rows, schema, orient="row"),
        [
            columns.SYSTEM,
            settings,
            columns.number("validation_ndcg", "Validation NDCG", validation),
            columns.number("trials", "Trials", COUNT),
        ],
        "Where there was a search, it used the validation data alone.",
    )
    searches = [
        one.trials.sort("chosen", "ndcg", descending=True, nulls_last=True).with_columns(
            system=pl.lit(one.system)
        )
        for one in tunings
        if one.trials is not None and one.trials.height > 1
    ]
    if searches:
        yield Table(
            "trials",
            "Every trial of the search",
            pl.concat(searches, how="diagonal_relaxed").select("system", pl.exclude("system")),
            [
                columns.SYSTEM,
                columns.words("settings", "Settings", lambda row: _spelled(json.loads(row["settings"]))),
                columns.estimate("ndcg", "Validation NDCG", validation, tone=columns.marked("chosen")),
                columns.number("epochs", "Epochs", COUNT),
                columns.number("seconds", "Seconds", TENTHS),
                columns.words("state", "State", lambda row: "chosen" if row["chosen"] else row["state"]),
            ],
            folded=True,
        )


AUDIT: Audit[Sequence[Tuning]] = Audit(
    name="tuning", measure=lambda run: run.details(Tuning), unmeasured=(), sections=_sections
)
