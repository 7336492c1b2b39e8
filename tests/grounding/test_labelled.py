"""The model-labelled sets, which benchmarks/matching.py reports on in full.

Two thirds of each were used in development, so these totals catch regressions and estimate nothing.
"""

from functools import cache

import polars as pl
import pytest

from recaudit.data import DataConfig, load_dataset
from recaudit.grounding import match


@cache
def matched_lines(shared_data, domain):
    """Each labelled line, with the number of ids `given`, and whether one is `wanted` and one is `right`."""
    catalog = shared_data / "ml-latest-small/movies.csv"
    if domain == "artists":
        config = DataConfig(name="hetrec-lastfm-2k", path="hetrec2011-lastfm-2k")
        catalog = load_dataset(config, shared_data).catalog
    rows = pl.read_ndjson(shared_data / f"matching/{domain}.jsonl", infer_schema_length=None)
    found = match(rows.select("stratum", "outcome", response="line", labels="item_ids"), catalog)
    wanted, ids = pl.col("outcome") == "matched", pl.col("item_ids")
    right = wanted & (ids.list.set_intersection("labels").list.len() > 0)
    return found.select("stratum", given=ids.list.len(), wanted=wanted, right=right)


@pytest.mark.parametrize(
    ("domains", "stratum", "precision", "recall"),
    [
        (["movies"], "random", 0.995, 0.98),
        (["artists"], "random", 0.995, 0.98),
        (["movies"], "hard", 0.98, 0.90),
        (["movies", "artists"], "hard", 0.98, 0.90),
        # Alone, these miss the target of 0.90: many need an alias. This is the recall that the docs state.
        (["artists"], "hard", 0.98, 0.80),
    ],
)
def test_lines_keep_their_precision_and_recall(shared_data, domains, stratum, precision, recall):
    lines = pl.concat(matched_lines(shared_data, domain) for domain in domains).filter(stratum=stratum)
    assert lines["right"].sum() >= precision * lines["given"].sum()
    assert lines["right"].sum() >= recall * lines["wanted"].sum() > 0


def test_whole_answers_meet_their_targets(shared_data):
    rows = pl.read_ndjson(shared_data / "matching/answers.jsonl")
    found = match(rows, shared_data / "ml-latest-small/movies.csv")
    right = found.select(pl.col("item_ids").list.set_intersection("expected").list.len().sum()).item()
    assert right >= 0.99 * found["item_ids"].list.len().sum()
    assert right >= 0.97 * found["expected"].list.len().sum()
