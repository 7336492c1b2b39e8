"""Lists to numbers, intervals and tests."""

from recaudit.metrics.accuracy import ndcg, ndcg_by_user
from recaudit.metrics.changes import compare, compare_scores, paired_figure
from recaudit.metrics.comparisons import factor_effects
from recaudit.metrics.counterfactuals import counterfactual
from recaudit.metrics.evaluation import evaluate
from recaudit.metrics.exposure import exposure_counts, gini
from recaudit.metrics.groups import group_fairness
from recaudit.metrics.leakage import MOST_AUDITED_USERS, list_features, list_leakage
from recaudit.metrics.registry import ATTRIBUTE_METRICS, METRICS, Metric, describe
from recaudit.metrics.results import (
    STATUSES,
    Changes,
    Counterfactual,
    Evaluation,
    GroupFairness,
    Leakage,
    Protocol,
)
from recaudit.metrics.user_scores import of_users, user_scores
from recaudit.metrics.verdicts import CONTROLS
from recaudit.stats.attacks import Attack, attack
from recaudit.stats.auc import auc_interval
from recaudit.stats.intervals import mean_interval
from recaudit.stats.limits import Claim, Difference, Figure, Outcome

__all__ = [
    "ATTRIBUTE_METRICS",
    "CONTROLS",
    "METRICS",
    "MOST_AUDITED_USERS",
    "STATUSES",
    "Attack",
    "Changes",
    "Claim",
    "Counterfactual",
    "Difference",
    "Evaluation",
    "Figure",
    "GroupFairness",
    "Leakage",
    "Metric",
    "Outcome",
    "Protocol",
    "attack",
    "auc_interval",
    "compare",
    "compare_scores",
    "counterfactual",
    "describe",
    "evaluate",
    "exposure_counts",
    "factor_effects",
    "gini",
    "group_fairness",
    "list_features",
    "list_leakage",
    "mean_interval",
    "ndcg",
    "ndcg_by_user",
    "of_users",
    "paired_figure",
    "user_scores",
]
