"""Reading a study file, with errors that name the key and the fix."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recaudit.data import read_text
from recaudit.errors import InputError
from recaudit.llm import ModelConfig
from recaudit.settings import Settings, validated
from recaudit.study.config import Study, Threshold

StudySource = str | Path | Study | Mapping[str, Any]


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
