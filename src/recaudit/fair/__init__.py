"""UP5: a text-to-text recommender, what it reveals about its users, and prompts that let each turn that off.

PyTorch is loaded when a function is called, so this package imports without the `fair` extra.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from recaudit.data import Dataset
from recaudit.errors import require
from recaudit.fair.config import ProtectConfig, TrainConfig
from recaudit.fair.model.files import holds_model
from recaudit.fair.results import Assessment
from recaudit.fair.serve.choices import attribute_names
from recaudit.progress import Progress, silent

if TYPE_CHECKING:
    from recaudit.fair.model.trained import Model
    from recaudit.fair.serve.recommender import Recommender

__all__ = [
    "Assessment",
    "ProtectConfig",
    "TrainConfig",
    "assess",
    "export",
    "holds_model",
    "load",
    "probe",
    "protect",
    "recommend",
    "train",
]


def train(
    dataset: Dataset, folder: str | Path, config: TrainConfig | None = None, progress: Progress = silent
) -> pl.DataFrame:
    """Train a recommender into `folder`, or resume it there, and return its accuracy on the last items.

    No user's last item is learned from, here or in `protect`.
    """
    _require()
    from recaudit.fair.evaluate import assessment
    from recaudit.fair.model.train import train_model

    return assessment.accuracy(train_model(dataset, Path(folder), config or TrainConfig(), progress))


def probe(
    folder: str | Path, attributes: str | Iterable[str] = (), progress: Progress = silent
) -> pl.DataFrame:
    """What the paper's probes and fresh attackers read of `attributes` (by default, all), unprotected."""
    model = _model(folder)
    from recaudit.fair.evaluate import assessment

    return assessment.probe(model, attribute_names(attributes) or None, progress)


def protect(
    folder: str | Path,
    attributes: str | Iterable[str],
    config: ProtectConfig | None = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """Let users hide `attributes`, besides those protected before. Returns the validation curve over λ."""
    model = _model(folder)
    from recaudit.fair import train_protection

    return train_protection.protect(model, attribute_names(attributes), config or ProtectConfig(), progress)


def assess(
    folder: str | Path, *, brief: bool = False, k: int = 10, progress: Progress = silent
) -> Assessment:
    """Leakage and accuracy of lists of `k`. `brief` attacks only what each method aims to hide."""
    model = _model(folder)
    from recaudit.fair.evaluate import assessment

    return assessment.assess(model, brief, k, progress)


def export(folder: str | Path, out: str | Path) -> Path:
    """Write a copy of the model to `out` that serves the same lists, and leaves out users' attributes."""
    model = _model(folder)
    from recaudit.fair.serve.export import write_copy

    write_copy(model, Path(out))
    return Path(out)


def load(folder: str | Path) -> "Recommender":
    """The model in `folder`, ready for many calls of `recommend`."""
    model = _model(folder)
    from recaudit.fair.serve.recommender import Recommender

    return Recommender(model)


def recommend(folder: str | Path, hide: str | Iterable[str] = (), **options: Any) -> pl.DataFrame:
    """Every user's list. The options are those of `load(folder).recommend`."""
    return load(folder).recommend(hide, **options)


def _model(folder: str | Path) -> "Model":
    _require()
    from recaudit.fair.model import trained

    return trained.load(folder)


def _require() -> None:
    require("fair", "torch", "transformers", "concept_erasure", purpose="recaudit fair")
