"""Whether accuracy is too good to be true."""

from recaudit.audits.base import Audit
from recaudit.audits.plausibility.doubts import findings
from recaudit.metrics import Evaluation

AUDIT: Audit[Evaluation] = Audit(name="plausibility", findings=findings, priority=-10)
