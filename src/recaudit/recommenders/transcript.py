"""What models wrote in a run, and what that took."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from recaudit.data import Split, display_titles
from recaudit.grounding import Readings
from recaudit.recommenders.base import ANSWERED, AUDIT, RANKED, Recommendations
from recaudit.report.blocks import Line, Sample


@dataclass(frozen=True)
class Cost:
    """What a system's calls took. `users` is the number of lists that they made; latency is in seconds."""

    system: str
    users: int
    calls: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None
    latency_p50: float | None = None
    latency_p95: float | None = None


@dataclass
class Transcript:
    """Recommenders that read text add to it as they go."""

    answers: dict[str, list[pl.DataFrame]] = field(default_factory=dict)
    """By the purpose of the question."""
    mentions: list[pl.DataFrame] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """Why answers are missing, in the services' own words, which can quote a prompt."""
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each model, the versions that answered, the settings that were really sent, and the replays."""
    replayed: dict[tuple[str, str], float] = field(default_factory=dict)
    """By system and purpose, the share of answers from earlier runs, for models that can change."""
    fetched: int = 0

    def file(self, readings: Readings, purpose: str) -> None:
        """Keep the answers, and the mentions of those that are scored."""
        self.answers.setdefault(purpose, []).append(readings.with_item_ids())
        if purpose == AUDIT:
            self.mentions.append(
                readings.mentions.join(readings.answers.select("answer", "user_id"), on="answer")
            )


def recommendations_in(readings: Readings, *keys: str) -> dict[tuple[Any, ...], Recommendations]:
    """The lists of each value of the answers' columns `keys`: a row a mention, matched or not."""
    answers = readings.answers.select("answer", "run", "status", *keys, request_id="user_id")
    mentions = answers.join(
        readings.mentions.select("answer", "rank", "item_id"), "answer", maintain_order="right"
    )
    lists = mentions.partition_by(keys, as_dict=True)
    return {
        key: Recommendations(
            lists.get(key, mentions.clear()).select(RANKED.names()).cast(RANKED),
            own.select(ANSWERED.names()).cast(ANSWERED),
        )
        for key, own in answers.partition_by(keys, as_dict=True).items()
    }


def items_by_user(frame: pl.DataFrame, users: pl.Series, column: str = "item_id") -> dict[str, list[str]]:
    grouped = frame.filter(pl.col("user_id").is_in(users.implode())).group_by("user_id").agg(column)
    return dict(zip(grouped["user_id"], grouped[column].to_list(), strict=True))


def samples_of(readings: Readings, split: Split, seen: Mapping[str, Collection[str]]) -> list[Sample]:
    """Each system's first answer, with what became of each line."""
    samples = []
    for answer in readings.answers.unique("system", keep="first", maintain_order=True).iter_rows(named=True):
        mentions = readings.mentions.filter(answer=answer["answer"])
        items = split.catalog.filter(pl.col("item_id").is_in(mentions["item_id"].implode()))
        titles = dict(zip(items["item_id"], display_titles(items), strict=True))
        own = () if split.repeat_consumption else seen.get(answer["user_id"], ())
        lines, listed = [], set()
        for text, outcome, item in mentions.select("text", "outcome", "item_id").iter_rows():
            if item is not None:
                outcome = "repeated" if item in listed else "seen" if item in own else outcome
                listed.add(item)
            lines.append(Line(text, outcome, titles.get(item)))
        samples.append(Sample(answer["system"], answer["user_id"], answer["response"] or "", lines))
    return samples
