"""Lists to numbers, intervals and tests."""

from recaudit.metrics.registry import ATTRIBUTE_METRICS, METRICS, Metric, describe
from recaudit.metrics.results import (
    STATUSES,
    Attack,
    Changes,
    Counterfactual,
    Evaluation,
    GroupFairness,
    Leakage,
    Protocol,
)

__all__ = [
    "ATTRIBUTE_METRICS",
    "METRICS",
    "STATUSES",
    "Attack",
    "Changes",
    "Counterfactual",
    "Evaluation",
    "GroupFairness",
    "Leakage",
    "Metric",
    "Protocol",
    "describe",
]
