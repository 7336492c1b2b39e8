from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import simulated

from recaudit import baselines
from recaudit.data import ready_split
from recaudit.errors import InputError
from recaudit.metrics import evaluate
from recaudit.rerank import RerankConfig, check, remedy

SPLIT = simulated.split(users=300)
METHODS = ["exposure", "calibrated", "two_sided"]


def candidates(split, n, seen):
    """Item-to-item co-occurrence, with only the items of the parts `seen` left out."""
    train = split.matrix("train").toarray()
    scores = train @ (train.T @ train) - 1e9 * split.matrix(*seen).toarray()
    best = np.argsort(-scores)[:, :n]
    return pl.DataFrame(
        {
            "user_id": split.user_ids.gather(np.repeat(range(len(best)), n)),
            "item_id": split.item_ids.gather(best.ravel()),
            "score": np.take_along_axis(scores, best, 1).ravel(),
        }
    )


TEST, VALIDATION = candidates(SPLIT, 60, ["train", "valid"]), candidates(SPLIT, 60, ["train"])


def audited(lists, split, *names):
    table = lists.with_columns(system=pl.lit("x"), run=pl.lit(1, pl.Int32))
    return dict(evaluate(table, split, metrics=names).metrics.select("metric", "value").rows())


@pytest.mark.parametrize("method", METHODS)
def test_the_curve_agrees_with_the_audit_and_test_labels_choose_nothing(method):
    config = RerankConfig(max_ndcg_loss=0.1)
    result = remedy(method, TEST, VALIDATION, SPLIT, SPLIT.user_ids, config=config)
    point = result.curve.row(by_predicate=pl.col("chosen"), named=True)
    expected = {"ndcg": point["ndcg"], "gini": point["gini"], result.metric: point["value"]}
    assert audited(result.lists, SPLIT, *expected) == pytest.approx(expected, abs=1e-6)
    assert point["value"] < result.curve["value"][0]
    other = replace(SPLIT, test=SPLIT.test.with_columns(pl.col("item_id").reverse()))
    assert remedy(method, TEST, VALIDATION, other, SPLIT.user_ids, config=config).lists.equals(result.lists)


def test_the_loss_on_validation_stays_within_the_aim():
    as_test = replace(SPLIT, valid=SPLIT.valid.clear(), test=SPLIT.valid)
    result = remedy(
        "exposure", VALIDATION, VALIDATION, replace(SPLIT, repeat_consumption=True), SPLIT.user_ids
    )
    before = audited(
        VALIDATION.with_columns(rank=pl.int_range(1, 61, dtype=pl.Int32).over("user_id")), as_test, "ndcg"
    )
    assert result.strength > 0
    assert audited(result.lists, as_test, "ndcg")["ndcg"] >= 0.97 * before["ndcg"]


def test_an_llms_ranks_lose_unmatched_repeated_and_seen_items():
    seen = SPLIT.valid.filter(user_id="u0")["item_id"][0]
    fresh = TEST.filter(user_id="u0")["item_id"].to_list()
    answer = pl.DataFrame(
        {"user_id": "u0", "item_id": [seen, fresh[0], None, fresh[0], fresh[1]], "rank": range(5)}
    )
    result = remedy("exposure", answer, answer, SPLIT, pl.Series(["u0", "u1"]))
    assert result.lists.rows() == [("u0", 1, fresh[0]), ("u0", 2, fresh[1])]
    assert "nothing to choose from" in result.notes[0]
    assert "own scores" in result.notes[1]


@pytest.mark.parametrize("method", METHODS)
def test_a_system_that_answered_nothing_gets_empty_lists(method):
    assert remedy(method, TEST.clear(), TEST.clear(), SPLIT, SPLIT.user_ids).lists.is_empty()


def test_an_aim_out_of_reach_is_reported():
    result = remedy("exposure", TEST, None, SPLIT, SPLIT.user_ids[:5], config=RerankConfig(max_gini=0.5))
    assert "out of reach" in result.notes[0]


@pytest.mark.parametrize(
    ("method", "settings", "aim"),
    [
        ("exposure", {}, (None, 0.03)),
        ("exposure", {"max_ndcg_loss": 0}, (None, 0)),
        ("two_sided", {"max_gini": 0.9}, (0.9, None)),
        ("calibrated", {"max_gini": 0.9}, (None, 0.03)),
    ],
)
def test_the_result_says_which_aim_applied(method, settings, aim):
    result = remedy(method, TEST, None, SPLIT, SPLIT.user_ids[:5], config=RerankConfig(**settings))
    assert (result.max_gini, result.max_ndcg_loss) == aim


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"over": "providers"}, "no providers"),
        ({"methods": ["two_sided"], "group": "sex"}, "they have: gender, age"),
        ({"methods": ["calibrated"], "calibrate": "years"}, "no years"),
        ({"candidates": 10}, "more candidates than k"),
    ],
)
def test_settings_that_the_data_cannot_serve_are_refused_beforehand(settings, message):
    bare = replace(
        SPLIT, catalog=SPLIT.catalog.with_columns(pl.col("provider", "year").filter(False).first())
    )
    with pytest.raises(InputError, match=message):
        check(RerankConfig(**settings), bare)


def test_ease_with_exposure_beats_the_papers_systems_on_both_counts(shared_data, tmp_path):
    train, valid, test = (
        shared_data / f"deldjoo-topk/split/{part}.csv" for part in ("train", "valid", "test")
    )
    split = ready_split(shared_data / "ml-latest-small/movies.csv", train, test, valid=valid)
    config = RerankConfig(max_gini=0.91)
    offered = baselines.fit("ease", split, store=tmp_path).recommend(split.user_ids, config.candidates)
    figures = audited(
        remedy("exposure", offered, None, split, split.user_ids, config=config).lists, split, "ndcg", "gini"
    )
    assert figures["ndcg"] >= 0.25
    assert figures["gini"] <= 0.91


@pytest.mark.parametrize(
    ("over", "metric", "cap"), [("items", "gini", 0.6), ("providers", "provider_gini", 0.1)]
)
def test_a_cap_is_kept_by_the_audits_whole_interval_and_no_more(over, metric, cap):
    config = RerankConfig(max_gini=cap, over=over)
    lists = remedy("exposure", TEST, None, SPLIT, SPLIT.user_ids, config=config).lists
    high = evaluate(lists.with_columns(system=pl.lit("x")), SPLIT, metrics=[metric]).metrics["high"].item()
    assert cap - 0.005 < high <= cap
