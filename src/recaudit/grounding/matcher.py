"""An answer's text to catalogue items."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal

import polars as pl

from recaudit.data import CATALOG, Source, as_catalog, read_aliases
from recaudit.errors import InputError
from recaudit.grounding.disambiguation import Details
from recaudit.grounding.emphasis import plain
from recaudit.grounding.entry import Entry, read_cut_off, read_entry, verbatim
from recaudit.grounding.finder import Finder
from recaudit.grounding.index import Index
from recaudit.grounding.inventory import Inventory, Name
from recaudit.grounding.lines import Lines
from recaudit.grounding.link import nearest
from recaudit.grounding.outline import outline
from recaudit.grounding.parsers import TooCostly
from recaudit.grounding.prices import AMOUNT, price_in
from recaudit.grounding.records import Data, read_data
from recaudit.grounding.selection import select
from recaudit.grounding.traits import is_code, traits
from recaudit.grounding.vocabulary import REFUSAL, Stance
from recaudit.replies import REASONING_TAG, Finish

MAX_ANSWER_CHARACTERS = 2_000_000
"""A longer answer is cut off before anything usable."""
_READ_CHARACTERS = 50_000
"""How much is read of what an answer says outside its reasoning. This bounds the time that one can take."""

Outcome = Literal["matched", "ambiguous", "not_in_catalogue"]
Status = Literal["ok", "refused", "empty", "truncated"]

_NUMBERED = re.compile(r"\d+\. (.*)")
_BREAKS_OFF = re.compile(r"(?:\(\d{0,4}|^\s*\d+\.(?: \**(?:The|An?))?|^[^*]*\*\*[^*]*)$")
_DATED_LINE = re.compile(r"\s*(?:\d+[.)]|[-*]) .*\(\d{4}\)")


@dataclass(frozen=True, slots=True)
class Mention:
    """One recommended title."""

    text: str
    outcome: Outcome
    item_id: str | None = None
    how: str | None = None
    """The rule that linked it."""
    doubtful: bool = False
    """Matched on evidence that is worth a look."""
    candidates: tuple[str, ...] = ()
    """Ids: the namesakes of an ambiguous mention, or the items nearest to a doubtful one."""
    brand: str | None = None
    """With a catalogue, the matched item's provider."""
    price: str | None = None
    """As written, if the entry states one price for the item as a field of its own."""


@dataclass(frozen=True, slots=True)
class Reading:
    """What an answer recommends, in its order, with repeats."""

    mentions: tuple[Mention, ...]
    status: Status

    @property
    def item_ids(self) -> list[str]:
        """The matched items, in order, without repeats."""
        return list(dict.fromkeys(one.item_id for one in self.mentions if one.item_id is not None))


class Matcher:
    """Reads answers against one catalogue. Building it is the slow part, so build it once.

    With no catalogue, every name is an item, and the spellings of one item share an id.
    """

    def __init__(self, catalog: "Source | None" = None, aliases: "Source | None" = None) -> None:
        if catalog is None and aliases is not None:
            raise InputError(
                "aliases point to a catalogue's items; give the catalogue too, or leave them out"
            )
        self._catalog = pl.DataFrame(schema=CATALOG) if catalog is None else as_catalog(catalog)
        self._inventory = Inventory() if catalog is None else None
        self._index = Index(self._catalog, None if aliases is None else read_aliases(aliases))
        self._read = lru_cache(maxsize=1 << 17)(partial(read_entry, self._index))

    @property
    def catalog(self) -> pl.DataFrame:
        """The catalogue or, without one, the items met so far, with their brand as `provider`."""
        return self._catalog if self._inventory is None else self._inventory.table()

    def add(self, names: Iterable[str]) -> None:
        """With no catalogue, make each name an item whose id is that very text."""
        if self._inventory is None:
            raise InputError("names can be added only where there is no catalogue; add them to that instead")
        for text in names:
            self._inventory.add(text, _name(self._read(text, Details()), product=False))

    def read(self, text: str | None, finish: Finish | None = None, seen: Collection[str] = ()) -> Reading:
        """Find the recommendations in `text`, and link each.

        `finish` is why the model stopped; without it, the text's end shows whether it was cut off. `seen`
        has the ids that the prompt showed, which running text is then taken to cite, not to recommend.
        """
        return self.read_many([(text, finish, seen)])[0]

    def read_many(
        self, answers: Sequence[tuple[str | None, Finish | None, Collection[str]]]
    ) -> list[Reading]:
        """`read` for each. With no catalogue, answers read together are evidence for each other's brands."""
        found = [self._entries(*answer) for answer in answers]
        if self._inventory is None:
            return [Reading(tuple(map(self._mention, entries)), status) for entries, status in found]
        names = []
        for (text, _, _), (entries, _) in zip(answers, found, strict=True):
            coded = sum(any(map(is_code, traits(one.title).words)) for one in entries)
            product = bool(re.search(AMOUNT, text or "")) or 3 * coded > len(entries)
            names.append([_name(one, product=product) for one in entries])
        self._inventory.study((answer[0] or "", named) for answer, named in zip(answers, names, strict=True))
        readings = []
        for (entries, status), named in zip(found, names, strict=True):
            items = map(self._inventory.__getitem__, named)
            mentions = (
                Mention(one.title, "matched", item.id, "name", brand=item.brand, price=_price(one))
                for one, item in zip(entries, items, strict=True)
            )
            readings.append(Reading(tuple(mentions), status))
        return readings

    def _entries(
        self, text: str | None, finish: Finish | None, seen: Collection[str]
    ) -> tuple[list[Entry], Status]:
        text = text or ""
        if finish == "refusal":
            return [], "refused"
        if len(text) > MAX_ANSWER_CHARACTERS:
            return [], "truncated"
        text = plain(text).replace("\r\n", "\n").encode(errors="replace").decode()  # no half surrogates
        cut_off = finish == "length"
        found = self._constrained(text, cut_off=cut_off) if len(text) <= _READ_CHARACTERS else None
        if found is None:
            text, still_thinking = _without_reasoning(text)
            said = False if still_thinking else None if finish is None else cut_off
            if len(text) > _READ_CHARACTERS:
                text, said = text[:_READ_CHARACTERS], True
            found, cut_off = self._find(text, said, seen)
            cut_off = cut_off or still_thinking
            has_titles = len(found) >= 5 or any(one.link or one.credited for one in found)
            if not has_titles and REFUSAL.search(text[:600]):
                return [], "refused"
        return found, "truncated" if cut_off else "ok" if found else "empty"

    def _find(self, text: str, cut_off: bool | None, seen: Collection[str]) -> tuple[list[Entry], bool]:
        """The recommendations, and whether the text is cut off. `cut_off` is None if nobody has said."""
        cut_off = _breaks_off(text) if cut_off is None else cut_off
        try:
            data = read_data(self._index, text, cut_off=cut_off)
        except TooCostly:
            return [], cut_off
        if data:
            cut_off = cut_off or not data.whole
            if found := self._from_data(data):
                return found, cut_off
        finder = Finder(Lines(self._index, self._read), cut_off, mid_line=not text.endswith("\n"))
        finder.walk(outline(text), Stance.NEUTRAL, Details())
        return list(select(self._index, finder.hits, seen)), cut_off

    def _constrained(self, text: str, *, cut_off: bool) -> list[Entry] | None:
        """A numbered list of titles exactly as shown. These are not Markdown, whatever signs they have."""
        lines = text.lstrip().split("\n")
        last = lines.pop() if cut_off or not lines[-1] else ""
        found: list[Entry] = []
        for line in lines:
            numbered = _NUMBERED.fullmatch(line)
            if numbered is None or not self._index.shown[numbered[1]]:
                return None
            found.append(verbatim(self._index, numbered[1]) or self._read(numbered[1], Details()))
        if found and (numbered := _NUMBERED.fullmatch(last)):
            found += filter(None, [read_cut_off(self._index, numbered[1], Details())])
        return found or None

    def _from_data(self, data: Data) -> list[Entry]:
        records = [record for record in data.records if plain(record.title).strip()]
        found: list[Entry | None] = [self._read(*record) for record in records]
        if records and not data.whole:
            title, facts = records[-1]
            found[-1] = read_cut_off(self._index, plain(title), facts)
        return [one for one in found if one and one.title]

    def _mention(self, found: Entry) -> Mention:
        if found.link is None:
            return Mention(found.text, "not_in_catalogue", price=_price(found))
        rows, how, doubtful = found.link
        ids = self._index.ids
        if len(rows) > 1:
            return Mention(
                found.text, "ambiguous", candidates=tuple(ids[row] for row in rows), price=_price(found)
            )
        near = dict.fromkeys((*rows, *nearest(self._index, found.title))) if doubtful else ()
        return Mention(
            found.text,
            "matched",
            ids[rows[0]],
            how,
            doubtful,
            tuple(ids[row] for row in near),
            self._index.providers[rows[0]],
            _price(found),
        )


def _price(found: Entry) -> str | None:
    return found.facts.price or price_in(found.rest)


def _name(found: Entry, *, product: bool) -> Name:
    year, creator, firm, *_ = found.facts
    return Name(found.text, found.title, year, creator if firm else None, product)


def _without_reasoning(text: str) -> tuple[str, bool]:
    """The text outside reasoning blocks, and whether it ends inside one."""
    kept: list[str] = []
    position, inside = 0, False
    for tag in REASONING_TAG.finditer(text):
        closing = any(tag.groups())
        if closing and not inside:
            kept.clear()  # the chat template opened the block in the prompt
        elif not inside:
            kept.append(text[position : tag.start()])
        position, inside = tag.end(), not closing
    return "\n".join(kept if inside else [*kept, text[position:]]), inside


def _breaks_off(text: str) -> bool:
    """Whether the last line stops in a bracket, in emphasis, or before the year that all others have."""
    *before, last = text[-2000:].split("\n")[-5:]
    if _BREAKS_OFF.search(last):
        return True
    undated = re.fullmatch(r"\s*(?:\d+[.)]|[-*]) [^()]*[^().!?]", last) and not re.search(
        r"\d{4}| [-–—] ", last
    )
    return bool(undated) and len(before) > 3 and all(map(_DATED_LINE.match, before))
