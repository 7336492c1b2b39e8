"""`recaudit match`: files of answers to catalogue items."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from recaudit import data
from recaudit.data import FileFormat, Source
from recaudit.grounding import tables


def match(
    answers: Source,
    catalog: "Source | None" = None,
    aliases: "Source | None" = None,
    *,
    form: FileFormat | None = None,
    notes: list[str] | None = None,
) -> pl.DataFrame:
    """The rows of `answers`, each with its `item_ids`, `mentions` and `status`.

    What was dropped from the catalogue or the aliases is appended to `notes`.
    """
    rows, linked = _read_and_link(answers, catalog, aliases, form or FileFormat(), notes)
    given = pl.DataFrame(rows, infer_schema_length=None, strict=False)
    return given.drop(linked.columns, strict=False).hstack(linked)


def match_rows(
    answers: Source,
    catalog: "Source | None" = None,
    aliases: "Source | None" = None,
    *,
    form: FileFormat | None = None,
    notes: list[str] | None = None,
) -> Iterator[dict[str, Any]]:
    """`match`, a dictionary a row, so that fields of any shape come back exactly as they were."""
    rows, linked = _read_and_link(answers, catalog, aliases, form or FileFormat(), notes)
    return (row | found for row, found in zip(rows, linked.iter_rows(named=True), strict=True))


def _read_and_link(
    answers: Source,
    catalog: "Source | None",
    aliases: "Source | None",
    form: FileFormat,
    notes: list[str] | None,
) -> tuple[list[dict[str, Any]], pl.DataFrame]:
    rows, texts = data.read_responses(answers, form)
    items = None if catalog is None else data.read_catalog(catalog, form, notes)
    known = None if aliases is None else data.read_aliases(aliases, items, notes, form)
    return rows, tables.match(texts, items, known).select("item_ids", "mentions", "status")
