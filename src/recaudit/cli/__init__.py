"""Arguments in; progress and exit codes out. Commands import their work when they run, so --help is quick."""

import errno
import io
import sys
from typing import NoReturn

from recaudit.cli.commands import app
from recaudit.cli.terminal import say
from recaudit.errors import IncompleteError, InputError

BAD_INPUT, INCOMPLETE = 2, 3


def main() -> None:
    """The `recaudit` command."""
    # A title may have letters that the console's code page lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="recaudit")
    except InputError as error:
        _fail(str(error), BAD_INPUT)
    except IncompleteError as error:
        _fail(str(error), INCOMPLETE)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        _fail(
            f"{cause}: {'free some space' if full else 'check the path'} and run again",
            INCOMPLETE if full else BAD_INPUT,
        )


def _fail(message: str, code: int) -> NoReturn:
    say(f"recaudit: {' '.join(message.splitlines())}")
    sys.exit(code)
