"""Messages and progress, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from recaudit.progress import Progress

_LOG_EVERY_SECONDS = 15


def say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def plain(text: str) -> str:
    """`text` with the control characters that a terminal would obey made visible."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar a task on a terminal; a line now and then in a log."""
    if not sys.stderr.isatty():
        yield _Log()
        return

    from rich import progress as rich
    from rich.console import Console

    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
        rich.TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
    )
    tasks: dict[str, rich.TaskID] = {}

    def update(task: str, done: int, total: int, detail: str = "") -> None:
        if task not in tasks:
            # Not before: a question may come first, and live bars would draw over it.
            bars.start()
            tasks[task] = bars.add_task(plain(task), total=total, completed=done, detail="")
        bars.update(tasks[task], completed=done, total=total, detail=plain(detail))

    try:
        yield update
    finally:
        if tasks:
            bars.stop()


class _Log:
    def __init__(self) -> None:
        self._began: dict[str, tuple[float, int]] = {}
        self._said: set[str] = set()
        self._last = time.monotonic()

    def __call__(self, task: str, done: int, total: int, detail: str = "") -> None:
        now = time.monotonic()
        began, done_then = self._began.setdefault(task, (now, done))
        if now - self._last < _LOG_EVERY_SECONDS and not (done >= total and task in self._said):
            return
        parts = [f"{task}: {done:,}/{total:,}", detail]
        if done_then < done < total:
            parts.append(
                f"{timedelta(seconds=round((now - began) * (total - done) / (done - done_then)))} left"
            )
        say(", ".join(filter(None, parts)))
        self._last = now
        (self._said.add if done < total else self._said.discard)(task)
