"""A catalogue arranged so that finding a name costs about the same at any size."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from recaudit.data import display_titles, split_title
from recaudit.errors import InputError
from recaudit.grounding import names
from recaudit.grounding.credits import people
from recaudit.grounding.spelling import key, sound, spell
from recaudit.grounding.traits import Traits, traits
from recaudit.grounding.vocabulary import GENRES

_NEIGHBOURS = 10
_LATIN_PART = re.compile(r"[^\x00-\u024f]+\W*([A-Za-z][A-Za-z ]{3,})\W*")


class Postings:
    """Keys to rows. Nearly every key has one row, which is kept without a list to halve the memory."""

    def __init__(self) -> None:
        self.first: dict[str, int] = {}
        self._all: dict[str, list[int]] = {}

    def add(self, name: str, row: int) -> None:
        first = self.first.setdefault(name, row)
        if first != row:
            rows = self._all.setdefault(name, [first])
            if rows[-1] != row:
                rows.append(row)

    def __getitem__(self, name: str) -> Sequence[int]:
        first = self.first.get(name)
        return () if first is None else self._all.get(name) or (first,)


class Index:
    """The catalogue's columns by row, and its rows by every name that they go by."""

    def __init__(self, catalog: pl.DataFrame, aliases: pl.DataFrame | None) -> None:
        catalog = catalog.filter(pl.col("title").str.strip_chars() != "")
        shown_titles = display_titles(catalog)
        catalog = _creators_from_titles(catalog)
        self.ids: list[str] = catalog["item_id"].to_list()
        self.titles: list[str] = catalog["title"].to_list()
        self.years: list[int | None] = catalog["year"].to_list()
        self.creators: list[str | None] = _distinct_from_title(catalog, "creator")
        self.providers: list[str | None] = _distinct_from_title(catalog, "provider")
        self.genres = catalog["genres"]

        self.shown = Postings()
        """By the title exactly as a prompt shows it."""
        self.names = Postings()
        """By the key of each full name."""
        self.skeletons = Postings()
        self.heads = Postings()
        """By the key of what stands before a subtitle."""
        self.tails = Postings()
        """By the key of a subtitle."""
        self.sounds = Postings()
        """By how the key sounds, where that differs."""
        self.hints: dict[int, str] = {}
        """Creators that only a title's bracket names."""
        self.lists_seasons = False
        for row, (title, shown) in enumerate(zip(self.titles, shown_titles, strict=True)):
            self.shown.add(shown, row)
            self._add(row, title)
        self.rows = {item: row for row, item in enumerate(self.ids)}
        self.aliases = self._aliases(aliases)
        self._by_maker: dict[tuple[int, int, int], dict[str, list[int]]] = {}
        self._forwards = sorted(self.names.first)
        self._backwards = sorted(name[::-1] for name in self._forwards)

        years = pl.Series(self.years, dtype=pl.Int32).drop_nulls()
        self.dated = 2 * len(years) > len(self.ids)
        self.last_year = int(years.quantile(0.999) or 0)
        self.has_creators = any(self.creators)
        repeated = 50 * catalog["title"].n_unique() < 49 * len(self.ids)
        self.needs_credit = self.has_creators or (repeated and not self.dated and any(self.providers))
        """Whether works commonly share a title, as songs and jobs do, so another name is another work."""
        self.credits = self.creators if self.has_creators or self.dated else self.providers
        """Where there are neither years nor creators, as with jobs, the provider is who is credited."""
        self.lower_case_creators = any(name.islower() for name in self.creators if name)
        listed_credits = filter(None, {*self.creators, *self.providers})
        self.makers = {key(name) for credit in listed_credits for name in people(credit)}
        listed = catalog["genres"].explode().drop_nulls().unique()
        self.genre_keys = GENRES | {key(genre) for genre in listed}
        subtitled = catalog["title"].str.contains(": ", literal=True).sum()
        self.of_names = not self.dated and not self.has_creators and 100 * subtitled <= len(self.ids)
        """Whether the items are bare names, as artists are, so that what follows one is not its subtitle."""
        titles = catalog["title"]
        technical = 4 * titles.str.contains(
            r"[A-Z]-?\d|\b\d{1,3} ?(?:[A-Za-z]{1,4}\b|\")|( \S+){9}"
        ).sum() > len(self.ids)
        self.of_goods = not (self.dated or self.has_creators) and (technical or any(self.providers))
        """Whether the titles are brands, models and descriptions, of which an answer gives a part."""
        shows = titles.str.contains(r"\((?:US|UK|\d{4} ?[-–].*)\)|Season \d").sum()
        self.of_films = 2 * titles.str.contains(r"\(\d{4}\)$").sum() > len(self.ids) > 100 * shows
        """Whether the titles close with their years, and show no sign of being series."""
        self.drops_articles = len(self.ids) > 200 and not titles.str.contains(r"(?i)^the |, the\b").any()
        self._traits: dict[int, Traits] = {}
        self.bands = Postings()
        """Among bare names, by the key of the leader."""
        for row, title in enumerate(self.titles if self.of_names else ()):
            if (led := names.leader(title)) and not self.names[key(led[1])]:
                self.bands.add(key(led[0]), row)

    def _add(self, row: int, title: str) -> None:
        name, others, year = split_title(title)
        if year is not None:
            self.years[row] = year
        if others:
            self.names.add(key(" ".join((name, *others))), row)
        for other in others:
            if qualifier := names.QUALIFIER.fullmatch(other):
                self.years[row] = self.years[row] or (int(qualifier[1]) if qualifier[1] else None)
                if qualifier[2] and qualifier[3].lower() not in ("film", "series", "tv series", "game"):
                    self.hints[row] = qualifier[2].strip()
            elif not names.VERSION_NOTE.search(other):
                # Beside a product, a bracket is a feature or a colour, and no name of its own.
                foreign = name.isascii() != other.isascii() and other.replace(" ", "").isalpha()
                work = (
                    self.years[row]
                    or self.creators[row]
                    or (other.count(" ") > 2 and not self.providers[row])
                )
                if year or foreign or "a.k.a" in title or (work and len(other) > 8):
                    self._add_name(row, other, title)
                elif other.istitle() and other.isalpha():
                    self.hints[row] = other
        if "eason" in title and (show := names.season(title)):
            self.lists_seasons = True
            self.names.add(key(" ".join(show)), row)
            if show[1] == "1":
                self.heads.add(key(show[0]), row)
        plain = names.without_edition(name)
        if plain != name:
            self.names.add(key(name), row)
            if not self.creators[row] and re.search(" f(ea)?t", name[len(plain) :]):
                return  # without a creator, "A feat. B" is an act of its own
        self._add_name(row, plain, title)
        if (
            (brand := self.providers[row])
            and not (year or self.creators[row])
            and name.startswith(f"{brand} ")
        ):
            self.names.add(key(title.removeprefix(brand)), row)

    def _add_name(self, row: int, name: str, title: str) -> None:
        spelling = spell(name)
        self.names.add(spelling.key, row)
        if (short := sound(spelling.key)) != spelling.key:
            self.sounds.add(short, row)
        if (article := names.FOREIGN_ARTICLE.match(name)) and f", {article[0].strip()}" in title:
            self.names.add(key(name[article.end() :]), row)
        if not name.isascii() and (latin := _LATIN_PART.fullmatch(name)):
            self.names.add(key(latin[1]), row)
        if len(spelling.words) < 2:
            return
        parts = names.segments(name)
        self.skeletons.add(names.skeleton(parts, spelling)[0], row)
        for place in range(1, min(len(parts), 4)):
            head = " ".join(parts[:place])
            self.heads.add(key(head), row)
            self.heads.add(key(names.unnumbered(head)[0]), row)
            self.tails.add(key(" ".join(parts[place:])), row)
            self.tails.add(key(parts[place]), row)
        if name.startswith("(") and (rest := name.partition(") ")[2]):
            self.names.add(key(rest), row)
        if spelling.words[-1] == "1" and (work := names.first_part_of(name)):
            self.heads.add(key(work), row)
        if owned := names.without_owner(name):
            self.tails.add(key(owned), row)

    def _aliases(self, aliases: pl.DataFrame | None) -> dict[str, int]:
        if aliases is None:
            return {}
        rows = self.rows
        found: dict[str, int] = {}
        for alias, item in aliases.select("alias", "item_id").drop_nulls().rows():
            if item not in rows:
                raise InputError(
                    f"aliases: {alias!r} points to {item!r}, which is not a catalogue item with a title; "
                    "correct the id or remove the row"
                )
            if found.setdefault(key(alias), rows[item]) != rows[item]:
                raise InputError(f"aliases: {alias!r} points to two items; keep one, or add a year to each")
        return found

    def traits(self, row: int) -> Traits:
        """A title's words and measures, which are worked out on first use."""
        return self._traits.get(row) or self._traits.setdefault(row, traits(self.titles[row]))

    @cached_property
    def words(self) -> Postings:
        """By each word of the title."""
        found = Postings()
        for row, title in enumerate(self.titles):
            for word in traits(title).words:
                found.add(word, row)
        return found

    def by_maker(self, rows: Sequence[int]) -> dict[str, list[int]]:
        """Very many namesakes, by the key of their creator or provider. Grouped once, on first use."""
        name = (rows[0], rows[-1], len(rows))
        if name not in self._by_maker:
            groups: dict[str, list[int]] = {}
            for row in rows:
                groups.setdefault(key(self.creators[row] or self.providers[row] or ""), []).append(row)
            self._by_maker[name] = groups
        return self._by_maker[name]

    def starting(self, prefix: str) -> Iterator[str]:
        """A few of the keys that begin with `prefix`."""
        return _starting(self._forwards, prefix)

    def ending(self, suffix: str) -> Iterator[str]:
        """A few of the keys that end with `suffix`."""
        return (name[::-1] for name in _starting(self._backwards, suffix[::-1]))

    def near(self, name: str) -> list[str]:
        """The keys that sort next to `name`, from either end. One slip leaves one of the ends intact."""
        backwards = _around(self._backwards, name[::-1])
        return _around(self._forwards, name) + [other[::-1] for other in backwards]


def _creators_from_titles(catalog: pl.DataFrame) -> pl.DataFrame:
    """Split titles that are nearly all `Title by Creator` or `Creator - Title`, either way round."""
    for pattern in (r"^(.+) by (.+)$", r"^(.+?) [-–—] (.+)$") if catalog["creator"].is_null().all() else ():
        title, creator = catalog["title"].str.extract_groups(pattern).struct.unnest()
        if len(catalog) > 4 and 10 * title.null_count() <= len(catalog):
            if " by " not in pattern and title.n_unique() <= creator.n_unique():  # creators recur
                title, creator = creator, title
            return catalog.with_columns(title=title.fill_null(catalog["title"]), creator=creator)
    return catalog


def _distinct_from_title(catalog: pl.DataFrame, column: str) -> list[str | None]:
    """Artists who are each listed as their own creator have none."""
    own = 2 * (catalog[column] == catalog["title"]).sum() > len(catalog)
    return [None] * len(catalog) if own else catalog[column].to_list()


def _starting(keys: list[str], prefix: str) -> Iterator[str]:
    place = bisect_left(keys, prefix)
    return (name for name in keys[place : place + 3 * _NEIGHBOURS] if name.startswith(prefix))


def _around(keys: list[str], name: str) -> list[str]:
    place = bisect_left(keys, name)
    return keys[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]
