"""What the audits return, and the columns of every frame.

`low` and `high` bound a 95% interval. What is undefined is null, never 0 or NaN.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import polars as pl

from recaudit.metrics.audience import Audience
from recaudit.metrics.cleaning import Run
from recaudit.stats.intervals import Estimate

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
CHANGE_ERRORS = _schema("system metric", "users freedom", "old new old_error new_error error")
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


def stack(frames: Sequence[pl.DataFrame], schema: pl.Schema) -> pl.DataFrame:
    """`frames` end to end, with exactly the columns of `schema`, and null in place of NaN."""
    if not frames:
        return schema.to_frame()
    return pl.concat(frames, how="diagonal_relaxed").select(schema.names()).cast(schema).fill_nan(None)


def metric_table(rows: Iterable[tuple[str, str, Estimate]]) -> pl.DataFrame:
    """The `METRIC_TABLE` of each (system, metric, estimate)."""
    cells = [(system, metric, e.value, e.low, e.high, e.best, e.run_sd) for system, metric, e in rows]
    return pl.DataFrame(cells, METRIC_TABLE, orient="row")


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Every system's metrics on the same users, with frames whose size does not grow with the data."""

    metrics: pl.DataFrame
    systems: pl.DataFrame
    comparisons: pl.DataFrame
    frontier: pl.DataFrame
    long_tail: pl.DataFrame = field(default_factory=LONG_TAIL.to_frame)
    lorenz: pl.DataFrame = field(default_factory=LORENZ.to_frame)
    years: pl.DataFrame = field(default_factory=YEARS.to_frame)
    genres: pl.DataFrame = field(default_factory=GENRES.to_frame)
    over_exposed: pl.DataFrame = field(default_factory=OVER_EXPOSED.to_frame)
    users: pl.Series
    catalog_size: int
    k: int
    protocol: Protocol
    seed: int
    as_shown: tuple[str, ...] = ()
    """The systems whose misses keep their ranks."""
    notes: tuple[str, ...]
    audience: Audience = field(repr=False)
    runs: Mapping[str, Sequence[Run]] = field(repr=False)
    estimates: Mapping[str, Mapping[str, Estimate]] = field(repr=False)
    """By tested metric, then by system."""

    def iter_lists(self) -> Iterator[pl.DataFrame]:
        """`lists`, a part at a time, for when all at once would not fit in memory."""
        for system, runs in self.runs.items():
            for run in runs:
                yield from run.tables(system, self.audience)

    @cached_property
    def lists(self) -> pl.DataFrame:
        """The lists that were scored, after cleaning."""
        return pl.concat(self.iter_lists())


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
    errors: pl.DataFrame = field(default_factory=CHANGE_ERRORS.to_frame, repr=False)
    """The standard errors of each run's value, and of their difference."""


@dataclass(frozen=True)
class Leakage:
    """How well each system's lists reveal each attribute."""

    attacks: pl.DataFrame
    metrics: pl.DataFrame
