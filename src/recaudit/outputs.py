"""Writing files without losing any: the guard before each write, and writes that are whole or absent."""

import errno
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from recaudit.errors import InputError

DRAFT = ".draft-"
"""How the name of an unfinished file or folder starts."""

IsOurs = Callable[[Path], bool]
"""Whether a file is an earlier result of the kind that is about to be written."""

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_HEAD_BYTES = 4096


def guard(
    paths: Iterable[Path], is_ours: IsOurs, *, inputs: Iterable[object] = (), option: str = "--out"
) -> None:
    """Refuse to write `paths` if one is among `inputs`, or holds anything but an earlier result.

    `inputs` may have frames and None, which are passed over. `option` is how the user chose the paths.
    """
    named = (Path(source).expanduser() for source in inputs if isinstance(source, str | Path))
    sources = [source for source in named if source.is_file()]
    for path in paths:
        above = next(parent for parent in path.absolute().parents if parent.exists())
        if not above.is_dir():
            raise InputError(f"{above} is a file, and a folder is needed there: choose another {option}")
        if path.is_dir():
            raise InputError(f"{path} is a folder, and a file would take its place: choose another {option}")
        if not path.is_file():
            continue
        if any(map(path.samefile, sources)):
            raise InputError(f"{path} is an input, and the results would replace it: choose another {option}")
        if path.stat().st_size and not is_ours(path):
            raise InputError(
                f"{path} is not from an earlier run of this command, and would be replaced: "
                f"move it, or choose another {option}"
            )


def marked_by(*marks: str) -> IsOurs:
    """Knows a text file by all of `marks` standing near its start."""

    def is_ours(path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        return all(mark.encode() in head for mark in marks)

    return is_ours


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then takes the place of `path` in one step."""
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{secrets.token_hex(4)}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


@contextmanager
def locked(folder: Path, name: str = ".lock") -> Iterator[None]:
    """Make `folder`, and keep other runs out of it meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / name, blocking=False, thread_local=False).acquire()
    except Timeout:
        raise InputError(
            f"{folder} is in use by another run: wait for it, or choose another folder"
        ) from None
    with held:
        yield


def is_disk_full(error: BaseException | None) -> bool:
    """Whether a lack of room caused `error`. Compiled libraries keep only the system's words for it."""
    if error is None:
        return False
    if isinstance(error, OSError) and error.errno:
        return error.errno in _NO_ROOM
    said = not isinstance(error, InputError) and any(os.strerror(code) in str(error) for code in _NO_ROOM)
    return said or is_disk_full(error.__cause__ or error.__context__)
