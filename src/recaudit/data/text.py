"""A file's bytes as UTF-8, whatever it was saved as."""

import codecs
import gzip
import io
import mmap
import zlib
from pathlib import Path

from recaudit.errors import InputError

MAX_FILE_BYTES = 16 * 2**30
MAX_UNPACKED_BYTES = 2 * 2**30
"""Gzipped and JSON files, and those that are not UTF-8, are held in memory whole."""

Content = bytes | mmap.mmap


def read_text(path: str | Path) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, gzipped or not, with `\\n` line ends."""
    return (
        as_utf8(read_bytes(path), str(path))[:].decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    )


def read_bytes(path: str | Path) -> Content:
    """The file's bytes: mapped, so that a large one costs no memory, or unpacked if it is gzipped."""
    file = Path(path).expanduser()
    try:
        size = file.stat().st_size
        if size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB: use fewer users")
        with file.open("rb") as stream:
            # A pipe has no size, and can't be mapped.
            content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if size else stream.read()
        if content[:2] == b"\x1f\x8b":
            with gzip.open(io.BytesIO(content)) as unpacked:
                content = unpacked.read(MAX_UNPACKED_BYTES + 1)
            refuse_if_large(content, str(path))
    except FileNotFoundError:
        raise InputError(f"{path} does not exist: check the path") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder: name a file in it") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} can't be read ({error}): check the file, or copy it again") from None
    return content


def as_utf8(content: Content, label: str) -> Content:
    """`content` itself if it is UTF-8, and otherwise converted."""
    if not _is_utf8(content):
        from bs4.dammit import UnicodeDammit

        refuse_if_large(content, label)
        # Statistical detectors turn the few accents of a Western file into other alphabets' letters.
        decoded = UnicodeDammit(content[:], user_encodings=["windows-1252", "latin-1"]).unicode_markup
        content = (decoded or "").encode()
    if b"\0" in content[:4096]:
        raise InputError(f"{label} is not text in a known encoding: save it as UTF-8")
    return content


def _is_utf8(content: Content) -> bool:
    step = 2**20
    try:
        for _ in codecs.iterdecode((content[at : at + step] for at in range(0, len(content), step)), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def refuse_if_large(content: Content, label: str) -> None:
    """Refuse what is too large to be held in memory whole."""
    if len(content) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{label} is over the limit of {MAX_UNPACKED_BYTES >> 30} GiB for a file that must be unpacked "
            "or converted: save it as Parquet, or as plain UTF-8 CSV"
        )
