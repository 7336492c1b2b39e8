"""Take the answer out of a service's reply with a JMESPath."""

import json
from copy import deepcopy
from typing import Any, Literal

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature

_PROJECTIONS = ("projection", "filter_projection", "value_projection")
_MOST_KEYS = 12
_TYPES = {dict: "an object", list: "an array", str: "text", bool: "true or false", type(None): "null"}


class SelectionError(Exception):
    """The reply has no answer at the path."""


class _Functions(Functions):  # type: ignore[misc]
    @signature({"types": []}, {"types": []})  # type: ignore[untyped-decorator]
    def _func_found_in(self, value: object, element: object) -> object:
        if value is None:
            raise SelectionError(
                f"finds nothing in a result that is {describe(element)}: correct it, "
                "or leave such results out with a filter, as in results[?sku].sku"
            )
        return value


class Selection:
    def __init__(self, setting: Literal["items", "text"], path: str) -> None:
        """Raise `ValueError` if `path` is no JMESPath."""
        self.setting, self.path = setting, path
        try:
            # The library caches what it parses, for everyone in the process.
            self._expression = deepcopy(jmespath.compile(path))
        except (JMESPathError, RecursionError):
            raise ValueError(f"{setting} is not a JMESPath: write one such as results[].sku") from None
        self._drop_nothing(self._expression.parsed)
        self._options = jmespath.Options(custom_functions=_Functions())

    def _drop_nothing(self, node: dict[str, Any]) -> None:
        """A projection leaves out what it finds no value for, which would move later results up a rank."""
        kind, children = node["type"], node["children"]
        if kind == "function_expression" and node["value"] not in Functions.FUNCTION_TABLE:
            raise ValueError(f"{self.setting} calls {node['value']}(), which JMESPath lacks: correct it")
        # A filter's condition and an object's own fields hold no results.
        inner = [] if kind in ("multi_select_dict", "slice") else children
        for child in inner[:2] if kind == "filter_projection" else inner:
            self._drop_nothing(child)
        if kind in _PROJECTIONS:
            arguments = [children[1], {"type": "current", "children": []}]
            children[1] = {"type": "function_expression", "value": "found_in", "children": arguments}

    def answer(self, reply: object) -> str:
        """The selected text, or a JSON array of the selected items."""
        try:
            selected = self._search(reply)
            return _items(selected) if self.setting == "items" else _text(selected)
        except SelectionError as error:
            raise SelectionError(f'{self.setting} = "{self.path}" {error}') from None

    def _search(self, reply: object) -> object:
        try:
            selected = self._expression.search(reply, self._options)
        except (ValueError, TypeError, RecursionError):
            raise SelectionError("gives a function or a comparison the wrong type: correct it") from None
        if selected is None:
            raise SelectionError("selects nothing: correct it")
        return selected


def _items(selected: object) -> str:
    if not isinstance(selected, list):
        advice = "use text for an answer in words" if isinstance(selected, str) else "correct it"
        raise SelectionError(f"selects {describe(selected)}, not an array: {advice}")
    for item in selected:
        if type(item) not in (str, int, float, dict):
            raise SelectionError(
                f"selects {describe(item)} among its items, not an id or an object: correct it"
            )
        if isinstance(item, dict) and all(value is None for value in item.values()):
            raise SelectionError("selects an object with no values: correct it")
    return json.dumps(selected, ensure_ascii=False)


def _text(selected: object) -> str:
    lines: list[Any] = selected if isinstance(selected, list) else [selected]
    for line in lines:
        if not isinstance(line, str):
            raise SelectionError(f"selects {describe(line)}, not text: correct it, or use items for ids")
    return "\n".join(lines)


def describe(value: object) -> str:
    """A JSON value's type and keys, and none of its values."""
    if isinstance(value, dict) and value:
        keys = [*value][:_MOST_KEYS] + ["..."] * (len(value) > _MOST_KEYS)
        return f"an object with the key{'s' * (len(value) > 1)} {', '.join(keys)}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return f"an array that starts with {describe(value[0])}"
    return _TYPES.get(type(value), "a number")
