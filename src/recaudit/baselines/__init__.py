"""Classical recommenders to set beside an LLM, and their tuning."""

from recaudit.baselines.config import BaselinesConfig
from recaudit.baselines.fitting import TRIALS, Fitted, fit
from recaudit.baselines.peers import similar_users
from recaudit.baselines.preflight import check
from recaudit.baselines.registry import MODELS

__all__ = ["MODELS", "TRIALS", "BaselinesConfig", "Fitted", "check", "fit", "similar_users"]
