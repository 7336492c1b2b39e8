"""`{name}` in a user's template. `{{name}}` is the text `{name}`, and any other brace stays as it is."""

import json
import re
from collections.abc import Callable, Mapping

_NAME = r"[^\W\d](?:[\w. -]*\w)?"
PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")
"""The first group is an escaped placeholder, and the second a real one's name."""


def names_in(template: str) -> list[str]:
    return [found[2] for found in PLACEHOLDER.finditer(template) if found[2]]


def as_text(value: object) -> str:
    """Nothing for None, and JSON for whatever is not text."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def fill(template: str, values: Mapping[str, object], write: Callable[[object], str] = as_text) -> str:
    """In one pass, so that a brace in a value is never taken for a placeholder."""
    return PLACEHOLDER.sub(lambda found: found[1] or write(values.get(found[2])), template)
