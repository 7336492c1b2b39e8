"""Writing into a run's folder, so that it is one run's, whole, or is marked as incomplete."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from recaudit import data, outputs, report
from recaudit.errors import InputError
from recaudit.report.page import COMPARISON, REPORT, page_files
from recaudit.runs.result import FORMAT, FORMAT_VERSION, MANIFEST, UNFINISHED, Result, read_manifest

JOURNAL = "journal.sqlite"
JUNIT, MARKDOWN = "check.xml", "check.md"

_UNFINISHED_TEXT = "The last run in this folder did not finish. Run the same command again.\n"
_DRAFT_FOLDER = re.compile(rf"{re.escape(outputs.DRAFT)}\w{{8}}")


@dataclass(frozen=True)
class RunFolder:
    """A folder that this process holds. New results are written under `draft`, and then published."""

    path: Path
    draft: Path
    inputs: list[object]
    was_unfinished: bool
    """Whether the run before this one died."""

    def is_resuming(self, system: str) -> bool:
        """Whether this run finishes an incomplete one, which began the work on `system`."""
        earlier = read_manifest(self.path) or {"missing": [], "systems": []}
        if earlier["missing"]:
            return system not in earlier["only_replayed"]
        return self.was_unfinished and system not in earlier["systems"]

    def write_table(self, name: str, table: pl.DataFrame) -> None:
        table.write_parquet(self.draft / "evidence" / f"{name}.parquet", compression="lz4")

    def write_figures(self, metrics: pl.DataFrame, effects: pl.DataFrame) -> None:
        for name, table in (("metrics", metrics), ("effects", effects)):
            self.write_table(name, table)
            data.write_csv(table, self.draft / f"{name}.csv")

    def publish(self, about: Mapping[str, Any]) -> Result:
        """Replace the earlier results with the draft, and a manifest of `about`."""
        files = sorted(file.relative_to(self.draft).as_posix() for file in self.draft.rglob("*.*"))
        manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, **about, "files": files}
        (self.draft / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        earlier = _earlier_results(self.path)
        targets = [self.path / name for name in files]
        outputs.guard(targets, earlier.__contains__, inputs=self.inputs)
        for file in earlier - {self.path / MANIFEST}:
            file.unlink()
        # The manifest goes first, so that whenever this dies it names every result that is there.
        for name in (MANIFEST, *files):
            (self.path / name).parent.mkdir(exist_ok=True)
            (self.draft / name).replace(self.path / name)
        return Result(self.path, manifest)


@contextmanager
def holding(
    folder: Path, inputs: Iterable[object], expected: Iterable[str], *, export: bool = False
) -> Iterator[RunFolder]:
    """Hold `folder`, marked so that older results can't pass a gate for a run that died.

    `expected` are the files that are sure to be written, for which a refusal need not wait for the results.
    """
    inputs, is_new, marker = list(inputs), not folder.exists(), folder / UNFINISHED
    if (there := read_manifest(folder)) and bool(there.get("exported")) != export:
        raise InputError(
            f"{folder} holds {'a run' if export else 'an export'}, which would be lost: choose another --out"
        )
    earlier = _earlier_results(folder)
    outputs.guard([marker], outputs.marked_by(_UNFINISHED_TEXT.strip()), inputs=inputs)
    targets = sorted(earlier | {folder / name for name in (MANIFEST, *expected)})
    outputs.guard(targets, earlier.__contains__, inputs=inputs)
    with outputs.locked(folder):
        was_marked = marker.exists()
        verdicts = {file: file.read_bytes() for file in earlier & {folder / JUNIT, folder / MARKDOWN}}
        for file in verdicts:
            file.unlink()
        marker.write_text(_UNFINISHED_TEXT)
        _remove_drafts(folder)
        try:
            with TemporaryDirectory(prefix=outputs.DRAFT, dir=folder) as name:
                draft = folder / Path(name).name
                (draft / "evidence").mkdir()
                yield RunFolder(folder, draft, inputs, was_marked)
        except InputError as error:
            if not was_marked and not outputs.is_disk_full(error):  # the earlier results stand
                marker.unlink()
                for file, verdict in verdicts.items():
                    file.write_bytes(verdict)
            if is_new and [file.name for file in folder.iterdir()] == [".lock"]:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        marker.unlink()


def _earlier_results(folder: Path) -> set[Path]:
    """The files of the run in `folder`, with the verdicts and the comparison that were drawn from it."""
    manifest = read_manifest(folder)
    if manifest is None:
        return set()
    found = {folder / name for name in (MANIFEST, *manifest["files"]) if _stays_inside(name)}
    for name, kicker in (REPORT, COMPARISON):
        found |= page_files(folder / name, kicker)
    verdicts = (folder / name for name in (JUNIT, MARKDOWN))
    found |= {file for file in verdicts if file.is_file() and report.is_gate_file(file)}
    return {file for file in found if file.is_file()}


def _stays_inside(name: str) -> bool:
    """A manifest can come from anywhere, and the files that it names are deleted."""
    return re.fullmatch(r"(?:(?:evidence|tables|charts)/)?[\w-]+\.\w+", name) is not None and name != JOURNAL


def _remove_drafts(folder: Path) -> None:
    """A killed run's draft holds its answers."""
    for draft in folder.iterdir():
        if _DRAFT_FOLDER.fullmatch(draft.name) and (draft / "evidence").is_dir():
            with suppress(OSError):
                shutil.rmtree(draft)
