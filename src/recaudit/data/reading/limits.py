"""How large an input may be, and checks that cost next to no memory."""

from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedIOBase

import numpy as np
import polars as pl

from recaudit.errors import InputError

MAX_FILE_BYTES = 16 * 2**30
MAX_UNPACKED_BYTES = 2 * 2**30
"""Gzipped, JSON and Excel files, and those that are not UTF-8, are held in memory whole."""
MAX_ROWS = 200_000_000
MAX_CELL_BYTES = 8 * 2**20
"""Also the limit for a line of text, which can be checked before it is parsed."""

BLOCK = 2**20


def blocks(stream: BufferedIOBase) -> Iterator[bytes]:
    """What is left of `stream`, a block at a time."""
    return iter(partial(stream.read, BLOCK), b"")


def check_unpacked(size: int, label: str) -> None:
    """Refuse what is too large to be held in memory whole."""
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{label} is over the limit of {MAX_UNPACKED_BYTES >> 30} GiB for a file that must be unpacked "
            "or converted: save it as Parquet, or as plain UTF-8 CSV"
        )


def check_rows(count: int, label: str) -> None:
    """Refuse a table of `count` rows, if that is too many."""
    if count > MAX_ROWS:
        raise InputError(f"{label} is over the limit of {MAX_ROWS:,} rows: use fewer users")


def check_cell(size: int, place: str) -> None:
    """Refuse a cell or a line of `size` bytes, if that is too many."""
    if size > MAX_CELL_BYTES:
        raise InputError(
            f"{place} is over the limit of {MAX_CELL_BYTES >> 20} MiB for a cell or a line: shorten or "
            "remove it"
        )


def check_cells(frame: pl.DataFrame, label: str) -> None:
    """Refuse a table with a text that is too long."""
    for column in frame:
        cells = column.explode() if column.dtype == pl.List(pl.String) else column
        if cells.dtype == pl.String:
            longest = cells.to_frame().lazy().select(pl.first().str.len_bytes().max())
            check_cell(longest.collect(engine="streaming").item() or 0, f"{label}: a cell of {column.name!r}")


def checked_lines(text: Iterable[bytes], label: str, *, any_length: bool, held: bool) -> Iterator[bytes]:
    """The blocks of `text`, up to one that takes it over a limit. `held` says that it will be in memory."""
    size = lines = unended = 0
    for block in text:
        end = b"\n" if b"\n" in block else b"\r"
        first, last = block.find(end), block.rfind(end)
        if not any_length:
            check_cell(unended + (first if first >= 0 else len(block)), f"{label}, line {lines + 1}")
        unended = len(block) - last - 1 + (unended if last < 0 else 0)
        lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(end)))
        size += len(block)
        check_rows(lines - 1, label)
        if held:
            check_unpacked(size, label)
        yield block


def check_parquet(source: "str | bytes", label: str, *, any_length: bool) -> None:
    """Refuse a Parquet file by its footer, before any of it is unpacked. Polars does not show its sizes."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        footer = parquet.read_metadata(pa.BufferReader(source) if isinstance(source, bytes) else source)
    except (pa.ArrowException, OSError):
        return  # polars then says what is wrong with it
    check_rows(footer.num_rows, label)
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    if sum(group.total_byte_size for group in groups) > MAX_FILE_BYTES:
        raise InputError(f"{label} unpacks to over the limit of {MAX_FILE_BYTES >> 30} GiB: use fewer users")
    for group in () if any_length else groups:
        for chunk in map(group.column, range(group.num_columns)):
            mean = chunk.total_uncompressed_size // max(chunk.num_values, 1)
            check_cell(mean, f"{label}: a cell of {chunk.path_in_schema!r}")
