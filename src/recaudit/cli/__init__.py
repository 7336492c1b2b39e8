"""Arguments in; progress and exit codes out. Commands import their work when they run, so --help is quick."""

import io
import os
import sys
import traceback
from contextlib import suppress

from recaudit.cli.commands import BreachError, app
from recaudit.cli.terminal import say
from recaudit.errors import IncompleteError, InputError

DONE, BREACH, BAD_INPUT, INCOMPLETE, CRASH, INTERRUPTED = 0, 1, 2, 3, 4, 130


def main() -> None:
    """The `recaudit` command."""
    # A title may have letters that the console's code page lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _run()
        sys.stdout.flush()
    except BaseException as error:  # a panic in a library written in Rust is no `Exception`
        code, message = _explain(error)
        with suppress(OSError):
            if code == CRASH:
                traceback.print_exc()
            say(f"recaudit: {' '.join(message.splitlines())}")
    _drop_unwritable_output()
    sys.exit(code)


def _run() -> int:
    try:
        app(prog_name="recaudit")
    except BreachError:
        return BREACH
    except SystemExit as stop:
        # Typer exits with 1 when its output is closed or its input ends.
        return int(stop.code or DONE) if stop.code in (None, DONE, BAD_INPUT, INTERRUPTED) else CRASH
    return DONE


def _explain(error: BaseException) -> tuple[int, str]:
    from recaudit.outputs import is_disk_full

    if isinstance(error, IncompleteError):
        return INCOMPLETE, str(error)
    if is_disk_full(error):
        return INCOMPLETE, f"the disk is full ({error}): free some space and run again"
    if isinstance(error, InputError):
        return BAD_INPUT, str(error)
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED, "interrupted"
    if isinstance(error, MemoryError):
        return INCOMPLETE, "out of memory: use fewer users, or a larger machine"
    if isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return BAD_INPUT, f"{cause}: check the path and run again"
    return (
        CRASH,
        "this is a crash, not a result: unless the lines above are in your own extension, please report it",
    )


def _drop_unwritable_output() -> None:
    """Python flushes both streams as it exits, and puts its own code in place of ours if that fails."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
