"""What a report is made from. A part that is left out has no section."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import polars as pl

from recaudit.metrics import Counterfactual, Evaluation, GroupFairness, Leakage

Kind = Literal["llm", "baseline", "imported", "reranked", "control"]
Row = dict[str, Any]


@dataclass(frozen=True)
class System:
    """A recommender in the audit. A control, such as a random pick, is a yardstick and never advice."""

    name: str
    kind: Kind = "imported"
    model: str | None = None
    decoding: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class Factors:
    """The prompt grid: `levels` (system, factor, level), and `metrics.factor_effects` of it."""

    levels: pl.DataFrame
    effects: pl.DataFrame


@dataclass(frozen=True)
class DataSummary:
    """The data set's name, `data.statistics` of it, and what reading it dropped or merged."""

    name: str = "your data"
    statistics: Mapping[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Line:
    """One mention in an answer, and the title that it matched, if any."""

    text: str
    outcome: str
    title: str | None = None


@dataclass(frozen=True)
class Sample:
    """One answer, with the (role, content) messages that asked for it, where they are known."""

    system: str
    user_id: str
    response: str
    lines: Sequence[Line] = ()
    messages: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Cost:
    """What a system's calls took. `users` is the number of lists that they made; latency is in seconds."""

    system: str
    users: int
    calls: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None
    latency_p50: float | None = None
    latency_p95: float | None = None


@dataclass(frozen=True)
class Tuning:
    """A baseline's chosen settings, and its trials (`baselines.TRIALS`)."""

    system: str
    settings: Mapping[str, object]
    validation_ndcg: float | None = None
    trials: pl.DataFrame | None = None


@dataclass(frozen=True)
class Remedy:
    """A re-ranked `system`, made from `base` to lower `metric`.

    The aim is `max_gini` (of providers, where `metric` is `provider_gini`) or else `max_ndcg_loss`, a share
    of the base's NDCG. `curve` has `strength`, `ndcg`, `gini` and `metric`, measured on the part `curve_on`.
    """

    system: str
    base: str
    metric: str = "gini"
    max_gini: float | None = None
    max_ndcg_loss: float | None = None
    strength: float | None = None
    curve: pl.DataFrame | None = None
    curve_on: Literal["test", "validation"] = "test"


@dataclass(frozen=True)
class Retrieval:
    """An LLM `system` that picks among candidates, with the systems `cf` (their own order) and `random`.

    `pick_rates` is the share of prompts in which the candidate shown at each place was picked.
    `mean_position` is (value, low, high) of where picks were shown, from 0 (first) to 1 (last).
    """

    system: str
    cf: str
    random: str
    outside_rate: float | None = None
    pick_rates: Sequence[float] = ()
    mean_position: tuple[float, float, float] | None = None


@dataclass(frozen=True)
class Method:
    """What it takes to cite or repeat the run, beyond what the `Evaluation` knows."""

    settings: Mapping[str, object] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    checksums: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclass(frozen=True, repr=False)
class Audit:
    """Everything that a report shows. `mentions` is `grounding.review`; `missing` says what a run lacks."""

    evaluation: Evaluation
    systems: Sequence[System] = ()
    data: DataSummary = field(default_factory=DataSummary)
    factors: Factors | None = None
    samples: Sequence[Sample] = ()
    mentions: pl.DataFrame | None = None
    costs: Sequence[Cost] = ()
    tuning: Sequence[Tuning] = ()
    groups: GroupFairness | None = None
    counterfactual: Counterfactual | None = None
    leakage: Leakage | None = None
    remedies: Sequence[Remedy] = ()
    retrieval: Sequence[Retrieval] = ()
    missing: Sequence[str] = ()
    method: Method = field(default_factory=Method)

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """The kind of each evaluated system, in order. One that `systems` leaves out was imported."""
        given = {system.name: system.kind for system in self.systems}
        return {name: given.get(name, "imported") for name in self.evaluation.systems["system"]}

    @cached_property
    def estimates(self) -> dict[tuple[str, str], Row]:
        """The defined rows of the metric table, by system and metric."""
        rows = self.evaluation.metrics.drop_nulls("value").iter_rows(named=True)
        return {(row["system"], row["metric"]): row for row in rows}

    def values(self, metric: str, *kinds: Kind) -> dict[str, float]:
        """The metric of each system that has it, among `kinds` if any are given."""
        return {
            name: self.estimates[name, metric]["value"]
            for name, kind in self.kinds.items()
            if (name, metric) in self.estimates and (not kinds or kind in kinds)
        }

    def against(self, other: str) -> pl.DataFrame:
        """Every system's paired tests against `other`, whichever way round the evaluation holds them."""
        pairs = self.evaluation.comparisons
        mirrored = pairs.filter(system=other).with_columns(
            system="other",
            other="system",
            difference=-pl.col("difference"),
            low=-pl.col("high"),
            high=-pl.col("low"),
            low_adjusted=-pl.col("high_adjusted"),
            high_adjusted=-pl.col("low_adjusted"),
        )
        return pl.concat([pairs.filter(other=other), mirrored]).drop_nulls("difference")

    def contrast(self, system: str, other: str) -> dict[str, Row]:
        """By metric, the test of `system` against `other`, with their `value` and `reference_value`."""
        return {
            row["metric"]: row
            | {
                "value": self.estimates[system, row["metric"]]["value"],
                "reference_value": self.estimates[other, row["metric"]]["value"],
            }
            for row in self.against(other).filter(system=system).iter_rows(named=True)
        }

    def _repr_html_(self) -> str:
        from recaudit.report.assemble import summary_html

        return summary_html(self)
