"""The base of every section of the study file, and errors that name the key and the fix."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from recaudit.errors import InputError

MAX_K = 1000
MAX_REPEATS = 100
"""Journal keys are made with this number, so it can never change."""


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. Attribute docstrings become the JSON Schema's help."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def validated(kind: type[S], settings: Mapping[str, Any], label: str) -> S:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        # A misspelt key also leaves the real one missing, and the misspelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise InputError(f"{label}: {_explain(first, kind)}") from None


def _explain(error: ErrorDetails, kind: type[Settings]) -> str:
    """One line. It never repeats the value, which may be a pasted key."""
    place = error["loc"]
    steps = [step for step in place if step not in ("[key]", "str")]  # pydantic's words, not the user's
    key = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    if error["type"] in ("list_type", "tuple_type"):
        is_section = isinstance(error["input"], dict)
        return (
            f"{key}: {f'write the heading as [[{key}]]' if is_section else 'put it in brackets, as a list'}"
        )
    if error["type"] in ("model_type", "dict_type"):
        return f"{key}: write it as a section, with its settings under [{key}]"
    if error["type"] == "string_pattern_mismatch" and key.endswith("api_key_env"):
        return (
            f"{key}: give the name of an environment variable, such as MY_API_KEY, and never the key itself"
        )
    if error["type"] == "missing":
        return f"{key} is missing; add it"
    if error["type"] == "extra_forbidden":
        return f"unknown key {key}; {_suggest(place, kind)}"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{key}: {message}" if key else message


def _suggest(place: tuple[int | str, ...], kind: type[Settings]) -> str:
    schema = node = kind.model_json_schema()
    for step in place[:-1]:
        node = (
            node["items"]
            if isinstance(step, int)
            else node.get("properties", {}).get(step) or node["additionalProperties"]
        )
        node = node.get("anyOf", [node])[0]
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
    key, known = str(place[-1]), list(node.get("properties", ()))
    if key in schema.get("properties", ()):
        return "move it above the first section"
    close = get_close_matches(key.lower(), known, n=1)
    return (
        f"did you mean {close[0]}?" if close else f"use one of {', '.join(known)}" if known else "remove it"
    )
