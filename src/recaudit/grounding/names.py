"""The parts of a title: brackets, editions, subtitles and sequel numbers."""

import re

from recaudit.data import split_title, split_year
from recaudit.grounding.spelling import PART_WORDS, Spelling, key, spell
from recaudit.grounding.traits import VARIANTS, conflict, traits

_VERSIONS = (
    r"edition|version|cut|remaster(?:ed)?|remix|mix|edit|live|acoustic|demo|instrumental|mono|stereo|"
    r"unabridged|extended|unrated|redux|deluxe|bonus track"
)
VERSION_NOTE = re.compile(rf"\b(?:{_VERSIONS}|feat|ft|featuring|remote|hybrid)\b|#\d|\bbook \d", re.I)
"""What a bracket says when it holds a note and not another name."""
_EDITIONS = (
    r"director['’]?s|collector['’]?s|extended|special|deluxe|definitive|complete|enhanced|theatrical|unrated|"
    r"(?:\d+th )?anniversary|game of the year|goty|illustrated|revised|remastered|\d+(?:st|nd|rd|th)|"
    r"ultimate|standard|gold|premium|digital|legendary|limited|expanded|updated|annotated|unabridged|international"
)
_TAKES = r"remix|mix|live|acoustic|unplugged|demo|instrumental"
# Streaming services put after a dash what others put in brackets.
_TAKE_NOTE = (
    rf"(?:\S+ ){{0,4}}(?:remix|mix|edit|remaster(?:ed)?(?: \d{{4}})?(?: version)?)|live (?:at|in|from|on) .+|"
    rf"(?:{_TAKES}|mono|stereo|single|album|radio|original|bonus|re-?recorded|\d{{4}})(?: version| track)?"
    r"(?: ?[/;] ?.+)?(?<!- \d{4})|from [\"“].+|from .+ soundtrack|remote|hybrid"
)
_EDITION = re.compile(
    rf"(?:(?:[:,]| [-–—])? (?:the )?(?:(?:(?:{_EDITIONS}) ){{1,2}}(?:edition|version|cut)|"
    r"redux|remastered|goty)"
    r"|(?::| [-–—]) (?:(?:the )?final cut|(?:the )?[\w'’]+(?: (?:&|and) \w+)? edition)"
    r"|(?:[.:]| :) (?:roman|novela|romanzo)\.?"
    rf"| [-–—] (?:{_TAKE_NOTE})"
    r"| (?:feat|ft|featuring)\.? (?:(?!: | [-–—] |\)).)+| \[[^\[\]]+\])$",
    re.I,
)
_REWORKED = re.compile(rf"(?:[(\[]| - )[^()]*\b(?:{_TAKES}|cover)\b", re.I)
_SUBTITLE = re.compile(r"(?::|,? or[:,]|[,;] or,?| [-–—]| or(?= \())\s+(?:or,? )?|：", re.I)
_NUMBERED = re.compile(
    r"(.+?)[,:]? (?:(part|pt\.?|vol\.?|volume|chapter|episode|book|season) )?"
    r"(\d{1,2}|[ivx]{1,4}|(?(2)(?:one|two|three|four|five)|(?!)))",
    re.I,
)
FOREIGN_ARTICLE = re.compile(r"(?:Le|La|Les|Il|El|Los|Las|Der|Die|Das) |L'")
_OWNER = re.compile(r"(?:\S+ ){1,2}\S+(?:['’]s|s['’]) (?=[A-Z])")
_COUNT = re.compile(r"\d+(?:st|nd|rd|th)?")
_BAND = re.compile(
    r"(?:The )?(\S+(?: \S+){1,2}?) (?:(?:&|and) (?:the|his|her) (\w+(?: \w+){0,2})|"
    r"Band|Group|Trio|Quartet|Quintet|Sextet|Experience|Orchestra)|([^\s/]{3,})/([^\s/]{3,})",
    re.I,
)
QUALIFIER = re.compile(
    r"(?:(\d{4}) )?((?:[A-Z][\w.'’-]* )*?)(?:[a-z]+ )?"
    r"((?:[Ff]ilm|novel|novella|book|(?:TV )?[Ss]erie|play|comic|manga|"
    r"album|song|game|memoir|(?:auto)?biography|collection|poem|story|franchise|fictional|trilogy)s?)"
)
"""A bracket that only tells namesakes apart, as in an encyclopedia: `2018 film`, `Steel novel`."""
_SEASON = re.compile(
    r"(.+?)(?:[,:]| [-–—])? \(?(?:(?:season|series|staffel|saison|temporada) (\w+)|(\w+) season|"
    r"(?-i:S)0?(\d\d?)|seasons \d+ ?(?:[-–&]|and) ?\d+)\)?",
    re.I,
)
_SERIES_WORD = re.compile(r" (?:series|trilogy|cycle|saga|quartet|duology|sequence|books|novels)$", re.I)
_EXPLAINS = re.compile(r"(?:an?|how|why|what|or|the (?:\w+ )?(?:story|art|science|power|life) of) ", re.I)


def without_edition(name: str) -> str:
    """`Blade Runner: The Final Cut` to `Blade Runner`; guest artists go too."""
    plain = _EDITION.sub("", name)
    return name if plain in ("", name) else _EDITION.sub("", split_title(plain).name) or plain


def distance_from_original(title: str) -> int:
    """0 for the work itself, 1 for an edition of it, and 2 for another take, such as a remix."""
    name, brackets, _ = split_title(title)
    if without_edition(name) == name and not any(map(VERSION_NOTE.search, brackets)):
        return 0
    return 2 if _REWORKED.search(title) else 1


def other_take(listed: str, written: str) -> bool:
    """Whether a listed title suggests another take: a remix not asked for, or a different note."""
    if not (listed.endswith(")") or " - " in listed) or split_year(listed)[1]:
        return False
    return (written.endswith(")") or distance_from_original(listed) == 2) and key(listed) != key(written)


def other_variant(listed: str, written: str) -> bool:
    """Whether two titles' brackets tell them apart: `(4th Gen)` and `(5th Gen)`, or `(US)` and `(UK)`."""
    if conflict(traits(listed).specs, traits(written).specs):
        return True
    (_, ours, year), theirs = split_title(listed), split_title(written).alternatives
    if not ours or year or QUALIFIER.fullmatch(ours[-1]) or VERSION_NOTE.search(ours[-1]):
        return False
    one, other = (spell(f"x {' '.join(brackets)}").words for brackets in (ours, theirs))
    if not theirs or "".join(one) == "".join(other):
        return not theirs and len(one) == 2 and one[1] in VARIANTS
    alike = len(one) == len(other) == 2 and ours[-1].isupper() == theirs[-1].isupper()
    return alike or _COUNT.sub("0", "".join(one)) == _COUNT.sub("0", "".join(other))


def season(title: str) -> tuple[str, str] | None:
    """`Fargo (2nd Season)` to the show and `2`. A run of seasons counts as the first."""
    if not (found := _SEASON.fullmatch(title)):
        return None
    number = re.match(r"\d+|final", spell(f"x part {found[2] or found[3] or found[4] or 1}").words[-1])
    return (found[1], number[0]) if number else None


def without_series_word(name: str) -> str:
    """`The Earthsea Cycle` to `The Earthsea`."""
    return _SERIES_WORD.sub("", name)


def one_work(one: str, other: str) -> bool:
    """Whether two titles of one creator differ only in edition, notes or a subtitle that describes."""
    mains, parts = set(), set()
    for name, brackets, _ in map(split_title, (one, other)):
        head, *subtitles = segments(without_edition(name))
        mains.add(key(" ".join([head, *(part for part in subtitles if not explains(part))])))
        parts |= {word for bracket in brackets for word in spell(f"x {bracket}").words if _is_count(word)}
    return len(mains) == 1 and len(parts) < 2


def has_number(title: str) -> bool:
    """Whether a title has what could be a sequel's number."""
    return any(map(_is_count, spell(split_title(title).name).words))


def _is_count(word: str) -> bool:
    return word.isdigit() and len(word) < 3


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


def leader(name: str) -> tuple[str, str] | None:
    """`Tom Petty and the Heartbreakers` to the leader and the band; `GZA/Genius` to its two names."""
    found = _BAND.fullmatch(name)
    return (found[1] or found[3], found[2] or found[4] or "") if found else None


def initials(name: Spelling) -> set[str]:
    """The ways to shorten a name of three words or more to its first letters."""
    forms = ([name.article, *name.words], name.words, name.content) if len(name.words) > 2 else ()
    return {"".join(word[:1] for word in words) for words in forms}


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
