"""Reading a table of answers at once."""

import gc
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from recaudit.data import Source, as_frame, finishes
from recaudit.errors import InputError
from recaudit.grounding.matcher import Matcher, Reading
from recaudit.progress import Progress, silent
from recaudit.replies import text_of

if TYPE_CHECKING:
    import pandas as pd

_CHUNK = 2_000
"""Answers read together."""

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
        "brand": pl.String(),
        "price": pl.String(),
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
    responses = table["response"]
    if responses.dtype in (pl.Struct, pl.List(pl.Struct)):
        responses = pl.Series("response", map(text_of, responses.to_list()), pl.String)
    elif responses.dtype.is_nested():
        raise InputError("the answers' 'response' column is not text; give each answer as the model wrote it")
    columns = (
        table.with_columns(responses)
        .select(
            (pl.col(name) if name in table.columns else pl.lit(None)).cast(pl.String).alias(name)
            for name in ("response", "finish", key)
        )
        .with_columns(finishes(pl.col("finish")))
    )
    statuses: list[str] = []
    chunks = [pl.DataFrame(schema=MENTIONS)]
    for chunk in columns.iter_slices(_CHUNK):
        progress("Reading answers", len(statuses), len(table))
        rows = [(text, finish, seen.get(user, ()) if seen else ()) for text, finish, user in chunk.rows()]
        with _no_collection():
            found, said = _read(matcher, rows, len(statuses))
        chunks.append(found)
        statuses += said
    progress("Reading answers", len(table), len(table))
    mentions = pl.concat(chunks)
    added = {
        "answer": pl.int_range(len(table), dtype=pl.UInt32, eager=True),
        "status": pl.Series(statuses, dtype=pl.String),
    }
    return Readings(table.with_columns(**added), mentions)


@contextmanager
def _no_collection() -> Iterator[None]:
    """A chunk's mentions live just long enough to set off full collections."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _read(matcher: Matcher, rows: list[Any], first: int) -> tuple[pl.DataFrame, list[str]]:
    readings = matcher.read_many(rows)
    return _mentions(readings, first), [reading.status for reading in readings]


def _mentions(readings: list[Reading], first: int) -> pl.DataFrame:
    """The `MENTIONS` of the answers from row `first` on. A mention that recurs is stored once."""
    mentions = [one for reading in readings for one in reading.mentions]
    counts = np.array([len(reading.mentions) for reading in readings])
    _, distinct, places = np.unique(list(map(id, mentions)), return_index=True, return_inverse=True)
    kept = [mentions[place] for place in distinct.tolist()]
    names = [name for name in MENTIONS if name not in ("answer", "rank", "candidates")]
    fields = {name: pl.Series(list(map(attrgetter(name), kept)), dtype=MENTIONS[name]) for name in names}
    # Polars builds a list column from joined text many times faster than from Python's lists.
    joined = pl.Series(["\0".join(one.candidates) for one in kept], dtype=pl.String)
    table = pl.DataFrame({**fields, "candidates": joined.str.split("\0").list.filter(pl.element() != "")})
    answer = np.repeat(np.arange(len(readings)), counts)
    rank = np.arange(len(mentions)) - (counts.cumsum() - counts)[answer] + 1
    return (
        table[places]
        .with_columns(answer=pl.Series(answer + first, dtype=pl.UInt32), rank=pl.Series(rank, dtype=pl.Int32))
        .select(MENTIONS.names())
    )


def match(
    answers: "pl.DataFrame | pd.DataFrame",
    catalog: "Source | None" = None,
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
