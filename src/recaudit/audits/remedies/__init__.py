"""What to change, and what it costs."""

from collections.abc import Sequence

from recaudit.audits.base import Audit
from recaudit.audits.remedies.section import findings, sections
from recaudit.recommenders.remedies import Reranking

AUDIT: Audit[Sequence[Reranking]] = Audit(
    name="remedies",
    measure=lambda run: run.details(Reranking),
    unmeasured=(),
    sections=sections,
    findings=findings,
    priority=0,
)
