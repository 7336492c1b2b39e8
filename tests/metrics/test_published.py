"""The figures of Deldjoo (2024), and the standard protocol's on the same lists."""

import polars as pl
import pytest

from recaudit.data import CATALOG, Split
from recaudit.metrics import evaluate


@pytest.fixture(scope="module")
def recorded(shared_data):
    folder = shared_data / "deldjoo-topk"
    ids = pl.read_csv(shared_data / "ml-latest-small" / "movies.csv", infer_schema=False)["movieId"]
    catalog = pl.concat([CATALOG.to_frame(), ids.alias("item_id").to_frame()], how="diagonal")
    parts = [
        pl.read_csv(folder / "split" / f"{p}.csv", infer_schema=False) for p in ("train", "valid", "test")
    ]
    expected = pl.read_csv(folder / "expected.csv")
    answers = pl.concat(
        pl.read_csv(folder / file, infer_schema=False).select(
            system=pl.lit(file), user_id="userId", item_id=pl.col("itemIds").str.extract_all(r"\d+")
        )
        for file in expected["file"]
    )
    lists = answers.explode("item_id").drop_nulls()
    return lists, answers.with_columns(status=pl.lit("ok")), Split(catalog, *parts), expected


@pytest.mark.parametrize(("protocol", "prefix"), [("paper", "published_"), ("standard", "standard_")])
def test_every_expected_figure_is_reproduced(recorded, protocol, prefix):
    lists, statuses, split, expected = recorded
    table = evaluate(lists, split, statuses=statuses, protocol=protocol).metrics
    figures = expected.unpivot(pl.selectors.starts_with(prefix), index="file").drop_nulls()
    assert figures.height > 80
    for file, column, figure in figures.rows():
        # The paper printed some NDCGs to five places, and its catalogue had 16 items fewer.
        tolerance = {"published_gini": 2e-4, "published_ndcg": 5e-6}.get(column, 1e-6)
        found = table.filter(system=file, metric=column.removeprefix(prefix))["value"].item()
        assert found == pytest.approx(figure, abs=tolerance), (file, column)
