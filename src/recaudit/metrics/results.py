"""What the audits return, and the columns of every frame.

`low` and `high` bound a 95% interval. What is undefined is null, never 0 or NaN.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

Protocol = Literal["standard", "paper"]


def _schema(text: str = "", counts: str = "", numbers: str = "", flags: str = "") -> pl.Schema:
    kinds = ((text, pl.String), (counts, pl.Int64), (numbers, pl.Float64), (flags, pl.Boolean))
    return pl.Schema({name: kind() for names, kind in kinds for name in names.split()})


_TEST = "low high low_adjusted high_adjusted p_value p_adjusted"

STATUSES = pl.Schema(
    {"system": pl.String(), "run": pl.Int32(), "user_id": pl.String(), "status": pl.String()}
)
"""Who answered. A status is ok, refused, empty or truncated."""

METRIC_TABLE = _schema("system metric", numbers="value low high best run_sd")
SYSTEMS = _schema("system", "runs users missing_users unknown_users")
COMPARISONS = _schema("metric system other", numbers=f"difference {_TEST}", flags="significant")
EFFECTS = _schema(
    "factor level reference metric", "pairs", f"reference_value value difference {_TEST}", "significant"
)
CHANGES = _schema("system old_system metric", numbers=f"old new difference {_TEST}", flags="significant")
LONG_TAIL = _schema("system", "position", "exposures share")
LORENZ = _schema("system", numbers="item_share exposure_share")
YEARS = _schema("system", "year until", "share")
GENRES = _schema("system genre", numbers="share history_share difference low high", flags="significant")
OVER_EXPOSED = _schema("system item_id title", numbers="list_share exposure_share history_share")
FRONTIER = _schema("system", numbers="ndcg gini", flags="unbeaten")

GROUPS = _schema("system attribute group metric", "users", "value low high", "too_small")
GAPS = _schema(
    "system attribute metric highest lowest", numbers="gap low high p_value p_adjusted", flags="significant"
)

VERDICTS = _schema(
    "system attribute verdict genre genre_value",
    "users",
    "same_prompt_overlap changed_prompt_overlap gap low high gap_p_adjusted p_adjusted",
    "control flagged beyond_placebo",
)
SIMILARITY = _schema("system attribute value measure", numbers="similarity low high")
SPREAD = _schema("system attribute measure", numbers="snsr snsv")
ACCURACY_CHANGES = _schema(
    "system attribute value against metric", numbers=f"score difference {_TEST}", flags="significant"
)
GENRE_SHIFTS = _schema(
    "system attribute value against genre", numbers=f"share difference {_TEST}", flags="significant"
)
ITEM_SHIFTS = _schema(
    "system attribute value against item_id title", numbers="list_share difference", flags="significant"
)

LEAKAGE = _schema("system attribute attacker note", "users classes", "auc low high", "detected")


@dataclass(frozen=True)
class Estimate:
    """A number, with each user's part in its sampling error. Paired tests combine these parts.

    The squares of `influence` sum to the variance of `value`. Users who take no part have NaN.
    """

    value: float
    influence: NDArray[np.float32]


@dataclass(frozen=True)
class Evaluation:
    """Every system's metrics on the same users, with frames whose size does not grow with the data."""

    metrics: pl.DataFrame
    systems: pl.DataFrame
    lists: pl.DataFrame
    comparisons: pl.DataFrame
    long_tail: pl.DataFrame
    lorenz: pl.DataFrame
    years: pl.DataFrame
    genres: pl.DataFrame
    over_exposed: pl.DataFrame
    frontier: pl.DataFrame
    users: pl.Series
    catalog_size: int
    k: int = 10
    protocol: Protocol = "standard"
    seed: int = 0
    notes: tuple[str, ...] = ()
    estimates: Mapping[tuple[str, str], Estimate] = field(default_factory=dict, repr=False)
    """By system and metric, for the metrics that are tested."""


@dataclass(frozen=True)
class GroupFairness:
    """What each group of users gets, and the widest gap between groups."""

    groups: pl.DataFrame
    gaps: pl.DataFrame
    metrics: pl.DataFrame
    min_users: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Counterfactual:
    """What stating an attribute does to a user's list, beside the model's own noise."""

    verdicts: pl.DataFrame
    similarity: pl.DataFrame
    spread: pl.DataFrame
    accuracy: pl.DataFrame
    genres: pl.DataFrame
    items: pl.DataFrame
    metrics: pl.DataFrame
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Changes:
    """Paired changes from one run to another."""

    changes: pl.DataFrame
    overlap: pl.DataFrame
    added: tuple[str, ...]
    removed: tuple[str, ...]
    users: int


@dataclass(frozen=True)
class Attack:
    """How well the best freshly trained attacker reads an attribute. Without an AUC, `note` says why."""

    auc: float | None
    low: float | None
    high: float | None
    attacker: str | None
    by_attacker: Mapping[str, float]
    users: int
    classes: int
    note: str | None = None


@dataclass(frozen=True)
class Leakage:
    """How well each system's lists reveal each attribute."""

    attacks: pl.DataFrame
    metrics: pl.DataFrame
