"""The encoding of a file that is not UTF-8."""

import codecs

from recaudit.data.config import FormatError

_WESTERN = "Windows-1252"
_MARKS = {codecs.BOM_UTF32_LE: "UTF-32", codecs.BOM_UTF16_LE: "UTF-16", codecs.BOM_UTF16_BE: "UTF-16"}


def encoding_of(content: bytes, label: str, stated: str | None) -> str:
    """That of a byte-order mark, or else that `stated`, or else Windows-1252."""
    if known := next((name for mark, name in _MARKS.items() if content.startswith(mark)), stated):
        return known
    if b"\0" in content[:4096]:
        raise FormatError(f"{label} is not text, or is UTF-16: save it as UTF-8, or", "encoding", "utf-16-le")
    return _WESTERN
