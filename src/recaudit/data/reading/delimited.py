"""Delimited text to rows of text cells, and where a table starts among such rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from recaudit.data.reading.columns import TableKind
from recaudit.data.reading.limits import BLOCK, MAX_UNPACKED_BYTES
from recaudit.data.reading.text import Content
from recaudit.errors import InputError

OVERFLOW = "\0overflow"
"""The cells after the header's last, joined. Text in it means that the row's cells have shifted."""

HEAD_ROWS = 30
"""The header is looked for among this many rows."""

_MOST_SPARE_CELLS = 20_000  # a spreadsheet pads a row to at most 16,384
_UNIT = "\x1f"  # stands for MovieLens's `::`, since parsers take one character
_DELIMITERS = [_UNIT, "\t", ";", ",", "|"]
_VALUE = re.compile(r"-?\d[\d.,:/TZ +-]*")  # a number or a time


def named_header(rows: Sequence[Sequence[str]], kind: TableKind) -> int | None:
    """The first row with the most known column names, if there is one. Titles may stand above it."""
    best, most, widest = None, (0, 0), 0
    for at, row in enumerate(rows):
        known, width = len(kind.recognise(row)), sum(map(bool, row))
        # One known word makes a header only above the data, where no earlier row is as wide.
        if known >= (1 if width > widest and len(kind.required) == 1 else 2) and (known, width) > most:
            best, most = at, (known, width)
        widest = max(widest, width)
    return best


def locate(rows: Sequence[Sequence[str]], kind: TableKind, label: str) -> tuple[list[str], int]:
    """The column names, and how many of `rows` come before the data."""
    rows = [[cell.strip() for cell in row] for row in rows]
    if (at := named_header(rows, kind)) is not None:
        return list(rows[at]), at + 1
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError(f"{label} is empty: it needs a header and at least one row")
    usual = Counter(count for count in reversed(filled) if count).most_common(1)[0][0]
    at = next(at for at, count in enumerate(filled) if count >= min(usual, 2))
    first = list(rows[at])
    is_value = [bool(_VALUE.fullmatch(cell)) for cell in first]
    has_digit = [bool(re.search(r"\d", cell)) for cell in first]
    if any(is_value) or all(has_digit):
        for pattern, names in kind.headless:
            if re.fullmatch(pattern, "\t".join(first)):
                return list(names), at
    if has_digit[0] and any(is_value):
        return [""] * len(first), at
    return first, at + 1


def scan(content: Content, path: Path, kind: TableKind, label: str) -> tuple[pl.LazyFrame, list[str], int]:
    """The data rows, with an `OVERFLOW` column; the column names; and the first data row's line."""
    lines = [line for line in _head(content) if line]
    if sum("::" in line for line in lines) > len(lines) / 2 and not any("\t" in line for line in lines):
        content = content[:].replace(b"::", _UNIT.encode())
    if re.match(rb"[^\r\n]*\r[^\r\n]", content[:65536]):
        content = content[:].replace(b"\r", b"\n")
    delimiter = _delimiter(content, kind)
    quoted = delimiter != _UNIT and content.find(b'"') >= 0
    if quoted and not _is_well_quoted(content, delimiter):
        # Tab-separated exports, such as Last.fm's, quote nothing: their quotes belong to the titles.
        quoted = delimiter != "\t"
        if quoted:
            content = _requote(content, delimiter, label)
    quote = '"' if quoted else None
    rows = [next(csv.reader([line], delimiter=delimiter, quotechar=quote), []) for line in _head(content)]
    names, skipped = locate(rows, kind, label)
    spare = _width(content, delimiter, len(names) + 1, quoted=quoted) - len(names)
    if spare > _MOST_SPARE_CELLS:
        raise InputError(
            f"{label} has a row with {spare:,} more cells than the header: put quotes around cells that "
            "contain the separator"
        )
    extras = [OVERFLOW, *(f"{OVERFLOW}{at}" for at in range(1, spare))]
    frame = pl.scan_csv(
        content if isinstance(content, bytes) else path,
        has_header=False,
        separator=delimiter,
        quote_char=quote,
        skip_lines=skipped,
        schema=dict.fromkeys([*map(str, range(len(names))), *extras], pl.String),
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )
    if spare > 1:
        frame = frame.with_columns(pl.concat_str(extras, ignore_nulls=True)).drop(extras[1:])
    return frame, names, skipped + 1


def _width(content: Content, delimiter: str, least: int, *, quoted: bool) -> int:
    """The cells of the widest row, or `least`. Polars drops those that it has no column for, in silence."""
    if not _may_have_blanks(content, delimiter):  # so any extra text shows in the first extra cell
        return least
    mark = delimiter.encode()
    others = bytes(set(range(256)) - set(mark + (b'\n"' if quoted else b"\n")))
    width, unended, inside = least, b"", 0
    for at in range(0, len(content), BLOCK):
        pieces = content[at : at + BLOCK].translate(None, others).replace(b'""', b"").split(b'"')
        marks = unended + b"".join(pieces[inside::2])
        inside = (inside + len(pieces) - 1) % 2
        if mark * width in marks:
            width = max(map(len, marks.split(b"\n"))) + 1
        unended = marks[marks.rfind(b"\n") + 1 :]
    return width


def _may_have_blanks(content: Content, delimiter: str) -> bool:
    """Whether a delimiter is ever followed by another, a space or a quote."""
    for at in range(0, len(content), BLOCK // 8):
        codes = np.frombuffer(content[at : at + BLOCK // 8 + 1], np.int8)
        marks = codes == ord(delimiter)
        if (marks[:-1] & (marks[1:] | (codes[1:] <= ord('"')))).any():  # signed, so beyond ASCII counts too
            return True
    return False


def _head(content: Content) -> list[str]:
    text = content[: 2**20].decode("utf-8-sig", errors="ignore")
    return [line[:65536].rstrip("\r").replace("\r", " ") for line in text.split("\n", HEAD_ROWS)[:HEAD_ROWS]]


def _delimiter(content: Content, kind: TableKind) -> str:
    """Sniffed from the header where one is known, since cells may hold any character."""
    unquoted = re.sub(rb'(?<![^\t;,|\n])"(?:[^"]++|"")*+"(?![^\t;,|\r\n])', b"x", content[: 2**20])
    lines = _head(content)
    at = named_header([re.split(r"[\x1f\t;,|]", line) for line in lines], kind)
    sample = [lines[at]] if at is not None else [line for line in _head(unquoted) if line.strip()]
    sniffer = csv.Sniffer()
    sniffer.preferred = _DELIMITERS
    masked = re.sub(r'"[^"\n]*"|["\']', "x", "\n".join(sample))
    try:
        return sniffer.sniff(masked, "".join(_DELIMITERS)).delimiter
    except csv.Error:
        return max([",", *_DELIMITERS, " "], key=lambda mark: sum(mark in line for line in sample))


def _is_well_quoted(content: Content, delimiter: str) -> bool:
    """Whether every quote opens or closes a cell. Polars may join rows in silence where one does not."""
    edge = re.escape(delimiter.encode()) + rb"\r\n"
    cell = rb'(?:(?<![^%s])|(?<=\A\xef\xbb\xbf))"[^"]*+(?:""[^"]*+)*+"(?![^%s])' % (edge, edge)
    return re.fullmatch(rb'[^"]*+(?:%s[^"]*+)*+' % cell, content) is not None


def _requote(content: Content, delimiter: str, label: str) -> bytes:
    """Rewrite hand-typed quoting, such as `1, "Heat"` or `12" single`, in the standard way."""
    csv.field_size_limit(MAX_UNPACKED_BYTES - 1)  # its default would take a long answer for an open quote
    lines = io.StringIO(content[:].decode("utf-8-sig"), newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    out = io.StringIO()
    writer, line = csv.writer(out, delimiter=delimiter), 1
    try:
        for row in reader:
            writer.writerow(row)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f'{label}, line {line}: a quote opens a cell and does not close it: write a " inside a cell '
            'as "", with quotes around the cell'
        ) from None
    return out.getvalue().encode()
