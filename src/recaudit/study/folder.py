"""A run's folder: what it holds, how it is written, and how it is opened again."""

import json
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import pyarrow.parquet as parquet
from filelock import FileLock, Timeout

from recaudit import data, report
from recaudit.data import Split
from recaudit.errors import IncompleteError, InputError
from recaudit.report import Audit
from recaudit.study.evidence import Evidence

FORMAT_VERSION = 1
JOURNAL = "journal.sqlite"
ANSWER_FILES = {
    "audit": "answers.jsonl",
    "counterfactual": "answers-counterfactual.jsonl",
    "candidates": "answers-candidates.jsonl",
}

JUNIT, MARKDOWN = "check.xml", "check.md"

_MANIFEST = "manifest.json"
_UNFINISHED = "INCOMPLETE"
_OUTPUTS = ("report.html", "metrics.csv", "lists.parquet", *ANSWER_FILES.values(), _MANIFEST)
_PACKAGES = (
    "recaudit",
    "polars",
    "numpy",
    "scipy",
    "rapidfuzz",
    "torch",
    "transformers",
    "openai",
    "anthropic",
)


@dataclass(frozen=True)
class Result:
    """The results in a run's folder. Tables are read when they are first used."""

    folder: Path
    manifest: Mapping[str, Any]

    @property
    def report(self) -> Path:
        """The path of the report."""
        return self.folder / "report.html"

    @property
    def findings(self) -> list[str]:
        """The sentences that open the report."""
        return list(self.manifest["findings"])

    @property
    def audited(self) -> list[str]:
        """The systems, without the baselines and controls that they are set beside."""
        return [
            name for name, kind in self.manifest["systems"].items() if kind not in ("baseline", "control")
        ]

    @property
    def missing(self) -> list[str]:
        """What the run lacks. Empty when it is complete."""
        if is_unfinished(self.folder):
            return ["the last run in this folder did not finish"]
        return list(self.manifest["missing"])

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """The metric table: `system`, `metric`, `value`, `low`, `high`, `best` and `run_sd`."""
        return self.table("metrics")

    @cached_property
    def lists(self) -> pl.DataFrame:
        """The lists that were scored: `system`, `run`, `user_id`, `rank` and `item_id`."""
        return pl.read_parquet(self.folder / "lists.parquet", glob=False)

    def table(self, name: str) -> pl.DataFrame:
        """One of the tables under `evidence/`."""
        path = self.folder / "evidence" / f"{name}.parquet"
        try:
            return pl.read_parquet(path, glob=False)
        except (OSError, pl.exceptions.PolarsError):
            raise InputError(f"{path} is missing or damaged: copy the whole folder, or run again") from None

    def split(self) -> Split:
        """The catalogue and the user-item pairs that the run was scored on."""
        catalog, train, valid, test = (self.table(name) for name in ("catalog", "train", "valid", "test"))
        return Split(catalog, train, valid, test, repeat_consumption=self.manifest["repeat_consumption"])

    def _repr_html_(self) -> str:
        return self.table("summary").item()  # type: ignore[no-any-return]


def open_run(folder: str | Path) -> Result:
    """The results that `recaudit run` or `recaudit score` left in `folder`."""
    path = Path(folder) / _MANIFEST
    manifest = _manifest(path)
    if manifest is None:
        if is_unfinished(Path(folder)):
            raise IncompleteError(f"the run in {folder} did not finish: run it again")
        raise InputError(f"{path} is missing or damaged: name a folder that recaudit run or score wrote")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} is from a newer recaudit (format {manifest['format_version']}): upgrade recaudit"
        )
    return Result(Path(folder), manifest)


def is_unfinished(folder: Path) -> bool:
    return (folder / _UNFINISHED).exists()


def _manifest(path: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == "recaudit run" else None


def protect(folder: Path, inputs: Iterable[object]) -> None:
    """Refuse a `folder` where the results would replace an input, or a file that recaudit did not write."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: give --out a folder")
    present = [folder / name for name in _OUTPUTS if (folder / name).exists()]
    present += sorted((folder / "evidence").glob("*.parquet"))
    spare(inputs, present, "--out")
    if _manifest(folder / _MANIFEST):
        open_run(folder)
    elif present and not is_unfinished(folder):
        raise InputError(
            f"{present[0]} is not from an earlier run, and would be replaced: choose another --out"
        )


def spare(inputs: Iterable[object], outputs: Sequence[Path], option: str) -> None:
    """Refuse to write `outputs` over any of `inputs`."""
    present = [output for output in outputs if output.exists()]
    for source in inputs:
        file = Path(source).expanduser() if isinstance(source, str | Path) else None
        if file and file.exists() and any(map(file.samefile, present)):
            raise InputError(
                f"{source} is an input, and the results would replace it: choose another {option}"
            )


@contextmanager
def unfinished(folder: Path) -> Iterator[None]:
    """Hold `folder`, and mark it so that older results can't pass a gate for a run that died."""
    marker = folder / _UNFINISHED
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another run: wait, or choose another --out") from None
    with held:
        marked = marker.exists()
        marker.write_text("The last run in this folder did not finish. Run the same command again.\n")
        try:
            yield
        except InputError:
            if not marked:
                marker.unlink()
            raise
        marker.unlink()


def versions() -> dict[str, str]:
    found = {name: each.version for name in _PACKAGES for each in metadata.distributions(name=name)}
    return found | {"python": platform.python_version()}


def save(folder: Path, audit: Audit, split: Split, evidence: Evidence, about: Mapping[str, Any]) -> Result:
    """Write the results. Everything is made first, so that a failure leaves earlier results as they were."""
    evaluation = audit.evaluation
    audits = (evaluation, audit.counterfactual, audit.groups, audit.leakage)
    table = pl.concat([part.metrics for part in audits if part is not None])
    manifest = {
        "format": "recaudit run",
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "k": evaluation.k,
        "seed": evaluation.seed,
        "protocol": evaluation.protocol,
        "users": len(evaluation.users),
        "repeat_consumption": split.repeat_consumption,
        "systems": audit.kinds,
        "missing": list(audit.missing),
        "untested": _untested(audit),
        "findings": report.findings(audit),
        "notes": [*audit.data.notes, *evaluation.notes],
        "statistics": dict(audit.data.statistics),
        "checksums": dict(audit.method.checksums),
        "versions": dict(audit.method.versions),
        **about,
    }
    tables = {
        "metrics": table,
        "summary": pl.DataFrame({"html": [report.summary_html(audit)]}),
        "users": evaluation.users.to_frame("user_id"),
        "raw_lists": evidence.lists,
        "statuses": evidence.statuses,
        "catalog": split.catalog,
        **{part: getattr(split, part).select("user_id", "item_id") for part in ("train", "valid", "test")},
    }
    with TemporaryDirectory(prefix=".draft-", dir=folder) as name:
        draft = Path(name)
        (draft / "evidence").mkdir()
        for key, frame in tables.items():
            frame.write_parquet(draft / "evidence" / f"{key}.parquet", compression="lz4")
        data.write_csv(table, draft / "metrics.csv")
        _write_lists(evaluation.iter_lists(), draft / "lists.parquet")
        for purpose, answers in evidence.answers.items():
            answers.write_ndjson(draft / ANSWER_FILES[purpose])
        (draft / _MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        report.write_report(audit, folder)
        if _manifest(folder / _MANIFEST):  # verdicts on the results that these replace
            for stale in (JUNIT, MARKDOWN, "compare.html"):
                (folder / stale).unlink(missing_ok=True)
        _publish(draft, folder)
    return Result(folder, manifest)


def _untested(audit: Audit) -> list[list[str]]:
    """The (system, metric) of each gap that is 0 only because the model gave no usable lists."""
    if audit.counterfactual is None:
        return []
    rows = audit.counterfactual.verdicts.filter(verdict="untested").select("system", "attribute").rows()
    return [[system, f"counterfactual_gap:{attribute}"] for system, attribute in rows]


def _write_lists(frames: Iterator[pl.DataFrame], path: Path) -> None:
    """A system at a time: with a million users, all at once would double the memory."""
    with parquet.ParquetWriter(path, data.LISTS.to_frame().to_arrow().schema) as file:
        for frame in frames:
            file.write_table(frame.to_arrow())


def _publish(draft: Path, folder: Path) -> None:
    (folder / "evidence").mkdir(exist_ok=True)
    for file in (draft / "evidence").iterdir():
        file.replace(folder / "evidence" / file.name)
    for name in _OUTPUTS[1:]:
        if (draft / name).exists():
            (draft / name).replace(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
