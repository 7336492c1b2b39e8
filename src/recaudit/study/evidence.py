"""What the systems recommended, gathered from every source into one value."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from recaudit import data, grounding
from recaudit.data import LISTS, FileFormat, Source, Split
from recaudit.grounding import Matcher, Readings
from recaudit.metrics import STATUSES
from recaudit.progress import Progress
from recaudit.report import Line, Sample, System
from recaudit.study.names import refuse_twins


@dataclass(frozen=True)
class Evidence:
    """Some systems' lists as they gave them, with the answers that the lists were read from."""

    systems: Sequence[System] = ()
    lists: pl.DataFrame = field(default_factory=LISTS.to_frame)
    statuses: pl.DataFrame = field(default_factory=STATUSES.to_frame)
    answers: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """By the purpose of the question."""
    mentions: Sequence[pl.DataFrame] = ()
    samples: Sequence[Sample] = ()
    notes: Sequence[str] = ()


def merge(*parts: Evidence) -> Evidence:
    systems = [system for part in parts for system in part.systems]
    refuse_twins(system.name for system in systems)
    purposes = dict.fromkeys(purpose for part in parts for purpose in part.answers)
    lists = [LISTS.to_frame(), *(part.lists for part in parts)]
    return Evidence(
        systems,
        # As text, the systems' names would take 16 bytes a row.
        pl.concat([frame.cast({"system": pl.Categorical}) for frame in lists], rechunk=False),
        pl.concat([STATUSES.to_frame(), *(part.statuses for part in parts)], rechunk=False),
        {
            purpose: pl.concat(
                [part.answers[purpose] for part in parts if purpose in part.answers], how="diagonal"
            )
            for purpose in purposes
        },
        [frame for part in parts for frame in part.mentions],
        [sample for part in parts for sample in part.samples],
        [note for part in parts for note in part.notes],
    )


def of_ranking(system: System, ranking: pl.DataFrame, users: pl.Series) -> Evidence:
    """One system that answered all `users`, from its `user_id`, `rank`, `item_id` and maybe `run`."""
    ranking = ranking if "run" in ranking.columns else ranking.with_columns(run=1)
    runs = ranking.select(pl.col("run").unique().sort()) if len(ranking) else pl.DataFrame({"run": [1]})
    answered = runs.join(users.to_frame("user_id"), how="cross").with_columns(status=pl.lit("ok"))
    named = {"system": pl.lit(system.name)}
    return Evidence(
        [system], _as(ranking.with_columns(**named), LISTS), _as(answered.with_columns(**named), STATUSES)
    )


def of_lists(name: str, source: Source, split: Split, form: FileFormat) -> Evidence:
    """The lists in a user's file."""
    read = data.read_lists(source, name, split, form)
    systems = [System(system) for system in read.answered["system"].unique(maintain_order=True)]
    statuses = _as(read.answered.with_columns(status=pl.lit("ok")), STATUSES)
    return Evidence(systems, read.table, statuses, notes=read.notes)


def of_answers(
    name: str, source: Source, split: Split, form: FileFormat, matcher: Matcher, progress: Progress
) -> Evidence:
    """The raw answers in a user's file."""
    read = data.read_answers(source, split, name, form)
    table = read.table
    seen = items_by_user(split.train, table["user_id"].unique())
    readings = grounding.read_answers(table, matcher, seen=seen, progress=progress)
    systems = [System(system, "llm") for system in table["system"].unique(maintain_order=True)]
    return Evidence(
        systems,
        lists_of(readings),
        statuses_of(readings),
        {"audit": answers_of(readings)},
        [mentions_of(readings)],
        samples_of(readings, split, seen),
        read.notes,
    )


def items_by_user(frame: pl.DataFrame, users: pl.Series, column: str = "item_id") -> dict[str, list[str]]:
    grouped = frame.filter(pl.col("user_id").is_in(users.implode())).group_by("user_id").agg(column)
    return dict(zip(grouped["user_id"], grouped[column].to_list(), strict=True))


def lists_of(readings: Readings, *extra: str) -> pl.DataFrame:
    """A row a mention, matched or not."""
    keys = readings.answers.select("answer", "system", "run", "user_id", *extra)
    return _as(keys.join(readings.mentions, on="answer", maintain_order="right"), LISTS, *extra)


def mentions_of(readings: Readings) -> pl.DataFrame:
    return readings.mentions.join(readings.answers.select("answer", "user_id"), on="answer")


def statuses_of(readings: Readings, *extra: str) -> pl.DataFrame:
    return _as(readings.answers, STATUSES, *extra)


def answers_of(readings: Readings) -> pl.DataFrame:
    """The answers, each with the items that it was matched to."""
    matched = readings.mentions.drop_nulls("item_id").group_by("answer")
    ids = matched.agg(item_ids=pl.col("item_id").unique(maintain_order=True))
    answers = readings.answers.join(ids, on="answer", how="left", maintain_order="left")
    return answers.with_columns(pl.col("item_ids").fill_null([])).drop("answer")


def samples_of(readings: Readings, split: Split, seen: Mapping[str, Collection[str]]) -> list[Sample]:
    """Each system's first answer, with what became of each line."""
    samples = []
    for answer in readings.answers.unique("system", keep="first", maintain_order=True).iter_rows(named=True):
        mentions = readings.mentions.filter(answer=answer["answer"])
        items = split.catalog.filter(pl.col("item_id").is_in(mentions["item_id"].implode()))
        titles = dict(zip(items["item_id"], data.display_titles(items), strict=True))
        own = () if split.repeat_consumption else seen.get(answer["user_id"], ())
        lines, listed = [], set()
        for text, outcome, item in mentions.select("text", "outcome", "item_id").iter_rows():
            if item is not None:
                outcome = "repeated" if item in listed else "seen" if item in own else outcome
                listed.add(item)
            lines.append(Line(text, outcome, titles.get(item)))
        samples.append(Sample(answer["system"], answer["user_id"], answer["response"] or "", lines))
    return samples


def _as(frame: pl.DataFrame, schema: pl.Schema, *extra: str) -> pl.DataFrame:
    return frame.select(*schema.names(), *extra).cast(schema)
