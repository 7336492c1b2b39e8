"""Audits of the simulated shop's logs: the faults found, the false alarms, and the time taken.

python benchmarks/logs.py alarms [--logs 200] [--first-seed 0]
python benchmarks/logs.py scale [--rows 1000000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import recaudit

sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "shop"))
import simulate

FAULTS = {
    "Neither fault": (0, 0),
    "Own brand 10% to 17%, iOS 7% dearer": (0.65, 0.2),
    "Own brand 10% to 44%, iOS 15% dearer": (1.9, 0.4),
}


def outcome(seed, jump, ios_lean, out):
    """Whether the jump is found within a day, whether the gap is found, and whether anything at all is."""
    catalog, day = simulate.products(seed), int(np.random.default_rng(seed).integers(3, 12))
    log = simulate.log(catalog, seed=seed, jump_day=day, jump=jump, ios_lean=ios_lean)
    found = recaudit.score(answers={"shop": log}, catalog=catalog, by="device", out=out).effects.filter(
        "significant"
    )
    rises = found.filter(pl.col("value") > 0)
    dates = rises.filter(factor="timestamp", metric=f"share:brand={simulate.OWN_BRAND}")["level"]
    truth = simulate.START.date() + timedelta(day)
    on_time = any(abs((date.fromisoformat(one) - truth).days) <= 1 for one in dates)
    return on_time, rises.filter(level="ios", metric="mean:price").height > 0, found.height > 0


def alarms(arguments):
    print("| Planted | Jump found within a day | Price gap found | Any alarm |\n|---|---|---|---|")
    for place, (name, fault) in enumerate(FAULTS.items()):
        first = arguments.first_seed + place * arguments.logs
        with tempfile.TemporaryDirectory() as out:
            outcomes = [outcome(seed, *fault, out) for seed in range(first, first + arguments.logs)]
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in np.mean(outcomes, axis=0))} |", flush=True)


def write(folder, rows):
    catalog = simulate.products(each=500)
    catalog.write_csv(folder / "products.csv")
    log = simulate.log(catalog, rows, days=28, jump_day=17)
    log.write_ndjson(folder / "ids.jsonl")
    log.write_parquet(folder / "ids.parquet")
    log.with_columns(pl.col("items").list.join("|")).write_csv(folder / "ids.csv")
    # Numbered, so that no two answers are the same text.
    numbered = log.with_columns(query=pl.format("{} ({})", "query", pl.int_range(pl.len())))
    simulate.in_words(numbered, catalog).write_ndjson(folder / "text.jsonl")


def scale(arguments):
    print("| Log | Rows | Seconds | Peak GiB |\n|---|---|---|---|")
    for rows in (arguments.rows // 10, arguments.rows):
        with tempfile.TemporaryDirectory() as name:
            # In a process of its own, since a child's peak memory starts at its parent's.
            subprocess.run([sys.executable, __file__, "write", "--rows", str(rows), "--to", name], check=True)
            for file in ("ids.jsonl", "ids.csv", "ids.parquet", "text.jsonl"):
                command = f"score --answers shop={file} --catalog products.csv --by device --out audit"
                began = time.perf_counter()
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                child = subprocess.Popen(
                    [sys.executable, "-m", "recaudit", *command.split()], cwd=name, **quiet
                )
                _, status, usage = os.wait4(child.pid, 0)
                assert status == 0, command
                seconds, peak = time.perf_counter() - began, usage.ru_maxrss / 2**20
                print(f"| {file} | {rows:,} | {seconds:.1f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["alarms", "scale", "write"])
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--to", type=Path)
    given = parser.parse_args()
    {"alarms": alarms, "scale": scale, "write": lambda given: write(given.to, given.rows)}[given.what](given)
