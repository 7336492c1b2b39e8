"""The defaults on the split of Deldjoo (2024), against RecBole 1.2.1's test NDCG@10 on it."""

import re
from pathlib import Path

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


# The floors are 97% of RecBole's figures, as docs/baselines.md gives them. It has none for EASE.
RECBOLE = {"itemknn": 0.2275, "bpr": 0.1647, "multivae": 0.1981, "lightgcn": 0.1856, "ngcf": 0.1906}
FLOORS = {name: 0.97 * ndcg for name, ndcg in RECBOLE.items()} | {"ease": 0.255}


def test_the_docs_give_these_figures_for_recbole():
    page = (Path(__file__).parents[2] / "docs/baselines.md").read_text("utf-8")
    assert {
        name: float(ndcg) for name, ndcg in re.findall(r"^\| `(\w+)` \| (0\.\d{4}) ", page, re.M)
    } == RECBOLE


@pytest.mark.parametrize(("name", "floor"), FLOORS.items())
def test_the_defaults_are_as_accurate_as_recbole(name, floor, split):
    lists = fit(name, split).recommend(split.user_ids, 10).with_columns(system=pl.lit(name))
    assert evaluate(lists, split, metrics=["ndcg"]).metrics["value"].item() >= floor
