"""Reading a study file, with errors that name the key and the fix."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recaudit.data import read_toml
from recaudit.llm import ModelConfig
from recaudit.settings import validated
from recaudit.study.config import Study

StudySource = str | Path | Study | Mapping[str, Any]


def load_study(source: StudySource, models: Sequence[ModelConfig] = ()) -> Study:
    """A study from its TOML file or the same settings as a dictionary, with `models` added to its own."""
    if isinstance(source, Study):
        label, settings, folder = "the study", dict(source), source.folder
    elif isinstance(source, Mapping):
        label, settings, folder = "the study", dict(source), Path.cwd()
    else:
        label, settings, folder = str(source), read_toml(Path(source)), Path(source).absolute().parent
    if models:
        settings["models"] = [*settings.get("models", []), *models]
    study = validated(Study, settings, label)
    study._folder = folder
    return study


def default_folder(source: StudySource) -> Path:
    """Where a run goes when no folder is named."""
    return Path("runs") / (Path(source).stem if isinstance(source, str | Path) else "study")
