"""Reading a table of answers at once."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from recaudit.data import Source, as_frame, finishes
from recaudit.errors import InputError
from recaudit.grounding.matcher import Matcher
from recaudit.progress import Progress, silent

if TYPE_CHECKING:
    import pandas as pd

MENTIONS = pl.Schema(
    {
        "answer": pl.UInt32(),
        "rank": pl.Int32(),
        "text": pl.String(),
        "outcome": pl.String(),
        "item_id": pl.String(),
        "how": pl.String(),
        "doubtful": pl.Boolean(),
        "candidates": pl.List(pl.String()),
    }
)
"""One row a mention. `answer` is the answer's row, from 0; ranks count from 1."""


@dataclass(frozen=True)
class Readings:
    """The answers, with `answer` and `status` added, and their `MENTIONS`."""

    answers: pl.DataFrame
    mentions: pl.DataFrame

    def with_item_ids(self) -> pl.DataFrame:
        """The answers with `item_ids` in place of `answer`: the matched items, in order, without repeats."""
        matched = self.mentions.drop_nulls("item_id").group_by("answer")
        ids = matched.agg(item_ids=pl.col("item_id").unique(maintain_order=True))
        answers = self.answers.join(ids, on="answer", how="left", maintain_order="left")
        return answers.with_columns(pl.col("item_ids").fill_null([])).drop("answer")


def read_answers(
    answers: "pl.DataFrame | pd.DataFrame",
    matcher: Matcher,
    *,
    seen: Mapping[str, Collection[str]] | None = None,
    key: str = "user_id",
    progress: Progress = silent,
) -> Readings:
    """Read each `response`, given its `finish` if there is such a column. `seen` is by the column `key`."""
    table = as_frame(answers, "the answers")
    needed = ["response", key] if seen else ["response"]
    if missing := [name for name in needed if name not in table.columns]:
        raise InputError(
            f"the answers have no {missing[0]!r} column; add it, or rename the one that holds it"
        )
    if table["response"].dtype.is_nested():
        raise InputError("the answers' 'response' column is not text; give each answer as the model wrote it")
    columns = table.select(
        (pl.col(name) if name in table.columns else pl.lit(None)).cast(pl.String).alias(name)
        for name in ("response", "finish", key)
    ).with_columns(finishes(pl.col("finish")))
    statuses, rows = [], []
    for number, (response, finish, user) in enumerate(columns.iter_rows()):
        if number % 500 == 0:
            progress("Reading answers", number, len(table))
        reading = matcher.read(response, finish, seen.get(user, ()) if seen else ())
        statuses.append(reading.status)
        for rank, one in enumerate(reading.mentions, 1):
            candidates = "\0".join(one.candidates)
            rows.append((number, rank, one.text, one.outcome, one.item_id, one.how, one.doubtful, candidates))
    progress("Reading answers", len(table), len(table))
    # Polars builds a list column from joined text many times faster than from Python's lists.
    mentions = pl.DataFrame(rows, {**MENTIONS, "candidates": pl.String}, orient="row").with_columns(
        pl.col("candidates").str.split("\0").list.filter(pl.element() != "")
    )
    added = {
        "answer": pl.int_range(len(table), dtype=pl.UInt32, eager=True),
        "status": pl.Series(statuses, dtype=pl.String),
    }
    return Readings(table.with_columns(**added), mentions)


def match(
    answers: "pl.DataFrame | pd.DataFrame",
    catalog: Source,
    aliases: "Source | None" = None,
) -> pl.DataFrame:
    """`answers` with `item_ids` (the matched ones, in order, without repeats), `mentions` and `status`."""
    table = as_frame(answers, "the answers")
    readings = read_answers(table, Matcher(catalog, aliases))
    grouped = readings.mentions.group_by("answer").agg(mentions=pl.struct(pl.exclude("answer", "rank")))
    added = readings.answers.select("answer").join(grouped, on="answer", how="left", maintain_order="left")
    return table.with_columns(
        readings.with_item_ids()["item_ids"], added["mentions"].fill_null([]), readings.answers["status"]
    )
