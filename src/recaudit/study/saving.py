"""What a job came to, as the files of a run's folder."""

import platform
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from recaudit import data
from recaudit.audits import assemble
from recaudit.audits.builtin import AUDITS
from recaudit.audits.plausibility import doubts
from recaudit.audits.results import DataSummary, Method
from recaudit.metrics import METRICS, Evaluation
from recaudit.metrics.schemas import metric_table
from recaudit.metrics.stored import score_table
from recaudit.recommenders import System
from recaudit.recommenders.base import AUDIT, CANDIDATES
from recaudit.recommenders.transcript import Transcript
from recaudit.report import write_samples
from recaudit.runs.folder import RunFolder
from recaudit.runs.result import Result
from recaudit.study.pipeline import Gathered, Job

RESULTS = ("report.html", "metrics.csv", "effects.csv", "lists.parquet")
ANSWERS = "answers.jsonl"

_MOST_REPLAYED = 0.8
"""Past this share of old answers, the new ones could be from a broken model and barely show."""
_PACKAGES = "recaudit polars numpy scipy rapidfuzz torch transformers openai anthropic"


def save(
    folder: RunFolder, job: Job, found: Gathered, settings: Mapping[str, object], about: Mapping[str, Any]
) -> Result:
    """`settings` are for the report's method, and `about` for the manifest."""
    evaluation, split, transcript = found.evaluation, job.requests.split, job.transcript
    assert evaluation is not None and split is not None
    versions = {
        name: each.version for name in _PACKAGES.split() for each in metadata.distributions(name=name)
    }
    method = Method(settings, versions | {"python": platform.python_version()}, data.fingerprint(split))
    summary = DataSummary(split.name, data.statistics(split), [*split.notes, *transcript.notes])
    report = assemble.Report(
        evaluation,
        found.systems,
        summary,
        missing=found.unscored,
        method=method,
        audits=[audit for audit, _ in job.audits],
        **found.measurements,
    )
    further = {name: metric for name, metric in evaluation.definitions.items() if name not in METRICS}
    measured = [row for rows in report.measured.values() for row in rows]
    audited = metric_table((system, metric.name, estimate) for system, metric, estimate in measured)
    folder.write_figures(pl.concat([evaluation.metrics, audited]), report.effects)
    tables = {
        "summary": pl.DataFrame({"html": [assemble.summary_html(report)]}),
        "users": evaluation.users.to_frame(),
        "raw_lists": found.lists.rename({"request_id": job.requests.key}),
        "statuses": found.statuses.rename({"request_id": job.requests.key}),
        "scores": score_table(
            (system, name, one) for name in further for system, one in evaluation.estimates[name].items()
        ),
        "catalog": split.catalog,
        **{part: getattr(split, part).select("user_id", "item_id") for part in ("train", "valid", "test")},
    }
    for name, table in tables.items():
        folder.write_table(name, table)
    _write_lists(folder, evaluation)
    _write_transcript(folder, transcript, found.measurements.get("mentions"))
    assemble.write_report(report, folder.draft)

    further |= {metric.name: metric for _, metric, _ in measured}
    caveats = {system.name: doubts.caveat(report, [system.name]) for system in found.systems}
    manifest = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "k": evaluation.k,
        "seed": evaluation.seed,
        "protocol": evaluation.protocol,
        "filtered": job.filtered,
        "users": evaluation.context.clusters.count,
        "repeat_consumption": split.repeat_consumption,
        "systems": report.kinds,
        "metrics": [metric.stored() for metric in further.values()],
        "audits": _audits(job, found, report),
        "missing": [*transcript.failures, *found.unscored] if found.unscored else [],
        "only_replayed": [one.name for one in found.systems if _only_replayed(one, transcript, folder)],
        "caveats": {name: caveat for name, caveat in caveats.items() if caveat},
        "findings": assemble.findings(report),
        "notes": [*summary.notes, *evaluation.notes],
        "statistics": summary.statistics,
        "checksums": method.checksums,
        "versions": method.versions,
    }
    return folder.publish(manifest | dict(about))


def _audits(job: Job, found: Gathered, report: assemble.Report) -> dict[str, dict[str, Any]]:
    """What a gate needs to know of each audit: its metrics, the systems it covers, and its settings."""
    return {
        audit.name: {
            "metrics": list(
                dict.fromkeys(metric.name for _, metric, _ in report.measured.get(audit.name, ()))
            ),
            "covers": [] if audit.of_some else list(found.asked.get(audit.name) or report.kinds),
            # A built-in audit's settings choose its metrics, but do not change what each means.
            "settings": settings.model_dump(mode="json")
            if settings and audit.name not in AUDITS.built_in
            else None,
        }
        for audit, settings in job.enabled
    }


def _only_replayed(system: System, transcript: Transcript, folder: RunFolder) -> bool:
    """Whether the system could have changed since it gave its answers, and this run would not show it."""
    shares = {
        purpose: share
        for (name, purpose), share in transcript.replayed.items()
        if name == (system.base or system.name)
    }
    longer = shares.pop(CANDIDATES, None)
    share = longer if system.base and longer is not None else max(shares.values(), default=0)
    return share > _MOST_REPLAYED and not (transcript.fetched and folder.is_resuming(system.name))


def _write_lists(folder: RunFolder, evaluation: Evaluation) -> None:
    """A part at a time: with a million users, all at once would double the memory."""

    def parts(*_: object) -> Iterator[pl.DataFrame]:
        return evaluation.iter_lists()

    register_io_source(parts, schema=next(parts()).schema).sink_parquet(
        folder.draft / "lists.parquet", compression="snappy"
    )


def _write_transcript(folder: RunFolder, transcript: Transcript, mentions: pl.DataFrame | None) -> None:
    for purpose, tables in transcript.answers.items():
        name = ANSWERS if purpose == AUDIT else f"answers-{purpose}.jsonl"
        pl.concat(tables, how="diagonal").write_ndjson(folder.draft / name)
    if transcript.samples:
        write_samples(transcript.samples, folder.draft / "evidence")
    if mentions is not None:
        data.write_csv(mentions, folder.draft / "evidence" / "mentions.csv")
