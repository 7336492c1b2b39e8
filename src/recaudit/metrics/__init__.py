"""Lists to numbers, intervals and tests."""

from recaudit.metrics.accuracy import ndcg, ndcg_by_user
from recaudit.metrics.comparisons import factor_effects
from recaudit.metrics.evaluation import evaluate
from recaudit.metrics.exposure import exposure_counts, gini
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
    "evaluate",
    "exposure_counts",
    "factor_effects",
    "gini",
    "ndcg",
    "ndcg_by_user",
]
