"""The kinds of model. Each is imported when it is first used, because the SDKs are slow to import."""

from collections.abc import Sequence
from importlib import import_module

from recaudit.llm.config import ModelConfig
from recaudit.llm.journal import Journal
from recaudit.llm.providers.base import BatchCaller, Caller, EndedBatch, Provider
from recaudit.llm.providers.in_process import InProcess

__all__ = ["BatchCaller", "Caller", "EndedBatch", "InProcess", "Provider", "make_provider"]

_CALLERS = {
    "openai": ("openai", "OpenAI"),
    "anthropic": ("anthropic", "Anthropic"),
    "ollama": ("ollama", "Ollama"),
    "python": ("function", "Function"),
}


def make_provider(model: ModelConfig, journal: Journal, titles: Sequence[str]) -> Caller | InProcess:
    if model.provider == "local":
        return InProcess(model, titles)
    module, name = _CALLERS[model.provider]
    caller: Caller = getattr(import_module(f"{__name__}.{module}"), name)(model)
    caller.consult(journal)
    return caller
