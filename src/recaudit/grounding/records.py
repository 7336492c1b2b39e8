"""Labelled values, wherever they come from: JSON, YAML, a table's rows or a block of fields."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from recaudit.grounding.credits import looks_like_name
from recaudit.grounding.details import YEAR, details, genres_in
from recaudit.grounding.disambiguation import Details
from recaudit.grounding.emphasis import CLOSE, OPEN, mark_quotes, plain, title_case
from recaudit.grounding.index import Index
from recaudit.grounding.learned import learned
from recaudit.grounding.outline import Node
from recaudit.grounding.prices import price_field, price_in
from recaudit.grounding.spelling import key
from recaudit.grounding.vocabulary import PASSED_OVER, FieldRole, role

Fields = list[tuple[str, str]]
Links = Callable[[str], bool]

_FIELD = re.compile(rf"\W{{0,3}}([^:]{{1,30}}):{CLOSE}? (.+)|{OPEN}?((?:\w+ed )?[Bb]y) (?=\W?[A-Z])([^,:]+)$")
_NEXT_FIELD = re.compile(r"(?:[,;]| [-–—|]) (?=[^:,;|]{1,20}:\W? )")
_YEAR = re.compile(r"\b(?:1[5-9]|20)\d\d\b")
_DEEPEST, _WIDEST = 8, 12


class Record(NamedTuple):
    """A title, and what the fields beside it say."""

    title: str
    facts: Details
    price: str | None = None


def record(index: Index, fields: Fields, title: str = "") -> Record:
    """The fields' roles are known by their labels or, failing that, by their values."""
    values: dict[FieldRole | None, str] = {}
    for label, value in fields:
        said, name = plain(value).strip(" -–—[]"), role(label)
        if name is None and re.fullmatch(YEAR, said) and index.dated:
            name = "year"
        elif name is None and index.has_creators and value != title and key(said) in index.makers:
            name = None if PASSED_OVER.search(label) else "creator"
        if said.lower() not in ("", "null", "none", "n/a", "unknown"):
            values.setdefault(name, said)
    year, creator = _YEAR.search(values.get("year", "")), values.get("creator") or values.get("brand")
    genres = genres_in(index, values.get("genres", ""))
    facts = Details(
        int(year[0]) if year else None, creator if creator != plain(title) else None, genres=genres
    )
    stated = values.get("id", "")
    if stated in index.rows and not index.names[key(plain(title))]:
        facts = facts._replace(id=stated)
    return Record(title, facts, price_field(values.get("price", "")))


def _records(index: Index, links: Links, rows: list[Fields]) -> Iterator[Record]:
    """Rows with the same labels. The title's label is a usual one, or the one whose values are listed."""

    def fitness(label: str) -> tuple[bool, bool, bool, bool, int]:
        name = role(label)
        cells = [value for row in rows[:20] for other, value in row if other == label and plain(value)]
        linked = sum(links(cell) for cell in cells if name == "id" or not cell.isdigit())
        titled = name in ("title", "work") or (name == "creator" and index.of_names and bool(index.ids))
        worded = any(char.isalpha() for cell in cells for char in cell)
        usable = titled or (
            name in (None, "id", "brand") and (worded or name == "id") and not PASSED_OVER.search(label)
        )
        return usable and bool(cells), name == "title", titled and linked > 0, titled, linked

    labels = list(dict.fromkeys(label for row in rows[:20] for label, _ in row))[:_WIDEST]
    if labels and fitness(best := max(labels, key=fitness))[0]:
        for row in rows:
            if plain(title := dict(row[::-1]).get(best, "")).strip():
                yield record(index, row, title)


def as_title(value: str) -> str:
    """Mark a value that holds a title and nothing else, so that no clause is cut from it."""
    return mark_quotes(value) if OPEN in value else f"{OPEN}{value}{CLOSE}"


def annotated(
    index: Index, links: Links, nodes: list[Node], parent: Node | None = None, credit: str | None = None
) -> Iterator[Node]:
    """Every line in order, with what the fields round it say. A table's rows become lines."""
    lead, group = parent.text if parent else "", object()
    heads = [key(plain(node.text[:80])) in index.makers for node in nodes[:50] if node.children]
    for place, node in enumerate(nodes):
        before = nodes[place - 1] if place else None
        if before and (before.kind, before.numbered) != (node.kind, node.numbered):
            group = object()
            lead = before.text if before.kind == "text" and not before.children else lead
        node.parent, node.lead, node.group = parent, lead, group
        node.following = nodes[place + 1] if place + 1 < len(nodes) else None
        if node.kind == "table":
            yield from _rows(index, links, node)
            continue
        own = _fields(node)
        roles = [role(label) for label, _ in own]
        node.role = "title" if "title" in roles else roles[0] if own and _FIELD.match(node.text) else None
        below = [
            *node.children[:_WIDEST],
            *(_block(nodes, place) if own else nodes[place + 1 : place + 2] if node.kind == "text" else ()),
        ]
        if node.role in (None, "title", "work"):
            fields = own + [
                field for other in below for field in _fields(other) or _byline(index, links, other, below)
            ]
            title = own[roles.index(node.role)][1] if node.role in roles else node.text
            _, node.given, node.price = record(index, fields, title)
            bare = (
                price_in(plain(other.text))
                for other in node.children[:2]
                for other in (other, *other.children[:1])
                if len(other.text) < 16
            )
            node.price = node.price or next(filter(None, bare), None)
        node.given = node.given._replace(creator=node.given.creator or credit)
        yield node
        # A line over titles may be their creator: a listed one, or a name among such lines.
        name = plain(node.text[:80]).strip(": ")
        credits = (
            index.has_creators
            and node.children
            and (key(name) in index.makers or (2 * sum(heads) > len(heads) and title_case(name)))
        )
        yield from annotated(index, links, node.children, node, name if credits else None)


def _fields(node: Node) -> Fields:
    if ":" not in node.text[:40] and "y " not in node.text[:16]:
        return []
    found = map(_FIELD.match, _NEXT_FIELD.split(node.text[:400]))
    return [(plain(one[1] or one[3]), one[2] or one[4]) for one in found if one]


def _block(nodes: list[Node], place: int) -> Iterator[Node]:
    """The other fields of a field's block, which ends where its first label comes again."""
    label = _fields(nodes[place])[0][0]
    first = next((fields[0][0] for node in nodes[:3] if (fields := _fields(node))), label)
    for node in nodes[place + 1 : place + _WIDEST]:
        if not (fields := _fields(node)) or fields[0][0] in (label, first):
            break
        yield node
    for node in reversed(nodes[max(place - 3, 0) : place] if first != label else ()):
        yield node
        if [name for name, _ in _fields(node)[:1]] in ([first], []):
            break
    if (parent := nodes[place].parent) and parent.role in ("creator", "brand"):
        yield parent


def _byline(index: Index, links: Links, node: Node, below: list[Node]) -> Fields:
    """A name alone on the line after a title, perhaps with a year."""
    text = plain(node.text)
    if not index.has_creators or node is not below[0] or node.kind == "item" or len(text) > 80:
        return []
    year, name, *_ = details(index, re.sub(r"^\W+", "", text), Details())
    if not name or not title_case(text) or (node.children and links(node.children[0].text)):
        return []
    unlisted = looks_like_name(name) and not links(text) and not learned().commonness(name.split()[0].lower())
    return [("by", name), ("year", str(year))] if unlisted or key(name) in index.makers else []


def _named(links: Links, cells: list[str]) -> float:
    """The share of cells that are listed, or else, counting a little less, begin with an uncommon word."""
    cells = [cell for cell in cells[:20] if cell] or [""]
    odd = (re.match(r"\W*([A-Z]\w+)(?: \w|$)", plain(cell)) for cell in cells)
    return sum(
        1 if links(cell) else 0.8 * bool(word and not learned().commonness(word[1].lower()))
        for cell, word in zip(cells, odd, strict=True)
    ) / len(cells)


def _rows(index: Index, links: Links, table: Node) -> Iterator[Node]:
    header, *rows = table.rows
    corner = role(header[0]) in ("title", "work")
    across, down = (_named(links, cells) for cells in (header[1:], [row[0] for row in rows]))
    sideways = sum(role(row[0]) is not None for row in rows) > (len(rows) // 2 if corner else 0)
    if sideways or (len(header) > 2 and across > max(0.7, down) and not corner):
        header, *rows = map(list, zip(*table.rows, strict=False))
    labelled = [list(zip(map(plain, header), row, strict=False)) for row in rows]
    records = list(_records(index, links, labelled))
    for found in records:
        row = Node("row", table.level, found.title, given=found.facts, price=found.price)
        row.parent, row.lead, row.group = table.parent, table.lead, table.group
        row.last = table.last and found is records[-1] and sum(map(bool, rows[-1])) < 3
        yield row


def from_data(index: Index, links: Links, value: object, depth: int = 0) -> Iterator[Record]:
    """The records in parsed JSON or YAML."""
    if depth > _DEEPEST:
        return
    if isinstance(value, str | int):
        yield Record(mark_quotes(_flat(value)), Details())
    elif isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], int):
            value = [{"title": value[0], "year": value[1]}]
        objects = [
            [(_flat(name), _flat(inner)) for name, inner in one.items()]
            for one in value
            if isinstance(one, dict) and not _nested(index, one)
        ]
        if len(objects) == len(value) > 1 and len({frozenset(dict(row)) for row in objects}) == 1:
            yield from (one._replace(title=as_title(one.title)) for one in _records(index, links, objects))
        else:
            yield from (found for one in value for found in from_data(index, links, one, depth + 1))
    elif isinstance(value, dict):
        fields = [(_flat(label), _flat(inner)) for label, inner in value.items()]
        if nested := _nested(index, value):
            yield from (found for one in nested for found in from_data(index, links, one, depth + 1))
        elif all(
            role(label) is None and not label.islower() and (label.isdigit() or not links(inner))
            for label, inner in fields
        ):
            # As in {"1": "Heat"}, {"Heat": "a reason"}, or YAML's "- Alien: Covenant".
            for label, inner in fields:
                yield Record(inner if label.isdigit() and len(label) < 3 else f"{label}: {inner}", Details())
        else:
            for found in _records(index, links, [fields]):
                if links(found.title) or any(role(label) not in (None, "other") for label, _ in fields):
                    yield found._replace(title=as_title(found.title))


def _nested(index: Index, value: dict[Any, object]) -> list[object]:
    """An object's lists and objects that may hold the recommendations; none if it is one itself."""
    roles = (None, "title", "work", "id", "creator" if index.of_names else None)
    inner = {_flat(label): one for label, one in value.items() if isinstance(one, list | dict)}
    kept = [label for label in inner if role(label) in roles and not PASSED_OVER.search(label)]
    wanted = [label for label in kept if re.search("recommend|suggest|pick|final", label, re.I)]
    titled = any(role(_flat(label)) in ("title", "work") for label in value if _flat(label) not in inner)
    return [inner[label] for label in kept if label in wanted or (not titled and (role(label) or not wanted))]


def _flat(value: object) -> str:
    if isinstance(value, list | dict):  # several creators, or one as {"name": ...}
        listed: Iterable[object] = value if isinstance(value, list) else [value]
        names = (element.get("name") if isinstance(element, dict) else element for element in listed)
        value = ", ".join(name for name in names if isinstance(name, str))
    # JSON's escapes can spell the marks, and half surrogates.
    return plain(str(value)).encode(errors="replace").decode() if isinstance(value, str | int | float) else ""
