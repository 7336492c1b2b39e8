"""The errors that users are meant to read. The command line prints each as one line."""

from importlib.util import find_spec


class InputError(ValueError):
    """Bad input. The message names the file or setting, the cause and the fix."""


class IncompleteError(RuntimeError):
    """Answers are missing (budget, billing, failed calls). Running again fetches the rest."""


def require(extra: str, *modules: str, purpose: str) -> None:
    """Raise `InputError`, with the install command, unless the optional `modules` are installed."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise InputError(
            f"{purpose} needs {' and '.join(missing)}: "
            f'in your clone of recaudit, run pip install ".[{extra}]"'
        )
