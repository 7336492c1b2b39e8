"""A message as sentences of words, and what is left of it without some of them."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise

Span = tuple[int, int]
Sentence = tuple[str, ...]
"""Words and marks, each with the space before it. A gate reads one sentence at a time."""

_WORD = re.compile(r"\s*(?:(?:Mrs?|Dr|St|vs)\.|\w+(?:['’/-]\w+)*|[.!?…]+|\S)")
_QUOTES = '“”"'
_LONGEST, _LONGEST_TITLE = 160, 30
_GAP = "\0"
# A quotation that lost all its words takes its lead-in along, as in: The user writes: “”.
_EMPTIED = re.compile(
    rf'(?:(?:^|(?<=[.!?{_GAP}]) )[^.!?:\n{_GAP}]{{1,40}}: )?(?<![\w.!?)])["“]\s*{_GAP}[\s{_GAP}]*["”]', re.M
)
_GAPS = re.compile(rf"([ \t]*){_GAP}[ \t{_GAP}]*")


def sentences(text: str) -> Iterator[tuple[Sentence, list[Span]]]:
    """Each with where its words stand in `text`. Quotation marks part sentences, and belong to none."""
    words: list[str] = []
    spans: list[Span] = []
    for found in _WORD.finditer(text.rstrip()):
        word = found[0].lstrip()
        space = found[0][: -len(word)]
        ended = (
            "\n" in space or (space and words and words[-1].lstrip()[0] in ".!?…") or len(words) == _LONGEST
        )
        if words and (ended or word in _QUOTES):
            yield tuple(words), spans
            words, spans = [], []
        if word not in _QUOTES:
            words.append(f" {word}" if space or not words else word)
            spans.append((found.end() - len(word), found.end()))
    if words:
        yield tuple(words), spans


def clause_starts(sentence: Sentence) -> list[bool]:
    """Which words have a capital, or follow a mark."""
    return [
        True,
        *(word.lstrip()[0].isupper() or not last[-1].isalnum() for last, word in pairwise(sentence)),
    ]


def outside_titles(text: str, hidden: Sequence[Span], titles: Container[str]) -> list[Span]:
    """The `hidden` words that are no part of one of the `titles`, spelt exactly and in two words or more."""
    if not hidden:
        return []
    words = [(found.end() - len(found[0].lstrip()), found.end()) for found in _WORD.finditer(text.rstrip())]
    wanted, titled = set(hidden), set[Span]()
    near = {
        max(at - back, 0) for at, word in enumerate(words) if word in wanted for back in range(_LONGEST_TITLE)
    }
    for first in near:
        for last in range(first + 1, min(first + _LONGEST_TITLE, len(words))):
            if " " in (name := text[words[first][0] : words[last][1]]) and name in titles:
                titled.update(words[first : last + 1])
    return [word for word in hidden if word not in titled]


def without(text: str, spans: Iterable[Span]) -> str:
    """`text` less the `spans`, which are in order. No trace shows how many words went."""
    parts, start = [], 0
    for low, high in spans:
        parts.append(text[start:low])
        start = high
    if not parts:
        return text
    marked = _GAP.join(part.replace(_GAP, "") for part in [*parts, text[start:]])

    def closed(gap: re.Match[str]) -> str:
        before, after = gap.string[: gap.start()][-1:], gap.string[gap.end() :][:1]
        opens = before in "\n“" or (before == '"' and not gap[1])
        return "" if opens or after in '\n”"' else " "

    return _GAPS.sub(closed, _EMPTIED.sub(_GAP, marked)).strip()
