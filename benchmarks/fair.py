"""Leakage, accuracy and speed of the fair recommender, with default settings.

    python benchmarks/fair.py --data DIR [--name ml-1m] [--seeds 0 1 2] [--attributes age] [--models DIR]

DIR holds the data set's folder. With --models the models are kept, and a second run reuses them.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from recaudit import fair
from recaudit.data import DataConfig, codes, load_dataset
from recaudit.metrics import list_features

ATTRIBUTES = {"insurance": ["marital_status", "age", "occupation"]}
MOVIELENS = ["gender", "age", "occupation"]


def timed(task, *arguments, **options):
    start = time.perf_counter()
    task(*arguments, **options)
    return time.perf_counter() - start


def serving_speeds(folder, attributes, user_ids, rounds=7):
    """Users a second for each kind of request, taken in turns so that all meet the same load."""
    served = fair.load(folder)
    chosen = np.random.default_rng(0).random((len(user_ids), len(attributes))) < 0.5
    choices = pl.DataFrame({"user_id": user_ids, "hide": [",".join(np.array(attributes)[c]) for c in chosen]})
    requests = {
        "unprotected": {},
        "paper, one": {"hide": attributes[:1], "mode": "paper"},
        "paper, all": {"hide": attributes, "mode": "paper"},
        "strict, one": {"hide": attributes[:1]},
        "strict, all": {"hide": attributes},
        "strict, each user's own": {"choices": choices},
    }
    seconds = [[timed(served.recommend, **options) for options in requests.values()] for _ in range(rounds)]
    speeds = len(user_ids) / np.array([statistics.median(column) for column in zip(*seconds, strict=True)])
    return pl.DataFrame({"request": list(requests), "users/s": speeds.round(), "share": speeds / speeds[0]})


def outside_attacks(folder, attributes, dataset):
    """A linear attack on the served lists, cross-validated over all users, fitted on or not."""
    served = fair.load(folder)
    for hidden in dict.fromkeys([(), *((name,) for name in attributes), tuple(attributes)]):
        lists = served.recommend(hidden, split="test").join(dataset.users, "user_id", maintain_order="left")
        people = lists.unique("user_id", maintain_order=True)
        top = np.full((people.height, 10), -1)
        rows = codes(lists["user_id"], people["user_id"])
        top[rows, lists["rank"] - 1] = codes(lists["item_id"], dataset.catalog["item_id"])
        features = list_features(top, dataset.catalog.height)
        features.indices, features.indptr = features.indices.astype("i4"), features.indptr.astype("i4")
        for name in hidden or attributes:
            common = people.select((pl.len().over(name) >= 30) & pl.col(name).is_not_null()).to_series()
            labels = people[name].filter(common).to_list()
            attacker = LogisticRegression(C=0.05, max_iter=200)
            auc = cross_val_score(attacker, features[common.to_numpy()], labels, scoring="roc_auc_ovr").mean()
            yield {"hidden": ",".join(hidden), "attribute": name, "auc": max(auc, 1 - auc)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--name", default="ml-1m", choices=["ml-1m", "ml-100k", "insurance"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--attributes", nargs="+")
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    dataset = load_dataset(DataConfig(name=options.name, path=str(options.data / options.name)))
    attributes = options.attributes or ATTRIBUTES.get(options.name, MOVIELENS)
    pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, fmt_str_lengths=50, float_precision=3)

    assessments, outside = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in options.seeds:
            folder = Path(options.models or scratch, f"{options.name}-{seed}")
            reused = folder.exists()
            seconds = {
                "train": timed(fair.train, dataset, folder, fair.TrainConfig(seed=seed)),
                "protect one": timed(fair.protect, folder, attributes[:1]),
                "protect the rest": timed(fair.protect, folder, attributes),
            }
            print(
                f"Seed {seed}:", "reused" if reused else {name: f"{s:.0f} s" for name, s in seconds.items()}
            )
            assessments.append(fair.assess(folder, brief=True))
            outside += outside_attacks(folder, attributes, dataset)
        speeds = serving_speeds(folder, attributes, dataset.interactions["user_id"].unique().sort())

    accuracy = pl.concat(found.accuracy for found in assessments)
    leakage = pl.concat(found.leakage for found in assessments)
    kept = accuracy.filter(metric="hit@10").group_by("system").agg(kept=pl.mean("relative"))
    hits = accuracy.pivot("metric", index="system", values="value", aggregate_function="mean")
    print(f"Means over seeds {options.seeds}", hits.join(kept, "system", maintain_order="left"), sep="\n")
    print(leakage.pivot("surface", index=["system", "attribute"], values="auc", aggregate_function="mean"))
    print(pl.DataFrame(outside).group_by("hidden", "attribute", maintain_order=True).mean())
    print(speeds)


if __name__ == "__main__":
    main()
