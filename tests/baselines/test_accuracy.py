"""The defaults on the split of Deldjoo (2024), against RecBole 1.2.1's test NDCG@10 on it."""

import polars as pl
import pytest

from recaudit.baselines import fit
from recaudit.data import ready_split
from recaudit.metrics import evaluate


@pytest.fixture(scope="module")
def split(shared_data):
    train, valid, test = (
        shared_data / f"deldjoo-topk/split/{part}.csv" for part in ("train", "valid", "test")
    )
    return ready_split(shared_data / "ml-latest-small/movies.csv", train, test, valid=valid)


@pytest.mark.parametrize(
    ("name", "floor"),
    [
        ("ease", 0.255),
        ("itemknn", 0.97 * 0.2275),
        ("bpr", 0.97 * 0.1683),
        ("multivae", 0.97 * 0.1972),
        ("lightgcn", 0.97 * 0.1921),
    ],
)
def test_the_defaults_are_as_accurate_as_recbole(name, floor, split):
    lists = fit(name, split).recommend(split.user_ids, 10).with_columns(system=pl.lit(name))
    assert evaluate(lists, split, metrics=["ndcg"]).metrics["value"].item() >= floor
