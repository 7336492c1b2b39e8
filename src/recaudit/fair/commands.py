"""What the `recaudit fair` commands read and write, and the guards against replacing other files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from recaudit import fair, outputs
from recaudit.data import LISTS, DataConfig, Dataset, load_dataset, write_csv
from recaudit.errors import InputError
from recaudit.fair import results
from recaudit.fair.model import files
from recaudit.fair.page import guard_protection, protection_findings, write_protection
from recaudit.progress import Progress, silent
from recaudit.settings import validated

_FIRST_COLUMNS = 12
"""A table from an earlier release has at least these of its schema's columns."""
_SERVED = pl.col("system").str.contains(r"^up5(\+|$)").all()
# The report has tables with the same columns, but none with both an attack and one of the paper's probes.
_PROBED = (pl.col("surface") == results.LISTS).any() & ~pl.col("surface").is_in(results.SURFACES).all()


def read_data(settings: Mapping[str, Any]) -> Dataset:
    """The data set that the keys of a study's `[data]` section describe. None counts as not given."""
    given = {key: value for key, value in settings.items() if value is not None}
    if not given.keys() & {"name", "interactions"}:
        raise InputError("no data to train on: give --data NAME, or --catalog, --interactions and --users")
    return load_dataset(validated(DataConfig, given, "the data"))


def write_probe(model: Path, out: Path, attributes: str, progress: Progress = silent) -> pl.DataFrame:
    """The table of `fair.probe`, which is also written to `out`."""
    _guard(out, model, results.LEAKAGE, _PROBED)
    return _write(fair.probe(model, attributes, progress), out)


def write_lists(model: Path, out: Path, hide: Iterable[str], **options: Any) -> pl.DataFrame:
    """The lists of `fair.recommend`, which are also written to `out`."""
    _guard(out, model, LISTS, _SERVED, [options.get(name) for name in ("choices", "histories", "candidates")])
    return _write(fair.recommend(model, hide, **options), out)


def write_report(
    model: str | Path,
    out: str | Path | None = None,
    *,
    brief: bool = False,
    k: int = 10,
    progress: Progress = silent,
) -> tuple[list[str], Path]:
    """Assess `model`, and return the findings and the page, which is in `out` or else in `model/report`."""
    folder = Path(out or Path(model, "report"))
    guard_protection(folder)
    assessment = fair.assess(model, brief=brief, k=k, progress=progress)
    return protection_findings(assessment), write_protection(assessment, folder)


def _guard(out: Path, model: Path, schema: pl.Schema, test: pl.Expr, inputs: Iterable[object] = ()) -> None:
    """Refuse `out` unless it is new, or an earlier table with this `schema` for which `test` holds."""

    def is_ours(path: Path) -> bool:
        try:
            if _is_csv(path):
                table = pl.scan_csv(path, infer_schema=False, glob=False)
            else:
                table = pl.scan_parquet(path, glob=False)
            names = table.collect_schema().names()
            expected = schema.names()[: max(len(names), _FIRST_COLUMNS)]
            return names == expected and table.select(test).collect().item()
        except pl.exceptions.PolarsError:
            return False

    if out.resolve() in files.paths(model.resolve()):
        raise InputError(f"{out} is the place of one of the model's own files: choose another --out")
    outputs.guard([out], is_ours, inputs=inputs)


def _write(table: pl.DataFrame, path: Path) -> pl.DataFrame:
    if _is_csv(path):
        write_csv(table, path)
    else:
        with outputs.replacing(path) as draft:
            table.write_parquet(draft)
    return table


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"
