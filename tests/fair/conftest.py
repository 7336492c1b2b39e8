import shutil

import numpy as np
import polars as pl
import pytest

from recaudit import fair
from recaudit.data import Dataset, read_catalog


def planted_data(users=900, items=64, per_user=12, seed=0):
    """Simulated. Gender favours odd or even items, age one half of the catalogue, and shoe size nothing.

    The catalogue is in blocks of eight, and a user tends to stay in a block, which is what can be predicted.
    """
    rng = np.random.default_rng(seed)
    gender, age, shoe = rng.integers(2, size=(3, users))
    item = np.arange(items)
    weights = np.where(item % 2 == gender[:, None], 6.0, 1) * np.where(item // 4 % 2 == age[:, None], 6, 1)
    chosen = [rng.integers(items, size=users)]
    for _ in range(per_user - 1):
        weights[np.arange(users), chosen[-1]] = 0
        near = np.where(item // 8 == chosen[-1][:, None] // 8, 20, 1)
        chosen.append((weights * near / rng.exponential(size=weights.shape)).argmax(1))
    ids = np.array([f"{user:04}" for user in range(users)])
    interactions = pl.DataFrame(
        {
            "user_id": np.tile(ids, per_user),
            "item_id": np.concatenate(chosen).astype(str),
            "timestamp": np.repeat(np.arange(per_user) // 2, users).astype(float),
        }
    )
    people = {
        "user_id": ids,
        "gender": np.array(["female", "male"])[gender],
        "age": np.array(["under 18", "18-24"])[age],
        "shoe": np.array(["small", "large"])[shoe],
    }
    catalog = read_catalog(pl.DataFrame({"item_id": item.astype(str), "title": [f"Film {i}" for i in item]}))
    return Dataset(catalog, interactions, pl.DataFrame(people), name="simulated")


@pytest.fixture(scope="session")
def plant():
    return planted_data


@pytest.fixture(scope="session")
def planted():
    return planted_data()


@pytest.fixture(scope="session")
def trained(planted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fair") / "trained"
    fair.train(planted, folder, fair.TrainConfig(epochs=10, width=32))
    return folder


@pytest.fixture(scope="session")
def protected(trained):
    folder = shutil.copytree(trained, trained.with_name("protected"))
    fair.protect(folder, "gender,age", fair.ProtectConfig(lambdas=[8], steps=30))
    return folder
