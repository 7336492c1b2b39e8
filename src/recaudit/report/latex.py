"""Tables for papers."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from recaudit.report.blocks import Cell, Table
from recaudit.report.text import line

_MOST_ROWS = 2000
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's closing backslashes, a bare bracket or star would be read as their argument.
    | {character: f"{{{character}}}" for character in "[]*-"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "λ": r"$\lambda$",
        "\ufffd": "?",
    }
)


def tabular(table: Table) -> str:
    """A booktabs `tabular`, to `\\input` under a caption of one's own."""
    rows = [row for cells in table.rows(_MOST_ROWS) for row in _lines(cells)]
    alignment = "".join("r" if column.numeric else "l" for column in table.columns)
    part = (
        f" The first {_MOST_ROWS:,} of {table.frame.height:,} rows."
        if table.frame.height > _MOST_ROWS
        else ""
    )
    return "\n".join(
        [
            f"% {_escaped(table.title)}.{part} Needs the booktabs package.",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            _row(_escaped(column.heading) for column in table.columns),
            r"\midrule",
            *rows,
            r"\bottomrule",
            "\\end{tabular}\n",
        ]
    )


def _lines(cells: Sequence[Cell]) -> Iterator[str]:
    """Intervals have a row of their own, which keeps a table narrow and makes them easy to delete."""
    yield _row(map(_value, cells))
    for details in zip_longest(*(cell.details for cell in cells)):
        yield _row(rf"{{\scriptsize {_escaped(detail)}}}" if detail else "" for detail in details)


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _value(cell: Cell) -> str:
    if cell.tone == "repeat":
        return ""
    return rf"\textbf{{{_escaped(cell.text)}}}" if cell.tone else _escaped(cell.text)


def _escaped(text: str) -> str:
    return line(text).translate(_ESCAPES)
