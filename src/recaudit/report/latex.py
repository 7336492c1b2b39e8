"""Tables for papers."""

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
    rows = [" & ".join(map(_cell, row)) + r" \\" for row in table.rows(_MOST_ROWS)]
    alignment = "".join("r" if column.numeric else "l" for column in table.columns)
    part = f" The first {len(rows):,} of {table.frame.height:,} rows." * (len(rows) < table.frame.height)
    return "\n".join(
        [
            f"% {_escaped(table.title)}.{part} Needs the booktabs package.",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            " & ".join(_escaped(column.heading) for column in table.columns) + r" \\",
            r"\midrule",
            *rows,
            r"\bottomrule",
            "\\end{tabular}\n",
        ]
    )


def _cell(cell: Cell) -> str:
    if cell.tone == "repeat":
        return ""
    text = rf"\textbf{{{_escaped(cell.text)}}}" if cell.tone else _escaped(cell.text)
    return rf"{text} {{\scriptsize ({_escaped('; '.join(cell.details))})}}" if cell.details else text


def _escaped(text: str) -> str:
    return line(text).translate(_ESCAPES)
