"""One system's runs to an estimate of each metric."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.metrics import content
from recaudit.metrics.accuracy import accuracy
from recaudit.metrics.audience import Audience
from recaudit.metrics.calibration import Trait, miscalibration
from recaudit.metrics.cleaning import MISSING, REFUSED, TRUNCATED, Run, clean
from recaudit.metrics.exposure import EXPOSURE_METRICS, exposure, most_even
from recaudit.metrics.overlap import overlap
from recaudit.metrics.registry import GROUP_METRICS, METRICS
from recaudit.stats.arrays import Floats, Ints
from recaudit.stats.intervals import Estimate, Ratio, Resampler

_POOLED_YEARS = {"year_median": content.year_median, "year_spread": content.year_spread}


class Shown:
    """One run, with the work that its metrics share. It holds large arrays, so keep it only while scoring."""

    def __init__(self, run: Run, audience: Audience, k: int, as_given: bool) -> None:
        self.run = run
        self.audience = audience
        self._k = k
        self._as_given = as_given

    @cached_property
    def items(self) -> sparse.csr_array:
        return self.run.matrix(self.audience.n_items)

    @cached_property
    def providers(self) -> sparse.csr_array:
        providers = self.audience.provider_of[self.run.items]
        places = (self.run.rows()[providers >= 0], providers[providers >= 0])
        shape = (self.audience.size, len(self.audience.provider_sizes))
        return sparse.csr_array((np.ones(len(places[0]), np.float32), places), shape=shape)

    @cached_property
    def genres(self) -> sparse.csr_array:
        return self.audience.genres.sums(self.items)

    @cached_property
    def traits(self) -> Floats:
        sums: Floats = self.items @ self.audience.traits
        return sums

    @cached_property
    def accuracy(self) -> dict[str, Ratio]:
        scores = accuracy(self.run, self.audience, self._k, self._as_given)
        filtered = accuracy(self.run.filtered, self.audience, self._k) if self.run.filtered else scores
        return scores | {"ndcg_filtered": filtered["ndcg"]}

    @cached_property
    def popularity(self) -> dict[str, Ratio]:
        return content.popularity(self.traits, self.run.lengths.astype(np.float64), self.audience)

    def miscalibration(self, by: Trait) -> Ratio:
        classes, own = self.audience.mix(by)
        return miscalibration(self.items @ classes, own)

    def status_rate(self, status: int) -> Ratio:
        """Only a table of statuses can tell a refusal or a cut from a short list."""
        return Ratio.mean(self.run.status == status, (self.run.status != MISSING) & self.run.has_statuses)

    def mention_rate(self, dropped: Ints) -> Ratio:
        return Ratio(dropped.astype(np.float64), self.run.mentions.astype(np.float64))

    def ratio(self, name: str) -> Ratio:
        """The metric `name`, which is an average over users, for each user."""
        if name in _RATIOS:
            return _RATIOS[name](self)
        return (self.accuracy if METRICS[name].family == "accuracy" else self.popularity)[name]


_RATIOS: dict[str, Callable[[Shown], Ratio]] = {
    "intra_list_diversity": lambda s: content.intra_list_diversity(s.items, s.traits, s.audience),
    "genre_miscalibration": lambda s: miscalibration(s.genres, s.audience.history_genres),
    "popularity_miscalibration": lambda s: s.miscalibration("popularity"),
    "year_miscalibration": lambda s: s.miscalibration("years"),
    "year_shift": lambda s: content.year_shift(s.traits, s.audience),
    "list_length": lambda s: Ratio.mean(s.run.lengths),
    "refused_rate": lambda s: s.status_rate(REFUSED),
    "truncated_rate": lambda s: s.status_rate(TRUNCATED),
    "empty_rate": lambda s: Ratio.mean(s.run.lengths == 0),
    "missing_rate": lambda s: Ratio.mean(s.run.status == MISSING),
    "unmatched_rate": lambda s: s.mention_rate(s.run.unmatched),
    "repeated_rate": lambda s: s.mention_rate(s.run.repeated),
    "seen_rate": lambda s: s.mention_rate(s.run.seen),
}


class Scorer:
    """Scores systems on one audience, by one protocol, with the same resamples."""

    def __init__(self, audience: Audience, k: int, as_given: bool, seed: int) -> None:
        self.audience = audience
        self.k = k
        self.as_given = as_given
        self.resampler = Resampler(audience.size, seed)

    def supports(self, name: str) -> bool:
        """Whether the catalogue has what the metric needs."""
        if name.startswith("provider_"):
            return len(self.audience.provider_sizes) > 0
        if name.startswith("year_"):
            return not np.isnan(self.audience.years).all()
        return (
            name not in ("intra_list_diversity", "genre_miscalibration")
            or len(self.audience.genres.names) > 0
        )

    def supported(self) -> list[str]:
        return [name for name in METRICS if self.supports(name)]

    def score_all(self, runs: Sequence[Run]) -> dict[str, Estimate]:
        return self.score(self.shown(runs), self.supported())

    def ratio(self, runs: Sequence[Shown], name: str) -> Ratio | None:
        """Each user's part in the metric over all `runs`, if it is an average over users."""
        if name == "run_overlap":
            return overlap(combinations([shown.run for shown in runs], 2), self.audience.size, self.k)
        if name in _POOLED_YEARS or METRICS[name].family in ("exposure", "providers"):
            return None
        ratios = [shown.ratio(name) for shown in runs]
        return sum(ratios[1:], ratios[0])

    def runs(
        self, tables: tuple[pl.DataFrame, pl.DataFrame], as_shown: Collection[str]
    ) -> dict[str, list[Run]]:
        """Each system's cleaned runs, from the lists and the statuses."""
        cleaned = clean(*tables, self.audience, self.k, as_given=self.as_given, as_shown=as_shown)
        return {system: runs for (system,), runs in cleaned.items()}

    def shown(self, runs: Sequence[Run]) -> list[Shown]:
        return [Shown(run, self.audience, self.k, self.as_given) for run in runs]

    def score(self, runs: Sequence[Shown], names: Collection[str]) -> dict[str, Estimate]:
        """The metrics `names`, in that order."""
        spread = self._exposure(runs, names, "") | self._exposure(runs, names, "provider_")
        return {name: spread[name] if name in spread else self._estimate(runs, name) for name in names}

    def _estimate(self, runs: Sequence[Shown], name: str) -> Estimate:
        bounds = (1, self.k) if name == "average_rank" else METRICS[name].bounds
        if name == "run_overlap":
            pairs = combinations([shown.run for shown in runs], 2)
            return self.resampler.estimate(overlap(pairs, self.audience.size, self.k), bounds)
        if name in _POOLED_YEARS:
            measure, matrices = _POOLED_YEARS[name], [shown.items for shown in runs]
            estimate = measure(matrices, self.audience, self.resampler)
            values = [measure([m], self.audience, self.resampler).value for m in matrices if len(runs) > 1]
        else:
            ratios = [shown.ratio(name) for shown in runs]
            pooled = sum(ratios[1:], ratios[0])
            estimate = self.resampler.estimate(pooled, bounds)
            if name in GROUP_METRICS:
                estimate = replace(estimate, by_user=pooled.by_user.astype(np.float32))
            values = [ratio.value for ratio in ratios if len(runs) > 1]
        known = [value for value in values if value is not None]
        return replace(estimate, run_sd=float(np.std(known, ddof=1))) if len(known) > 1 else estimate

    def _exposure(self, runs: Sequence[Shown], names: Collection[str], prefix: str) -> dict[str, Estimate]:
        wanted = [name for name in EXPOSURE_METRICS if prefix + name in names]
        if not wanted:
            return {}
        audience = self.audience
        sizes = audience.provider_sizes if prefix else np.ones(audience.n_items, np.int64)
        places = max(audience.size * self.k, *(len(shown.run.items) for shown in runs))
        matrices = [shown.providers if prefix else shown.items for shown in runs]
        found = exposure(matrices, wanted, most_even(places, sizes * audience.size))
        return {prefix + name: estimate for name, estimate in found.items()}
