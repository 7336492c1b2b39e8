"""An audit's results, as the files of a run's folder."""

import platform
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as parquet

from recaudit import data, report
from recaudit.data import Split
from recaudit.report import Audit
from recaudit.study.evidence import Evidence
from recaudit.study.folder import RunFolder
from recaudit.study.result import Result

RESULTS = ("report.html", "metrics.csv", "lists.parquet")
ANSWER_FILES = {
    "audit": "answers.jsonl",
    "counterfactual": "answers-counterfactual.jsonl",
    "candidates": "answers-candidates.jsonl",
}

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


def versions() -> dict[str, str]:
    found = {name: each.version for name in _PACKAGES for each in metadata.distributions(name=name)}
    return found | {"python": platform.python_version()}


def save(
    folder: RunFolder, audit: Audit, split: Split, evidence: Evidence, about: Mapping[str, Any]
) -> Result:
    evaluation, draft = audit.evaluation, folder.draft
    audits = (evaluation, audit.counterfactual, audit.groups, audit.leakage)
    table = pl.concat([part.metrics for part in audits if part is not None])
    tables = {
        "metrics": table,
        "summary": pl.DataFrame({"html": [report.summary_html(audit)]}),
        "users": evaluation.users.to_frame("user_id"),
        "raw_lists": evidence.lists,
        "statuses": evidence.statuses,
        "catalog": split.catalog,
        **{part: getattr(split, part).select("user_id", "item_id") for part in ("train", "valid", "test")},
    }
    for name, frame in tables.items():
        folder.write_table(name, frame)
    data.write_csv(table, draft / "metrics.csv")
    _write_lists(evaluation.iter_lists(), draft / "lists.parquet")
    for purpose, answers in evidence.answers.items():
        answers.write_ndjson(draft / ANSWER_FILES[purpose])
    if evidence.samples:
        report.write_samples(evidence.samples, draft / "evidence")
    if audit.mentions is not None:
        data.write_csv(audit.mentions, draft / "evidence" / "mentions.csv")
    report.write_report(audit, draft)
    return folder.publish(
        {
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "k": evaluation.k,
            "seed": evaluation.seed,
            "protocol": evaluation.protocol,
            "users": len(evaluation.users),
            "repeat_consumption": split.repeat_consumption,
            "systems": audit.kinds,
            "missing": [],
            "only_replayed": [],
            "untested": _untested(audit),
            "findings": report.findings(audit),
            "notes": [*audit.data.notes, *evaluation.notes],
            "statistics": dict(audit.data.statistics),
            "checksums": dict(audit.method.checksums),
            "versions": dict(audit.method.versions),
            **about,
        }
    )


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
