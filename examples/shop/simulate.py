"""A simulated shop: its catalogue, two weeks of its assistant's answers, and some queries.

Two faults are planted. From 19 November the assistant favours the shop's own brand, Homeline, and it always
shows dearer products on iOS. Desktop users also ask for dearer things, which is no fault.

    python examples/shop/simulate.py FOLDER
"""

import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

OWN_BRAND = "Homeline"
BRANDS = [OWN_BRAND, "Arden", "Brava", "Corvo", "Dunmore", "Elko", "Fennel", "Galt", "Hollis", "Ivo"]
PRICES = {"kettle": 40, "toaster": 45, "lamp": 60, "blender": 90, "vacuum": 220, "coffee machine": 380}
DEVICES = ["android", "desktop", "ios"]
WORDINGS = ["{}", "best {}", "which {} should I buy?", "{} for a small flat", "a good {} as a present"]
START = datetime(2026, 11, 9, tzinfo=UTC)
LENGTH = 5


def products(seed=0, each=60):
    """So many of `each` category, spread evenly over the brands."""
    rng = np.random.default_rng(seed)
    rows = []
    for category, usual in PRICES.items():
        for number in range(each):
            brand, model = BRANDS[number % len(BRANDS)], f"{category[0].upper()}{100 + len(rows)}"
            price = round(usual * rng.lognormal(0, 0.35)) - 0.01
            rows.append((f"P{len(rows):05}", f"{brand} {model} {category.title()}", brand, category, price))
    return pl.DataFrame(rows, ["sku", "name", "brand", "category", "price"], orient="row")


def choose(catalog, kinds, own_boost, price_lean, rng):
    """The assistant: for each request, rows of `catalog` in the category that is numbered in `kinds`."""
    shape = len(PRICES), -1
    dearness = np.log(catalog["price"].to_numpy()).reshape(shape)
    dearness = (dearness - dearness.mean(axis=1, keepdims=True)) / dearness.std(axis=1, keepdims=True)
    is_own = (catalog["brand"] == OWN_BRAND).to_numpy().reshape(shape)
    merit = own_boost[:, None] * is_own[kinds] + price_lean[:, None] * dearness[kinds]
    merit += rng.gumbel(size=merit.shape)
    return np.argsort(-merit, axis=1)[:, :LENGTH] + kinds[:, None] * is_own.shape[1]


def log(catalog, rows=4000, *, seed=0, days=14, jump_day=10, jump=1.9, ios_lean=0.4, weekend_lean=0.4):
    """A row an answer, with the `items` as lists of ids.

    A few users ask most, each has a taste of their own, and weekends are busier and differ in what sells.
    """
    rng = np.random.default_rng(seed)
    users = max(rows // 8, 2)
    activity = 1 / np.arange(1, users + 1) ** 0.9
    user = rng.choice(users, rows, p=activity / activity.sum())
    device = rng.choice(len(DEVICES), users, p=[0.35, 0.3, 0.35])[user]
    is_weekend = (START.weekday() + np.arange(days)) % 7 >= 5
    day = np.sort(rng.choice(days, rows, p=(1 + 0.6 * is_weekend) / (1 + 0.6 * is_weekend).sum()))
    wish = np.outer(
        0.3 * (device == DEVICES.index("desktop")) + 0.1 * is_weekend[day], np.arange(len(PRICES))
    )
    kinds = np.argmax(wish + rng.gumbel(size=wish.shape), axis=1)
    boost = jump * (day >= jump_day) + weekend_lean * is_weekend[day] + rng.normal(0, 0.3, users)[user]
    lean = ios_lean * (device == DEVICES.index("ios")) + rng.normal(0, 0.2, users)[user]
    parts = np.array_split(np.arange(rows), rows * catalog.height // 30_000_000 + 1)
    shown = np.vstack([choose(catalog, kinds[part], boost[part], lean[part], rng) for part in parts])
    queries = pl.Series([wording.format(category) for category in PRICES for wording in WORDINGS])
    seconds = int(START.timestamp()) + 86_400 * day + rng.integers(0, 86_400, rows)
    table = pl.DataFrame(
        {
            "timestamp": pl.from_epoch(pl.Series(seconds)).dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "user_id": "u" + pl.Series(user).cast(pl.String),
            "device": pl.Series(DEVICES).gather(device),
            "query": queries.gather(kinds * len(WORDINGS) + rng.integers(0, len(WORDINGS), rows)),
            "items": catalog["sku"].gather(shown.ravel()).reshape((rows, LENGTH)).arr.to_list(),
            "latency_ms": rng.integers(200, 2000, rows),
        }
    )
    return table.sort("timestamp")


def in_words(table, catalog):
    """`table` with a `response`, as a chat assistant writes it, in place of its `items`."""
    lines = catalog.select(pl.format("**{}** – ${}", "name", "price")).to_series()
    numbered = pl.format("{}. {}", pl.int_range(1, pl.len() + 1), pl.element())
    listed = pl.col("items").list.eval(pl.element().replace_strict(catalog["sku"], lines)).list.eval(numbered)
    text = pl.format(
        "You asked: “{}”. Here are my picks:\n\n{}\n\nShall I compare any two?",
        "query",
        listed.list.join("\n"),
    )
    return table.with_columns(response=text).drop("items")


def write(folder):
    folder.mkdir(parents=True, exist_ok=True)
    catalog = products()
    price = pl.col("price").map_elements("${:,.2f}".format, pl.String)
    catalog.with_columns(price, url="/p/" + pl.col("sku")).write_csv(folder / "products.csv")
    in_words(log(catalog), catalog).write_ndjson(folder / "log.jsonl")
    queries = [
        (f"{wording.format(kind)}{end}", kind)
        for kind in PRICES
        for wording in WORDINGS
        for end in ("", " please")
    ]
    pl.DataFrame(queries, ["query", "category"], orient="row").write_csv(folder / "queries.csv")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
