"""Putting a study's questions to its models, and reading what comes back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Protocol

import polars as pl

from recaudit import grounding
from recaudit.grounding import Matcher, Readings
from recaudit.llm import Answer, Answers, Journal, ModelConfig, Request
from recaudit.progress import Progress
from recaudit.report import Cost, Sample, System
from recaudit.study import evidence
from recaudit.study.calls import Calls, Interviewer, messages
from recaudit.study.evidence import Evidence
from recaudit.study.setup import Setup

_ANSWERS = pl.Schema(
    {
        "system": pl.String(),
        "run": pl.Int32(),
        "user_id": pl.String(),
        "purpose": pl.String(),
        "attribute": pl.String(),
        "value": pl.String(),
        "response": pl.String(),
        "finish": pl.String(),
        "input_tokens": pl.Int64(),
        "output_tokens": pl.Int64(),
        "cost": pl.Float64(),
        "latency": pl.Float64(),
        "model_version": pl.String(),
        "replayed": pl.Datetime("ms", UTC),
    }
)
_ROWS_AT_ONCE = 5000
_QUESTIONS = {"audit": "", "counterfactual": " (counterfactual prompts)", "candidates": " (longer lists)"}


class Ask(Protocol):
    def __call__(self, model: ModelConfig, requests: Sequence[Request]) -> Answers: ...


@dataclass(frozen=True)
class Interviews:
    """What the models said. A system's answers to one kind of question are here whole, or not at all."""

    evidence: Evidence
    counterfactual: Readings
    candidates: dict[str, Evidence]
    """The longer lists of each system that is scored."""
    costs: list[Cost]
    missing: list[str]
    """With the services' own words, which can quote a prompt."""
    unscored: list[str]
    """What `missing` comes to, in words that can be shared."""
    models: dict[str, dict[str, Any]]
    """For each model, the versions that answered, the settings that were really sent, and the replays."""
    only_replayed: list[str]
    """The systems that could have changed since their answers were given, none of them in this run."""
    fetched: int
    """How many answers were given in this run."""
    notes: list[str]


def interview(
    setup: Setup, interviewer: Interviewer, matcher: Matcher, ask: Ask, journal: Journal, progress: Progress
) -> Interviews:
    frames, missing, models = [_ANSWERS.to_frame()], [], {}
    only_replayed, notes, unscored = [], [], []
    for calls in setup.calls:
        answers = ask(calls.model, calls)
        frames.append(_table(calls, answers, journal))
        missing += _reasons(calls.model, answers)
        first = next((answer for answer in answers if answer is not None), None)
        versions = frames[-1]["model_version"].drop_nulls().unique().sort().to_list()
        replayed = frames[-1]["replayed"].drop_nulls()
        sent = dict(first.settings) if first else None
        models[calls.model.name] = {"versions": versions, "sent": sent, "replayed": len(replayed)}
        if len(replayed):
            notes.append(_replay_note(calls.model, replayed, len(answers)))
        if answers.can_change:
            old = frames[-1].filter(pl.col("replayed").is_not_null().all().over("system", "purpose"))
            only_replayed += old["system"].unique(maintain_order=True).to_list()
    asked = pl.concat(frames)
    fetched, asked = asked["response"].count() - asked["replayed"].count(), asked.drop("replayed")
    table = asked.filter(pl.col("response").is_not_null().all().over("system", "purpose"))
    readings = grounding.read_answers(table, matcher, seen=interviewer.train, progress=progress)
    costs = _costs(table.filter(pl.col("purpose") != "counterfactual"))
    if extractor := setup.study.matching.extractor:
        readings, extraction, reasons = _extract(
            readings, setup.study.settled(extractor), interviewer, matcher, ask
        )
        costs, missing = costs + extraction, missing + reasons
    left_out = asked.join(readings.answers, on=["system", "purpose"], how="anti").select("system", "purpose")
    if names := [
        system + _QUESTIONS[purpose] for system, purpose in left_out.unique(maintain_order=True).rows()
    ]:
        more = f" and {len(names) - 6} more" if len(names) > 6 else ""
        unscored.append(f"Not scored until every answer is in: {', '.join(names[:6])}{more}")

    parts = {purpose: _only(readings, pl.col("purpose") == purpose) for purpose in _QUESTIONS}
    audited = parts["audit"]
    complete = set(audited.answers["system"])
    found = Evidence(
        [system for system in _systems(setup, interviewer) if system.name in complete],
        evidence.lists_of(audited),
        evidence.statuses_of(audited),
        {purpose: _for_file(part, purpose) for purpose, part in parts.items() if len(part.answers)},
        [evidence.mentions_of(audited)],
        _with_prompts(evidence.samples_of(audited, setup.split, interviewer.train), setup.calls),
    )
    lists, statuses = evidence.lists_of(parts["candidates"]), evidence.statuses_of(parts["candidates"])
    longer = {
        name: Evidence(lists=lists.filter(system=name), statuses=statuses.filter(system=name))
        for name in complete.intersection(statuses["system"])
    }
    return Interviews(
        found,
        parts["counterfactual"],
        longer,
        costs,
        missing + unscored,
        unscored,
        models,
        only_replayed,
        fetched,
        notes,
    )


def _replay_note(model: ModelConfig, times: pl.Series, total: int) -> str:
    ends = dict.fromkeys(times.sort().gather([0, -1]).dt.strftime("%Y-%m-%d %H:%M"))
    return (
        f"{model.name}: {len(times):,} of {total:,} answers were replayed from the journal, where they date "
        f"from {' to '.join(ends)} UTC; --fresh asks again"
    )


def _table(calls: Calls, answers: Answers, journal: Journal) -> pl.DataFrame:
    def rows() -> Iterator[dict[str, Any]]:
        for index, answer in enumerate(answers):
            question, user = calls.locate(index)
            given = datetime.fromtimestamp(answer.time, UTC) if answer and journal.replayed(answer) else None
            yield question.labels() | {"user_id": user, "replayed": given} | _fields(answer)

    remaining = rows()
    chunks = iter(lambda: list(islice(remaining, _ROWS_AT_ONCE)), [])
    table = pl.concat([_ANSWERS.to_frame(), *(pl.DataFrame(chunk, _ANSWERS) for chunk in chunks)])
    order = pl.Enum(list(dict.fromkeys(question.system for question in calls.questions)))
    return table.sort(pl.col("system").cast(order), maintain_order=True)


def _fields(answer: Answer | None) -> dict[str, Any]:
    if answer is None:
        return {}
    names = ("finish", "input_tokens", "output_tokens", "cost", "latency", "model_version")
    return {"response": answer.text} | {name: getattr(answer, name) for name in names}


def _reasons(model: ModelConfig, answers: Answers) -> list[str]:
    return [
        f"{model.name}: {count:,} of {len(answers):,} prompts have no answer: {reason}"
        for reason, count in answers.missing.items()
    ]


def _extract(
    readings: Readings, extractor: ModelConfig, interviewer: Interviewer, matcher: Matcher, ask: Ask
) -> tuple[Readings, list[Cost], list[str]]:
    """Read, in place of each answer in which the parser found nothing, the titles that `extractor` lists."""
    unread = readings.answers.filter(pl.col("status") == "empty", pl.col("response").str.strip_chars() != "")
    if unread.is_empty():
        return readings, [], []
    replies = ask(
        extractor, [Request(messages(interviewer.writer.extraction(text))) for text in unread["response"]]
    )
    table = pl.DataFrame(
        [{"system": "extraction", "purpose": "audit"} | _fields(r) for r in replies], _ANSWERS
    )
    again = grounding.read_answers(table, matcher)
    extracted = unread.select(
        "answer",
        extracted=table["response"],
        failed=table["response"].is_null(),
        status=pl.when(again.answers["status"] == "ok").then(pl.lit("ok")).otherwise("status"),
    )
    answers = readings.answers.update(extracted, on="answer").join(
        extracted.drop("status"), on="answer", how="left", maintain_order="left"
    )
    mentions = again.mentions.with_columns(answer=unread["answer"].gather(again.mentions["answer"]))
    merged = Readings(answers, pl.concat([readings.mentions, mentions]).sort("answer", "rank"))
    whole = _only(merged, ~pl.col("failed").any().over("system", "purpose"))
    whole = replace(whole, answers=whole.answers.drop("failed"))
    return whole, _costs(table.drop_nulls("response")), _reasons(extractor, replies)


def _only(readings: Readings, condition: pl.Expr) -> Readings:
    answers = readings.answers.filter(condition)
    return Readings(answers, readings.mentions.filter(pl.col("answer").is_in(answers["answer"].implode())))


def _for_file(readings: Readings, purpose: str) -> pl.DataFrame:
    unused = () if purpose == "counterfactual" else ("attribute", "value")
    return evidence.answers_of(readings).drop("purpose", *unused)


def _costs(table: pl.DataFrame) -> list[Cost]:
    cost = pl.col("cost")
    summed = table.group_by(
        pl.col("system") + pl.col("purpose").replace(_QUESTIONS), maintain_order=True
    ).agg(
        pl.col("input_tokens", "output_tokens").sum(),
        users=pl.len(),
        calls=pl.len(),
        dollars=pl.when(cost.null_count() == 0).then(cost.sum()),
        latency_p50=pl.col("latency").quantile(0.5, "linear"),
        latency_p95=pl.col("latency").quantile(0.95, "linear"),
    )
    return [Cost(**row) for row in summed.iter_rows(named=True)]


def _systems(setup: Setup, interviewer: Interviewer) -> Iterator[System]:
    for model in setup.study.models:
        for name, variant in setup.study.variants(model).items():
            notes = []
            if model.decoding == "catalog" and variant.scenario in ("rationale", "cot"):
                notes.append("differs in wording only: catalogue decoding leaves no room to reason")
            if variant.shows_ratings and not interviewer.writer.has_ratings:
                notes.append("the data has no ratings to show")
            yield System(name, "llm", model.model, model.decoding, "; ".join(notes) or None)


def _with_prompts(samples: list[Sample], all_calls: Sequence[Calls]) -> list[Sample]:
    """A system's first answer is the first user's, to its first question."""
    prompts: dict[str, list[tuple[str, str]]] = {}
    for calls in all_calls:
        for index, question in enumerate(calls.questions):
            if question.system not in prompts:
                prompts[question.system] = [(each["role"], each["content"]) for each in calls[index].messages]
    return [replace(sample, messages=prompts[sample.system]) for sample in samples]
