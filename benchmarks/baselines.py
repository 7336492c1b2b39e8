"""The baselines beside RecBole and implicit, and fast tuning beside the full grid.

    python benchmarks/baselines.py defaults --data DIR [--split ml-1m] [--models bpr ngcf] [--limit SECONDS]
    python benchmarks/baselines.py knn-grid --data DIR
    python benchmarks/baselines.py tuning --data DIR [--tune fast grid] [--store DIR]

DIR holds deldjoo-topk/split, ml-latest-small and ml-1m. benchmarks/peers/recbole.txt says how to install the
peers. Times are wall times of training with its validation. Neither side pays for imports or reading files,
and our loops are compiled beforehand, as they are after the first use of an install.
"""

import argparse
import json
import resource
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from recaudit.baselines import MODELS, BaselinesConfig, fit
from recaudit.data import DataConfig, load_split, ready_split

HERE = Path(__file__).resolve().parent
SHARE = 0.97
RECBOLE = {
    "itemknn": ("ItemKNN", {"k": 100, "shrink": 2}),
    "bpr": ("BPR", {"embedding_size": 64, "learning_rate": 1e-3}),
    "multivae": ("MultiVAE", {"latent_dimension": 128, "learning_rate": 5e-3}),
    "lightgcn": ("LightGCN", {"n_layers": 3, "learning_rate": 2e-3, "reg_weight": 1e-3}),
    "ngcf": ("NGCF", {"hidden_size_list": [64, 64, 64], "learning_rate": 1e-3}),
}
IMPLICIT = {
    "itemknn": [{"K": 100}],
    "bpr": [
        {"factors": 63, "learning_rate": rate, "iterations": iterations, "random_state": 0}
        for rate, iterations in [(0.01, 25), (0.01, 100), (0.05, 10), (0.05, 25), (0.05, 50)]
    ],
}


def load(folder, name):
    if name == "ml-1m":
        return load_split(DataConfig(name=name, path=str(folder / name)), seed=0)
    train, valid, test = (folder / f"deldjoo-topk/split/{part}.csv" for part in ("train", "valid", "test"))
    return ready_split(folder / "ml-latest-small/movies.csv", train, test, valid=valid)


def ndcg_on_test(fitted, split):
    relevant = split.test.select("user_id", "item_id").unique()
    counts = relevant["user_id"].value_counts()
    hits = (
        fitted.recommend(counts["user_id"], 10)
        .join(relevant, on=["user_id", "item_id"])
        .join(counts, on="user_id")
    )
    discounts = 1 / np.log2(np.arange(10) + 2)
    return (discounts[hits["rank"] - 1] / discounts.cumsum()[hits["count"].clip(1, 10) - 1]).sum() / len(
        counts
    )


def ours(name, split, tune="none", store=None, **settings):
    """Seconds, the test NDCG@10 and the model; from an empty store unless one is given."""
    with TemporaryDirectory() as empty:
        start = time.perf_counter()
        fitted = fit(name, split, BaselinesConfig(tune=tune, settings={name: settings}), store=store or empty)
        return time.perf_counter() - start, ndcg_on_test(fitted, split), fitted


def warm_up(name, split):
    ours(name, split, **({"max_epochs": 1} if MODELS[name].gradient else {}))


def theirs(peer, name, settings, split, limit=1e9):
    """For each setting, rows of seconds, validation NDCG@10 and test NDCG@10."""
    with TemporaryDirectory() as folder:
        Path(folder, "split").mkdir()
        for part in ("train", "valid", "test"):
            pairs = getattr(split, part).select(pl.col("user_id", "item_id").name.suffix(":token"))
            pairs.write_csv(Path(folder, f"split/split.{part}.inter"), separator="\t")
        request = json.dumps({"peer": peer, "model": RECBOLE[name][0], "settings": settings, "limit": limit})
        command = [HERE / ".peers/recbole/bin/python", HERE / "baselines_peers.py", request]
        subprocess.run(command, cwd=folder, check=True)
        return json.loads(Path(folder, "runs.json").read_text())


def time_to(target, name, split, whole):
    """Seconds of the shortest fit that reaches the target, trying more and more epochs, up to the best."""
    seconds, ndcg, fitted = whole
    epochs, best = 1 if len(split.train) > 500_000 else 10, fitted.trials["epochs"][0]
    while best:
        seconds, ndcg, _ = ours(name, split, max_epochs=min(epochs, best))
        if ndcg >= target or epochs >= best:
            break
        epochs += max(1, epochs // 2)
    return seconds if ndcg >= target else None


def show(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def span(seconds):
    return "never" if seconds is None else f"{seconds:.2f} s"


def defaults(split, args):
    print(f"The target is {SHARE:.0%} of the test NDCG@10 at which RecBole ends.")
    show("model", "system", "test NDCG@10", "whole fit", "time to the target", "against ours")
    for name in args.models:
        warm_up(name, split)
        whole = ours(name, split)
        if name not in RECBOLE:
            show(name, "recaudit", f"{whole[1]:.4f}", span(whole[0]), "", "")
            continue
        [curve] = theirs("recbole", name, [RECBOLE[name][1]], split, args.limit)
        target = SHARE * curve[-1][2]
        mine = time_to(target, name, split, whole)
        show(name, "recaudit", f"{whole[1]:.4f}", span(whole[0]), span(mine), "")
        ending = "stopped by the limit after" if curve[-1][0] > args.limit else "ended after"
        peers = {f"RecBole, {ending} {len(curve)} epochs": (curve[-1], curve)}
        if name in IMPLICIT:
            runs = [run for [run] in theirs("implicit", name, IMPLICIT[name], split)]
            peers[f"implicit, best of {len(runs)}"] = (max(runs, key=lambda run: run[2]), runs)
        for peer, ((seconds, _, ndcg), points) in peers.items():
            reached = min((point[0] for point in points if point[2] >= target), default=None)
            ratio = f"{reached / mine:.1f}×" if reached and mine else ""
            show(name, peer, f"{ndcg:.4f}", span(seconds), span(reached), ratio)
    print(f"Our peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")


def knn_grid(split, args):
    warm_up("itemknn", split)
    seconds, ndcg, fitted = ours("itemknn", split, "grid")
    grid = [settings.model_dump() for settings in BaselinesConfig(tune="grid").candidates("itemknn")]
    runs = [run for [run] in theirs("recbole", "itemknn", grid, split)]
    total, best = sum(run[0] for run in runs), int(np.argmax([run[1] for run in runs]))
    show("system", "chosen", "validation NDCG@10", "test NDCG@10", "time", "against ours")
    show("recaudit", fitted.settings, f"{fitted.validation_ndcg:.4f}", f"{ndcg:.4f}", span(seconds), "")
    show("RecBole", grid[best], *runs[best][1:], span(total), f"{total / seconds:.1f}×")


def tuning(split, args):
    show(
        "model",
        "tune",
        "trials",
        "pruned",
        "chosen",
        "validation NDCG@10",
        "test NDCG@10",
        "time",
        "CPU time",
    )
    for tune in args.tune:
        for name in args.models:
            start = time.process_time()
            seconds, ndcg, fitted = ours(name, split, tune, args.store)
            trials, cpu = fitted.trials, time.process_time() - start
            chosen, pruned = trials.filter("chosen")["settings"][0], (trials["state"] == "pruned").sum()
            scores = f"{fitted.validation_ndcg:.4f}", f"{ndcg:.4f}"
            show(name, tune, len(trials), pruned, chosen, *scores, span(seconds), span(cpu))


if __name__ == "__main__":
    tasks = {"defaults": defaults, "knn-grid": knn_grid, "tuning": tuning}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=["paper", "ml-1m"], default="paper")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(RECBOLE))
    parser.add_argument(
        "--limit", type=float, default=1e9, help="stop RecBole after the epoch that passes this time"
    )
    parser.add_argument("--tune", nargs="+", choices=["fast", "grid"], default=["fast", "grid"])
    parser.add_argument(
        "--store", help="keep the trials here, to resume; times then leave out what was stored"
    )
    arguments = parser.parse_args()
    tasks[arguments.task](load(arguments.data, arguments.split), arguments)
