"""How long jobs say where they are, without knowing who listens."""

from typing import Protocol


class Progress(Protocol):
    """Called with a task's name, the steps done, the steps in all, and a short detail."""

    def __call__(self, task: str, done: int, total: int, detail: str = "") -> None: ...


def silent(task: str, done: int, total: int, detail: str = "") -> None:
    """The `Progress` that shows nothing."""
