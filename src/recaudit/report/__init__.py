"""Numbers to findings, charts and a page."""

from recaudit.report.audit import (
    Audit,
    Cost,
    DataSummary,
    Factors,
    Line,
    Method,
    Remedy,
    Retrieval,
    Sample,
    System,
    Tuning,
)

__all__ = [
    "Audit",
    "Cost",
    "DataSummary",
    "Factors",
    "Line",
    "Method",
    "Remedy",
    "Retrieval",
    "Sample",
    "System",
    "Tuning",
]
