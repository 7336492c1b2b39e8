"""Reading a study file, with errors that name the key and the fix."""

import tomllib
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from recaudit.data import read_text
from recaudit.errors import InputError
from recaudit.llm import ModelConfig
from recaudit.settings import Settings
from recaudit.study.config import Study, Threshold

StudySource = str | Path | Study | Mapping[str, Any]
S = TypeVar("S", bound=Settings)


def load_study(source: StudySource, models: Sequence[ModelConfig] = ()) -> Study:
    """A study from its TOML file or the same settings as a dictionary, with `models` added to its own."""
    if isinstance(source, Study):
        label, settings, folder = "the study", dict(source), source.folder
    elif isinstance(source, Mapping):
        label, settings, folder = "the study", dict(source), Path.cwd()
    else:
        label, settings, folder = str(source), _read(Path(source)), Path(source).absolute().parent
    if models:
        settings["models"] = [*settings.get("models", []), *models]
    study = validated(Study, settings, label)
    study._folder = folder
    return study


class _Gates(Settings):
    check: list[Threshold] = []


def load_thresholds(path: Path) -> list[Threshold]:
    """The `[[check]]` rules of a study file, or of a file that has nothing else."""
    settings = _read(path)
    return (load_study(path) if "data" in settings else validated(_Gates, settings, str(path))).check


def validated(kind: type[S], settings: Mapping[str, Any], label: str) -> S:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        # A misspelt key also leaves the real one missing, and the misspelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise InputError(f"{label}: {_explain(first)}") from None


def default_folder(source: StudySource) -> Path:
    """Where a run goes when no folder is named."""
    return Path("runs") / (Path(source).stem if isinstance(source, str | Path) else "study")


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}; "
            "text needs straight quotes, decimals a point, and paths forward slashes"
        ) from None


def _explain(error: ErrorDetails) -> str:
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
        return f"unknown key {key}; {_suggest(place)}"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{key}: {message}" if key else message


def _suggest(place: tuple[int | str, ...]) -> str:
    schema = node = Study.model_json_schema()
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
    if key in schema["properties"]:
        return "move it above the first section"
    close = get_close_matches(key.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(known)}"
