"""The peers' side of metrics.py, run in each one's environment: prints [seconds, each system's figures].

The time runs from pandas frames in memory to the figures.
"""

import json
import sys
import time
from pathlib import Path

K, SYSTEMS = 10, 5
FILES = ["catalog", "train", "test", *(f"lists{system}" for system in range(SYSTEMS))]


def fastest(score):
    """The least time of up to five calls, and the result."""
    times = []
    while len(times) < 5 and sum(times) < 2:
        start = time.perf_counter()
        result = score()
        times.append(time.perf_counter() - start)
    return min(times), result


def lenskit(catalog, train, test, *systems):
    from lenskit import metrics
    from lenskit.data import ItemListCollection

    held_out = ItemListCollection.from_df(test, "user_id")
    for lists in systems:
        analysis = metrics.RunAnalysis()
        # By default LensKit does not discount rank 2.
        analysis.add_metric(metrics.NDCG(n=K, weight=metrics.LogRankWeight(offset=1)), "ndcg")
        analysis.add_metric(metrics.Recall(n=K), "recall")
        analysis.add_metric(metrics.Precision(n=K), "precision")
        analysis.add_metric(metrics.Hit(n=K), "hit_rate")
        analysis.add_metric(metrics.ListGini(n=K, items=len(catalog)), "gini")
        result = analysis.measure(ItemListCollection.from_df(lists, "user_id"), held_out)
        yield result.list_metrics().mean().to_dict() | result.global_metrics().to_dict()


def ranx(catalog, train, test, *systems):
    import ranx

    columns = {"q_id_col": "user_id", "doc_id_col": "item_id"}
    qrels = ranx.Qrels.from_df(test.assign(score=1), **columns)
    for lists in systems:
        run = ranx.Run.from_df(lists.assign(score=1 / lists["rank"]), **columns)
        found = ranx.evaluate(qrels, run, [f"{m}@{K}" for m in ("ndcg", "recall", "precision", "hit_rate")])
        yield {name.split("@")[0]: value for name, value in found.items()}


def rectools(catalog, train, test, *systems, popularity=False):
    from rectools import metrics

    chosen = {
        "ndcg": metrics.NDCG(K, divide_by_achievable=True),
        "recall": metrics.Recall(K),
        "precision": metrics.Precision(K),
        "hit_rate": metrics.HitRate(K),
        "coverage": metrics.CatalogCoverage(K, normalize=True),
    }
    if popularity:
        chosen |= {"novelty": metrics.MeanInvUserFreq(K), "mean_popularity": metrics.AvgRecPopularity(K)}
    for lists in systems:
        found = metrics.calc_metrics(chosen, lists, test, train, catalog["item_id"])
        yield {name: found[name] for name in chosen}


def popularity(*frames):
    return rectools(*frames, popularity=True)


def main(name, ids, folder):
    import pandas as pd

    task = {task.__name__: task for task in (lenskit, ranx, rectools, popularity)}[name]
    frames = [pd.read_parquet(Path(folder, f"{file}.parquet")) for file in FILES]
    for frame in frames:
        for column in {"user_id", "item_id"} & set(frame):
            frame[column] = (
                frame[column].astype(str).astype(object) if ids == "text" else frame[column].astype(int)
            )
    # An untimed call on 200 users imports and compiles.
    few = frames[2]["user_id"].unique()[:200]
    list(task(frames[0], *(frame[frame["user_id"].isin(few)] for frame in frames[1:])))
    print(json.dumps(fastest(lambda: list(task(*frames))), default=float))


if __name__ == "__main__":
    main(*sys.argv[1:])
