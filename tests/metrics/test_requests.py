"""Requests that are not one user with a history, and requests that depend on each other."""

import math

import numpy as np
import polars as pl
import pytest
import simulated
from polars.testing import assert_frame_equal
from scipy import stats

from recaudit import InputError, baselines, metrics, report
from recaudit.data import Requests
from recaudit.recommenders import Baseline, Question, System


def lists_of(rows, system="a"):
    pairs = [(request, item) for request, items in rows.items() for item in items]
    return pl.DataFrame(pairs, ["request_id", "item_id"], orient="row").with_columns(system=pl.lit(system))


def values(evaluation):
    return dict(evaluation.metrics.select("metric", "value").iter_rows())


def test_a_request_needs_no_user_history_held_out_item_or_catalogue(tmp_path):
    evaluation = metrics.evaluate(
        lists_of({"q1": "ab", "q2": "ac"}), Requests(pl.DataFrame({"request_id": ["q1", "q2", "q3"]}))
    )
    found = values(evaluation)
    assert (found["hhi"], found["missing_rate"]) == pytest.approx((0.5**2 + 2 * 0.25**2, 1 / 3))
    assert not found.keys() & {"ndcg", "gini", "coverage", "mean_popularity", "year_shift"}
    assert evaluation.lists.columns == ["system", "run", "request_id", "rank", "item_id"]
    page = report.write_report(report.Audit(evaluation, groups=metrics.group_fairness(evaluation)), tmp_path)
    assert "give a users file" in page.read_text()


def test_accuracy_is_over_the_requests_that_have_relevant_items():
    table = pl.DataFrame(
        {"request_id": ["q1", "q2", "q3"], "relevant": [["b"], ["z"], None], "seen": [["a"], [], []]}
    )
    lists = lists_of({"q1": "ab", "q2": "ac", "q3": "bc"})
    assert values(metrics.evaluate(lists, Requests(table)))["ndcg"] == pytest.approx(0.5)
    assert values(metrics.evaluate(lists, Requests(table), as_shown=["a"]))["ndcg"] == pytest.approx(
        0.5 / math.log2(3)
    )
    catalog = pl.DataFrame({"item_id": list("abcz")})
    assert values(metrics.evaluate(lists, Requests(table, catalog=catalog)))["coverage"] == 0.75
    with pytest.raises(InputError, match="'z', which the catalogue lacks"):
        metrics.evaluate(lists, Requests(table, catalog=catalog.head(3)))
    assert (
        values(metrics.evaluate(lists, Requests(table.to_pandas(), catalog=catalog.to_pandas())))["coverage"]
        == 0.75
    )
    with pytest.raises(InputError, match="a list of ids"):
        Requests(table.with_columns(relevant=pl.lit("b")))
    with pytest.raises(InputError, match="share one"):
        Requests(pl.concat([table, table]))


def test_a_users_requests_count_as_one_however_many_there_are():
    split = simulated.split()
    once = Requests.of_users(split)
    again = pl.concat(once.table.with_columns(pl.col("request_id") + f"/{n}") for n in range(5))
    models = [
        Baseline(System(name), lambda name=name: baselines.fit(name, split)) for name in ("toppop", "ease")
    ]

    def audited(requests):
        given = {one.system.name: one.recommend(requests, Question(10)).lists for one in models}
        lists = pl.concat(own.with_columns(system=pl.lit(name)) for name, own in given.items())
        evaluation = metrics.evaluate(lists, requests)
        stated = pl.concat(
            given[name].with_columns(system=pl.lit("s"), attribute=pl.lit("x"), value=pl.lit(name), run=run)
            for name in given
            for run in (1, 2)
        )
        varied, steady = metrics.counterfactual(stated, requests), pl.col("metric").is_in(["ndcg", "novelty"])
        return (
            evaluation.metrics.filter(steady),
            evaluation.comparisons.filter(metric="ndcg").select("difference", "low", "high"),
            evaluation.genres.select("genre", "difference"),
            metrics.group_fairness(evaluation).gaps.select("attribute", "metric", "gap", "low", "high"),
            metrics.list_leakage(evaluation).attacks.select("users"),
            varied.metrics,
            varied.genres.select("genre", "difference", "low"),
        )

    for repeated, single in zip(audited(Requests(again, split)), audited(once), strict=True):
        assert_frame_equal(repeated, single, abs_tol=1e-5)


def test_intervals_and_tests_hold_their_level_with_topics_of_unequal_size():
    """Simulated: each topic has its own hit rate and its own items, and half of the rates are above 0.5."""
    rng, trials = np.random.default_rng(0), 150
    topics = np.repeat(np.arange(60), rng.integers(1, 30, 60))
    table = pl.DataFrame(
        {
            "request_id": np.arange(len(topics)),
            "topic": topics,
            "side": topics % 2,
            "relevant": [["0"]] * len(topics),
        }
    )
    missed = [rng.random(len(topics)) < rng.beta(0.5, 0.5, 60)[topics] for _ in range(trials)]
    lists = pl.concat(
        table.select(
            "request_id", item_id=pl.Series(own * rng.integers(1, 9, 60)[topics]), system=pl.lit(str(trial))
        )
        for trial, own in enumerate(missed)
    )
    most = stats.binom.ppf(0.99, trials, 0.06)

    def wrong(requests):
        evaluation = metrics.evaluate(lists, Requests(requests), metrics=["hit_rate", "hhi"])
        truth = pl.when(metric="hit_rate").then(0.5).otherwise(pl.col("value").mean().over("metric"))
        outside = evaluation.metrics.filter(~truth.is_between("low", "high"))["metric"].to_list()
        gaps = (metrics.group_fairness(evaluation).gaps["low"] > 0).sum()
        return outside.count("hit_rate"), outside.count("hhi"), gaps

    assert max(wrong(table)) <= most
    assert min(wrong(table.drop("topic"))) > 2 * most
