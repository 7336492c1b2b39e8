"""The metrics and audits that a run has, with those that it names from outside the package."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from recaudit.audits import Audit
from recaudit.audits.builtin import AUDITS, with_built_in
from recaudit.errors import InputError
from recaudit.metrics import METRICS, Metric
from recaudit.metrics.evaluation import check_metrics
from recaudit.registry import Registry
from recaudit.settings import Settings, validated

_METRICS = Registry("metric", Metric, METRICS)


def further_metrics(references: Iterable[str | Metric], folder: Path) -> list[Metric]:
    found = (_METRICS.resolve(reference, folder) for reference in references)
    return check_metrics([metric for metric in found if metric not in METRICS.values()])


def all_audits(given: Mapping[Any, Any], folder: Path) -> list[tuple[Audit[Any], Settings | None]]:
    """Each with its settings. `given` maps an audit, or a reference to one, to settings of any kind."""
    named: dict[str, tuple[Audit[Any], Settings]] = {}
    for reference, settings in given.items():
        audit: Audit[Any] = AUDITS.resolve(reference, folder)
        if audit.name in named or AUDITS.built_in.get(audit.name) not in (None, audit):
            raise InputError(f"two audits are named {audit.name!r}: rename or remove one")
        if not isinstance(settings, Settings):
            settings = validated(audit.settings or Settings, settings, f"the audit {audit.name}")
        named[audit.name] = audit, settings
    further = [audit for audit, _ in named.values() if audit.name not in AUDITS.built_in]
    return [named.get(audit.name, (audit, None)) for audit in with_built_in(further)]
