"""The audits that come with recaudit, in the order of the report."""

from collections.abc import Iterable
from typing import Any

from recaudit.audits import (
    accounting,
    answers,
    attributes,
    catalogue,
    costs,
    counterfactual,
    experiment,
    groups,
    leakage,
    memorisation,
    method,
    plausibility,
    prompts,
    protection,
    remedies,
    retrieval,
    scores,
    stability,
    tradeoff,
)
from recaudit.audits.base import Audit
from recaudit.registry import Registry

_EVIDENCE = (
    experiment,
    plausibility,
    attributes,
    tradeoff,
    memorisation,
    scores,
    prompts,
    retrieval,
    catalogue,
    stability,
    groups,
    counterfactual,
    leakage,
    protection,
)
_CLOSING = (answers.AUDIT, answers.SAMPLES, costs.AUDIT, remedies.AUDIT, accounting.AUDIT, method.AUDIT)
OF_FREE_CHOICE = [
    one.AUDIT for one in (plausibility, tradeoff, scores, prompts, retrieval, catalogue, stability, remedies)
]
"""They weigh which items are recommended at all, which in an experiment is its design's doing."""


def with_built_in(further: Iterable[Audit[Any]] = ()) -> list[Audit[Any]]:
    """Every audit, with the `further` ones after the others that weigh the lists."""
    return [*(module.AUDIT for module in _EVIDENCE), *further, *_CLOSING]


AUDITS = Registry("audit", Audit, {audit.name: audit for audit in with_built_in()})
