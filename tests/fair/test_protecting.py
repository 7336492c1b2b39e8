import shutil

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from recaudit import fair
from recaudit.errors import InputError
from recaudit.fair.train_protection import choose_strength


def revealed(lists, planted, attribute):
    """The AUC of an attacker that shares no code with the package, over all users."""
    marks = np.zeros((planted.users.height, planted.catalog.height))
    marks[lists["user_id"].cast(int), lists["item_id"].cast(int)] = 1
    auc = cross_val_score(
        LogisticRegression(C=0.1), marks, planted.users[attribute].to_list(), scoring="roc_auc"
    )
    return max(auc.mean(), 1 - auc.mean())


@pytest.fixture(scope="module")
def assessment(protected):
    return fair.assess(protected, brief=True, k=3)


def auc(assessment, system, attribute, surface):
    return assessment.leakage.filter(system=system, attribute=attribute, surface=surface)["auc"].item()


@pytest.mark.parametrize("hide", [["gender"], ["age"], ["gender", "age"]])
def test_strict_lists_stop_revealing_just_what_is_hidden(protected, planted, hide):
    lists = fair.recommend(protected, hide, split="test", k=3)
    for attribute in ("gender", "age"):
        before = revealed(fair.recommend(protected, split="test", k=3), planted, attribute)
        after = revealed(lists, planted, attribute)
        assert before > 0.66
        assert after < 0.57 if attribute in hide else after > 0.66


def test_fresh_attackers_find_the_planted_attribute_until_it_is_hidden(assessment):
    # The decoder state takes the longest to hide, and this protection has a fifth of the usual steps.
    aims = [("paper", "user tokens", 0.62), ("strict", "decoder state", 0.76), ("strict", "lists", 0.61)]
    for system, surface, limit in aims:
        assert auc(assessment, "unprotected", "gender", surface) > limit + 0.12
        assert auc(assessment, f"{system}:gender", "gender", surface) < limit
        assert auc(assessment, f"{system}:gender,age", "gender", surface) < limit
        assert auc(assessment, "unprotected", "shoe", surface) < 0.6


def test_reported_accuracy_is_that_of_the_served_lists(assessment, protected, planted):
    last = planted.interactions.group_by("user_id").last()
    rates = {}
    for system, hide in [("unprotected", ""), ("strict:gender", "gender")]:
        hits = fair.recommend(protected, hide, split="test", k=3).join(last, ["user_id", "item_id"])
        rates[system] = hits.height / last.height
    figures = assessment.accuracy.filter(metric="hit@3")
    strict = figures.row(by_predicate=pl.col("system") == "strict:gender", named=True)
    assert strict["value"] == pytest.approx(rates["strict:gender"])
    assert strict["relative"] == pytest.approx(rates["strict:gender"] / rates["unprotected"])
    assert strict["relative_low"] < strict["relative"] < strict["relative_high"]
    assert strict["value"] > 2 * figures.filter(system="popularity")["value"].item()
    # With fewer than 100 other items, the candidates are the whole catalogue.
    assert figures["value"].equals(assessment.accuracy.filter(metric="hit@3 of 101")["value"])


def test_protecting_again_keeps_what_is_there(protected, tmp_path):
    folder = shutil.copytree(protected, tmp_path / "model")
    curve = fair.protect(folder, ["age"], fair.ProtectConfig(mode="paper", lambdas=[8], steps=30))
    assert curve.filter("chosen")["method"].unique().sort().to_list() == ["paper", "strict"]
    assert fair.recommend(folder, "gender,age", k=3).equals(fair.recommend(protected, "gender,age", k=3))


def test_a_large_catalogues_filter_resumes_lowers_the_leak_and_is_refused_while_one_is_left(plant, tmp_path):
    def interrupt(task, done, total, detail=""):
        if task.startswith("Filter"):
            raise KeyboardInterrupt

    data, config, tasks = (
        plant(users=900, items=520, per_user=16),
        fair.ProtectConfig(lambdas=[8], steps=20),
        set(),
    )
    fair.train(data, tmp_path, fair.TrainConfig(epochs=15, width=16))
    with pytest.raises(KeyboardInterrupt):
        fair.protect(tmp_path, "gender", config, interrupt)
    with pytest.raises(InputError, match="can't hide gender in strict mode"):
        fair.recommend(tmp_path, "gender")
    curve = fair.protect(tmp_path, "gender", config, lambda task, *_: tasks.add(task))
    assert tasks == {"Filter for gender", "Attacking the lists"}
    assert not list(tmp_path.glob("*checkpoint*"))
    before = revealed(fair.recommend(tmp_path), data, "gender")
    assert curve.filter(method="strict", surface="lists")["auc"].item() < before - 0.1
    with pytest.raises(InputError, match="would reveal gender"):
        fair.recommend(tmp_path, "gender")
    assert curve.filter(method="strict")["relative"].min() > 0.45


def test_paper_mode_never_stands_in_for_strict(protected, tmp_path):
    folder = shutil.copytree(protected, tmp_path / "model")
    (folder / "protection.safetensors").unlink()
    fair.protect(folder, "age", fair.ProtectConfig(mode="paper", lambdas=[1], steps=1))
    assert fair.recommend(folder, "age")["system"][0] == "up5+paper:age"
    with pytest.raises(InputError, match="can't hide age in strict mode"):
        fair.recommend(folder, "age", mode="strict")


@pytest.mark.parametrize(
    ("points", "chosen"),
    [
        ([(0.99, 0.53, 0.52), (0.97, 0.51, 0.50)], 0),
        ([(0.99, 0.60, 0.52), (0.98, 0.53, 0.52), (0.98, 0.51, 0.51)], 1),
        ([(0.99, 0.60, 0.52), (0.98, 0.57, 0.52), (0.90, 0.51, 0.51)], 1),
        ([(0.99, 0.70, 0.65), (0.85, 0.57, 0.53), (0.80, 0.51, 0.51)], 1),
        ([(0.99, 0.70, 0.65), (0.85, 0.67, 0.63)], 1),
        ([(0.99, None, None), (0.85, None, None)], 1),
    ],
)
def test_lambda_is_the_weakest_that_hides_and_fair_lists_come_before_accuracy(points, chosen):
    trials = [
        [
            {"relative": kept, "surface": s, "macro_auc": a, "low": a and a - 0.04}
            for s, a in [("decoder state", state), ("lists", lists)]
        ]
        for kept, state, lists in points
    ]
    assert choose_strength(trials, "strict") == chosen


@pytest.mark.parametrize(("names", "message"), [("gendre", "choose among gender, age"), ("", "no attribute")])
def test_unknown_attributes_are_refused(trained, names, message):
    with pytest.raises(InputError, match=message):
        fair.protect(trained, names)
