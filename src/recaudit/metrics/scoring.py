"""Systems' lists to an estimate of each metric."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from recaudit.data import Requests, Split
from recaudit.errors import InputError
from recaudit.metrics.cleaning import MISSING, Run, Tables, clean
from recaudit.metrics.context import Context
from recaudit.metrics.metric import Metric
from recaudit.metrics.view import RunView
from recaudit.stats.intervals import Estimate, Ratio, Resampler

EvaluationProtocol = Literal["standard", "paper"]


class Scorer:
    """Scores systems on the same requests, by one protocol, with the same resamples.

    `tables` are all the lists that it will be given. `users` chooses among those of a split.
    """

    def __init__(
        self,
        tables: Sequence[Tables],
        data: Split | Requests,
        users: Iterable[object] | None,
        k: int,
        protocol: EvaluationProtocol,
        seed: int,
    ) -> None:
        if protocol not in get_args(EvaluationProtocol):
            raise InputError(
                f"there is no protocol {protocol!r}: use {' or '.join(get_args(EvaluationProtocol))}"
            )
        requests = data if isinstance(data, Requests) else Requests.of_users(data, users)
        listed = [lists["item_id"] for lists, _ in tables]
        self.context, self.k, self.as_given = Context(requests, listed), k, protocol == "paper"
        if self.as_given:
            runs = [run for pair in tables for own in clean(*pair, self.context, k).values() for run in own]
            answered = np.all([run.status != MISSING for run in runs], axis=0)
            if not answered.any():
                raise InputError(
                    "the paper protocol scores only the users that every system answered, and there are "
                    "none: use the standard protocol, or lists for the same users"
                )
            self.context = Context(self.context.requests.filter(answered), listed)
        self.resampler = Resampler(self.context.clusters, seed)

    def at(self, k: int) -> "Scorer":
        """The same, at another cut-off."""
        other = copy(self)
        other.k = k
        return other

    def supported(self, metrics: Iterable[Metric]) -> list[Metric]:
        """Those of `metrics` whose needs the data meets."""
        return [metric for metric in metrics if all(map(self.context.has, metric.needs))]

    def runs(self, tables: Tables, as_shown: Collection[str]) -> dict[str, list[Run]]:
        """Each system's cleaned runs."""
        cleaned = clean(*tables, self.context, self.k, as_given=self.as_given, as_shown=as_shown)
        return {system: runs for (system,), runs in cleaned.items()}

    def views(self, runs: Sequence[Run]) -> list[RunView]:
        return [RunView(run, self.context, self.k, self.as_given, self.resampler) for run in runs]

    def estimate(self, metric: Metric, views: Sequence[RunView]) -> Estimate:
        """`metric` for the system whose runs are `views`."""
        ratios = [self._ratio(metric, view).among(view.run.asked) for view in views if metric.measure]
        found = metric.pooled(views) if metric.pooled else sum(ratios[1:], ratios[0])
        if isinstance(found, Estimate) and not metric.by_group:
            return found
        if not isinstance(found, Ratio):
            raise InputError(
                f"the metric {metric.name}: pooled must give an Estimate, or for by_group a Ratio"
            )
        estimate = self.resampler.estimate(found, metric.range(self.k))
        if metric.by_group:
            estimate = replace(estimate, observed=found.by_row.astype(np.float32))
        return estimate.over_runs([ratio.value for ratio in ratios if len(ratios) > 1])

    def _ratio(self, metric: Metric, view: RunView) -> Ratio:
        assert metric.measure is not None
        found = metric.measure(view)
        if isinstance(found, Ratio):
            return found
        values, (least, most) = np.asarray(found, np.float64), metric.range(self.k)
        if values.shape != (self.context.size,):
            raise InputError(
                f"the metric {metric.name} gave {values.size:,} values for {self.context.size:,} requests"
            )
        if (abs(np.clip(values, least, most) - values) > 1e-9).any() or np.isinf(values).any():
            raise InputError(
                f"the metric {metric.name} has values outside {metric.bounds}: correct its bounds"
            )
        return Ratio.mean(values, ~np.isnan(values))
