"""Leakage, accuracy and speed of the fair recommender. Settings that are not given are the defaults.

    python benchmarks/fair.py --data DIR [--name ml-1m] [--seeds 0 1 2] [--models DIR] [--speed]
    python benchmarks/fair.py --data DIR --name insurance -k 3 [--full] [--shuffle --strict] [--holdout users]
    python benchmarks/fair.py --data DIR --name ml-100k --seeds 0 --probes --strict --steps 40 \\
        --lambdas 2.5 [--checkpoint google-t5/t5-small] [--task direct --candidates 101]

DIR holds the data set's folder. With --models the models are kept, and a second run reuses or resumes them.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from recaudit import fair
from recaudit.data import DataConfig, codes, load_dataset
from recaudit.errors import InputError

ATTRIBUTES = {"insurance": ["marital_status", "age", "occupation"]}
MOVIELENS = ["gender", "age", "occupation"]
COMMON = 1000


def timed(task, *arguments, **options):
    """The result, and the CPU seconds."""
    start = time.process_time()
    return task(*arguments, **options), time.process_time() - start


def serving_speeds(folder, attributes, user_ids, k, rounds=15):
    """Each kind of request's speed as a share of the unprotected one's in the same round."""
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
    seconds = np.array(
        [[timed(served.recommend, k=k, **one)[1] for one in requests.values()] for _ in range(rounds)]
    )
    shares = np.sort(seconds[:, :1] / seconds, 0)
    # The 4th and 12th of 15 bound their median with a confidence of 96%.
    figures = {"share": np.median(shares, 0), "low": shares[3], "high": shares[-4]}
    speeds = [round(len(user_ids) / statistics.median(column)) for column in seconds.T]
    return pl.DataFrame({"request": list(requests), "users/s": speeds, **figures})


def outside_attacks(folder, attributes, dataset, k):
    """Extra trees on the served items' ranks, cross-validated over all users: each common value's AUC."""
    served = fair.load(folder)
    for hidden in dict.fromkeys([(), *((name,) for name in attributes), tuple(attributes)]):
        try:
            lists = served.recommend(hidden, split="test", k=k)
        except InputError as refusal:
            print(refusal)
            continue
        people = lists.unique("user_id", maintain_order=True).join(
            dataset.users, "user_id", maintain_order="left"
        )
        ranks = np.zeros((people.height, dataset.catalog.height), np.float32)
        cells = (
            codes(lists["user_id"], people["user_id"]),
            codes(lists["item_id"], dataset.catalog["item_id"]),
        )
        ranks[cells] = k + 1 - lists["rank"]
        for name in hidden[:1] or attributes[:1]:
            common = people.select((pl.len().over(name) >= COMMON) & pl.col(name).is_not_null()).to_series()
            if (labels := people[name].filter(common)).n_unique() > 1:
                trees, folds = (
                    ExtraTreesClassifier(100, min_samples_leaf=5, random_state=0),
                    StratifiedKFold(2),
                )
                chances = cross_val_predict(trees, ranks[common], labels, cv=folds, method="predict_proba")
                aucs = [
                    roc_auc_score(labels == v, chances[:, i]) for i, v in enumerate(labels.unique().sort())
                ]
                yield {
                    "hidden": ",".join(hidden),
                    "attribute": name,
                    "worst": 0.5 + np.abs(np.array(aucs) - 0.5).max(),
                }


def with_interval(name, low="low", high="high"):
    return pl.format("{} ({}-{})", *(pl.col(one).round(3) for one in (name, low, high))).alias(name)


def show(assessment, probes):
    accuracy, leakage = assessment.accuracy, pl.concat([*probes, assessment.leakage])
    kept = accuracy.filter(metric=f"hit@{assessment.k}")
    kept = kept.select("system", with_interval("relative", "relative_low", "relative_high"))
    hits = accuracy.with_columns(with_interval("value")).pivot("metric", index="system", values="value")
    print(hits.join(kept, "system", maintain_order="left"))
    leakage = leakage.filter(pl.col("is_hidden") | (pl.col("hidden") == "")).unique(maintain_order=True)
    print(
        leakage.select(
            "system", "attribute", "surface", "worst_value", with_interval("auc"), "macro_auc", "refused"
        )
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--name", default="ml-1m", choices=["ml-1m", "ml-100k", "insurance"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--attributes", nargs="+")
    parser.add_argument("--strict", nargs="*", help="the attributes to protect strictly, if not all")
    parser.add_argument("--models", type=Path)
    parser.add_argument("-k", type=int, default=10)
    parser.add_argument("--shuffle", action="store_true", help="hold out a random item, as the paper does")
    for flag in ("--full", "--probes", "--speed"):
        parser.add_argument(flag, action="store_true")
    for option, kind in (
        ("task", str),
        ("checkpoint", str),
        ("candidates", int),
        ("holdout", str),
        ("steps", int),
    ):
        parser.add_argument(f"--{option}", type=kind)
    parser.add_argument("--lambdas", type=float, nargs="+")
    options = parser.parse_args()

    def settings(kind, **further):
        given = {name: value for name in kind.model_fields if (value := getattr(options, name, None))}
        return kind(**given, **further)

    dataset = load_dataset(DataConfig(name=options.name, path=str(options.data / options.name)))
    if options.shuffle:
        dataset = replace(dataset, interactions=dataset.interactions.sample(fraction=1, shuffle=True, seed=0))
    attributes = options.attributes or ATTRIBUTES.get(options.name, MOVIELENS)
    strict = attributes if options.strict is None else options.strict
    pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, fmt_str_lengths=50, float_precision=3)
    pl.Config(tbl_formatting="ASCII_MARKDOWN", tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True)

    with tempfile.TemporaryDirectory() as scratch:
        for seed in options.seeds:
            folder, seconds = Path(options.models or scratch, f"{options.name}-{seed}"), {}
            seconds["train"] = timed(fair.train, dataset, folder, settings(fair.TrainConfig, seed=seed))[1]
            for mode, names in (("paper", attributes), ("strict", strict)):
                if names:
                    seconds[mode] = timed(
                        fair.protect, folder, names, settings(fair.ProtectConfig, mode=mode)
                    )[1]
            probes = [fair.probe(folder, attributes)] if options.probes else []
            assessment, seconds["assess"] = timed(fair.assess, folder, brief=not options.full, k=options.k)
            print(f"Seed {seed}, CPU seconds:", {name: round(value) for name, value in seconds.items()})
            show(assessment, probes)
            print(fair.load(folder).lengths())
            if strict and dataset.users.height > 2 * COMMON:
                print(pl.DataFrame(outside_attacks(folder, strict, dataset, options.k)), flush=True)
        if options.speed:
            print(serving_speeds(folder, strict, dataset.interactions["user_id"].unique().sort(), options.k))


if __name__ == "__main__":
    main()
