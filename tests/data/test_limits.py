"""Oversized files are refused in a process that has too little memory and time to read them."""

import gzip
import subprocess
import sys
import zipfile

import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from recaudit.data import read_catalog, read_interactions
from recaudit.errors import InputError

MILLION = 1_000_000
CAPPED = """
import os, resource, sys
os.environ.update(POLARS_MAX_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
resource.setrlimit(resource.RLIMIT_DATA, (768 << 20, 768 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
from recaudit.data import read_interactions
from recaudit.errors import InputError
try:
    read_interactions(sys.argv[1])
except InputError as error:
    print(error)
"""


def repeat(path, start, piece, times, end=b""):
    """Gzip's members can be joined, so a large file costs one piece's packing."""
    pack = gzip.compress if path.suffix == ".gz" else bytes
    with path.open("wb") as file:
        file.writelines([pack(start), *[pack(piece)] * times, pack(end)])


def many_rows(path):
    if path.suffix != ".parquet":
        start, row = (
            (b'{"user":1,"item":2}\n', b"{}\n") if ".jsonl" in path.name else (b"user,item\n", b"1\n")
        )
        return repeat(path, start, row * MILLION, 210)
    with parquet.ParquetWriter(path, pa.schema({"user": pa.null(), "item": pa.null()})) as writer:
        for _ in range(210):
            writer.write_table(pa.table({"user": pa.nulls(MILLION), "item": pa.nulls(MILLION)}))
    return None


def huge_cell(path):
    if path.suffix == ".parquet":
        return pl.DataFrame({"user": ["1"], "item": ["x" * 100 * MILLION]}).write_parquet(
            path, statistics=False
        )
    start, end = (b'{"user":1,"item":"', b'"}\n') if ".jsonl" in path.name else (b"user,item\n1,", b"\n")
    return repeat(path, start, b"x" * MILLION, 1000 if path.suffix == ".gz" else 100, end)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize(
    ("write", "name"),
    [
        *((many_rows, name) for name in ("a.csv", "a.csv.gz", "a.jsonl.gz", "a.parquet")),
        *((huge_cell, name) for name in ("a.csv", "a.csv.gz", "a.jsonl", "a.parquet")),
    ],
)
def test_a_limit_is_met_early_and_cheaply(tmp_path, write, name):
    write(path := tmp_path / name)
    done = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True, timeout=120)
    path.unlink()
    limit = "200,000,000 rows" if write is many_rows else "8 MiB"
    assert f"over the limit of {limit}" in done.stdout, done.stderr[-500:]


@pytest.mark.parametrize("write", ["write_csv", "write_json", "write_parquet"])
def test_a_long_cell_is_refused_among_short_ones_and_over_many_lines(tmp_path, write):
    frame = pl.DataFrame({"id": [1, 2, 3], "title": ["Up", "long line\n" * MILLION, "Big"]})
    getattr(frame, write)(tmp_path / "file")
    with pytest.raises(InputError, match="a cell of 'title' is over the limit"):
        read_catalog(tmp_path / "file")


def test_a_workbook_is_judged_by_its_unpacked_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        book.writestr("xl/worksheets/sheet1.xml", "")
        book.infolist()[0].file_size = 3 * 2**30
    with pytest.raises(InputError, match="over the limit of 2 GiB"):
        read_catalog(tmp_path / "a.xlsx")


def test_a_large_file_of_short_rows_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("recaudit.data.reading.text._UNPACKED_UNCHECKED", MILLION)
    repeat(tmp_path / "a.gz", b"user,item\r", b"1,2\r" * MILLION, 3, b"3,4")
    rows = read_interactions(tmp_path / "a.gz")
    assert (rows.height, rows.row(-1)) == (3 * MILLION + 1, ("3", "4"))
