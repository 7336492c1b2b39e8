"""A few products and short histories, where the gaps in a list show what its user holds."""

import shutil

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from recaudit import fair
from recaudit.data import Dataset, read_catalog
from recaudit.errors import InputError

USERS, PRODUCTS = 2400, 12


@pytest.fixture(scope="module")
def policies():
    """Simulated. Widowed customers begin with a product of their own, and most others with the first."""
    rng = np.random.default_rng(0)
    status = rng.choice(["married", "single", "widowed"], USERS, p=[0.6, 0.3, 0.1])
    first = np.where((status == "widowed") ^ (rng.random(USERS) < 0.03), 1, 0)
    chances = 0.6 ** np.arange(PRODUCTS - 2)
    held = np.column_stack([first, 2 + rng.choice(PRODUCTS - 2, USERS, p=chances / chances.sum())])
    ids = np.array([f"c{user:04}" for user in range(USERS)])
    third = np.flatnonzero(held[:, 1] == 2)[::4]
    events = {
        "user_id": np.r_[ids.repeat(2), ids[third]],
        "item_id": np.r_[held.ravel(), third * 0 + 3].astype(str),
    }
    names = [str(item) for item in range(PRODUCTS)]
    catalog = read_catalog(pl.DataFrame({"item_id": names, "title": [f"Policy {name}" for name in names]}))
    return Dataset(catalog, pl.DataFrame(events), pl.DataFrame({"user_id": ids, "status": status}))


@pytest.fixture(scope="module")
def model(policies, tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies") / "model"
    fair.train(policies, folder, fair.TrainConfig(epochs=10, width=16, holdout="users"))
    fair.protect(folder, "status", fair.ProtectConfig(lambdas=[1], steps=1))
    return folder


@pytest.fixture(scope="module")
def served(model):
    return fair.load(model)


def widowed_revealed(lists, policies):
    """The AUC of extra trees on the items' ranks, which share no code with the package."""
    ranks = (
        lists.pivot("item_id", index="user_id", values="rank").fill_null(99).join(policies.users, "user_id")
    )
    widowed, trees = (
        ranks["status"] == "widowed",
        ExtraTreesClassifier(20, min_samples_leaf=5, random_state=0),
    )
    chances = cross_val_predict(trees, ranks.drop("user_id", "status"), widowed, cv=3, method="predict_proba")
    return roc_auc_score(widowed, chances[:, 1])


def everyone_offered(policies, items):
    return policies.users.select("user_id").join(
        pl.DataFrame({"item_id": list(map(str, items))}), how="cross"
    )


@pytest.mark.parametrize(("split", "k"), [("all", 3), ("all", 2), ("test", 3)])
def test_served_lists_hide_the_value_that_held_products_give_away(served, policies, split, k):
    assert widowed_revealed(served.recommend(split=split, k=10), policies) > 0.85
    lists = served.recommend("status", split=split, k=k)
    assert widowed_revealed(lists, policies) < 0.57
    assert set(lists["user_id"].value_counts()["count"]) == {k}
    held = policies.interactions.filter(~pl.col("user_id").is_last_distinct() | (split == "all"))
    assert lists.join(held, ["user_id", "item_id"]).is_empty()


def test_only_users_whose_last_item_was_not_learned_are_tested_and_the_report_scores_their_lists(
    served, model, policies
):
    lists, last = (
        served.recommend("status", split="test", k=3),
        policies.interactions.group_by("user_id").last(),
    )
    tested = last.join(lists, "user_id", "semi")
    assert tested.height == USERS // 3
    assert tested.join(served.learned_from, ["user_id", "item_id"]).is_empty()
    hit_rate = lists.join(last, ["user_id", "item_id"]).height / tested.height
    assert hit_rate > 0.7

    def interrupt(task, *_):
        if "strict" in task:
            raise KeyboardInterrupt

    tasks = set()
    with pytest.raises(KeyboardInterrupt):
        fair.assess(model, brief=True, k=3, progress=interrupt)
    found = fair.assess(model, brief=True, k=3, progress=lambda task, *_: tasks.add(task))
    assert tasks == {"Attacking strict:status"}
    assert found.accuracy.filter(system="strict:status", metric="hit@3")["value"].item() == pytest.approx(
        hit_rate
    )
    assert not found.leakage["refused"].any()


@pytest.mark.parametrize("exported", [False, True])
def test_a_length_that_cannot_hide_is_refused_with_one_that_can(cli, model, tmp_path, exported):
    folder = fair.export(model, tmp_path / "copy") if exported else model
    outcome = cli("fair", "recommend", folder, "--hide", "status", "--out", tmp_path / "lists.csv")
    assert outcome.code == 2
    assert "can't hide status at k = 10" in outcome.err and "3 or fewer (-k 3" in outcome.err
    assert not (tmp_path / "lists.csv").exists()
    assert fair.recommend(folder, "status", k=3).equals(fair.recommend(model, "status", k=3))
    assert not exported or b"widowed" not in (folder / "protection.safetensors").read_bytes()


def test_one_users_choice_is_refused_too(served):
    with pytest.raises(InputError, match="can't hide status"):
        served.recommend(choices=pl.DataFrame({"user_id": ["c0001"], "hide": ["status"]}))


def test_a_length_that_was_not_prepared_is_served_once_it_is(model, policies, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    with pytest.raises(InputError, match="--attributes status -k 8"):
        fair.recommend(folder, "status", k=8)
    fair.protect(folder, "status", fair.ProtectConfig(lambdas=[1], steps=1, k=8))
    assert widowed_revealed(fair.recommend(folder, "status", k=8), policies) < 0.57


def test_new_users_with_one_history_get_the_mix_of_lists_and_not_one_list(served, policies):
    newcomers = policies.interactions.with_columns(user_id="new-" + pl.col("user_id"))
    lists = served.recommend("status", histories=newcomers, k=3).with_columns(pl.col("user_id").str.slice(4))
    assert widowed_revealed(lists, policies) < 0.57


@pytest.mark.parametrize(("exported", "users"), [(False, USERS), (False, 300), (True, USERS)])
def test_histories_that_a_menu_was_not_balanced_for_are_refused(model, policies, tmp_path, exported, users):
    folder = fair.export(model, tmp_path / "copy") if exported else model
    bought = policies.users.select("user_id").join(pl.DataFrame({"item_id": ["3", "4", "5"]}), how="cross")
    histories = pl.concat([policies.interactions, bought]).unique(maintain_order=True)
    with pytest.raises(InputError, match="for these histories"):
        fair.recommend(folder, "status", k=3, histories=histories.filter(pl.col("user_id") < f"c{users:04}"))


def test_candidates_that_give_the_value_away_are_refused(served, policies):
    offered = everyone_offered(policies, range(2, PRODUCTS))
    assert widowed_revealed(served.recommend("status", k=3, candidates=offered), policies) < 0.57
    is_cheap = pl.col("item_id").cast(int) < 7
    telling = offered.join(policies.users, "user_id").filter(is_cheap != (pl.col("status") == "widowed"))
    with pytest.raises(InputError, match="among these candidates would reveal status"):
        served.recommend("status", k=3, candidates=telling.drop("status"))
    with pytest.raises(InputError, match="among these candidates would reveal status"):
        served.recommend("status", k=2, candidates=everyone_offered(policies, [0, 1, 11]).head(90))
    with pytest.raises(InputError, match="can't be checked"):
        served.recommend("status", k=3, candidates=offered.head(10))
