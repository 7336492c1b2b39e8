"""Every stretch of an answer that could be an item's name. Which of them are recommended is decided later."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from recaudit.grounding.details import YEAR, is_label
from recaudit.grounding.disambiguation import Details
from recaudit.grounding.emphasis import CLOSE, OPEN, SPAN, plain, title_case
from recaudit.grounding.entry import LONGEST, Entry
from recaudit.grounding.index import Index
from recaudit.grounding.learned import learned
from recaudit.grounding.outline import Node
from recaudit.grounding.spelling import key
from recaudit.grounding.vocabulary import role

Read = Callable[[str, Details], Entry]
Source = Literal["head", "value", "marked", "run"]

_CAPITAL = r"(?:[^\W_a-zß-ÿ]|[a-z]{1,4}[A-Z])"
_DOT = r"\.(?=\w)|(?<=\b[A-Z])\.|(?<=\b(?:Mr|Ms|Dr|St|Jr|No|Op))\.|(?<=Vol|Mrs)\."
_WORD = rf"{_CAPITAL}(?:[\w'’&/*·$!?+%®™-]|{_DOT}){{0,40}}"
_JOIN = r"(?:[,:]| [-–&+])? (?:(?:of|the|an?|and|or|in|on|to|at|for|from|with|vs\.?|de|la|del|van|von) ){0,3}"
RUN = re.compile(rf"(?<![\w'’$/.-])(?<!\d,){_WORD}(?:(?<![!?]){_JOIN}{_WORD}|, {_WORD})*")
"""Capitalised words, and the small words and commas that a title may have between them."""
_PIECE_END = re.compile(r"[,:] (?:and |or )?| (?:and|or|with|for|to|from) (?:the )?| [-–] ")
_NAME = rf"(?:the )?{_WORD}(?: (?:(?:de|van|von|le|la|of|the|a|[&+]) ){{0,2}}{_WORD}){{0,4}}"
_CREDITS = re.compile(
    rf"(?: ?\([^()]{{1,60}}\)){{0,2}}"
    rf"(?:,? {OPEN}?(?:(?:directed )?by|at) {OPEN}?{_NAME}{CLOSE}?| from {YEAR}\b|"
    rf" [-–] {OPEN}[^{OPEN}{CLOSE}]{{1,80}}{CLOSE})?(?: \({YEAR}\))?"
)
_OWNER = re.compile(rf"(?:({_NAME})(?:['’]s? |, (?=$)))?(?:({YEAR}) )?(?:[a-z-]+ ){{0,2}}$")
_LABEL_END = re.compile(rf"(?::{CLOSE}?|{CLOSE} [-–—]| [-–—](?= {OPEN})| →| [-=]>) +")
_VERBS = ("Try", "Watch", "Read", "Play", "Consider", "Avoid", "Skip")
_MOST_PIECES = 5


class Span(NamedTuple):
    """A possible name, from `start` to `end` of a line's text."""

    node: Node
    start: int
    end: int
    entry: Entry
    source: Source
    """The line's start, what follows a label, emphasised or quoted words, or capitalised ones."""


def propose(index: Index, read: Read, node: Node) -> list[Span]:
    """The spans of a line, in order."""
    entries = list(_entries(read, node))
    if node.role and not any(
        span.source == "head" and span.entry.link and span.entry.link.how == "title" for span in entries
    ):
        if node.role not in ("title", "work", "id", "creator" if index.of_names else "title"):
            return []
        labels = (re.split("[|,]", node.text[: span.start])[-1] for span in entries)
        entries = [
            span
            for span, label in zip(entries, labels, strict=True)
            if label and role(label) not in ("year", "other")
        ]
    runs = list(_runs(index, read, node))
    if node.kind != "text":
        # The linker says where an entry's title ends, so its first words and its brackets are no names.
        starts = {span.start for span in entries if not re.search(",.*,| and | or ", span.entry.title)}
        runs = [
            span
            for span in runs
            if starts.isdisjoint((span.start, span.start - 1)) and node.text[span.start - 1] != "("
        ]
    inner = [*_marked(index, read, node), *runs]
    spans: dict[tuple[int, str], Span] = {}
    for span in (*entries, *inner):
        first, title = span.start + (node.text[span.start] == OPEN), span.entry.title
        known = any((first - back, title) in spans for back in range(4))
        if not known and (span.entry.link or _could_be_one(index, span, inner[:40])):
            spans[first, title] = span
    return sorted(spans.values(), key=lambda span: span.start)


def _could_be_one(index: Index, span: Span, inner: list[Span]) -> bool:
    """Whether unlisted words could be one name: they are no label with its value, and no series of titles."""
    title, (label, colon, _) = span.entry.title, span.entry.title.partition(" (")[0].partition(": ")
    if not re.search(r"[^\W\d]|^\d+$", title) or (colon and is_label(index, label)):
        return False
    if span.source == "run" or ", " not in title or span.entry.credited or span.entry.spanned:
        return True
    return sum(span.start <= other.start < span.end for other in inner if other.entry.link) < 2


def _entries(read: Read, node: Node) -> Iterator[Span]:
    text = node.text
    for start in (0, *(found.end() for found in list(_LABEL_END.finditer(text[:200]))[:2])):
        reopened = OPEN if text.count(OPEN, 0, start) > text.count(CLOSE, 0, start) else ""
        if rest := text[start : start + LONGEST]:
            entry = _read(read, reopened + rest, node.given)
            if entry.link or len(entry.title.split()) <= (20 if entry.spanned or node.kind != "text" else 10):
                end = max(plain(rest).find(entry.title), 0) + len(entry.title)
                places = [
                    place for place, char in enumerate(rest[: end + 12], 1) if char not in (OPEN, CLOSE)
                ]
                yield Span(
                    node, start, start + max(places[:end], default=1), entry, "value" if start else "head"
                )


def _read(read: Read, text: str, given: Details) -> Entry:
    """A line's own creator overrules one that only stands above it."""
    if given.creator and (own := read(text, given._replace(creator=None))).link and own.facts.creator:
        return own
    return read(text, given)


def _marked(index: Index, read: Read, node: Node) -> Iterator[Span]:
    text = node.text
    label = plain(text[:80]).partition(":")[0]
    credit = label if index.has_creators and key(label) in index.makers else node.given.creator
    for found in SPAN.finditer(text):
        before = plain(text[max(0, found.start() - 60) : found.start()])
        owner = _OWNER.search(before) if re.search(r"['’]s? |\d{4} |^[^,]*, $", before) else None
        name, year = owner.groups() if owner else (None, None)
        if before.endswith(", ") and (text[0] == OPEN or before != f"{name}, " or node.kind != "item"):
            name = None
        if name and learned().commonness(name.split()[0].lower()) > 1:
            name = name.partition(" ")[2]
        given = Details(int(year) if year else None, (name if index.has_creators else None) or credit)
        entry = _read(read, text[found.start() : _credits_end(text, found.end())], given)
        yield Span(node, found.start(), found.end(), entry, "marked")


def _runs(index: Index, read: Read, node: Node) -> Iterator[Span]:
    """Each run's pieces, the run itself, and any pieces in a row that are a listed title or have a year."""
    text, titled = node.text, title_case(node.text[:LONGEST])
    for run in re.finditer(r"\w.*", text) if text.islower() and ", " in text else RUN.finditer(text):
        if run[0].isdigit() and text[run.start() - 1] in "([":
            continue
        # Only a sentence's first words are a label; further on, a colon is a title's own.
        opens = not text[max(run.start() - 2, 0) : run.start()].strip(f". {OPEN}")
        found = enumerate(_PIECE_END.finditer(text, run.start(), run.end()))
        gaps = [gap for place, gap in found if gap[0] != ": " or (opens and not place)]
        starts, ends = (
            [run.start(), *(gap.end() for gap in gaps)],
            [*(gap.start() for gap in gaps), run.end()],
        )
        opener, _, others = text[starts[0] : ends[0]].partition(" ")
        ordinary = learned().commonness(opener.lower().replace("’", "'"))
        # A sentence's first word is capitalised anyway. In a bare title, only a verb can be no part of it.
        bare = titled and not text.endswith((".", "!", "?")) and opener not in _VERBS
        second = [(0, starts[0] + len(opener) + 1)] if others and ordinary and not bare else []
        credit = text.endswith(" by ", 0, run.start())
        for first, start in [*enumerate(starts), *second][credit:]:
            if first and gaps[first - 1][0][1] in "tfw" and node.kind != "text" and titled:
                continue  # "Prelude to Foundation" is one title
            for last, end in enumerate(ends[first : first + _MOST_PIECES], first):
                entry = read(text[start : _credits_end(text, end)][:LONGEST], Details())
                if entry.link and (
                    key(entry.facts.creator or "") in index.makers or len(entry.title) >= end - start - 1
                ):
                    fits = last == len(gaps) or _ends_title(read, text, gaps, last, ends[last + 1], entry)
                else:
                    trifle = (
                        entry.title.isdigit()
                        or learned().commonness(entry.title.lower().replace("’", "'")) > 1
                    )
                    whole = first == last or (last == len(gaps) and (first == 0 or entry.credited))
                    fits = whole and len(entry.title) >= end - start - 1 and (entry.credited or not trifle)
                if fits:
                    yield Span(node, start, end, entry, "run")


def _ends_title(read: Read, text: str, gaps: list[re.Match[str]], place: int, end: int, entry: Entry) -> bool:
    """Whether a listed title ends at a gap. In `Pride and Prejudice` and `Love, Simon (2018)` none does."""
    gap = gaps[place][0]
    following = read(text[gaps[place].end() : _credits_end(text, end)], Details())
    joins = gap[1] in "tfw-–" or (gap == " and " and len(gaps) == 1 and " " not in following.title)
    joins = joins or (gap == ", " and following.facts.year is not None)
    return gap != ": " and bool(following.link or entry.facts.creator or not joins)


def _credits_end(text: str, end: int) -> int:
    credits = _CREDITS.match(text, end)
    return credits.end() if credits else end
