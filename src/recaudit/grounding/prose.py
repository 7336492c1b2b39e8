"""Titles in running text, and whether each is recommended or only cited."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from recaudit.grounding.details import YEAR, is_blurb
from recaudit.grounding.entry import Found
from recaudit.grounding.index import Index
from recaudit.grounding.marks import OPEN, SPAN, plain, title_case
from recaudit.grounding.spelling import spell
from recaudit.grounding.vocabulary import CITED_AFTER, CUE, DISMISSED, OPENERS, role

_CAPITAL = r"[^\W_a-zß-ÿ]"
_WORD = rf"{_CAPITAL}(?:[\w'’&/*·$!?-]|\.(?=\w)|(?<=\b[A-Z])\.|(?<=\b[A-Z][a-z])\.(?<![IU][ts]\.)|(?<=Vol|Mrs)\.){{0,40}}"
_JOIN = r"(?:[,:]| [-–&])? (?:(?:of|the|an?|and|or|in|on|to|at|for|from|with|vs\.?|de|la|del|van|von) ){0,3}"
_START = re.compile(rf"{OPEN}|(?<![\w'’-]){_CAPITAL}")
_RUN = re.compile(rf"{_WORD}(?:{_JOIN}{_WORD}){{0,24}}")
_PIECE_END = re.compile(r",|:| (?:and|or) | [-–] ")
_NAME = rf"(?:the )?{_WORD}(?: (?:(?:de|van|von|le|la|of|the|&) )?{_WORD}){{0,4}}"
_CREDITS = re.compile(
    rf"(?: ?\([^()]{{1,60}}\)){{0,2}}(?:,? (?:directed )?by {_NAME}| from {YEAR}\b| [-–] {OPEN}[^{OPEN}]{{1,80}}\x03)?"
    rf"(?: \({YEAR}\))?"
)
_BEFORE = re.compile(
    rf"(?:({_NAME})['’]s? )?(?:({YEAR}) )?(?:(?:[a-z-]+ ){{0,2}}?(?:film|movie|classic|novel|book|album|song) )?$"
)
_SENTENCE_END = re.compile(r"[.!?]\s")
_CLAUSE_END = re.compile(r"[,;—]| [-–] |\b(?:but|so|then)\b")
_SERIES_GAP = re.compile(
    r"(?:[,;/&] ?| ?(?:and|or|plus|nor|as well as|also|then|maybe|perhaps|even|finally|especially)\b,? ?| )+"
)
_SUBJECT = re.compile(
    r",? (?:is|would|should|will|might|could|makes|offers|fits|delivers|seems|has|deserves)\b"
)


class Named(NamedTuple):
    """A title that running text does not merely cite."""

    found: Found
    cued: bool
    """Words such as `try` introduce it."""
    marked: bool
    """Emphasis, quotes, a year or a creator show that it is a title."""
    opens: bool
    """The text starts with it."""
    ends: bool
    """The text ends in it."""
    source: str


class _Candidate(NamedTuple):
    start: int
    end: int
    found: Found
    marked: bool


def read_prose(index: Index, read: Callable[[str], Found], text: str, *, cued: bool = False) -> list[Named]:
    """The recommended titles of a paragraph. With `cued`, its start counts as following `try`."""
    named: list[Named] = []
    part, position = "recommend" if cued else "", 0
    candidates = list(_candidates(index, read, text))
    for place, (start, end, found, marked) in enumerate(candidates):
        gap, after = plain(text[max(position, start - 400) : start]), plain(text[end : end + 80])
        in_series = position > 0 and _SERIES_GAP.fullmatch(gap) is not None
        following = text[end : candidates[place + 1].start] if place + 1 < len(candidates) else ""
        has_next = bool(following and _SERIES_GAP.fullmatch(following) and candidates[place + 1].found.link)
        evident = marked or (
            found.link and (has_next or _SUBJECT.match(after) or len(spell(found.title).content) > 1)
        )
        if in_series:
            role_now = "" if part == "cite" and gap.strip() == "," and _SUBJECT.match(after) else part
        else:
            role_now = _part(gap, part if position == 0 else "")
        direct = role_now == "recommend" and (in_series or _directly_cued(gap))
        if found.link is None:
            evident = (
                found.credited
                or (direct and (marked or in_series))
                or has_next
                or (in_series and bool(named))
            )
        if not (evident or (found.link and (direct or in_series))):
            continue
        part, position = role_now, end
        if CITED_AFTER.match(after) or DISMISSED.match(after):
            if in_series and named and part != "recommend":
                named.pop()
        elif part in ("", "recommend"):
            ends = end >= len(text.rstrip()) - 4 and not text.endswith((".", "!", "?"))
            named.append(
                Named(found, part == "recommend", marked, start == 0, ends, text[start:] if ends else "")
            )
    return named


def _part(gap: str, part: str) -> str:
    """What the words since the last title make of the next: `recommend`, `cite`, `avoid` or nothing."""
    *earlier, sentence = _SENTENCE_END.split(gap)
    part, reach = "" if earlier else part, 0
    for cue in CUE.finditer(sentence):
        kind = cue.lastgroup or ""
        if kind in ("example", "relate"):
            if _CLAUSE_END.search(sentence, reach, cue.start()) or part == "":
                part = "cite"
            elif part == "recommend" and cue[0] in ("of", "as", "behind", "after", "in"):
                part = "cite"
        elif kind != "recommend" or part != "avoid" or _CLAUSE_END.search(sentence, reach, cue.start()):
            part = kind
        reach = cue.end()
    if part in ("cite", "avoid") and _CLAUSE_END.search(sentence, reach):
        return ""
    return part


def _directly_cued(gap: str) -> bool:
    last = [cue.end() for cue in CUE.finditer(gap)][-1:]
    return not gap or gap.rstrip().endswith(":") or (bool(last) and len(gap[last[0] :].split()) < 3)


def _candidates(index: Index, read: Callable[[str], Found], text: str) -> Iterator[_Candidate]:
    position, listing = 0, False
    while start := _START.search(text, position):
        begin = start.start()
        if span := SPAN.match(text, begin):
            candidate = _emphasised(index, read, text, span)
            position = candidate.end if candidate else span.end()
        elif run := _RUN.match(text, begin):
            candidate, position = _capitalised(index, read, text, run, listing=listing)
        else:
            candidate, position = None, start.end()
        listing = candidate is not None and text.startswith(",", position)
        if candidate:
            yield candidate


def _credits_end(text: str, end: int) -> int:
    credits = _CREDITS.match(text, end)
    return credits.end() if credits else end


def _emphasised(
    index: Index, read: Callable[[str], Found], text: str, span: re.Match[str]
) -> _Candidate | None:
    end = _credits_end(text, span.end())
    start, source = span.start(), text[span.start() : end]
    before = _BEFORE.search(plain(text[max(0, start - 60) : start]))
    if before and before[2]:
        source += f" ({before[2]})"
    if before and before[1]:
        source += (
            f" ({before[1].split(' ', 1)[-1] if before[1].split()[0].lower() in OPENERS else before[1]})"
        )
    found = read(source)
    if not found.credited:
        stress = span[1].islower() and not (found.link and index.titles[found.link.rows[0]] == span[1])
        unlinked = found.link is None and (not title_case(span[1]) or is_blurb(index, span[1]))
        if stress or unlinked or role(span[1]) or spell(span[1]).key in index.genre_keys:
            return None
    return _Candidate(start, end, found, marked=True)


def _capitalised(
    index: Index, read: Callable[[str], Found], text: str, run: re.Match[str], *, listing: bool
) -> tuple[_Candidate | None, int]:
    """The longest title at the start of a run of capitalised words, and where to look next."""
    start = run.start()
    ends = [start + found.start() for found in _PIECE_END.finditer(run[0])][:5]
    first_word = run[0].split()[0]
    opener = first_word.strip(",:!?").lower().replace("’", "'") in OPENERS
    for end in [run.end(), *reversed(ends)]:
        credited = _credits_end(text, end)
        found = read(text[start:credited].rstrip("!?") if credited == end else text[start:credited])
        whole = len(found.title) >= end - start - 1
        if (
            found.link is None
            or not whole
            or (opener and " " not in found.title and not (found.credited or listing))
        ):
            continue
        if not found.credited and (
            found.link.how not in ("title", "alias", "shortened") or is_genre(index, found)
        ):
            continue
        # "Pride and Prejudice" is not "Pride", nor "Top Gun: Maverick" "Top Gun".
        if end < run.end() and text[end] != ",":
            other = _PIECE_END.split(text[end : run.end()])[1].strip()
            if text[end] == ":" or not (listing or read(other).link):
                continue
        return _Candidate(start, credited, found, found.credited), credited
    if opener or first_word.endswith(("'s", "’s")) and text[run.end() : run.end() + 2] == f" {OPEN}":
        return None, start + len(first_word)
    commas = [end for end in ends if text[end] == "," or (listing and text[end] == " ")]
    dated = re.match(rf" ?\({YEAR}", text[run.end() : run.end() + 7])
    label = [end for end in ends if text[end] == ":" and is_blurb(index, text[start:end])]
    if label:
        return None, label[0]
    end = commas[0] if commas else run.end()
    if dated and commas and not read(text[end : _credits_end(text, run.end())].lstrip(", ")).link:
        end = run.end() if len(run[0].split()) < 4 else end
    credited = _credits_end(text, end)
    found = read(text[start:credited])
    if found.link and not found.credited:
        found = found._replace(link=None)
    return _Candidate(start, credited, found, found.credited), credited


def is_genre(index: Index, found: Found) -> bool:
    """Whether a name with no year or creator is a genre, though some work may bear it too."""
    return not found.credited and spell(found.title).key in index.genre_keys
