"""Rows of a sheet that are no data, such as the totals under it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

_TOTAL = re.compile(
    r"(?i)((grand |sub)?total(s|e)?|summ?e?|gesamt(ergebnis)?|totaal|итого|合[计計]):?|\(\d+ rows.*\)"
)
_AMOUNT = re.compile(r"\W*\d[\d.,'\s]*\W*")


class Rows(NamedTuple):
    """Rows of text cells, in columns that have no names yet."""

    frame: pl.LazyFrame
    names: list[str]
    first_line: int
    last: list[str]
    """The cells of the last row, known without reading the others."""


def without_footer(rows: Rows) -> tuple[pl.LazyFrame, int]:
    """The rows less a last one of totals or a Markdown fence, and how many of totals there were."""
    label, *others = [cell.strip() for cell in rows.last if cell.strip()] or [""]
    is_total = bool(len(rows.names) > 1 and _TOTAL.fullmatch(label) and all(map(_AMOUNT.fullmatch, others)))
    if is_total or label == "```":
        return rows.frame.filter(~is_row(rows.last[: len(rows.names)])), int(is_total)
    return rows.frame, 0


def is_row(cells: Sequence[str]) -> pl.Expr:
    return pl.all_horizontal(
        pl.nth(at).fill_null("").str.strip_chars() == cell.strip() for at, cell in enumerate(cells)
    )
