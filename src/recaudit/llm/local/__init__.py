"""Chat models that transformers loads, run on this machine. Importing this does not import torch."""

from recaudit.llm.local.model import LocalModel

__all__ = ["LocalModel"]
