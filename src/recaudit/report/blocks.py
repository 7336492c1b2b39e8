"""The parts that every page is built from. They hold plain text: only the template makes markup."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import polars as pl

from recaudit.report.text import line

Row = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    """A statement with no full stop, the figures behind it, and the key of the section that shows them.

    A `quiet` one, which says that nothing was found, gives way to others in the opening.
    """

    section: str
    text: str
    figures: str = ""
    quiet: bool = False

    def noting(self, remark: str | None) -> "Finding":
        """With `remark`, if there is one, after the figures."""
        return replace(self, figures="; ".join(filter(None, [self.figures, remark])).rstrip("."))

    @property
    def plain(self) -> str:
        return line(f"{self.text} ({self.figures})." if self.figures else f"{self.text}.")


@dataclass(frozen=True)
class Text:
    kind: ClassVar = "text"
    text: str
    style: Literal["", "heading", "note"] = ""


@dataclass(frozen=True)
class Facts:
    """Terms with their values. With a `title`, they are folded away under it."""

    kind: ClassVar = "facts"
    pairs: Sequence[tuple[str, object]]
    title: str = ""


@dataclass(frozen=True)
class Line:
    """One mention in an answer, and the title that it matched, if any."""

    text: str
    outcome: str
    title: str | None = None


@dataclass(frozen=True)
class Sample:
    """One answer, with the (role, content) messages that asked for it, where they are known."""

    system: str
    user_id: str
    response: str
    lines: Sequence[Line] = ()
    messages: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Exchange:
    kind: ClassVar = "exchange"
    sample: Sample
    folded: bool = True


@dataclass(frozen=True)
class Chart:
    """A Vega-Lite `spec`, exported as charts/`name`.svg."""

    kind: ClassVar = "chart"
    name: str
    title: str
    caption: str
    spec: dict[str, Any]


@dataclass(frozen=True)
class Cell:
    """`details`, such as an interval, stand in small type under `text`. `value` is what a column sorts by."""

    text: str
    details: tuple[str, ...] = ()
    value: float | None = None
    tone: Literal["", "best", "good", "bad", "repeat"] = ""


@dataclass(frozen=True)
class Column:
    heading: str
    cell: Callable[[Row], Cell]
    numeric: bool = True
    hint: str = ""


@dataclass(frozen=True)
class Table:
    """`frame` at full precision is tables/`name`.csv; its `columns` are the page's and the LaTeX table's.

    A table with no columns is only exported. A label in the first `spans` columns shows once for the run of
    rows that share it.
    """

    kind: ClassVar = "table"
    name: str
    title: str
    frame: pl.DataFrame
    columns: Sequence[Column] = ()
    caption: str = ""
    folded: bool = False
    spans: int = 0

    def rows(self, limit: int) -> Iterator[list[Cell]]:
        above: list[Cell] = []
        for row in self.frame.head(limit).iter_rows(named=True):
            cells = [column.cell(row) for column in self.columns]
            yield [
                replace(cell, tone="repeat") if i < self.spans and cells[: i + 1] == above[: i + 1] else cell
                for i, cell in enumerate(cells)
            ]
            above = cells


Block = Text | Facts | Exchange | Chart | Table


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """`headlines` open the page, and each of `findings` opens its own section."""

    kicker: str
    title: str
    subtitle: str
    headlines: Sequence[Finding]
    sections: Sequence[Section]
    findings: Sequence[Finding] = ()
    warnings: Sequence[str] = ()
