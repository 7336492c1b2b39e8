"""Text from users and models, made safe to show and bounded in length."""

import re
from collections.abc import Sequence

# Control characters (which XML forbids and terminals obey), direction overrides, and lone surrogates.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def passage(text: str, limit: int) -> str:
    """`text` with its line breaks, shortened in the middle to about `limit` characters."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-limit // 2 :]}"
    return _UNSHOWABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def line(text: object, limit: int = 1000) -> str:
    """`text` on one line. It is shortened in the middle, because systems' names differ at both ends."""
    flat = " ".join(str(text).split())
    if len(flat) > limit:
        flat = f"{flat[: limit // 2]}…{flat[-(limit // 2 - 1) :]}"
    return _UNSHOWABLE.sub("\ufffd", flat)


def quoted(name: object) -> str:
    """A name, set apart from the sentence around it."""
    return f"“{line(name, 80)}”"


def listed(words: Sequence[str], limit: int = 4) -> str:
    """`a, b and c`, or `a, b, c and 9 more`."""
    if len(words) > limit:
        words = [*words[: limit - 1], f"{len(words) - limit + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def sentence(text: str) -> str:
    """`text` with a capital first letter, and the rest untouched."""
    return text[:1].upper() + text[1:]


def spoken(name: str) -> str:
    """A column's name, as words."""
    return line(name, 60).replace("_", " ")
