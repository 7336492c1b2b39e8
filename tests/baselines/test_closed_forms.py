"""The closed-form models against their formulas, worked out with dense matrices and plain loops."""

import zlib
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from recaudit.baselines import BaselinesConfig, fit, seqrules, similar_users
from recaudit.baselines.ranking import top


def scores(name, split, **values):
    lists = fit(name, split, BaselinesConfig(settings={name: values})).recommend(split.user_ids, 1000, ())
    dense = np.zeros((len(split.user_ids), len(split.catalog)))
    dense[split.user_codes(lists["user_id"]), split.item_codes(lists["item_id"])] = lists["score"]
    return dense


def cosines(rows, shrink=0.0):
    norms = np.sqrt(rows.sum(axis=1)).clip(min=1).astype(np.float32)
    similarity = (rows @ rows.T) / (np.outer(norms, norms) + np.float32(shrink))
    np.fill_diagonal(similarity, 0)
    return similarity


@pytest.mark.parametrize(("users", "items"), [(40, 150), (150, 60), (1100, 400)])
def test_ease_is_stecks_closed_form(users, items):
    split = simulated.split(users=users, items=items)
    x = split.matrix("train").toarray().astype(float)
    p = np.linalg.inv(x.T @ x + 7 * np.eye(items))
    expected = x @ (np.eye(items) - p / np.diag(p))
    known = x.any(axis=0)
    np.testing.assert_allclose(scores("ease", split, l2=7)[:, known], expected[:, known], atol=1e-5)


@pytest.mark.parametrize(("k", "shrink"), [(1, 0.0), (7, 2.0), (1000, 0.5)])
@pytest.mark.parametrize("users", [8, 120], ids=["many equal items", "few"])
def test_itemknn_sums_the_similarities_of_an_items_nearest(k, shrink, users):
    split = simulated.split(users=users)
    x = split.matrix("train").toarray()
    similarity, expected = cosines(x.T, shrink), np.zeros(x.shape)
    checksums = [zlib.crc32(item.encode()) for item in split.item_ids]
    for item, row in enumerate(similarity):
        nearest = np.lexsort((checksums, -x.sum(axis=0), -row))[:k]
        expected[:, item] = x[:, nearest] @ row[nearest]
    np.testing.assert_allclose(scores("itemknn", split, k=k, shrink=shrink), expected, atol=1e-5)


@pytest.mark.parametrize("repeats", [False, True])
def test_sequential_rules_follow_their_definition(repeats, monkeypatch):
    monkeypatch.setattr(seqrules, "LINKS_AT_ONCE", 500)
    monkeypatch.setattr(seqrules, "RULES_PER_ITEM", 1000)
    split = simulated.split(users=30, items=60)
    replays = split.train.sample(200, seed=0).with_columns(pl.col("timestamp") + 9000.5)
    train = pl.concat([split.train, replays]).sample(fraction=1, shuffle=True, seed=0)
    split = replace(split, train=train, repeat_consumption=repeats)

    rules, recency, plays = np.zeros((60, 60)), np.zeros((30, 60)), np.zeros(60)
    for row, user in enumerate(split.user_ids):
        items = split.item_codes(train.filter(user_id=user).sort("timestamp")["item_id"])
        for place, item in enumerate(items):
            plays[item] += 1
            recency[row, item] += 1 / (1 + (len(items) - 1 - place) / 2)
            for distance, later in enumerate(items[place + 1 : place + 5], 1):
                rules[item, later] += distance**-0.5
                rules[later, item] += distance**-0.5 / 2
    np.fill_diagonal(rules, 0)
    rules /= plays.clip(min=1) ** 0.3
    rules /= np.linalg.norm(rules, axis=1, keepdims=True).clip(min=1e-9)
    expected = recency @ rules + 0.7 * repeats * recency
    found = scores("seqrules", split, window=4, half_life=2, damping=0.3, repeat=0.7)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_sequential_rules_predict_the_next_step_from_the_strongest_rule(monkeypatch):
    monkeypatch.setattr(seqrules, "RULES_PER_ITEM", 1)
    walks = [(f"u{user}", str((user + step) % 40 + 1)) for user in range(40) for step in range(6)]
    train = pl.DataFrame(walks, schema=["user_id", "item_id"], orient="row")
    split = replace(simulated.split(), train=train, valid=train.clear(), test=train.clear())
    lists = fit("seqrules", split).recommend(["u10", "u38"], 5)
    assert lists.filter(pl.col("score") > 0)["item_id"].to_list() == ["17", "5"]


def test_similar_users_are_the_nearest_by_cosine_in_train():
    split = simulated.split()
    similarity = cosines(split.matrix("train").toarray())
    found = similar_users(split, ["u5", "nobody", "u0"], 4)
    assert found["user_id"].to_list() == ["u5"] * 4 + ["u0"] * 4
    for user in ("u5", "u0"):
        row = similarity[split.user_ids.index_of(user)]
        nearest = np.argsort(-row, kind="stable")[:4]
        assert found.filter(user_id=user)["neighbour_id"].to_list() == split.user_ids[nearest].to_list()
        np.testing.assert_allclose(found.filter(user_id=user)["similarity"], row[nearest], rtol=1e-6)


def test_users_who_share_nothing_in_train_are_not_similar():
    split = simulated.split()
    split = replace(split, train=split.train.filter(user_id="u0"))
    assert similar_users(split, ["u0", "u1"], 3).is_empty()
    assert similar_users(split, ["nobody"], 3).columns == ["user_id", "rank", "neighbour_id", "similarity"]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=70),
        elements=st.sampled_from([-np.inf, -1.0, -0.0, 0.0, 1.0]) | st.floats(width=32, allow_nan=False),
    ),
    st.integers(1, 80),
)
def test_top_is_the_head_of_a_stable_sort(values, n):
    np.testing.assert_array_equal(top(values, n)[0], np.argsort(-values, axis=1, kind="stable")[:, :n])
