"""`recaudit match`: files of answers to catalogue items."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from recaudit import data, grounding
from recaudit.data import FileFormat, Source


def match(
    answers: Source, catalog: Source, aliases: "Source | None" = None, *, form: FileFormat | None = None
) -> pl.DataFrame:
    """The rows of `answers`, each with its `item_ids`, `mentions` and `status`."""
    rows = data.read_responses(answers)
    linked = _link(rows, catalog, aliases, form)
    given = pl.DataFrame([row for row, _ in rows], infer_schema_length=None, strict=False)
    return given.drop(linked.columns, strict=False).hstack(linked)


def match_rows(
    answers: Source, catalog: Source, aliases: "Source | None" = None, *, form: FileFormat | None = None
) -> Iterator[dict[str, Any]]:
    """`match`, a dictionary a row, so that fields of any shape come back exactly as they were."""
    rows = data.read_responses(answers)
    linked = _link(rows, catalog, aliases, form)
    return (row | found for (row, _), found in zip(rows, linked.iter_rows(named=True), strict=True))


def _link(
    rows: list[tuple[dict[str, Any], str]], catalog: Source, aliases: "Source | None", form: FileFormat | None
) -> pl.DataFrame:
    items = data.read_catalog(catalog, form or FileFormat())
    texts = pl.DataFrame(
        {
            "response": [response for _, response in rows],
            "finish": [str(row.get("finish") or row.get("finish_reason")) for row, _ in rows],
        },
        schema={"response": pl.String, "finish": pl.String},
    )
    known = None if aliases is None else data.read_aliases(aliases, items)
    return grounding.match(texts, items, known).select("item_ids", "mentions", "status")
