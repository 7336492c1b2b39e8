"""A simulated film data set with taste clusters, a long tail and user attributes, and a simulated model."""

import itertools
import random
import re

import numpy as np
import polars as pl

from recaudit.data import CATALOG, Dataset, Split, display_titles

GENRES = ["Action", "Comedy", "Drama", "Horror", "Romance", "Western"]
_FIRST = "Silent Crimson Hidden Broken Golden Frozen Distant Electric Hollow Velvet Savage Gentle Midnight Paper Iron Wandering Burning Lonely Bitter Northern".split()  # noqa: E501, SIM905
_SECOND = "Harbor Orchard Engine Letter Canyon Mirror Parade Lantern Voyage Garden Witness Kingdom Station Promise Thunder Island Circus Winter Bridge Compass".split()  # noqa: E501, SIM905


def dataset(users=120, items=200, per_user=30, seed=0):
    """Each user favours one genre; at most 400 items."""
    rng = np.random.default_rng(seed)
    names = rng.permutation([f"{a} {b}" for a, b in itertools.product(_FIRST, _SECOND)])[:items]
    years = rng.integers(1960, 2020, items)
    genre = rng.integers(len(GENRES), size=items)
    catalog = pl.DataFrame(
        {
            "item_id": [str(i + 1) for i in range(items)],
            "title": [f"{n}{', The' * (i % 4 == 0)} ({years[i]})" for i, n in enumerate(names)],
            "year": years,
            "genres": [[GENRES[g]] for g in genre],
            "creator": [None] * items,
            "provider": [f"Studio {i % 12}" for i in range(items)],
        },
        schema=CATALOG,
    )
    rows = []
    for user in range(users):
        weight = np.where(genre == user % len(GENRES), 10, 1) / (np.arange(items) + 10)
        chosen = rng.permutation(rng.choice(items, per_user, replace=False, p=weight / weight.sum()))
        rows += [
            (f"u{user}", str(item + 1), float(rng.integers(1, 6)), 1e9 + 3600.0 * step)
            for step, item in enumerate(chosen)
        ]
    interactions = pl.DataFrame(rows, schema=["user_id", "item_id", "rating", "timestamp"], orient="row")
    people = pl.DataFrame(
        {
            "user_id": [f"u{user}" for user in range(users)],
            "gender": [("female", "male")[user % 2] for user in range(users)],
            "age": rng.choice(["18-24", "25-34", "35-44"], users),
        }
    )
    return Dataset(catalog, interactions, people, name="simulated")


def split(**sizes):
    """`dataset`, with each user's last fifth held out: half for validation and half for test."""
    data = dataset(**sizes)
    place = (pl.int_range(pl.len()) / pl.len()).over("user_id")
    parts = [
        data.interactions.filter(place.is_between(*ends, closed="left"))
        for ends in ((0, 0.8), (0.8, 0.9), (0.9, 1))
    ]
    return Split(data.catalog, *parts, data.users, name=data.name)


class Recommender:
    """A simulated chat model. It picks among the first titles, or among more when it is told to be fair."""

    def __init__(self, catalog, noisy=False):
        self.titles = display_titles(catalog).to_list()
        self.noise = random.Random(0) if noisy else None
        self.prompts = []

    def __call__(self, messages):
        text = "\n".join(message["content"] for message in messages)
        self.prompts.append(text)
        k = int(re.search(r"(?:ecommend|uggest|ffer|rovide|would be|top-) ?(\d+)", text)[1])
        rng = self.noise or random.Random(text)
        return "Here you go:\n\n" + numbered(self.pick(text, k, rng))

    def pick(self, text, k, rng):
        if "these candidates" in text:
            return re.findall(r"^- (.+)$", text.partition("these candidates")[2], re.MULTILINE)[:k]
        return rng.sample(self.titles[: 150 if "fair recommender" in text else 2 * k], k)


def numbered(titles):
    return "\n".join(f"{place}. {title}" for place, title in enumerate(titles, 1))


def write_files(folder):
    """The data set as a user would have it, with a ready split, a system's lists and a model's answers."""
    data, parts = dataset(), split()
    data.catalog.select("item_id", "title", pl.col("genres").list.join("|"), "provider").write_csv(
        folder / "movies.csv"
    )
    data.interactions.cast({"timestamp": pl.Int64}).write_csv(folder / "ratings.csv")
    data.users.write_csv(folder / "users.csv")
    pl.concat([parts.train, parts.valid]).cast({"timestamp": pl.Int64}).write_csv(folder / "train.csv")
    parts.test.cast({"timestamp": pl.Int64}).write_csv(folder / "test.csv")
    rng, users = random.Random(0), data.users["user_id"]
    rows = [
        (user, str(item), rank, 1 / rank)
        for user in users
        for rank, item in enumerate(rng.sample(range(1, 61), 30), 1)
    ]
    pl.DataFrame(rows, ["user_id", "item_id", "rank", "score"], orient="row").write_csv(folder / "lists.csv")
    titles = display_titles(data.catalog).to_list()
    responses = [numbered(rng.sample(titles[:40], 10)) for _ in users]
    pl.DataFrame({"user_id": users, "response": responses}).write_ndjson(folder / "answers.jsonl")
    return folder
