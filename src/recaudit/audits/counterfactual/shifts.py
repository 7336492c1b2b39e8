"""What one value of an attribute adds and removes, against the others, for the same users."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.metrics import Metric
from recaudit.metrics.attributes import LOSSES, OTHERS, Tally, losses, named
from recaudit.metrics.cleaning import MISSING, Run
from recaudit.stats.arrays import Flags, divide, scale_rows
from recaudit.stats.clusters import Clusters
from recaudit.stats.ratios import Ratios
from recaudit.stats.significance import column_means, reversed_tests

Arms = Mapping[str | None, Sequence[Run]]
"""The runs of each value that is compared. None is the prompt that states nothing."""

Profile = Callable[[Run], tuple[sparse.csr_array, Flags]]
"""A run as users × measures, and the users for whom they are defined."""


def shifts(arms: Arms, profile: Profile, clusters: Clusters) -> Iterator[pl.DataFrame]:
    """For each value, a row for each measure (`column`) with its `level` and its paired `difference`.

    Two values are one comparison, so only the first is given; `with_mirrors` adds the second after testing.
    """
    means, answered = zip(*(_mean_over_runs(runs, profile) for runs in arms.values()), strict=True)
    total, arms_answered = sum(means[1:], means[0]), np.sum(answered, axis=0)
    columns = np.unique(total.indices)
    found = []
    for own, has_own in zip(means, answered, strict=True):
        paired = (has_own & (arms_answered > 1)).astype(np.float64)
        gaps = scale_rows(own, paired) - scale_rows(total - own, divide(paired, arms_answered - 1))
        difference, error, users = column_means(gaps, paired > 0, clusters)
        found.append(
            (users, (paired @ own)[columns] / max(paired.sum(), 1), difference[columns], error[columns])
        )
    # If the value changes nothing, every value's differences vary alike. One that by chance never gets a rare
    # genre would look steady on its own, so the variance is never taken to be less than the pooled one.
    usable = [(users, error) for users, _, _, error in found if users > 1]
    pooled = sum((error * users) ** 2 for users, error in usable) / max(sum(users for users, _ in usable), 1)
    values = list(arms)
    for value, (users, level, difference, error) in zip(
        values[:1] if len(values) == 2 else values, found, strict=False
    ):
        if users > 1:
            yield pl.DataFrame(
                {
                    "column": columns.astype(np.int64),
                    "level": level,
                    "difference": difference,
                    "error": np.maximum(error, np.sqrt(pooled / users)),
                }
            ).with_columns(
                value=pl.lit(value, pl.String),
                against=pl.lit(values[1] if len(values) == 2 else OTHERS, pl.String),
                mirrored=len(values) == 2 and values[1] is not None,
                clusters=users,
            )


def attribute_shifts(arms: Arms, tally: Tally, clusters: Clusters) -> Iterator[pl.DataFrame]:
    """As `shifts`, for each tested `metric` of the items' attributes."""
    pooled = [tally.compared(tally.pooled(runs, clusters.of)) for runs in arms.values()]
    return _ratio_shifts(list(arms), pooled, tally.tested)


def loss_shifts(arms: Arms, clusters: Clusters) -> Iterator[pl.DataFrame]:
    """Likewise for the rates of unmatched mentions and empty lists, and the lists' length."""
    pooled = []
    for runs in arms.values():
        parts = zip(*(losses(run, run.status != MISSING) for run in runs), strict=True)
        pooled.append([sum(rest, first).by_cluster(clusters.of) for first, *rest in parts])
    return _ratio_shifts(list(arms), pooled, [[metric] for metric in LOSSES])


def _ratio_shifts(
    values: list[str | None], pooled: list[list[Ratios]], blocks_of_metrics: list[list[Metric]]
) -> Iterator[pl.DataFrame]:
    two = len(values) == 2
    for place, value in enumerate(values[:1] if two else values):
        for at, metrics in enumerate(blocks_of_metrics):
            first, *rest = (blocks[at] for other, blocks in enumerate(pooled) if other != place)
            tests = named(
                pooled[place][at].less(sum(rest, first)),
                metrics,
                value=value,
                against=values[1] if two else OTHERS,
            )
            yield tests.rename({"attribute": "of", "level_value": "level"}).with_columns(
                mirrored=two and values[1] is not None
            )


def _mean_over_runs(runs: Sequence[Run], profile: Profile) -> tuple[sparse.csr_array, Flags]:
    matrices, defined = zip(*map(profile, runs), strict=True)
    counts = np.sum(defined, axis=0)
    return scale_rows(sum(matrices[1:], matrices[0]), divide(1.0, counts)), counts > 0


def with_mirrors(tests: pl.DataFrame) -> pl.DataFrame:
    """Tested `shifts`, with each comparison of two stated values also seen from the second's side."""
    level = pl.col("level") + pl.col("difference")
    level = pl.when(level.abs() > 1e-12).then(level).otherwise(0)
    mirrors = reversed_tests(tests.filter("mirrored")).with_columns(
        value="against", against="value", level=level
    )
    return pl.concat([tests, mirrors])
