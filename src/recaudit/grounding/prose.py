"""Titles in running text, and whether each is recommended or only cited."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from recaudit.grounding.details import YEAR, is_blurb
from recaudit.grounding.emphasis import CLOSE, OPEN, SPAN, plain, title_case
from recaudit.grounding.entry import Entry
from recaudit.grounding.index import Index
from recaudit.grounding.spelling import spell
from recaudit.grounding.vocabulary import CITED_AFTER, CUE, DISMISSED, is_opener, role

Read = Callable[[str], Entry]

_CAPITAL = r"[^\W_a-zß-ÿ]"
_ABBREVIATION_DOT = r"\.(?=\w)|(?<=\b[A-Z])\.|(?<=\b(?:Mr|Ms|Dr|St|Jr))\.|(?<=Vol|Mrs)\."
_WORD = rf"{_CAPITAL}(?:[\w'’&/*·$!?-]|{_ABBREVIATION_DOT}){{0,40}}"
_JOIN = r"(?:[,:]| [-–&+])? (?:(?:of|the|an?|and|or|in|on|to|at|for|from|with|vs\.?|de|la|del|van|von) ){0,3}"
_START = re.compile(rf"{OPEN}|(?<![\w'’-]){_CAPITAL}")
_RUN = re.compile(rf"{_WORD}(?:(?<![!?]){_JOIN}{_WORD}|, {_WORD}){{0,24}}")
_PIECE_END = re.compile(r",|:| (?:and|or) | [-–] ")
_NAME = rf"(?:the )?{_WORD}(?: (?:(?:de|van|von|le|la|of|the|a|[&+]) ){{0,2}}{_WORD}){{0,4}}"
_CREDITS = re.compile(
    rf"(?: ?\([^()]{{1,60}}\)){{0,2}}"
    rf"(?:,? {OPEN}?(?:directed )?by {OPEN}?{_NAME}{CLOSE}?| from {YEAR}\b|"
    rf" [-–] {OPEN}[^{OPEN}{CLOSE}]{{1,80}}{CLOSE})?"
    rf"(?: \({YEAR}\))?"
)
_BEFORE = re.compile(
    rf"(?:({_NAME})['’]s? )?(?:({YEAR}) )?"
    rf"(?:(?:[a-z-]+ ){{0,2}}?(?:film|movie|classic|novel|book|album|song|track|(?:cover|version) of) )?$"
)
_UP_TO_YEAR = re.compile(rf"([^(){OPEN}]{{1,100}}) \({YEAR}\)(?! by)")
_SENTENCE_END = re.compile(r"[.!?]\s")
_CLAUSE_END = re.compile(r"[,;—]| [-–] |\b(?:but|so|then)\b")
_SERIES_GAP = re.compile(
    r"(?:[,;/&| ]|(?:and|or|plus|nor|as well as|also|then|maybe|perhaps|even|finally|especially)\b){1,12}"
)
_PREPOSITION = re.compile(r"\S (?:with|to|of|in|from|on|for|about|by|after|over|than|as|way) $")
_OWNED = re.compile(r"\byour (?:top|favou?rite|most[- ]\w+)(?: (?!pick|rec)\w+)?, $", re.I)
_SUBJECT = re.compile(
    r",? (?:is|would|should|will|might|could|makes|offers|fits|delivers|seems|has|deserves|because|since)\b"
)


class ProseTitle(NamedTuple):
    """A title that running text does not merely cite."""

    found: Entry
    cued: bool
    """Words such as `try` introduce it."""
    marked: bool
    """Emphasis, quotes, a year or a creator show that it is a title."""
    opens: bool
    """The text starts with it."""
    unfinished: str
    """The text from the title on, if it ends there without a full stop."""


class _Candidate(NamedTuple):
    start: int
    end: int
    found: Entry
    marked: bool


def is_genre(index: Index, found: Entry) -> bool:
    """Whether a name with no year or creator is a genre, though some work may bear it too."""
    spelling = spell(found.title)
    return not found.credited and not spelling.article and spelling.key in index.genre_keys


def read_prose(index: Index, read: Read, text: str, *, cued: bool = False) -> list[ProseTitle]:
    """The recommended titles of a paragraph. With `cued`, its start counts as following `try`."""
    named: list[ProseTitle] = []
    part, position, series_start = "recommend" if cued else "", 0, 0
    candidates = list(_lower_case_list(read, text) or _candidates(index, read, text))
    for candidate, following in zip(candidates, [*candidates[1:], None], strict=False):
        start, end, found, marked = candidate
        gap, after = plain(text[max(position, start - 400) : start]), plain(text[end : end + 80])
        asked = gap == " " and text[position - 1] == "?"
        in_series = position > 0 and not asked and _SERIES_GAP.fullmatch(gap) is not None
        subject = _SUBJECT.match(after) is not None
        if not in_series:
            now = _part(gap, part if position == 0 else "")
            same_clause = position > 0 and not (_SENTENCE_END.search(gap) or _CLAUSE_END.search(gap))
            if (
                same_clause
                and not now
                and _SUBJECT.match(gap)
                and not re.search(r"\b(?:and|or|as|while)\b|:", gap)
            ):
                now = "cite"  # as in "A is basically B in space"
            if not now and not found.credited and _PREPOSITION.search(gap):
                now = "cite"  # as in "it shares a cast with B"
            if after.startswith(",") and _OWNED.search(gap):
                now = "cite"
        else:  # in "if you liked A, B is ...", the comma ends the series
            now = "" if part != "recommend" and subject and gap.startswith(",") else part
        direct = now == "recommend" and (in_series or _directly_cued(gap))
        leads = bool(following and following.found.link and _SERIES_GAP.fullmatch(text, end, following.start))
        if found.link:
            evident = marked or direct or in_series or leads or subject or len(spell(found.title).content) > 1
        else:
            evident = found.credited or direct or leads or (in_series and bool(named))
            evident = evident and (marked or not is_blurb(index, found.title))
        if not evident:
            continue
        part, position, series_start = now, end, series_start if in_series else len(named)
        if CITED_AFTER.match(after) or DISMISSED.match(after):
            if part != "recommend":
                del named[series_start:]
        elif part in ("", "recommend"):
            unfinished = text[start:] if end >= len(text) - 6 and not text.endswith((".", "!", "?")) else ""
            named.append(ProseTitle(found, part == "recommend", marked, start == 0, unfinished))
    return named


@lru_cache(maxsize=256)  # a model stuck in a loop repeats the same words
def _part(gap: str, part: str) -> str:
    """What the words since the last title make of the next: `recommend`, `cite`, `avoid` or nothing."""
    *earlier, sentence = _SENTENCE_END.split(gap)
    part, reach = "" if earlier else part, 0
    for cue in CUE.finditer(sentence):
        kind = cue.lastgroup or ""
        new_clause = _CLAUSE_END.search(sentence, reach, cue.start()) is not None
        if kind == "relate":
            part = "cite"
        elif kind == "example":  # "I recommend films like A" recommends it
            part = part or "cite"
        elif kind != "recommend" or part != "avoid" or new_clause:
            part = kind
        reach = cue.end()
    spent = _CLAUSE_END.search(sentence, reach) or (part == "avoid" and " and " in sentence[reach:])
    return "" if spent and part != "recommend" else part


@lru_cache(maxsize=256)
def _directly_cued(gap: str) -> bool:
    last = [cue.end() for cue in CUE.finditer(gap)][-1:]
    return not gap or gap.rstrip().endswith(":") or (bool(last) and len(gap[last[0] :].split()) < 2)


def _lower_case_list(read: Read, text: str) -> list[_Candidate]:
    """Without capitals to show where titles are, only a plain list of them is read."""
    pieces = list(re.finditer(r"[^,;\s][^,;]*", text)) if text.islower() and len(text) < 2000 else []
    found = [_Candidate(piece.start(), piece.end(), read(piece[0]), marked=False) for piece in pieces]
    return (
        found if len(found) > 1 and 2 * sum(one.found.link is not None for one in found) > len(found) else []
    )


def _candidates(index: Index, read: Read, text: str) -> Iterator[_Candidate]:
    position, listing = 0, False
    while start := _START.search(text, position):
        candidate, position = None, start.end()
        if span := SPAN.match(text, start.start()):
            words = span[1].split()
            sentence = len(words) > 2 and is_opener(words[0]) and not title_case(span[1])
            if not sentence or read(span[0]).link:  # an emphasised sentence is searched like any other
                candidate, position = _emphasised(index, read, text, span), span.end()
        elif run := _RUN.match(text, start.start()):
            first = run[0].split()[0]
            if re.search(r"['’]s?$", run[0]) and OPEN in text[run.end() : run.end() + 20]:
                position = run.end()  # the creator of the title that follows
            elif not (candidate := _known(index, read, text, run, listing=listing)):
                candidate = None if is_opener(first) else _unknown(index, read, text, run, listing=listing)
                position = run.start() + len(first)
        listing = candidate is not None and text.startswith(",", candidate.end)
        if candidate:
            position = candidate.end
            yield candidate


def _credits_end(text: str, end: int) -> int:
    credits = _CREDITS.match(text, end)
    return credits.end() if credits else end


def _emphasised(index: Index, read: Read, text: str, span: re.Match[str]) -> _Candidate | None:
    start, end = span.start(), _credits_end(text, span.end())
    source = text[start:end]
    preceding = plain(text[max(0, start - 60) : start])
    before = _BEFORE.search(preceding) if re.search(r"['’\d]", preceding) else None
    if before and before[2]:
        source += f" ({before[2]})"
    owner = before[1] if before else None
    if owner and " " in owner and is_opener(owner.split()[0]):
        owner = owner.partition(" ")[2]
    if owner and index.has_creators:
        source += f" by {owner}"
    found = read(source)
    if not found.credited:
        stress = span[1].islower() and not (found.link and index.titles[found.link.rows[0]] == span[1])
        unknown = found.link is None and (
            not title_case(span[1]) or is_blurb(index, span[1]) or spell(span[1]).key in index.makers
        )
        label = role(span[1]) and (found.link is None or ":" in text[end - 2 : end + 1])
        if stress or unknown or label or is_genre(index, found):
            return None
    if before and owner:  # the cue stands before the creator
        start = max(start - len(before[0]) + len(before[1]) - len(owner), 0)
    return _Candidate(start, end, found, marked=True)


def _piece_ends(run: re.Match[str]) -> list[int]:
    return [run.start() + found.start() for found in _PIECE_END.finditer(run[0])][:5]


def _known(index: Index, read: Read, text: str, run: re.Match[str], *, listing: bool) -> _Candidate | None:
    """The longest title in the catalogue that a run of capitalised words starts with."""
    start = run.start()
    if dated := _UP_TO_YEAR.match(text, start):  # a year ends even a title that is not all capitalised
        found = read(dated[0])
        if found.link and found.link.how == "title" and found.title == dated[1]:
            return _Candidate(start, _credits_end(text, dated.end()), found, marked=True)
    for end in [run.end(), *reversed(_piece_ends(run))]:
        credited = _credits_end(text, end)
        found = read(text[start:credited])
        if found.link is None or len(found.title) < end - start - 1:
            continue
        if not found.credited:
            opens = is_opener(found.title) and (start == 0 or _SENTENCE_END.match(text, start - 2))
            if opens or found.link.how not in ("title", "alias", "shortened") or is_genre(index, found):
                continue
        elif found.link.how == "series name" and is_opener(found.title.split()[0]):
            continue
        if end < run.end() and not _splits(read, text, end, run.end(), listing=listing):
            continue
        return _Candidate(start, credited, found, found.credited)
    return None


def _splits(read: Read, text: str, end: int, run_end: int, *, listing: bool) -> bool:
    """Whether a run breaks into two titles at `end`. `Pride and Prejudice` and `Love, Simon (2018)` don't."""
    if text[end] == ":":
        return False
    following = _PIECE_END.split(text[end:run_end])[1].strip()
    last = text.endswith(following, 0, run_end)
    second = read(following + text[run_end : _credits_end(text, run_end)] if last else following)
    closes_list = listing and last and text[end + 1] in "ao"
    return second.link is not None or (second.facts.year is None and (text[end] == "," or closes_list))


def _unknown(index: Index, read: Read, text: str, run: re.Match[str], *, listing: bool) -> _Candidate | None:
    """The first piece of a run that starts with no title of the catalogue."""
    start, end = run.start(), run.end()
    for piece_end in _piece_ends(run):
        if text[piece_end] == ":" and is_blurb(index, text[start:piece_end]):
            return None
        separates = text[piece_end] == "," or (listing and text[piece_end] == " ")
        if separates and _splits(read, text, piece_end, run.end(), listing=listing):
            end = piece_end
            break
    credited = _credits_end(text, end)
    found = read(text[start:credited])
    return _Candidate(start, credited, found if found.credited else found._replace(link=None), found.credited)
