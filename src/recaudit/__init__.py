"""Audit LLM recommenders for bias, and reduce it."""

__version__ = "0.1.0"
