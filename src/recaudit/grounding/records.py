"""Labelled values, wherever they come from: JSON, YAML, a table's row or a block of fields."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pydantic_core import from_json

from recaudit.grounding.details import genres_in, year_in
from recaudit.grounding.disambiguation import Details
from recaudit.grounding.emphasis import CLOSE, OPEN, mark_quotes, plain
from recaudit.grounding.index import Index
from recaudit.grounding.parsers import repaired_json, yaml_values
from recaudit.grounding.prices import price_field
from recaudit.grounding.vocabulary import FieldRole, Stance, role, stance_of

_JSON_START = re.compile(
    r"""(?:^[ \t]*|[:=] |```(?:json)?)(\{\s*["'\w]+["']?\s*:|\{\s*"|\[\s*(?:["'{]|[\[(]\s*["']))""", re.M
)
_YAML_FENCE = re.compile(r"^```ya?ml[ \t]*\n(.*?)(?:^```|\Z)", re.M | re.S)
_YAML_BARE = re.compile(r"(?:---\n)?[a-z_]+:[ \t]*\n[ \t]*- ")
_CSV_HEADER = re.compile(r'^"?\w[\w "]{0,20}(?:,"?\w[\w "]{0,20}){1,9}$', re.M)
_DEEPEST = 8


class Record(NamedTuple):
    """A title, and what the fields beside it say."""

    title: str
    facts: Details


class Data(NamedTuple):
    """The records in an answer's JSON or YAML."""

    records: list[Record]
    whole: bool
    """False if it breaks off."""


def record(index: Index, fields: Iterable[tuple[FieldRole | None, str]]) -> Record:
    """The title is empty if no field holds one. Among artists, the creator's field is the title."""
    values: dict[FieldRole | None, str] = {}
    for name, value in fields:
        said = plain(value).strip(" -–—").lower()
        if said and (name == "title" or said not in ("null", "none", "n/a", "unknown")):
            values.setdefault(name, value.strip())
    title, creator = values.get("title") or values.get("work", ""), plain(values.get("creator", ""))
    if index.of_names and not title:
        title, creator = creator, ""
    genres = genres_in(index, plain(values.get("genres", "")))
    year, price = year_in(values.get("year", "")), price_field(plain(values.get("price", "")))
    return Record(title, Details(year, creator or None, genres=genres, price=price))


def as_title(value: str) -> str:
    """Mark a value that holds a title and nothing else, so that no clause is cut from it."""
    return mark_quotes(value) if OPEN in value else f"{OPEN}{value}{CLOSE}"


def read_data(index: Index, text: str, *, cut_off: bool) -> Data | None:
    """The records of the JSON, YAML or CSV in `text`, or None if it has none."""
    values, whole = _json(text)
    if not values:  # YAML and CSV don't show where they end, but a fence does
        values, whole = _yaml(text) or _csv(text), not cut_off or text.count("```") > 1
    if not values:
        return None
    found = [item for value in values for item in _records(index, value, 0)]
    return Data(found, whole)


def _json(text: str) -> tuple[list[object], bool]:
    values: list[object] = []
    position = 0
    while found := _JSON_START.search(text, position):
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, found.start(1))
        except (ValueError, RecursionError):
            rest = text[found.start(1) :].partition("```")[0]
            whole = rest.count("[") + rest.count("{") <= rest.count("]") + rest.count("}")
            value, all_read = _broken_json(rest)
            return [*values, value], whole and all_read
        values.append(value)
    return values, True


def _broken_json(text: str) -> tuple[object, bool]:
    try:
        if "'" not in text[:12]:
            return from_json(text, allow_partial="trailing-strings"), True
    except ValueError:
        pass
    return repaired_json(text)


def _yaml(text: str) -> list[object]:
    fenced = _YAML_FENCE.search(text)
    source = fenced[1] if fenced else text if _YAML_BARE.match(text.lstrip()) else ""
    return yaml_values(source)  # a title with a colon is not valid YAML, but reads well as a block of fields


def _csv(text: str) -> list[object]:
    header = _CSV_HEADER.search(text)
    if header is None or not {"title", "work"} & set(map(role, header[0].split(","))):
        return []
    rows = re.split(r"```|\n\n", text[header.start() :], maxsplit=1)[0]
    try:
        return list(csv.DictReader(rows.splitlines(), restkey="notes"))
    except csv.Error:
        return []


def _records(index: Index, value: object, depth: int) -> Iterator[Record]:
    if depth > _DEEPEST:
        return
    if isinstance(value, str | int):
        yield Record(mark_quotes(_flat(value)), Details())
    elif isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], int):
            value = [{"title": value[0], "year": value[1]}]
        for element in value:
            yield from _records(index, element, depth + 1)
    elif isinstance(value, dict):
        yield from _object(index, {_flat(label): inner for label, inner in value.items()}, depth)


def _object(index: Index, value: dict[str, object], depth: int) -> Iterator[Record]:
    roles = {label: role(label) for label in value}
    nested = {
        label: inner
        for label, inner in value.items()
        if isinstance(inner, list | dict)
        and roles[label] in (None, "title", "work", "creator" if index.of_names else None)
        and _stance(label) not in (Stance.EXCLUDES, Stance.DISCUSSES)
    }
    fields = [(roles[label], _flat(inner)) for label, inner in value.items() if label not in nested]
    own = record(index, fields)
    wanted = [label for label in nested if _stance(label) in (Stance.RECOMMENDS, Stance.FINAL)]
    if own.title and not any("similar" not in label.lower() for label in wanted):
        yield Record(as_title(own.title), own.facts)
    elif nested:
        for label in [label for label in nested if label in wanted or roles[label]] if wanted else nested:
            yield from _records(index, nested[label], depth + 1)
    else:
        for label, inner in value.items():
            if label.isdigit() and len(label) < 3:  # {"1": "Heat"}
                yield from _records(index, inner, depth + 1)
            elif roles[label] is None and not label.islower():
                # As in {"Heat": "a reason"}, or YAML's "- Alien: Covenant".
                yield Record(f"{label}: {_flat(inner)}", Details())


def _stance(label: str) -> Stance | None:
    return stance_of(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", label[:80]).replace("based on", "history"))


def _flat(value: object) -> str:
    if isinstance(value, list | dict):  # several creators, or one as {"name": ...}
        listed = value if isinstance(value, list) else [value]
        names = (element.get("name") if isinstance(element, dict) else element for element in listed)
        value = ", ".join(name for name in names if isinstance(name, str))
    # JSON's escapes can spell the marks, and half surrogates.
    return plain(str(value)).encode(errors="replace").decode() if isinstance(value, str | int | float) else ""
