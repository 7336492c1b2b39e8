"""Numbers to findings, charts and a page."""

from recaudit.lazy import forward
from recaudit.report.assemble import findings, report_files, summary_html, write_report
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
from recaudit.report.changes import change_findings, change_rows, comparison_files, write_changes
from recaudit.report.gates import Gate, gate_line, is_gate_file, junit_xml, markdown_summary
from recaudit.report.samples import write_samples

__all__ = [
    "Audit",
    "Cost",
    "DataSummary",
    "Factors",
    "Gate",
    "Line",
    "Method",
    "Remedy",
    "Retrieval",
    "Sample",
    "System",
    "Tuning",
    "change_findings",
    "change_rows",
    "comparison_files",
    "findings",
    "gate_line",
    "is_gate_file",
    "junit_xml",
    "markdown_summary",
    "report_files",
    "summary_html",
    "write_changes",
    "write_report",
    "write_samples",
]

__getattr__ = forward(__name__, {"fair.page": "protection_findings write_protection"})
