"""The parts of a title: brackets, editions, subtitles and sequel numbers."""

import re

from recaudit.data import split_year
from recaudit.grounding.spelling import PART_WORDS, Spelling, spell

_VERSIONS = (
    r"edition|version|cut|remaster(?:ed)?|remix|mix|edit|live|acoustic|demo|instrumental|mono|stereo|"
    r"unabridged|extended|unrated|redux|deluxe|bonus track"
)
VERSION_NOTE = re.compile(rf"\b(?:{_VERSIONS}|feat|ft|featuring|remote|hybrid)\b|#\d|\bbook \d", re.I)
"""What a bracket says when it holds a note and not another name."""
_EDITIONS = (
    r"director['’]?s|collector['’]?s|extended|special|deluxe|definitive|complete|enhanced|theatrical|unrated|"
    r"(?:\d+th )?anniversary|game of the year|illustrated|revised|remastered"
)
_EDITION = re.compile(
    rf"(?:(?::| [-–—])? (?:the )?(?:(?:{_EDITIONS}) (?:edition|version|cut)|redux)"
    r"|(?::| [-–—]) (?:the )?(?:(?:final|ultimate|radio|single|album|\d+(?:st|nd|rd|th)) "
    r"(?:edition|version|cut|edit)|(?:\d{4} )?(?:digital )?remaster(?:ed)?(?: \d{4})?)"
    r"| (?:feat|ft|featuring)\.? (?:(?!: | [-–—] ).)+| \[[^\[\]]+\])$",
    re.I,
)
_REWORKED = re.compile(r"\([^()]*\b(?:remix|mix|live|acoustic|demo|instrumental|cover)\b[^()]*\)$", re.I)
_SUBTITLE = re.compile(r"(?::|,? or:|[,;] or,?| [-–—]| or(?= \())\s+(?:or,? )?|：", re.I)
_NUMBERED = re.compile(
    r"(.+?)[,:]? (?:(part|pt\.?|vol\.?|volume|chapter|episode|book) )?"
    r"(\d{1,2}|[ivx]{1,4}|(?(2)(?:one|two|three|four|five)|(?!)))",
    re.I,
)
FOREIGN_ARTICLE = re.compile(r"(?:Le|La|Les|Il|El|Los|Las|Der|Die|Das) |L'")
_OWNER = re.compile(r"(?:\S+ ){1,2}\S+(?:['’]s|s['’]) (?=[A-Z])")
_EXPLAINS = re.compile(r"(?:an?|how|why|what|or|the (?:\w+ )?(?:story|art|science|power|life) of) ", re.I)


def without_edition(name: str) -> str:
    """`Blade Runner: The Final Cut` to `Blade Runner`; guest artists go too."""
    return _EDITION.sub("", name) or name


def other_take(listed: str, written: str) -> bool:
    """Whether brackets suggest another take on the work: a remix not asked for, or two different notes."""
    if not listed.endswith(")") or split_year(listed)[1]:
        return False
    if written.endswith(")"):
        return spell(listed).key != spell(written).key
    return _REWORKED.search(listed) is not None


def segments(name: str) -> list[str]:
    """A title and its subtitles."""
    return [segment for segment in _SUBTITLE.split(name) if segment] or [name]


def unnumbered(name: str) -> tuple[str, str | None]:
    """`Rocky II` to `Rocky` and `2`."""
    found = _NUMBERED.fullmatch(name)
    if found is None:
        return name, None
    return found[1], spell(f"x part {found[3]}").words[-1]


def first_part_of(name: str) -> str | None:
    """`Kill Bill: Vol. 1` to `Kill Bill`."""
    found = _NUMBERED.fullmatch(name)
    return found[1] if found and found[2] and unnumbered(name)[1] == "1" else None


def is_part(words: list[str]) -> bool:
    """Whether a subtitle is `Part 2` or the like."""
    return bool(words) and words[0] in PART_WORDS - {"no"} and all(word.isdigit() for word in words[1:2])


def without_owner(name: str) -> str | None:
    """`Monty Python's Life of Brian` to `Life of Brian`."""
    found = _OWNER.match(name)
    return name[found.end() :] if found else None


def explains(subtitle: str) -> bool:
    """Whether a subtitle describes the work (`A Memoir`), where others name a sequel (`Fury Road`)."""
    return _EXPLAINS.match(subtitle) is not None


def skeleton(parts: list[str], whole: Spelling) -> tuple[str, str | None]:
    """A title's main words in a fixed order, and the sequel number that stood before its subtitle.

    `Star Trek II: The Wrath of Khan` and `Star Trek: Wrath of Khan` have one skeleton.
    """
    words = whole.content
    number = next((n for part in parts[:-1] if (n := unnumbered(f"x {part}")[1]) in words), None)
    if number is not None:
        words.remove(number)
    return " ".join(sorted(word.removesuffix("s") for word in words)), number
