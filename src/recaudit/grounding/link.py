"""From a title, with what was said about it, to the catalogue's rows."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from recaudit.data import natural_order, split_title, split_year
from recaudit.grounding import names
from recaudit.grounding.credits import looks_like_name
from recaudit.grounding.details import is_note
from recaudit.grounding.disambiguation import Details, by_creator, by_year, choose
from recaudit.grounding.emphasis import title_case
from recaudit.grounding.index import Index
from recaudit.grounding.learned import learned
from recaudit.grounding.partial import by_words
from recaudit.grounding.spelling import MINOR, PART_WORDS, Spelling, in_both_scripts, key, sound, spell
from recaudit.grounding.traits import VARIANTS, traits

_SLIP = 2
"""Years by which sources commonly disagree about one work: festival, home and foreign release."""
_FAR = 20
"""Beyond this many years, even a distinctive title is more likely a remake than a mistake."""
_REPRINTED = 1915
_ROMAJI = re.compile(r"(?:(?:[bdfghjkmnprstwyz]{1,2}y?|t?[cs]h|ssh|t?ts)?[aeiou]n?)+")
_PLATFORM = re.compile(
    r"(?:nintendo )?switch|xbox.*|playstation.*|ps\d|steam|netflix|hulu|kindle|mobile|anime|manga"
)
_FORMERLY = re.compile(
    r"^(?:formerly(?: known as)?|(?:(?:also|better|originally) )?(?:known as|published as|titled)) "
)
_COUNTRY = re.compile(r" (?:UK|US|USA)$")


class ItemLink(NamedTuple):
    """One row for a match, several for an ambiguous name."""

    rows: tuple[int, ...]
    how: str
    doubtful: bool = False


class _Proposal(NamedTuple):
    """Rows that a rule proposes."""

    rows: Sequence[int]
    how: str
    slack: int = 0
    """How far a stated year may be off."""
    alone: bool = False
    """Whether the name is enough, with no year or creator to confirm it."""
    by_creator: bool = True
    """Whether the creator can confirm it. A creator's sequels share a name with the original."""


def link(index: Index, title: str, facts: Details, *, loose: bool = True) -> ItemLink | None:
    """The best that the rules find, from the strictest to, if `loose`, the loosest."""
    if facts.id and _bears_out(index, title, facts.id):
        return ItemLink((index.rows[facts.id],), "id")
    if index.of_goods and facts.creator and key(title.partition(" ")[0]) in index.makers:
        facts = facts._replace(creator=None)  # beside a name with its brand, another name is a shop's
    name, others, _ = split_title(title)
    whole = spell(" ".join((name, *others)))
    if whole.key in ("the", "a", "an") and not whole.article:
        return None
    for proposal in _full_names(index, name, others, whole, facts):
        if proposal.rows and (found := _follow(index, proposal, title, facts)):
            return found
    rows, added = by_words(index, title, facts.creator)
    if rows := list(by_creator(index, rows, facts)[0]):
        return ItemLink(tuple(rows[:50]), "words", added)
    if not loose or facts.series or names.season(title) or any(_tells(index, other) > 1 for other in others):
        return None
    name = names.without_edition(name)
    spelling = spell(name) if others else whole
    for rules in (_respelt, _rearranged, _renamed, _shortened, _lengthened, _misspelt):
        for proposal in rules(index, name, spelling, facts):
            if proposal.rows and (found := _follow(index, proposal, title, facts)):
                return found
    return _misdated(index, spelling, title, facts)


def _bears_out(index: Index, title: str, stated_id: str) -> bool:
    """A short number may be the model's own numbering, so the title must be much like the item's."""
    if title == stated_id or not re.fullmatch(r"\d{1,4}", stated_id):
        return True
    written = set(spell(split_title(title).name).content)
    foreign = written - _words(index.titles[index.rows[stated_id]])
    return 2 * len(foreign) < len(written) and not any(map(str.isdigit, foreign))


def complete(index: Index, start: str) -> ItemLink | None:
    """The items whose title begins with `start`, if it is long enough to tell."""
    spelling = spell(start)
    if len(spelling.content) < 3 or len(spelling.key) < 18:
        return None
    rows = sorted({row for name in index.starting(spelling.key) for row in index.names[name]})
    return ItemLink(tuple(rows), "truncated", doubtful=True) if rows else None


def nearest(index: Index, title: str) -> tuple[int, ...]:
    """A few rows whose names look like `title`, the closest first."""
    name = key(split_title(title).name)
    close = process.extract(name, index.near(name), scorer=OSA.normalized_similarity, score_cutoff=0.6)
    return tuple(dict.fromkeys(row for other, _, _ in close for row in index.names[other][:3]))[:3]


def _follow(index: Index, proposal: _Proposal, title: str, facts: Details) -> ItemLink | None:
    is_alias = proposal.how == "alias"
    rows, credited = (proposal.rows, False) if is_alias else by_creator(index, proposal.rows, facts)
    dated, gap = by_year(index, rows, facts.year, 0 if facts.series else proposal.slack)
    if gap is not None:
        rows = dated
    elif not (credited and proposal.by_creator):
        if not proposal.alone or (facts.series and facts.year is None and index.dated):
            return None
        # Before there were films, a work's year is not that of the edition listed.
        rows = dated or (
            rows if index.has_creators and (facts.year or 0) < _REPRINTED and proposal.how == "title" else ()
        )
    elif facts.year is not None and not dated:
        # A catalogue may have a reissue's year, but a creator's later work of one name is another work.
        rows = [row for row in rows if (index.years[row] or 0) > facts.year - 2 * _SLIP]
    branded = index.of_goods and not any(map(learned().commonness, (facts.creator or "").lower().split()))
    other = facts.creator if (index.needs_credit or branded) and not credited and not is_alias else None
    if other and (gap is None or looks_like_name(other)):
        # A name beside the title is another creator's, unless the listed title has it, as a series.
        said = set(spell(other).content)
        rows = [row for row in rows[:50] if not index.credits[row] or said <= _words(index.titles[row])]
    if not is_alias and (title.endswith(")") or (index.of_goods and len(rows) < 50)):
        rows = [row for row in rows if not names.other_variant(index.titles[row], title)]
    if title.startswith("The ") and gap is None and not credited and proposal.how == "title":
        rows = [row for row in rows[:50] if not _lacks_article(index, row)]
    if not rows:
        return None
    chosen, sure = choose(index, rows, title, facts)
    exact = proposal.how in ("title", "alias")
    far = facts.year is not None and gap is None and index.years[chosen[0]] is not None
    shaky = far or (gap or 0) > 1
    return ItemLink(chosen, proposal.how, not sure or shaky or not (exact or gap == 0 or credited))


def _full_names(
    index: Index, name: str, others: tuple[str, ...], whole: Spelling, facts: Details
) -> Iterator[_Proposal]:
    if whole.key in index.aliases:
        yield _Proposal((index.aliases[whole.key],), "alias", _SLIP, alone=True)
    rows = index.names[whole.key]
    if name.isupper() and len(name) < 5 and len(whole.words) == 1:  # initials are not two short words
        rows = [row for row in rows[:50] if not _is_two_words(index.titles[row])]
    yield _Proposal(rows, "title", _SLIP, alone=True)
    if show := names.season(f"{name} ({others[-1]})" if others else name):
        yield _Proposal(index.names[key(" ".join(show))], "season", _SLIP, alone=True)
        numbered = any(other[len(key(show[0])) :].isdigit() for other in index.starting(key(show[0])))
        if show[1] == "1" or not (index.lists_seasons or numbered):
            rows = [row for row in index.names[key(show[0])][:50] if not index.of_films]
            yield _Proposal(
                rows
                if not index.of_goods
                or "eason" in "".join((name, *others))
                or (not index.makers and show[1] == "1")
                else (),
                "season",
                _FAR,
                alone=True,
            )
        return
    if others:
        if key(name) in index.aliases:
            yield _Proposal((index.aliases[key(name)],), "alias", _SLIP, alone=True)
        for kept in reversed(range(min(len(others), 3))):
            if (tells := max(_tells(index, other) for other in others[kept:])) < 2:
                rows = index.names[key(" ".join((name, *others[:kept])))]
                yield _Proposal(rows, "title", _SLIP, alone=not tells)
    if (plain := names.without_edition(name)) != name:
        rows = index.names[key(natural_order(plain))]
        yield _Proposal(rows, "edition", _SLIP, alone=True)
        if facts.year and (older := [row for row in rows if (index.years[row] or 0) < facts.year]):
            yield _Proposal(older if len(rows) == 1 else (), "edition", 60)  # a new cut bears its own year
    foreign = names.FOREIGN_ARTICLE.match(name) is not None  # else a bracket may name the series or the album
    for other in others[:3]:
        translated = not (name[:1].isascii() and other[:1].isascii())
        renamed = _FORMERLY.sub("", other)
        alone = translated or renamed != other or key(name) in names.initials(spell(other))
        alone = alone or (other.count(" ") > 1 and all(map(_ROMAJI.fullmatch, spell(other).words)))
        yield _Proposal(index.names[key(renamed)], "other title", 1, alone=alone, by_creator=foreign)


def _tells(index: Index, bracket: str) -> int:
    """2 if a bracket surely names another item than the title alone does, 1 if it may, and 0 for a note."""
    words = traits(bracket).words
    if re.fullmatch(r"(?i)(?:vol\w*\.?|part|tome|band) (?!(?:1|i|one)$)\w+", bracket):
        return 2
    if index.has_creators or is_note(index, bracket) or _PLATFORM.fullmatch(bracket.lower()):
        return 0
    counted = words and _is_number(words[-1]) and (index.of_goods or bracket[-1].isdigit())
    if 0 < len(words) < 2 + index.of_goods and (words[-1] in VARIANTS or counted) and not bracket.islower():
        return 2 if index.of_goods or (words[-1] in VARIANTS and not index.dated) else 1
    if (
        not title_case(bracket)
        or bracket.isupper()
        or re.search("[,/:;]", bracket)
        or not words
        or index.of_names
    ):
        return 0
    return int(len(words) == 1 or not looks_like_name(bracket) or any(map(learned().commonness, words)))


def _is_number(word: str) -> bool:
    return word.isdigit() and len(word) < 3


def _lacks_article(index: Index, row: int) -> bool:
    """Whether `The` would make a short listed title another work's, as it does with a remake."""
    listed = spell(split_title(index.titles[row]).name)
    loose = index.drops_articles or index.of_goods or (index.of_names and not index.years[row])
    return not (
        loose
        or listed.article
        or len(listed.content) > 2
        or listed.key[-1:].isdigit()
        or "(" in split_year(index.titles[row])[0]
    )


def _is_romaji(word: str) -> bool:
    return len(word) > 4 and bool(_ROMAJI.fullmatch(word)) and not learned().commonness(word)


def _respelt(index: Index, name: str, spelling: Spelling, facts: Details) -> Iterator[_Proposal]:
    """Long vowels, umlauts or Chinese characters written another way, or a series called a series."""
    short = sound(spelling.key)
    rows = [*index.sounds[short][:50], *index.names[short][:50]] if not index.names[spelling.key] else []
    if not spelling.key.isascii():
        rows = [
            row for row in rows if in_both_scripts(spelling.key, key(split_title(index.titles[row]).name))
        ]
    elif len(short) < 5 or not any(map(_is_romaji, spelling.words)):
        rows = [
            row
            for row in rows
            if not (name + index.titles[row]).isascii() and key(index.titles[row]).isascii()
        ]
    yield _Proposal(rows, "title", _SLIP, alone=True)
    if (bare := names.without_series_word(name)) != name and not index.dated and not any(index.providers[:1]):
        yield _Proposal(
            index.names[key(f"{bare} series")] or index.names[key(bare)], "series name", alone=True
        )
    elif facts.creator and not index.dated:
        yield _Proposal(index.names[key(f"{name} series")], "series name", alone=True)


def _rearranged(index: Index, name: str, spelling: Spelling, facts: Details) -> Iterator[_Proposal]:
    """The same main words, with other minor words, swapped subtitles, or a sequel number on one side."""
    parts = names.segments(name)
    words, number = names.skeleton(parts, spelling)
    if " " in words:
        rows, alone = [], []
        for row in index.skeletons[words][:50]:
            listed = split_title(index.titles[row]).name
            listed_parts, other = names.segments(listed), spell(listed)
            listed_number = names.skeleton(listed_parts, other)[1]
            if number is None or listed_number in (None, number):
                rows.append(row)
                same_order = _without_articles(spelling) == _without_articles(other)
                inverted = index.of_names and (", " in name) != (", " in listed)  # "Bowie, David"
                subtitled = min(len(parts), len(listed_parts)) > 1
                if inverted or subtitled or (same_order and len(other.content) > 2):
                    alone.append(row)
        yield _Proposal(alone, "rearranged", _SLIP, alone=True)
        yield _Proposal(rows, "rearranged", 1)
    stem, number = names.unnumbered(name)
    if number == "1":
        yield _Proposal(index.names[key(stem)], "first part", 1, alone=not index.of_names)
    elif number:
        rows = [row for row in index.heads[key(stem)][:50] if not names.has_number(index.titles[row])]
        yield _Proposal(rows, "sequel number", by_creator=False)
    if facts.year is None and (found := re.fullmatch(r"(.+) ((?:19|20)\d\d)", name)):
        rows = [row for row in index.names[key(found[1])] if index.years[row] == int(found[2])]
        yield _Proposal(rows, "title", alone=True)


def _renamed(index: Index, name: str, spelling: Spelling, _facts: Details) -> Iterator[_Proposal]:
    """An act with a country added, or with or without the band that it leads."""
    if index.of_names and not index.makers:
        if _COUNTRY.search(name):
            yield _Proposal(index.names[key(_COUNTRY.sub("", name))], "other title", alone=True)
        yield _Proposal(index.bands[spelling.key], "band", alone=True)
        if (led := names.leader(name)) and "/" not in name and not index.names[key(led[1])]:
            yield _Proposal(index.names[key(led[0])], "band", alone=True)


def _shortened(index: Index, name: str, spelling: Spelling, facts: Details) -> Iterator[_Proposal]:
    """A part of the listed title."""
    heads, tails = index.heads[spelling.key][:50], index.tails[spelling.key][:50]
    words = len(spelling.content)
    if facts.year is not None:
        yield _Proposal([*heads, *tails], "shortened", int(words > 1), by_creator=False)
    if heads and not index.names[spelling.key]:
        base = min((key(index.titles[row]) for row in heads), key=len)  # an expansion bears its game's name
        heads = [row for row in heads if not re.match(f"{re.escape(base)}\\D", key(index.titles[row]))]
        subtitles = [_subtitle(index.titles[row], spelling.key) for row in heads]
        numbered = names.unnumbered(name)[1] is not None
        whole = len(heads) > 1 or numbered or any(not text or names.explains(text) for text in subtitles)
        length = len(subtitles[0].split())
        alone = whole or (length > 4 and (words > 1 or bool(facts.creator and facts.firm)))
        alone = alone and (whole or spell(index.titles[heads[0]]).article in (spelling.article, ""))
        noted = index.has_creators and " - " in index.titles[heads[0]]  # as in "Song - From the Film"
        yield _Proposal(heads, "shortened", 1, alone=alone, by_creator=whole or length > 3 or noted)
    if not index.of_names and spelling.key not in index.genre_keys:
        numbered = not index.dated and all(names.has_number(index.titles[row]) for row in tails)
        yield _Proposal(
            tails, "shortened", 1, alone=(words > 1 or numbered) and not index.names[spelling.key]
        )
    if (words > 1 or len(spelling.key) > 7) and facts.year is not None and not index.names[spelling.key]:
        longer = [*index.starting(spelling.key), *index.ending(spelling.key)]
        longer = longer if words > 1 or len(longer) == 1 else []  # one word must be a rare one
        rows = [row for other in longer for row in index.names[other][:9] if _extends(index, row, spelling)]
        yield _Proposal(sorted(set(rows)), "shortened", by_creator=False)
    if words > 2 and facts.creator and index.has_creators:
        rows = [row for other in index.ending(spelling.key) for row in index.names[other][:9]]
        yield _Proposal([row for row in rows if _extends(index, row, spelling)], "shortened", 1)
    if spelling.words and spelling.words[-1] in MINOR | PART_WORDS and (found := complete(index, name)):
        yield _Proposal(found.rows, found.how, alone=True)


def _lengthened(index: Index, name: str, spelling: Spelling, facts: Details) -> Iterator[_Proposal]:
    """The listed title with a series, an owner or a subtitle added."""
    parts = names.segments(name)
    if len(parts) > 1 and (not index.of_names or (facts.creator and facts.firm)):
        head, tail = key(natural_order(parts[0])), spell(" ".join(parts[1:]))
        first, rest = index.names[head], index.names[tail.key]
        yield _Proposal([row for row in first[:50] if row in rest], "other title", _SLIP, alone=True)
        if tail.words and not names.is_part(tail.words) and not (tail.key.isdigit() or parts[1][0].isdigit()):
            wordy = (
                facts.creator and len(tail.words) > 4 and not (tail.article or index.makers or index.dated)
            )
            explained = names.explains(parts[1]) or bool(wordy) or (", or " in name and not index.makers)
            subtitled = [row for row in index.heads[head][:50] if _similar_subtitle(index, row, head, tail)]
            yield _Proposal(subtitled, "subtitle", 1)
            if len(tail.content) > 1:
                series = set(spell(parts[0]).content)
                later = index.tails[tail.key][:50]
                within = [row for row in later if series <= _words(index.titles[row])]
                yield _Proposal(within, "shortened", 1, alone=True)
            if len(tail.content) > 1 or names.unnumbered(parts[0])[1] is None:
                # Where nothing listed could confirm it, an author and a title of its own are enough.
                alone = bool(facts.creator and facts.firm and not index.makers and not index.dated)
                yield _Proposal(rest, "series name", int(len(tail.content) > 1), alone=alone)
            yield _Proposal(index.heads[tail.key], "series name", by_creator=False)
            if (
                re.search(r"\b(?:book|vol\w*\.?|#) ?\d|trilogy|series", parts[-1], re.I)
                and len(parts[-1].split()) > 2
            ):
                yield _Proposal(
                    first or index.tails[head],
                    "series name",
                    alone=not index.dated and len(parts[0].split()) > 2,
                )
            alone = explained and (":" in name if index.has_creators else not index.dated and not facts.year)
            if explained or index.has_creators or len(tail.words) == 1:
                yield _Proposal(first, "subtitle", alone=alone, by_creator=explained or len(tail.words) > 4)
    for start in range(1, min(len(spelling.words), 7)):
        if rows := index.names["".join(spelling.words[start:])][:50]:
            series = set(spelling.words[:start]) - MINOR - {"i"}
            noted = [row for row in rows if series and series <= _bracketed(index.titles[row])]
            yield _Proposal(noted, "series name", _SLIP, alone=True)
            if sum(word not in MINOR for word in spelling.words[start:]) > 1 and start < 5:
                yield _Proposal(rows, "series name", by_creator=False)
    if facts.year is not None or facts.creator:
        if article := names.FOREIGN_ARTICLE.match(name):
            yield _Proposal(index.names[key(name[article.end() :])], "title", by_creator=False)
        if owned := re.fullmatch(r"(?:\S+ ){0,2}\S+['’]s (.+)", name):
            yield _Proposal(index.names[key(owned[1])], "series name")


def _misspelt(index: Index, name: str, spelling: Spelling, facts: Details) -> Iterator[_Proposal]:
    """A slip of a letter or two in a long word. Short words a letter apart are different words."""
    size = len(spelling.key)
    confirmable = facts.year is not None or bool(facts.creator)
    listed = bool(index.names[spelling.key])
    if size < (10 if not confirmable else 6 if index.has_creators else 7) or (listed and facts.year is None):
        return
    near = sorted(set(index.near(spelling.key)) - {spelling.key})
    for other, edits, _ in process.extract(
        spelling.key, near, scorer=OSA.distance, score_cutoff=1 + (size > 13)
    ):
        rows = index.names[other]
        words = spell(names.without_edition(split_title(index.titles[rows[0]]).name)).words
        slips = _slips(
            spelling.words, words, short_too=size > 13 and bool(facts.creator) and index.has_creators
        )
        if not slips:
            continue
        # A letter added at the end often makes a sequel, which only the year tells apart.
        short, long = sorted((other, spelling.key), key=len)
        extended = long.startswith(short) and long != f"{short}g"
        dropped = edits == 1 and len(other) != size and size >= 10 and not index.of_names
        telling = size > 13 and len(spelling.words) > 1 and (min(slips) > 7 or size >= 15 + 5 * edits)
        alone = (dropped or telling) and not (extended or listed)
        yield _Proposal(rows, "misspelt", int(alone), alone=alone, by_creator=not extended)


def _slips(written: list[str], listed: list[str], *, short_too: bool) -> list[int]:
    """The lengths of the words that differ, or none if any differs by more than a slip."""
    if len(written) != len(listed):
        return []
    lengths = []
    for one, other in zip(written, listed, strict=True):
        if one != other:
            length = max(len(one), len(other))
            allowed = (short_too or length > 4) + (length > 7)
            if not (one + other).isalpha() or OSA.distance(one, other) > allowed or length < 2:
                return []
            lengths.append(length)
    return lengths


def _misdated(index: Index, spelling: Spelling, title: str, facts: Details) -> ItemLink | None:
    """A distinctive title that the catalogue has once, given a wrong year that the catalogue covers."""
    rows = by_creator(index, index.names[spelling.key], facts)[0]
    if len(rows) != 1 or facts.year is None or facts.year >= index.last_year:
        return None
    if len(spelling.content) < 2 or len(spelling.key) < 12:
        return None
    return _follow(index, _Proposal(rows, "wrong year", _FAR), title, facts)


def _words(text: str) -> set[str]:
    return set(spell(text).words)


def _bracketed(title: str) -> set[str]:
    return _words(
        " ".join(other for other in split_title(title).alternatives if not names.QUALIFIER.fullmatch(other))
    )


def _without_articles(spelling: Spelling) -> list[str]:
    return [word for word in spelling.words if word not in ("the", "a", "an", "and")]


def _is_two_words(title: str) -> bool:
    name = split_title(title).name
    return not name.isupper() and len(spell(name).words) == 2 and len(name) < 6


def _subtitle(title: str, head: str) -> str:
    """What follows `head` in a listed title; empty if that is only `Part 1` or a second title."""
    name = names.without_edition(split_title(title).name)
    if key(names.first_part_of(name) or "") == head or re.search(r"[,;:] or\b| or,", name, re.I):
        return ""
    parts = names.segments(name)
    ends = (end for end in range(1, len(parts)) if key(" ".join(parts[:end])) == head)
    return " ".join(parts[next(ends, max(len(parts) - 1, 0)) :])


def _similar_subtitle(index: Index, row: int, head: str, tail: Spelling) -> bool:
    listed = set(spell(_subtitle(index.titles[row], head)).content)
    stated = set(tail.content)
    same_numbers = set(filter(str.isdigit, listed)) == set(filter(str.isdigit, stated))
    return same_numbers and 2 * len(listed & stated) > max(min(len(listed), len(stated)), 2)


def _extends(index: Index, row: int, spelling: Spelling) -> bool:
    """Whether a listed title has these whole words at one end, and they are not an earlier part's title."""
    words, size = spell(split_title(index.titles[row]).name).words, len(spelling.words)
    start = [*words[: size - 1], *(word.removesuffix("s") for word in words[size - 1 : size])]
    return spelling.words in (words[:size], start, words[-size:]) and not words[-1].isdigit()
