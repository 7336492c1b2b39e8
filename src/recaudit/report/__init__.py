"""Rendering: blocks, charts, pages and exports. It computes no statistic, and knows no audit.

Making a whole report is the work of `recaudit.audits`, whose names for that are offered here too.
"""

from recaudit.lazy import forward
from recaudit.report.blocks import Chart, Facts, Finding, Line, Sample, Section, Table, Text
from recaudit.report.changes import change_findings, change_rows, write_changes
from recaudit.report.gates import Gate, gate_line, is_gate_file, junit_xml, markdown_summary
from recaudit.report.samples import write_samples

__all__ = [
    "Chart",
    "Facts",
    "Finding",
    "Gate",
    "Line",
    "Sample",
    "Section",
    "Table",
    "Text",
    "change_findings",
    "change_rows",
    "gate_line",
    "is_gate_file",
    "junit_xml",
    "markdown_summary",
    "write_changes",
    "write_samples",
]

__getattr__ = forward(
    __name__,
    {
        "audits.assemble": "Audit=Report findings summary_html write_report",
        "audits.prompts.measurement": "Factors",
        "audits.results": "DataSummary Method",
        "audits.retrieval": "Retrieval",
        "fair.page": "protection_findings write_protection",
        "recommenders.base": "System",
        "recommenders.baseline": "Tuning",
        "recommenders.remedies": "Remedy=Reranking",
        "recommenders.transcript": "Cost",
    },
)
