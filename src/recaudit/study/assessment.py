"""The part of an audit that every source of lists shares."""

from collections.abc import Mapping

import polars as pl

from recaudit import data, grounding, metrics
from recaudit.data import Split
from recaudit.metrics import Protocol
from recaudit.progress import Progress
from recaudit.report import Audit, DataSummary, Method
from recaudit.study.evidence import Evidence
from recaudit.study.saving import versions


def assess(
    evidence: Evidence,
    split: Split,
    users: pl.Series | None,
    *,
    k: int,
    seed: int,
    protocol: Protocol = "standard",
    filtered: bool,
    settings: Mapping[str, object],
    progress: Progress,
) -> Audit:
    """Every metric of every system, fairness between groups of users, and what the lists reveal."""
    checksums = data.fingerprint(split)
    split = _without_personal_columns(split)
    evaluation = metrics.evaluate(
        evidence.lists,
        split,
        users=users,
        k=k,
        protocol=protocol,
        statuses=evidence.statuses,
        as_shown=() if filtered else [system.name for system in evidence.systems if system.kind == "llm"],
        seed=seed,
        progress=progress,
    )
    has_attributes = split.users.width > 1
    return Audit(
        evaluation,
        systems=evidence.systems,
        data=DataSummary(split.name, data.statistics(split), [*split.notes, *evidence.notes]),
        mentions=grounding.review(pl.concat(evidence.mentions), split.catalog) if evidence.mentions else None,
        groups=metrics.group_fairness(evaluation),
        leakage=metrics.list_leakage(evaluation, progress=progress) if has_attributes else None,
        method=Method(settings, versions(), checksums),
    )


def _without_personal_columns(split: Split) -> Split:
    """Names and addresses make no groups, and the report, which lists groups, would publish them."""
    columns = [column.drop_nulls() for column in split.users.drop("user_id")]
    personal = [column.name for column in columns if column.n_unique() > max(len(column) / 2, 2)]
    if not personal:
        return split
    note = f"user column(s) with values that few users share are not audited: {', '.join(personal)}"
    return split.keeping({}, users=split.users.drop(personal), notes=(*split.notes, note))
