"""Scoring speed on simulated files: beside LensKit, ranx and RecTools, and at a million users.

python benchmarks/metrics.py [--users N...] [--peers NAME...]   # and checks that the figures agree
python benchmarks/metrics.py --scale [--csv]                    # recaudit score at a tenth, then at full size

Each peer needs an environment, such as:
python -m venv benchmarks/.peers/ranx && benchmarks/.peers/ranx/bin/pip install -r benchmarks/peers/ranx.txt
"""

import argparse
import json
import math
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from metrics_peers import FILES, SYSTEMS, K, fastest

from recaudit.data import CATALOG, Split
from recaudit.metrics import evaluate

HERE = Path(__file__).parent
TRAIN, TEST = 45, 5
CASES = [
    ("lenskit", "lenskit", "integer"),
    ("ranx", "ranx", "text"),
    *(("rectools", task, ids) for task in ("rectools", "popularity") for ids in ("text", "integer")),
]


def write_files(folder, users, suffix="parquet"):
    """As many items as users, 50 interactions a user, and lists from long-tailed to concentrated."""
    rng = np.random.default_rng(0)

    def save(name, columns):
        frame = pl.DataFrame(columns)
        (frame.write_csv if suffix == "csv" else frame.write_parquet)(folder / f"{name}.{suffix}")

    def distinct_items(count, skew):
        """A user's items, in no order. The ranks rise, so none repeats."""
        ranks = np.sort((rng.random((users, count), np.float32) ** skew * (users - count)).astype(np.int32))
        return rng.permuted(ranks + np.arange(count, dtype=np.int32), axis=1)

    def rows(items):
        return {"user_id": people.repeat(items.shape[1]), "item_id": ids[items.ravel()]}

    people, ids = (rng.permutation(users).astype(np.int32) for _ in range(2))
    genres = pl.Series(["|".join(f"Genre {g}" for g in rng.choice(20, 1 + i % 3, False)) for i in range(500)])
    catalog = {
        "item_id": ids,
        "title": "Title " + pl.Series(ids).cast(pl.String),
        "year": rng.integers(1950, 2025, users),
        "genres": genres.gather(rng.integers(500, size=users)),
        "provider": rng.zipf(1.3, users) % (users // 20),
    }
    save("catalog", catalog)
    history = distinct_items(TRAIN + TEST, 4)
    save("train", rows(history[:, :TRAIN]))
    save("test", rows(history[:, TRAIN:]))
    for system in range(SYSTEMS):
        ranks = np.tile(np.arange(1, K + 1, dtype=np.int32), users)
        save(f"lists{system}", rows(distinct_items(K, 6 - system)) | {"rank": ranks})


def ours(folder, names, ids):
    """From frames in memory to the figures and their intervals. Seen items stay, as they do for the peers."""
    id_columns = pl.selectors.ends_with("_id")
    as_given = id_columns.cast(pl.String if ids == "text" else pl.Int64)
    catalog, train, test, *systems = (
        pl.read_parquet(folder / f"{n}.parquet").with_columns(as_given) for n in FILES
    )

    def score():
        as_text = id_columns.cast(pl.String)
        items = pl.concat([CATALOG.to_frame(), catalog.select(as_text)], how="diagonal")
        held_out = test.select(as_text)
        history = train.select(as_text) if "novelty" in names else held_out.clear()
        split = Split(items, history, held_out.clear(), held_out, repeat_consumption=True)
        lists = pl.concat(frame.with_columns(system=pl.lit(str(i))) for i, frame in enumerate(systems))
        table = evaluate(lists, split, k=K, metrics=names).metrics
        return [dict(part.select("metric", "value").rows()) for part in table.partition_by("system")]

    return fastest(score)


def beside_peers(sizes, peers):
    print("| Users | Peer | Ids | Metrics | Peer, s | Ours, s | Times faster |\n" + "|---" * 7 + "|")
    for users in sizes:
        with TemporaryDirectory() as name:
            write_files(Path(name), users)
            for peer, task, ids in (case for case in CASES if case[0] in peers):
                python = HERE / ".peers" / peer / "bin" / "python"
                if not python.exists():
                    print(f"| {users:,} | {peer} | | not installed: see --help | | | |")
                    continue
                output = subprocess.check_output(
                    [python, HERE / "metrics_peers.py", task, ids, name], text=True
                )
                theirs, expected = json.loads(output.splitlines()[-1])
                seconds, found = ours(Path(name), list(expected[0]), ids)
                for own, figures in zip(found, expected, strict=True):
                    assert all(math.isclose(own[m], figures[m], rel_tol=1e-5) for m in figures), (
                        own,
                        figures,
                    )
                cells = f"{theirs:.3f} | {seconds:.3f} | {theirs / seconds:.1f}"
                print(f"| {users:,} | {peer} | {ids} | {', '.join(expected[0])} | {cells} |", flush=True)


def at_scale(users, suffix):
    print(
        "| Users and items | Interactions | Seconds | CPU seconds | Peak GiB | Report, MB |\n"
        + "|---" * 6
        + "|"
    )
    for size in (users // 10, users):
        with TemporaryDirectory() as name:
            folder = Path(name)
            # In a process of its own, because a child's peak memory counts that of its parent.
            writer = multiprocessing.get_context("spawn").Process(
                target=write_files, args=(folder, size, suffix)
            )
            writer.start()
            writer.join()
            files = [f"--{part}={part}.{suffix}" for part in ("catalog", "train", "test")]
            files += [f"--lists=system{system}=lists{system}.{suffix}" for system in range(SYSTEMS)]
            start = time.perf_counter()
            command = [sys.executable, "-m", "recaudit", "score", *files, "--out=out"]
            _, status, usage = os.wait4(
                subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0
            )
            assert status == 0
            times = f"{time.perf_counter() - start:.1f} | {usage.ru_utime + usage.ru_stime:.1f}"
            sizes = (
                f"{usage.ru_maxrss / 2**20:.2f} | {(folder / 'out' / 'report.html').stat().st_size / 1e6:.2f}"
            )
            print(f"| {size:,} | {size * (TRAIN + TEST):,} | {times} | {sizes} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--users", type=int, nargs="+")
    parser.add_argument("--peers", nargs="+", default=["lenskit", "ranx", "rectools"])
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--csv", action="store_true")
    arguments = parser.parse_args()
    if arguments.scale:
        at_scale((arguments.users or [1_000_000])[0], "csv" if arguments.csv else "parquet")
    else:
        beside_peers(arguments.users or [1000, 10_000], arguments.peers)
