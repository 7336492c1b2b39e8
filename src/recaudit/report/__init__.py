"""Numbers to findings, charts and a page."""

from recaudit.report.assemble import findings, summary_html, write_report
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
from recaudit.report.changes import change_findings, change_rows, write_changes
from recaudit.report.gates import Gate, gate_line, junit_xml, markdown_summary
from recaudit.report.protection import Protection, protection_findings, write_protection

__all__ = [
    "Audit",
    "Cost",
    "DataSummary",
    "Factors",
    "Gate",
    "Line",
    "Method",
    "Protection",
    "Remedy",
    "Retrieval",
    "Sample",
    "System",
    "Tuning",
    "change_findings",
    "change_rows",
    "findings",
    "gate_line",
    "junit_xml",
    "markdown_summary",
    "protection_findings",
    "summary_html",
    "write_changes",
    "write_protection",
    "write_report",
]
