"""Scored candidates to fairer lists."""

from recaudit.rerank.batch import calibrated, exposure, two_sided
from recaudit.rerank.config import Method, RerankConfig
from recaudit.rerank.online import OnlineExposure
from recaudit.rerank.search import Reranked
from recaudit.rerank.targets import CURVE, Remedied, check, remedy

__all__ = [
    "CURVE",
    "Method",
    "OnlineExposure",
    "Remedied",
    "RerankConfig",
    "Reranked",
    "calibrated",
    "check",
    "exposure",
    "remedy",
    "two_sided",
]
