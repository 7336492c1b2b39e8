"""What a paired comparison needs of each cluster, kept as numbers alone: no list, item or history."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import polars as pl

from recaudit.metrics.metric import Metric
from recaudit.stats.arrays import Ints
from recaudit.stats.clusters import Clusters
from recaudit.stats.intervals import Estimate, Ratio, Resampler

_SUMMARY = {"value": pl.Float64, "clusters": pl.Int64, "freedom": pl.Float64, "unseen_variance": pl.Float64}
_BY_CLUSTER = dict.fromkeys(("totals", "weights", "influence"), pl.List(pl.Float64))
_NAMES = {"system": pl.String, "metric": pl.String}


def score_table(rows: Iterable[tuple[str, str, Estimate]]) -> pl.DataFrame:
    """A row for each (system, metric, estimate), with lists that have a number for each cluster.

    An average has its `totals` and `weights`, and any other metric its `influence`.
    """
    frames = [pl.DataFrame(schema=_NAMES | _SUMMARY | _BY_CLUSTER)]
    for system, metric, estimate in rows:
        ratio = estimate.ratio
        parts = (ratio.totals, ratio.weights, None) if ratio else (None, None, estimate.influence)
        lists = (
            pl.Series(name, [None if part is None else pl.Series(part)], kind)
            for (name, kind), part in zip(_BY_CLUSTER.items(), parts, strict=True)
        )
        summary = {"system": system, "metric": metric} | {key: getattr(estimate, key) for key in _SUMMARY}
        frames.append(pl.DataFrame([summary], _NAMES | _SUMMARY).with_columns(lists))
    return pl.concat(frames)


def stored_estimates(
    scores: pl.DataFrame, metrics: Mapping[str, Metric], places: Ints, everyone: bool
) -> dict[str, Estimate]:
    """One system's rows of `score_table`, for the clusters at `places`.

    Unless that is `everyone`, only the averages can be had.
    """
    found, resampler = {}, Resampler(Clusters.separate(len(places)), seed=0)
    for row, (name, *summary) in enumerate(scores.select("metric", *_SUMMARY).iter_rows()):
        lists = (scores[column][row] for column in _BY_CLUSTER)
        totals, weights, influence = (None if one is None else one.to_numpy()[places] for one in lists)
        if totals is not None and weights is not None:
            found[name] = resampler.estimate(Ratio(totals, weights), metrics[name].bounds)
        elif everyone:
            found[name] = replace(Estimate(**dict(zip(_SUMMARY, summary, strict=True))), influence=influence)
    return found
