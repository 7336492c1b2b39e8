"""A log's nested objects as columns with dotted headers, and its saved completions as text."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl

from recaudit.data.reading import chats
from recaudit.data.reading.columns import TableKind
from recaudit.data.reading.records import Record, parsed, text_column, text_columns

_DEPTH = 5
_MOST_KEYS = 100
"""An object with more, over all rows, maps ids to values: it is one cell."""
_ROWS = 10_000


class _KeepWhole(Exception):
    """The object under this header turns out to be one value."""


def flat_columns(records: Callable[[], Iterable[Record]], kind: TableKind) -> dict[str, pl.Series]:
    """Columns of text, with one for each value in an object. `records` may be asked for them again."""
    whole: set[str] = set()
    while True:
        keys: defaultdict[str, set[str]] = defaultdict(set)
        try:
            columns = text_columns(_flat(record, "", whole, keys, kind) for record in records())
        except _KeepWhole as found:
            whole.add(found.args[0])
            continue
        # An answer that is an object in some rows only would be taken for empty in those.
        header = kind.recognise(list(columns)).get("response")
        if header and header in keys and columns[header].replace("", None).count():
            whole.add(header)
            continue
        return {name: cells for name, cells in columns.items() if name not in keys or cells.count()}


def _flat(
    record: Record, prefix: str, whole: set[str], keys: defaultdict[str, set[str]], kind: TableKind
) -> Record:
    if not prefix and dict not in map(type, record.values()):
        return record
    flat = {}
    for key, value in record.items():
        header = prefix + key
        if type(value) is not dict or header in whole or _is_one_cell(header, value, kind):
            flat[header] = value
            continue
        keys[header].update(value)
        if len(keys[header]) > _MOST_KEYS:
            raise _KeepWhole(header)
        flat.update(_flat(value, header + ".", whole, keys, kind))
    return flat


def _is_one_cell(header: str, value: Any, kind: TableKind) -> bool:
    if header.count(".") >= _DEPTH:
        return True
    if chats.reply(value) is None:
        return False
    return not any(name.startswith(f"{header}.") for name in kind.fields.get("response", ()))


def opened(frame: pl.LazyFrame, kind: TableKind, sample: int) -> pl.LazyFrame:
    """`frame` with structs, and columns whose first `sample` cells hold JSON objects, as dotted columns."""
    head = frame.head(sample).collect()
    structs = [
        cells.name
        for cells in head
        if cells.dtype == pl.Struct and not _is_one_cell(cells.name, _first(cells), kind)
    ]
    if structs:
        return opened(frame.unnest(structs, separator="."), kind, sample)
    fields = kind.recognise(head.columns)
    for cells in head.select(pl.selectors.string()):
        is_answer = cells.name in (fields.get("response"), fields.get("items"), fields.get("item_id"))
        if not is_answer and cells.replace("", None).str.starts_with("{").mean() == 1:
            frame = _with_objects_opened(frame.collect(), cells.name, kind).lazy()
    return frame


def _with_objects_opened(frame: pl.DataFrame, header: str, kind: TableKind) -> pl.DataFrame:
    columns = flat_columns(lambda: ({header: parsed(cell)} for cell in _values(frame[header])), kind)
    at = frame.get_column_index(header)
    inner = [cells.alias(name) for name, cells in columns.items()]
    return pl.DataFrame([*frame[:, :at], *inner, *frame[:, at + 1 :]])


def reply_header(frame: pl.LazyFrame, header: str | None, sample: int) -> str | None:
    """`header` if it has saved completions; or with none given, the one column that starts with them."""
    head = frame.head(sample).collect()
    if header is None or head[header].dtype != pl.String:
        columns = head if header is None else [head[header]]
        found = [cells.name for cells in columns if chats.reply(parsed(_first(cells)))]
        return found[0] if len(found) == 1 else None
    cells = frame.select(header).filter(pl.col(header).str.contains(chats.MAY_BE_REPLY)).head(sample)
    return header if any(chats.reply(parsed(cell)) for cell in cells.collect().to_series()) else None


def replies(cells: pl.Series) -> pl.DataFrame:
    """`text`, `finish` and `calls_tool` of each cell. One that is no saved completion is its own text."""
    parts = []
    for at in range(0, len(cells), _ROWS):
        read = [chats.reply(parsed(cell)) or (cell, None, False) for cell in cells[at : at + _ROWS].to_list()]
        texts, finishes, calls = zip(*read, strict=True)
        parts.append(
            pl.DataFrame({"text": text_column(texts), "finish": text_column(finishes), "calls_tool": calls})
        )
    return pl.concat(parts)


def _values(cells: pl.Series) -> Iterator[Any]:
    for at in range(0, len(cells), _ROWS):
        yield from cells[at : at + _ROWS].to_list()


def _first(cells: pl.Series) -> Any:
    return next(iter(cells.drop_nulls().head(1).to_list()), None)
