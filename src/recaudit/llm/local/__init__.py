"""Chat models that transformers loads, run on this machine. Importing this does not import torch."""

from recaudit.llm.local.model import LocalModel
from recaudit.llm.local.prefixes import families

__all__ = ["LocalModel", "families"]
