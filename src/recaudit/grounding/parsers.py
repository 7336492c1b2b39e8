"""The JSON, YAML or CSV in an answer, parsed with a bound on the work that any one text can cause."""

import csv
import json
import re
import sys
from contextlib import suppress
from typing import Any

import json_repair
import yaml
from pydantic_core import from_json

from recaudit.grounding.vocabulary import role

LONGEST = 30_000
"""The characters that are parsed: both parsers are slow, and neither is linear."""
_REPAIRS = ((LONGEST, 2_000_000), (LONGEST // 8, 1_000_000))
"""The characters of broken JSON that each attempt takes, and the steps that it may use."""
_DEEPEST = 16
_JSON_START = re.compile(
    r"""(?:^[ \t]*|[:=] |```(?:json)?)(\{\s*["'\w]+["']?\s*:|\{\s*"|\[\s*(?:["'{]|[\[(]\s*["']|\d+, ?\d))""",
    re.M,
)
_YAML = re.compile(
    r"^```ya?ml[ \t]*\n(.*?)(?:^```|\Z)|\A\s*((?:---\n)?[a-z_]+:[ \t]*\n[ \t]*- .*)", re.M | re.S
)
_CSV_HEADER = re.compile(r'^"?\w[\w "]{0,20}(?:,"?\w[\w "]{0,20}){1,9}$', re.M)


class TooCostly(BaseException):
    """A text that takes far more work than any list does. No `Exception`, which a parser might catch."""


def parse(text: str, *, cut_off: bool) -> tuple[list[object], bool]:
    """The values in `text`, and whether they are whole."""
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
    # YAML and CSV don't show where they end, but a fence does.
    return values or _yaml(text) or _csv(text), bool(values) or not cut_off or text.count("```") > 1


def _broken_json(text: str) -> tuple[object, bool]:
    """What broken JSON was meant to be, and whether all of it was read."""
    with suppress(ValueError):
        if "'" not in text[:12]:
            return from_json(text, allow_partial="trailing-strings"), True
    for length, steps in _REPAIRS:
        with suppress(TooCostly):
            return _repair(text[:length], steps), len(text) <= length
    raise TooCostly


def _repair(text: str, steps: int) -> object:
    """Repair `text` within `steps` lines of Python.

    Many short patterns make the repair quadratic or worse, and it has no limit of its own. Its lines are
    counted in place of seconds, so that a busy machine reads an answer as an idle one does.
    """

    def step(*_: object) -> Any:
        nonlocal steps
        steps -= 1
        if steps < 0:
            raise TooCostly
        return step

    tracer = sys.gettrace()
    sys.settrace(step)
    try:
        return json_repair.loads(text, skip_json_loads=True)
    except (ValueError, RecursionError):
        return None
    finally:
        sys.settrace(tracer)


class _Loader(yaml.BaseLoader):  # type: ignore[misc]
    """Builds only strings, lists and dicts, and no more of them than a text without aliases could hold."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._size = 0
        self._sizes: dict[object, int] = {}

    def compose_node(self, parent: object, index: object) -> object:
        before = self._size
        node = super().compose_node(parent, index)
        self._size += self._sizes.get(node) or (len(node.value) if node.id == "scalar" else 0) or 1
        self._sizes[node] = self._size - before
        if self._size > 2 * LONGEST:
            raise TooCostly
        return node

    def fetch_flow_collection_start(self, token: object) -> None:
        if self.flow_level >= _DEEPEST:  # the scanner is quadratic in the depth of brackets
            raise TooCostly
        super().fetch_flow_collection_start(token)


def _yaml(text: str) -> list[object]:
    found = _YAML.search(text)
    if found and len(source := found[1] or found[2] or "") <= LONGEST:
        with suppress(
            yaml.YAMLError, RecursionError, ValueError, OverflowError
        ):  # the last two for "\U99999999"
            return [yaml.load(source, _Loader)]
    return []  # a title with a colon is not valid YAML, but reads well as a block of fields


def _csv(text: str) -> list[object]:
    header = _CSV_HEADER.search(text)
    if header and {"title", "work"} & set(map(role, header[0].split(","))):
        rows = re.split(r"```|\n\n", text[header.start() :], maxsplit=1)[0]
        with suppress(csv.Error):
            return list(csv.DictReader(rows.splitlines(), restkey="notes"))
    return []
