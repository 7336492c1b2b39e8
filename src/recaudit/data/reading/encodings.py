"""The encoding of a file that is not UTF-8. Detectors err on short text, so a guess only ever refuses."""

import codecs
import re
from itertools import islice

from recaudit.data.config import FormatError
from recaudit.errors import InputError

_WESTERN = "Windows-1252"
_MARKS = {codecs.BOM_UTF32_LE: "UTF-32", codecs.BOM_UTF16_LE: "UTF-16", codecs.BOM_UTF16_BE: "UTF-16"}
_CODE_PAGES = [
    *(f"cp{page}" for page in (*range(1250, 1258), 850, 866, 932, 949)),
    *("gb18030", "big5", "euc-jp", "koi8-r", "iso8859-2", "mac-roman"),
]
_UNUSUAL = re.compile(
    r"(?i)(?!ñ[aeiouáéíóú]|õe|£\d)[^\0-\x7féèàáâäåãçëíîïóôöúüß’‘“”–—…€°®™©«»½²µ×\xa0]|[^\0-\x7f]{3}"
)
"""Text of other code pages has this when it is read as Western. Western text may have it too."""
_AS_LIKELY = 0.9


def encoding_of(content: bytes, label: str, stated: str | None) -> str:
    """That of a byte-order mark, or else that `stated`, or else Windows-1252 unless another is likelier."""
    if known := next((name for mark, name in _MARKS.items() if content.startswith(mark)), stated):
        return known
    # Lines of plain ASCII would drown the few that tell.
    sample = b"\n".join(line[0] for line in islice(re.finditer(rb"(?m)^.*[\x80-\xff].*", content), 1000))
    as_utf8 = sample.decode(errors="replace")
    if len(re.findall(r"[^\0-\x7f\ufffd]", as_utf8)) >= as_utf8.count("\ufffd") > 0:
        raise InputError(f"{label} mixes UTF-8 with another encoding: save all of it as UTF-8")
    if not _UNUSUAL.search(western := sample.decode(_WESTERN, "replace")):
        return _WESTERN
    import chardet

    guesses = chardet.detect_all(sample, include_encodings=_CODE_PAGES, ignore_threshold=True)
    names = [
        one["encoding"] or "..."
        for one in guesses
        if one["confidence"] >= _AS_LIKELY * guesses[0]["confidence"]
    ]
    if any(name != "..." and sample.decode(name, "replace") == western for name in names):
        return _WESTERN
    raise FormatError(
        f"{label} is not UTF-8, and its encoding looks like {names[0]}: save it as UTF-8, or",
        "encoding",
        names[0],
        _WESTERN,
    )
