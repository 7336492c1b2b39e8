"""A simulated film data set with taste clusters, a long tail and user attributes."""

import itertools

import numpy as np
import polars as pl

from recaudit.data import CATALOG, Dataset, Split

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
