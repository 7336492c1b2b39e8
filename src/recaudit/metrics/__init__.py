"""Lists to numbers. The measurements of the audits of users are offered here too."""

from recaudit.lazy import forward
from recaudit.metrics.accuracy import ndcg, ndcg_by_user
from recaudit.metrics.builtin import ATTRIBUTE_METRICS, COUNTERFACTUAL_GAP, LEAKAGE, METRICS, describe, gap_in
from recaudit.metrics.changes import Changes, compare
from recaudit.metrics.cleaning import STATUSES
from recaudit.metrics.effects import EFFECTS, Contrast, Effect, as_effects, as_one_family, contrast, mirrored
from recaudit.metrics.evaluation import Evaluation, evaluate
from recaudit.metrics.exposure import exposure_counts
from recaudit.metrics.features import list_features
from recaudit.metrics.metric import Better, Metric, Need
from recaudit.metrics.scoring import EvaluationProtocol
from recaudit.metrics.view import RunView
from recaudit.stats.attacks import attack
from recaudit.stats.concentration import gini
from recaudit.stats.intervals import Estimate, Ratio, mean_interval

__all__ = [
    "ATTRIBUTE_METRICS",
    "COUNTERFACTUAL_GAP",
    "EFFECTS",
    "LEAKAGE",
    "METRICS",
    "STATUSES",
    "Better",
    "Changes",
    "Contrast",
    "Effect",
    "Estimate",
    "Evaluation",
    "EvaluationProtocol",
    "Metric",
    "Need",
    "Ratio",
    "RunView",
    "as_effects",
    "as_one_family",
    "attack",
    "compare",
    "contrast",
    "describe",
    "evaluate",
    "exposure_counts",
    "gap_in",
    "gini",
    "list_features",
    "mean_interval",
    "mirrored",
    "ndcg",
    "ndcg_by_user",
]

__getattr__ = forward(
    __name__,
    {
        "audits.counterfactual.measurement": "counterfactual",
        "audits.groups.measurement": "group_fairness",
        "audits.leakage": "list_leakage",
        "audits.prompts.measurement": "factor_effects",
    },
)
