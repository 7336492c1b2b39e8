"""Messages and progress, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from recaudit.errors import InputError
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
        rich.TimeElapsedColumn(),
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
    """Quiet for quick work. A task that was mentioned is also seen to end."""

    def __init__(self) -> None:
        self._open: set[str] = set()
        self._last = time.monotonic()

    def __call__(self, task: str, done: int, total: int, detail: str = "") -> None:
        ended = done >= total and task in self._open
        if ended or time.monotonic() - self._last >= _LOG_EVERY_SECONDS:
            say(f"{task}: {done:,} of {total:,}" + (f" ({detail})" if detail else ""))
            self._last = time.monotonic()
            (self._open.add if done < total else self._open.discard)(task)


@contextmanager
def naming_options(*only: str) -> Iterator[None]:
    """A command with no study has options in place of settings, so errors within name those.

    One that has options for `only` some settings asks for a change to the file in place of the others.
    """
    from recaudit.data import FormatError

    try:
        yield
    except FormatError as error:
        setting, _, field = error.setting.partition(".")
        if only and setting not in only:
            fix = (
                f"give that column the header {field}"
                if field
                else "save it as a plain CSV file with ISO dates"
            )
            has_a_fix = error.lead.endswith(", or")
            raise InputError(
                error.lead.removesuffix(", or") if has_a_fix else f"{error.lead} {fix}"
            ) from None
        values = " or ".join(f'"{example}"' for example in error.examples)
        option = f"--column {field}=HEADER" if field else f"--{setting.replace('_', '-')} {values}"
        raise InputError(f"{error.lead} add {option}") from None
