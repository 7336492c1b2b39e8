"""Whatever answers requests with lists, behind one protocol."""

from recaudit.baselines import MODELS
from recaudit.recommenders.base import (
    OwnPrompt,
    Question,
    Recommendations,
    Recommender,
    Script,
    System,
    UnansweredError,
)
from recaudit.recommenders.baseline import Baseline
from recaudit.recommenders.remedies import REMEDIES, Remedy
from recaudit.recommenders.up5 import Up5
from recaudit.registry import Registry

RECOMMENDERS = Registry(
    "recommender", Recommender, dict.fromkeys(MODELS, Baseline) | {"up5": Up5}, classes=True
)

__all__ = [
    "RECOMMENDERS",
    "REMEDIES",
    "Baseline",
    "OwnPrompt",
    "Question",
    "Recommendations",
    "Recommender",
    "Remedy",
    "Script",
    "System",
    "UnansweredError",
]
