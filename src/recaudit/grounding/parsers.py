"""YAML and broken JSON, parsed with a bound on the work that any one text can cause."""

import sys
from contextlib import suppress
from typing import Any

import json_repair
import yaml

LONGEST = 30_000
"""The characters that are parsed: both parsers are slow, and neither is linear."""
_REPAIRS = ((LONGEST, 2_000_000), (LONGEST // 8, 1_000_000))
"""The characters of broken JSON that each attempt takes, and the steps that it may use."""
_DEEPEST = 16


class TooCostly(BaseException):
    """A text that takes far more work than any list does. No `Exception`, which a parser might catch."""


def repaired_json(text: str) -> tuple[object, bool]:
    """What broken JSON was meant to be, and whether all of it was read."""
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


def yaml_values(text: str) -> list[object]:
    """The document in `text`, or nothing if it is not YAML."""
    if not text or len(text) > LONGEST:
        return []
    try:
        return [yaml.load(text, _Loader)]
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):  # the last two for "\U99999999"
        return []
