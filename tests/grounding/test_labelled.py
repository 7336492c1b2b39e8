"""The model-labelled sets, which benchmarks/matching.py reports on in full."""

import polars as pl
import pytest

from recaudit.grounding import match


@pytest.mark.parametrize(("stratum", "precision", "recall"), [("random", 0.995, 0.98), ("hard", 0.98, 0.90)])
def test_film_lines_meet_their_targets(shared_data, stratum, precision, recall):
    rows = pl.read_ndjson(shared_data / "matching/movies.jsonl", infer_schema_length=None).filter(
        stratum=stratum
    )
    wanted = pl.col("outcome") == "matched"
    found = match(
        rows.select("outcome", response="line", labels="item_ids"), shared_data / "ml-latest-small/movies.csv"
    )
    right = len(found.filter(wanted & (pl.col("item_ids").list.set_intersection("labels").list.len() > 0)))
    assert right >= precision * found["item_ids"].list.len().sum()
    assert right >= recall * len(found.filter(wanted))


def test_whole_answers_meet_their_targets(shared_data):
    rows = pl.read_ndjson(shared_data / "matching/answers.jsonl")
    found = match(rows, shared_data / "ml-latest-small/movies.csv")
    right = found.select(pl.col("item_ids").list.set_intersection("expected").list.len().sum()).item()
    assert right >= 0.99 * found["item_ids"].list.len().sum()
    assert right >= 0.97 * found["expected"].list.len().sum()
