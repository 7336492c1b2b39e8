"""Audit LLM recommenders for bias, and reduce it.

Each command is a function here. They are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recaudit.errors import IncompleteError, InputError

if TYPE_CHECKING:
    from recaudit.study.changes import Comparison, compare
    from recaudit.study.config import Study
    from recaudit.study.exporting import export
    from recaudit.study.gate import Verdict, check
    from recaudit.study.matching import match
    from recaudit.study.planning import plan
    from recaudit.study.result import Result, open_run
    from recaudit.study.runner import run
    from recaudit.study.scoring import score
    from recaudit.study.starter import init
    from recaudit.study.studyfile import load_study

__version__ = "0.1.0"

__all__ = [
    "Comparison",
    "IncompleteError",
    "InputError",
    "Result",
    "Study",
    "Verdict",
    "check",
    "compare",
    "export",
    "init",
    "load_study",
    "match",
    "open_run",
    "plan",
    "run",
    "score",
]

_MODULES = {
    "Comparison": "changes",
    "Result": "result",
    "Study": "config",
    "Verdict": "gate",
    "check": "gate",
    "compare": "changes",
    "export": "exporting",
    "init": "starter",
    "load_study": "studyfile",
    "match": "matching",
    "open_run": "result",
    "plan": "planning",
    "run": "runner",
    "score": "scoring",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'recaudit' has no attribute {name!r}")
        return getattr(import_module(f"recaudit.study.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
