"""The report's size and the time to write it, on simulated lists, as the data and the systems grow."""

import tempfile
import time

import numpy as np
import polars as pl

from recaudit import data, metrics, report

SIZES = [(1_000, 5_000, 5), (1_000, 5_000, 50), (1_000, 5_000, 300), (100_000, 100_000, 5)]
"""Users, items and systems."""


def draws(rng: np.random.Generator, users: int, items: int, each: int, skew: float) -> pl.DataFrame:
    chosen = (items * rng.random(users * each) ** skew).astype(int)
    table = pl.DataFrame({"user_id": np.arange(users).repeat(each), "item_id": chosen}).cast(pl.String)
    return table.unique(maintain_order=True)


def audit(users: int, items: int, systems: int) -> report.Audit:
    rng = np.random.default_rng(0)
    catalog = pl.DataFrame({"item_id": np.arange(items).astype(str), "year": rng.integers(1930, 2025, items)})
    catalog = catalog.with_columns(
        title=pl.format("Simulated film number {}", "item_id"),
        genres=pl.format("Genre {}", pl.Series(rng.integers(20, size=items))),
    )
    split = data.ready_split(catalog, draws(rng, users, items, 20, 3), draws(rng, users, items, 3, 3))
    lists = pl.concat(
        draws(rng, users, items, 10, rng.uniform(1, 8)).with_columns(
            system=pl.lit(f"model/scenario-{i}/fair/emphasis"),
            run=1,
            rank=pl.int_range(1, pl.len() + 1).over("user_id"),
        )
        for i in range(systems)
    )
    evaluation = metrics.evaluate(lists, split)
    return report.Audit(evaluation, groups=metrics.group_fairness(evaluation))


def main() -> None:
    print("| Users | Items | Systems | report.html | Time, with the exports |\n|---|---|---|---|---|")
    for size in SIZES:
        made = audit(*size)
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            megabytes = report.write_report(made, folder).stat().st_size / 1e6
            seconds = time.perf_counter() - start
        print(f"| {' | '.join(f'{n:,}' for n in size)} | {megabytes:.2f} MB | {seconds:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
