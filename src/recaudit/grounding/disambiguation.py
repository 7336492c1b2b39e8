"""Telling namesakes apart by creator, year and genre. Popularity is never used."""

from collections.abc import Sequence
from typing import NamedTuple

from recaudit.data import split_title, split_year
from recaudit.grounding import names
from recaudit.grounding.credits import guests, same_creator
from recaudit.grounding.index import Index
from recaudit.grounding.spelling import key, spell

_MOST = 50
"""More namesakes than this are not compared one by one."""
_CROWD = 1000
"""Among more namesakes than this, a creator must be spelt as the catalogue has it."""
_FORMS = {"animation", "documentary"}
"""Genres that are facts about a work, where the others are opinions."""
_GENRE_SPELLINGS = {"animated": "animation", "childrens": "children", "sciencefiction": "scifi"}


class Details(NamedTuple):
    """What an answer says about a title."""

    year: int | None = None
    creator: str | None = None
    firm: bool = True
    """False if `creator` is only a name beside the title, which could be an actor or a platform."""
    genres: frozenset[str] = frozenset()
    series: bool = False
    """It is called a television series, or given a run of years."""
    id: str | None = None


def by_creator(index: Index, rows: Sequence[int], facts: Details) -> tuple[Sequence[int], bool]:
    """The rows that the stated creator allows, and whether the creator confirms them."""
    stated = facts.creator
    if stated and facts.firm and index.hints and not index.makers:
        hinted = [
            row for row in rows[:_MOST] if row in index.hints and same_creator(stated, index.hints[row])
        ]
        return hinted or [row for row in rows if row not in index.hints], bool(hinted)
    if not stated or not index.makers:
        return rows, False
    if len(rows) > _CROWD:
        credited = index.by_maker(rows).get(key(stated), [])
        return credited if credited or facts.firm else rows, bool(credited)
    featured = {row: guests(index.titles[row]) for row in rows}
    for column in (index.creators, index.providers, featured):
        agreeing = [row for row in rows if column[row] == stated] or [
            row for row in rows if (listed := column[row]) and same_creator(stated, listed)
        ]
        if agreeing:
            return agreeing, True
    if key(stated) in index.makers:
        return [row for row in rows if not (index.creators[row] or index.providers[row])], False
    if facts.firm:
        return [row for row in rows if not index.credits[row]], False
    return rows, False


def by_year(
    index: Index, rows: Sequence[int], year: int | None, slack: int
) -> tuple[Sequence[int], int | None]:
    """The rows nearest to `year` and their distance; with none within `slack`, those it can't rule out."""
    if year is None:
        return rows, None
    gaps = {row: abs(listed - year) for row in rows if (listed := index.years[row]) is not None}
    least = min(gaps.values(), default=slack + 1)
    if least <= slack:
        return [row for row, gap in gaps.items() if gap == least], least
    return [row for row in rows if row not in gaps], None


def choose(index: Index, rows: Sequence[int], title: str, facts: Details) -> tuple[tuple[int, ...], bool]:
    """One row if the rest can be ruled out or are the same work, and whether the choice is sure."""
    if len(rows) == 1:
        return (rows[0],), not names.other_take(index.titles[rows[0]], title)
    if len(rows) <= _MOST:
        article = spell(split_title(title).name).article
        rows = [row for row in rows if spell(split_title(index.titles[row]).name).article == article] or rows
        if len({index.creators[row] for row in rows}) == 1:
            distance = {row: names.distance_from_original(index.titles[row]) for row in rows}
            rows = [row for row in rows if distance[row] == min(distance.values())]
        for written in (
            (title, names.without_edition(split_title(title).name))
            if index.of_names and not index.makers
            else ()
        ):
            rows = [row for row in rows if index.titles[row].casefold() == written.casefold()] or rows
        if facts.creator:  # an author's book, and not the series that is named after it
            rows = [row for row in rows if not index.titles[row].endswith("series)")] or rows
        qualified = [
            row
            for row in rows
            if names.QUALIFIER.fullmatch("".join(split_title(index.titles[row]).alternatives))
        ]
        if len(qualified) == len(rows) - 1 and not any(index.years[row] for row in rows):
            rows = [
                row for row in rows if row not in qualified
            ]  # the one that is listed just as it is written
        if len(rows) > 1 and (decided := _by_genres(index, rows, facts.genres)) is not None:
            return (decided,), False
    if len(rows) == 1:
        return (rows[0],), True
    if len(rows) > _MOST or not all(_same_work(index, rows[0], row) for row in rows[1:]):
        return tuple(rows[:_MOST]), False
    written = title.casefold()
    literal = (row for row in rows if split_year(index.titles[row])[0].casefold() == written)
    return (next(literal, rows[0]),), len({index.years[row] for row in rows}) == 1


def _genres(index: Index, row: int) -> set[str]:
    listed = index.genres[row]
    return set() if listed is None else {_GENRE_SPELLINGS.get(name, name) for name in map(key, listed)}


def _by_genres(index: Index, rows: Sequence[int], genres: frozenset[str]) -> int | None:
    """Models state genres loosely, so they decide only where every rival has none of them."""
    if not genres:
        return None
    stated = {_GENRE_SPELLINGS.get(name, name) for name in genres}
    listed = {row: _genres(index, row) for row in rows}
    for telling in (stated, stated & _FORMS):
        fitting = [row for row in rows if listed[row] & telling or not listed[row]]
        # Nearly anything is called a drama.
        if len(fitting) == 1 and listed[fitting[0]] & telling - {"drama"}:
            return fitting[0]
    return None


def _same_work(index: Index, one: int, other: int) -> bool:
    """Two rows are one work listed twice unless the catalogue shows a difference."""
    first, second = (index.creators[row] or index.providers[row] for row in (one, other))
    if first and second and not same_creator(first, second):
        return False
    left, right = (split_title(index.titles[row]) for row in (one, other))
    if left.year != right.year and index.years[one] != index.years[other]:
        return False
    if index.creators[one] and index.creators[other]:  # editions differ in year, subtitle and notes
        if any(names.distance_from_original(index.titles[row]) == 2 for row in (one, other)):
            return key(index.titles[one]) == key(index.titles[other])
        return names.one_work(index.titles[one], index.titles[other])
    if index.years[one] != index.years[other] or key(left.name) != key(right.name):
        return False
    if left.alternatives and right.alternatives and left.alternatives != right.alternatives:
        return False
    ours, theirs = _genres(index, one), _genres(index, other)
    return not (ours and theirs) or 2 * len(ours & theirs) > len(ours | theirs)
