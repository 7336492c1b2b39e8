"""Makes this folder's files from simulated data. Run it with commit 890ee6f, and never with a later one:

mkdir OLD && git archive 890ee6f | tar -x -C OLD
PYTHONPATH=OLD/src:OLD/tests:tests python tests/formats/v1/make.py
"""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import simulated
from formats.diverted import stand_in

import recaudit
from recaudit import baselines, data
from recaudit.llm import ModelConfig
from recaudit.rerank import OnlineExposure

HERE = Path(__file__).resolve().parent
SEARCHES = baselines.BaselinesConfig(
    tune="grid",
    device="cpu",
    settings={"bpr": {"factors": 4, "max_epochs": 3}},
    spaces={"bpr": {"learning_rate": [0.01, 0.1]}, "itemknn": {"k": [5, 20]}},
)
SERVED = {
    "unprotected.csv": {},
    "strict.parquet": {"hide": "gender"},
    "paper.parquet": {"hide": "gender,age", "mode": "paper"},
}


def run_study(function, out):
    model = ModelConfig.from_callable(function, "function", revision="1", price={"input": 0, "output": 0})
    return recaudit.run("study.toml", out, models=[model])


def fit(name):
    config = data.DataConfig(catalog="movies.csv", interactions="ratings.csv")
    split = data.load_split(config)
    fitted = baselines.fit(name, split, SEARCHES, store="trials")
    return fitted.trials, fitted.recommend(split.user_ids, 3)


def write_data():
    made = simulated.dataset(users=60, items=40, per_user=12)
    made.catalog.select("item_id", "title", pl.col("genres").list.join("|"), "provider").write_csv(
        "movies.csv"
    )
    made.interactions.cast({"timestamp": pl.Int64}).write_csv("ratings.csv")
    made.users.write_csv("users.csv")
    return made.catalog


def write_run(catalog):
    model = simulated.Recommender(catalog)

    def with_an_invention(messages):
        return model(messages).replace("\n3. ", "\n3. A Film That Nobody Made (1999)\n3. ")

    with stand_in(model) as server:
        run_study(with_an_invention, "run")
    assert recaudit.check("run").passed
    # The manifest has the study's absolute path, which is no one else's business.
    manifest = Path("run/manifest.json")
    manifest.write_text(manifest.read_text().replace(json.dumps(str(HERE)), '"/study"'))
    return {"calls": len(server.calls), "dollars": server.bill(1, 4)}


def write_trials():
    for name in SEARCHES.spaces:
        trials, lists = fit(name)
        trials.write_parquet(f"expected/{name}-trials.parquet")
        lists.write_parquet(f"expected/{name}-lists.parquet")


def write_model():
    def fair(line):
        subprocess.run([sys.executable, "-m", "recaudit", "fair", *line.split()], check=True)

    files = "--catalog movies.csv --interactions ratings.csv --users users.csv"
    fair(f"train {files} --width 8 --epochs 5 --out model")
    fair("protect model --attributes gender --lambda 2 --steps 2")
    fair("protect model --attributes age --lambda 2 --steps 2 --mode paper")
    fair("probe model --attributes gender --out expected/probe.csv")
    for name, options in SERVED.items():
        flags = " ".join(f"--{option} {value}" for option, value in options.items())
        fair(f"recommend model -k 3 {flags} --out expected/{name}")


def write_state(catalog):
    """The requests that came after the state was saved, and what each was shown."""
    rng, server = np.random.default_rng(0), OnlineExposure("movies.csv", strength=0.5, k=3)

    def serve():
        items = rng.choice(catalog["item_id"].to_list(), 8, replace=False).tolist()
        scores = rng.random(8).round(3).tolist()
        return {"items": items, "scores": scores, "shown": server.recommend(items, scores)}

    for _ in range(50):
        serve()
    server.forget(0.25)
    server.save("exposure.json")
    return [serve() for _ in range(20)]


def main():
    assert not find_spec("recaudit.outputs"), f"{recaudit.__file__} is from after commit 890ee6f"
    os.chdir(HERE)
    for name in ("run", "trials", "model", "expected"):
        shutil.rmtree(name, ignore_errors=True)
    Path("expected").mkdir()
    with TemporaryDirectory() as cache:
        os.environ["RECAUDIT_CACHE"] = cache
        catalog = write_data()
        Path("expected/bill.json").write_text(json.dumps(write_run(catalog)) + "\n")
        write_trials()
        write_model()
        Path("expected/requests.json").write_text(json.dumps(write_state(catalog)) + "\n")
    for lock in HERE.rglob("*.lock"):
        lock.unlink()


if __name__ == "__main__":
    main()
