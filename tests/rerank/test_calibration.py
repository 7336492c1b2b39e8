"""Each calibration is reported by the metric that it lowers."""

from dataclasses import replace

import polars as pl
import pytest
import simulated

import recaudit
from recaudit.data import Split
from recaudit.metrics import describe, evaluate

METRICS = {
    "genres": "genre_miscalibration",
    "popularity": "popularity_miscalibration",
    "years": "year_miscalibration",
}


def rows(**items):
    return pl.DataFrame(
        [(u, i) for u, own in items.items() for i in own], ["user_id", "item_id"], orient="row"
    )


def test_the_distances_by_decade_and_by_popularity_follow_their_definitions():
    years = dict(zip("abcdefg", [1990, 1999, 2000, None, 1995, 2009, 2010], strict=True))
    catalog = simulated.dataset().catalog.head(7)
    catalog = catalog.with_columns(item_id=pl.Series(list(years)), year=pl.Series(list(years.values())))
    # Of 10 interactions, a has 3 and is the head, b and c have 2 each, and the rest are the tail.
    train = rows(u="abcd", v="abce", w="af")
    split = Split(catalog, train, train.clear(), rows(u="g"))
    found = evaluate(rows(u="efg").with_columns(system=pl.lit("x")), split).metrics
    values = dict(found.select("metric", "value").rows())
    # The history has 2/3 and 1/3 in the 1990s and 2000s, and the list 1/3 in each of three decades.
    assert values["year_miscalibration"] == pytest.approx(1 / 3)
    # The list is all tail, where the history has only d.
    assert values["popularity_miscalibration"] == pytest.approx(3 / 4)
    undated = replace(split, catalog=catalog.with_columns(year=pl.lit(None, pl.Int32)))
    names = evaluate(rows(u="efg").with_columns(system=pl.lit("x")), undated).metrics["metric"]
    assert "year_miscalibration" not in names


@pytest.mark.parametrize(("trait", "metric"), METRICS.items())
def test_the_curve_the_table_and_the_advice_have_the_value_in_metrics_csv(files, trait, metric):
    blank = pl.int_range(pl.len()) % 3 == 0
    pl.read_csv("movies.csv").with_columns(
        genres=pl.when(~blank).then("genres"),
        title=pl.when(blank).then(pl.col("title").str.head(-7)).otherwise("title"),
    ).write_csv("movies.csv")
    study = {
        "data": {"catalog": "movies.csv", "interactions": "ratings.csv"},
        "baselines": {"models": ["ease"]},
        "rerank": {"methods": ["calibrated"], "calibrate": trait, "max_ndcg_loss": 0.5},
    }
    result = recaudit.run(study, "out")
    values = dict(pl.read_csv("out/metrics.csv").filter(metric=metric).select("system", "value").rows())
    curve = pl.read_csv("out/tables/remedy-curves.csv")
    assert curve[metric][0] == pytest.approx(values["ease"])
    assert curve.filter("chosen")[metric].item() == pytest.approx(values["ease+calibrated"])
    assert pl.read_csv("out/tables/remedies.csv").select("metric", "improved").rows() == [(metric, True)]
    assert any(f"takes {describe(metric).label.lower()} from" in text for text in result.findings)
