"""JSON Lines, or a JSON array, to objects one at a time; and objects to a table of text."""

import ast
import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any
from warnings import catch_warnings

import polars as pl

from recaudit.data.reading import limits
from recaudit.data.reading.text import Content
from recaudit.errors import InputError

Record = dict[str, Any]

_DECODER = json.JSONDecoder(strict=False)
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str)
_GAP = re.compile(r"[\s,\ufeff]*")
_BATCH = 500


def read_records(content: Content, label: str) -> Iterator[Record]:
    """The objects in `content`, of which a block is held at a time, or one object if that is larger."""
    decode = codecs.getincrementaldecoder("utf-8")().decode
    text, at, read, first_line, in_array = "", 0, 0, 1, False
    while True:
        at = _GAP.match(text, at).end()  # type: ignore[union-attr]
        mark = text[at : at + 1]
        if mark == "{":
            try:
                record, at = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                end = text.find("\n", at) + 1 or (len(text) if read >= len(content) else 0)
                if end and isinstance(printed := literal(text[at:end]), dict):  # as Amazon's older data are
                    yield {str(key): value for key, value in printed.items()}
                    at = end
                    continue
                if end and not _may_be_cut(error):
                    break
            else:
                yield record
                continue
        elif mark == ("]" if in_array else "["):
            at, in_array = at + 1, not in_array
            continue
        elif mark:
            break
        if read >= len(content):
            if mark or in_array:
                break
            return
        limits.check_unpacked(len(text) - at, label)
        size = max(limits.BLOCK, 3 * (len(text) - at))
        first_line += text.count("\n", 0, at)
        text, at, read = text[at:] + decode(content[read : read + size]), 0, read + size
    line = first_line + text.count("\n", 0, min(at, len(text.rstrip())))
    raise InputError(f"{label}, line {line} is not a whole JSON object: repair or remove the line")


def _may_be_cut(error: Exception) -> bool:
    """Whether more text could mend what failed to parse. No token but a string is longer than 16."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or error.pos > len(error.doc) - 16
    )


def parsed(value: Any) -> Any:
    """The object or array that a text holds, or else the value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return _DECODER.decode(value)
        except (ValueError, RecursionError):
            pass
    return value


def literal(value: Any) -> Any:
    """As `parsed`, but a list or a dictionary may also be written as Python prints it."""
    if isinstance(value := parsed(value), str) and value[:1] in ("{", "["):
        with (
            suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError),
            catch_warnings(action="ignore"),
        ):
            return ast.literal_eval(value)
    return value


def unwrapped(records: Iterable[Record]) -> Iterator[Record]:
    """Records with their objects' keys as their own, and one for each row of `{"products": [...]}`."""
    for record in records:
        inner = {key: v for cell in record.values() if isinstance(cell, dict) for key, v in cell.items()}
        cells = inner | {key: cell for key, cell in record.items() if not isinstance(cell, dict)}
        lists = [
            key for key, cell in cells.items() if isinstance(cell, list) and {*map(type, cell)} == {dict}
        ]
        rows = cells.pop(lists[0]) if len(lists) == 1 else [{}]
        yield from (cells | row for row in rows)


def by_user(records: Iterable[Record]) -> Iterator[Record]:
    """A record for each list of `{"ann": [...], "bob": [...]}`. If any value is no list, there are none."""
    pairs = [pair for record in records for pair in record.items()]
    if all(isinstance(items, list | dict) for _, items in pairs):
        yield from ({"user_id": user, "items": items} for user, items in pairs)


def as_text(value: Any) -> str | None:
    """Text as it is, and any other value as JSON, so that 7 and "7" are one id."""
    if value is None or value != value:
        return None
    if type(value) is int:
        return str(value)
    return value if isinstance(value, str) else _ENCODER.encode(value)


def text_column(texts: Sequence[str | None]) -> pl.Series:
    try:
        return pl.Series(texts, dtype=pl.String)
    except UnicodeEncodeError:  # half an emoji
        return pl.Series([text and text.encode(errors="replace").decode() for text in texts], dtype=pl.String)


def text_columns(records: Iterable[Record]) -> dict[str, pl.Series]:
    """A column of text for each name in the records, in the order in which the names first come."""
    columns: dict[str, pl.Series] = {}
    # Arrays that outlive their record keep the garbage collector busy, so each becomes text at once.
    rest = ({name: v if type(v) is str else as_text(v) for name, v in record.items()} for record in records)
    height = 0
    while batch := list(islice(rest, _BATCH)):
        for name in dict.fromkeys(chain(columns, *batch)):
            if name not in columns:
                columns[name] = pl.Series(dtype=pl.String).extend_constant(None, height)
            columns[name].append(text_column([record.get(name) for record in batch]))
        height += len(batch)
    return {name: column.rechunk() for name, column in columns.items()}
