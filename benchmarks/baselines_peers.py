"""Runs RecBole or implicit for baselines.py, in the peers' own environment.

Reads a request as JSON from the command line, works in the folder that holds `split/`, and writes
`runs.json`: for each setting, a list of [seconds, validation NDCG@10, test NDCG@10]. Imports, reading the
files and scoring the test part are not timed.
"""

import json
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

PARTS = ("train", "valid", "test")


class OutOfTimeError(Exception):
    pass


def recbole(model, settings, limit):
    """RecBole's own trainer and early stopping. The test figure is that of the best validation so far."""
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.trainer import Trainer
    from recbole.utils import get_model, init_seed

    options = {
        "data_path": ".",
        "benchmark_filename": list(PARTS),
        "load_col": {"inter": ["user_id", "item_id"]},
        "metrics": ["NDCG"],
        "valid_metric": "NDCG@10",
        "use_gpu": False,
        # The default scores one user at a time, which would slow RecBole down.
        "eval_batch_size": 2**22,
    }
    config = Config(model=model, dataset="split", config_dict=options | settings[0])
    init_seed(config["seed"], True)
    train, valid, test = data_preparation(config, create_dataset(config))

    def run(setting):
        for key, value in setting.items():
            config[key] = value
        start = time.perf_counter()
        recommender = get_model(model)(config, train.dataset)
        built = time.perf_counter()
        trainer = Trainer(config, recommender)
        # Making the trainer imports parts of PyTorch.
        start += time.perf_counter() - built
        curve = []

        def record(epoch, score):
            nonlocal start
            now = time.perf_counter()
            if not curve or score >= curve[-1][1]:
                curve.append([now - start, score, trainer.evaluate(test, load_best_model=False)["ndcg@10"]])
            else:
                curve.append([now - start, *curve[-1][1:]])
            start += time.perf_counter() - now
            if curve[-1][0] > limit:
                raise OutOfTimeError

        with suppress(OutOfTimeError):
            if model == "ItemKNN":
                trainer.eval_collector.data_collect(train)
                record(0, trainer.evaluate(valid, load_best_model=False)["ndcg@10"])
            else:
                trainer.fit(train, valid, verbose=False, saved=False, callback_fn=record)
        return curve

    return [run(setting) for setting in settings]


def implicit(model, settings, limit):
    """One fit and one validation for each setting: implicit has no early stopping."""
    from implicit.cpu.bpr import BayesianPersonalizedRanking
    from implicit.nearest_neighbours import CosineRecommender

    frames = pd.concat([pd.read_csv(f"split/split.{part}.inter", sep="\t") for part in PARTS], keys=PARTS)
    pairs = frames.apply(lambda column: pd.factorize(column)[0])
    train, valid, test = (
        sparse.csr_matrix((np.ones(len(rows), np.float32), rows.T), shape=tuple(pairs.max() + 1))
        for rows in (pairs.loc[part].to_numpy() for part in PARTS)
    )

    def ndcg(recommender, relevant, also_seen=None):
        users = np.flatnonzero(relevant.getnnz(axis=1))
        depth = 10 if also_seen is None else 10 + also_seen.getnnz(axis=1).max()
        lists = recommender.recommend(users, train[users], N=int(depth))[0]
        if also_seen is not None:
            kept = (
                row[~np.isin(row, also_seen[user].indices)] for user, row in zip(users, lists, strict=True)
            )
            lists = np.array([row[:10] for row in kept])
        hits = relevant[users[:, None], np.maximum(lists, 0)].toarray() * (lists >= 0)
        discounts = 1 / np.log2(np.arange(10) + 2)
        return np.mean(hits @ discounts / discounts.cumsum()[relevant.getnnz(axis=1)[users].clip(max=10) - 1])

    def run(setting):
        start = time.perf_counter()
        recommender = {"BPR": BayesianPersonalizedRanking, "ItemKNN": CosineRecommender}[model](**setting)
        recommender.fit(train.astype(float) if model == "ItemKNN" else train, show_progress=False)
        score = ndcg(recommender, valid)
        return [[time.perf_counter() - start, score, ndcg(recommender, test, valid)]]

    return [run(setting) for setting in settings]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    request = json.loads(sys.argv.pop())
    peer = {"recbole": recbole, "implicit": implicit}[request.pop("peer")]
    Path("runs.json").write_text(json.dumps(peer(**request)))
