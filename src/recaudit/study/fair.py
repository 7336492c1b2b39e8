"""The fair recommender's ends: its data going in, and its lists and report coming out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from recaudit import fair, report
from recaudit.data import DataConfig, Dataset, load_dataset, write_csv
from recaudit.errors import InputError
from recaudit.progress import Progress, silent
from recaudit.study.studyfile import validated


def read_data(settings: Mapping[str, Any]) -> Dataset:
    """The data set that the keys of a study's `[data]` section describe. None counts as not given."""
    given = {key: value for key, value in settings.items() if value is not None}
    if not given.keys() & {"name", "interactions"}:
        raise InputError("no data to train on: give --data NAME, or --catalog, --interactions and --users")
    return load_dataset(validated(DataConfig, given, "the data"))


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write `table` in one step, as CSV if the name says so and otherwise as Parquet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".csv":
        write_csv(table, path)
        return
    draft = path.with_name(f"{path.name}.part")
    try:
        table.write_parquet(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_report(
    model: str | Path, out: str | Path | None = None, *, brief: bool = False, progress: Progress = silent
) -> tuple[list[str], Path]:
    """Assess `model`, and return the findings and the page, which is in `out` or else in `model/report`."""
    protection = report.Protection(**vars(fair.assess(model, brief=brief, progress=progress)))
    page = report.write_protection(protection, Path(out or Path(model, "report")))
    return report.protection_findings(protection), page
