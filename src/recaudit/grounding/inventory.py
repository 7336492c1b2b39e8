"""The items that answers name, where there is no catalogue to say which exist."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from recaudit.data import CATALOG, split_title
from recaudit.grounding.brands import Usage
from recaudit.grounding.credits import same_creator
from recaudit.grounding.entry import Entry
from recaudit.grounding.evidence import product_cues
from recaudit.grounding.learned import learned
from recaudit.grounding.spelling import key
from recaudit.grounding.traits import conflict, is_code, tells_apart, traits

_MOST_NAMESAKES = 50
_PART_NUMBER = re.compile(r" \(([A-Z]+\d{3}\w*)\)")
_REMARK = re.compile(r" \((?:[a-z]+ [^()]*|[^()]*[$€£][^()]*|[a-z]+)\)$")


class Name(NamedTuple):
    """An item as one answer calls it."""

    text: str
    """With its year and creator."""
    title: str
    year: int | None
    creator: str | None
    product: bool


def name_of(entry: Entry, *, product: bool) -> Name:
    """An entry's name, without a closing remark in brackets."""
    year, creator, firm, *_ = entry.facts
    title = _REMARK.sub("", entry.title) or entry.title
    return Name(entry._replace(title=title).text, title, year, creator if firm else None, product)


def names_in(text: str, entries: list[Entry]) -> list[Name]:
    """The names of an answer's entries. Its words show whether they are products' or works'."""
    said = product_cues(text, [entry.title for entry in entries]) if entries else []
    coded = sum(any(map(is_code, traits(entry.title).words)) and not entry.credited for entry in entries)
    product = sum(map(learned().weight, said)) > 0 or 2 * coded > max(len(entries), 2)
    return [name_of(entry, product=product) for entry in entries]


@dataclass
class Item:
    """What the spellings of one item have said of it."""

    id: str
    name: Name
    specs: frozenset[tuple[str, str]]
    brand: str | None = None


class Inventory:
    """Gives each name an item. A name keeps the item that it was first given."""

    def __init__(self) -> None:
        self._usage = Usage()
        self._items: dict[str, Item] = {}
        self._by_name: dict[Name, Item] = {}
        self._by_core: dict[str, list[Item]] = {}
        self._filed_at = 0

    def add(self, item_id: str, name: Name) -> Item:
        """The item with this id, which is made if it is new."""
        if item_id not in self._items:
            self._items[item_id] = Item(item_id, name, _specs(name))
            self._file(self._items[item_id])
        return self._items[item_id]

    def study(self, answers: Iterable[tuple[str, list[Name]]]) -> None:
        """Take in answers with their names, before any is given an item, so that each helps the rest."""
        counts: Counter[Name] = Counter()
        for text, names in answers:
            counts.update(names)
            if products := [name.title for name in names if name.product]:
                self._usage.study(text, products)
        if 4 * self._usage.texts > 5 * self._filed_at:  # more evidence changes which words only describe
            self._filed_at, self._by_core = self._usage.texts, {}
            for item in self._items.values():
                self._file(item)
        # The commonest spelling comes first, and so becomes the id.
        for name in sorted(counts, key=lambda name: (-counts[name], len(name.text), name.text)):
            if name not in self._by_name:
                self._by_name[name] = self._place(name)

    def __getitem__(self, name: Name) -> Item:
        return self._by_name[name]

    def table(self) -> pl.DataFrame:
        """The items as a catalogue, with the brand as provider."""
        rows: list[tuple[object, ...]] = [
            (
                item.id,
                item.name.title,
                item.name.year,
                [],
                None if item.brand else item.name.creator,
                item.brand,
            )
            for item in self._items.values()
        ]
        return pl.DataFrame(rows, CATALOG, orient="row")

    def _place(self, name: Name) -> Item:
        brand = self._brand(name) if name.product else None
        item = self._items.get(name.text) or self._like(name, brand) or self.add(name.text, name)
        item.specs |= _specs(name)
        if name.creator and not item.name.creator:
            item.name = item.name._replace(creator=name.creator)
        item.brand = item.brand or brand
        return item

    def _brand(self, name: Name) -> str | None:
        return self._usage.spelt(name.creator) if name.creator else self._usage.brand(name.title)

    def _like(self, name: Name, brand: str | None) -> Item | None:
        """An item that the name is another spelling of. Among namesakes, a bare name is none of them."""
        for core in self._cores(name, brand):
            fitting = [
                item
                for item in self._by_core.get(core, ())[:_MOST_NAMESAKES]
                if not conflict(item.specs, _specs(name))
                and (
                    not (name.creator and item.name.creator) or same_creator(name.creator, item.name.creator)
                )
            ]
            same = [item for item in fitting if item.specs == _specs(name) and not item.name.creator]
            if len(fitting) == 1 or same:
                return (same or fitting)[0]
        return None

    def _file(self, item: Item) -> None:
        # A name given beforehand may turn out to be a product's.
        name = item.name._replace(
            product=item.name.product or item.brand is not None or self._usage.texts > 0
        )
        guess = item.brand or (self._usage.brand(name.title, settle=False) if name.product else None)
        for core in dict.fromkeys(self._cores(name, guess)):
            self._by_core.setdefault(core, []).append(item)

    def _cores(self, name: Name, brand: str | None) -> Iterator[str]:
        """Keys that spellings of one item share, the strictest first."""
        yield key(name.title)
        if not name.product:
            yield key(split_title(name.title).name) if name.year or name.creator else key(name.title)
            return
        maker = traits(brand or "").words
        words = [word for word in traits(_PART_NUMBER.sub("", name.title)).words if word not in maker]
        own = self._own_words(words) if brand else words
        # With nothing but its brand and its kind, a name is told from others by all of its words.
        if brand and all(self._usage.describes(word) and not tells_apart(word) for word in own):
            own = [word for word in words if not self._usage.is_kind(word)]
        yield f"{''.join(maker)} {''.join(own)}"
        yield f"{''.join(maker)} {' '.join(sorted(own))}"

    def _own_words(self, words: list[str]) -> list[str]:
        """A product's words without those that describe it, which follow its model or lead to its kind."""
        usage = self._usage
        end = next((place for place, word in enumerate(words) if place and usage.is_kind(word)), len(words))
        model = max(
            (place + 1 for place, word in enumerate(words[:end]) if is_code(word) or word.isdigit()),
            default=0,
        )
        # One word after a model's number is a version of it, as in "165 Music", unless a kind follows.
        start = model if model and end - model > (end == len(words)) else end
        while start > 1 and usage.describes(words[start - 1]) and not tells_apart(words[start - 1]):
            start -= 1
        telling = takewhile(tells_apart, words[start:end])
        return [*words[:start], *telling, *filter(tells_apart, words[end : end + 2])]


def _specs(name: Name) -> frozenset[tuple[str, str]]:
    specs = traits(name.title).specs if name.product else frozenset()
    words = traits(name.title).words
    if name.product and not any(is_code(word) or word.isdigit() for word in words):
        # With no model's number to go by, a line's earbuds are not its headphones.
        specs |= {("kind", word.removesuffix("s")) for word in words[1:] if learned().is_kind(word)}
    specs |= {("part", part) for part in _PART_NUMBER.findall(name.title)}
    return specs | {("year", str(name.year))} if name.year else specs
