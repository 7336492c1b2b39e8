"""Messages to answers: providers, scheduling, the journal and cost."""

from recaudit.llm.config import BudgetConfig, ModelConfig, Price
from recaudit.llm.messages import Answer, Message, Request

__all__ = ["Answer", "BudgetConfig", "Message", "ModelConfig", "Price", "Request"]
