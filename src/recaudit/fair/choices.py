"""What each user has chosen to hide."""

import re
from collections.abc import Iterable

import polars as pl

from recaudit.data import Source
from recaudit.data.columns import USERS
from recaudit.data.reader import open_table
from recaudit.errors import InputError


def attribute_names(written: str | Iterable[str]) -> list[str]:
    """The names in `gender,age` or in a list, spelt as the data set's attributes are."""
    parts = re.split(r"[,;|]", written if isinstance(written, str) else ",".join(written))
    return list(dict.fromkeys("_".join(part.lower().split()) for part in parts if part.strip()))


def read_choices(source: Source, column: str, user_ids: pl.Series) -> dict[str, list[str]]:
    """The attributes that each user in `source` hides. Several rows of one user add up."""
    table = open_table(source, USERS, "choices")
    if column not in table.schema:
        raise InputError(
            f"{table.label} has no column {column!r}: name the one that lists what each user hides, "
            f"among {', '.join(table.schema)}"
        )
    hide = pl.col(column).list.join(",") if table.schema[column] == pl.List(pl.String) else table.text(column)
    rows = table.collect({"user_id": table.text(table.fields["user_id"]), "hide": hide}).drop_nulls("hide")
    # Skipping a misspelt id would leave that user unprotected without a word.
    strangers = rows.join(user_ids.to_frame("user_id"), "user_id", "anti")
    if strangers.height:
        raise InputError(
            f"{table.label} has {strangers.height:,} row(s) for users with no history, such as "
            f"{strangers['user_id'][0]!r}: correct or remove them"
        )
    cells = rows.group_by("user_id").agg(pl.col("hide").str.join(","))
    names = {cell: attribute_names(cell) for cell in cells["hide"].unique()}
    return {user: names[cell] for user, cell in cells.iter_rows()}
