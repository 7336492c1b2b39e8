import shutil

import polars as pl
import pytest

from recaudit import fair
from recaudit.data import LISTS
from recaudit.errors import InputError

SUBSETS = ["", "gender", "age", "Age, gender"]


@pytest.fixture(scope="module")
def served(protected):
    return fair.load(protected)


def test_lists_are_full_and_hold_only_unseen_items(served, planted):
    lists = served.recommend("gender", k=3)
    assert lists.schema == LISTS
    assert lists.height == lists.n_unique(["user_id", "item_id"]) == 3 * planted.users.height
    assert lists["item_id"].is_in(planted.catalog["item_id"].implode()).all()
    assert lists.join(planted.interactions, ["user_id", "item_id"]).is_empty()
    assert served.recommend(k=10**9).height == planted.users.height * (64 - 12)


def test_hiding_nothing_is_the_unprotected_model(served, trained):
    assert served.recommend().equals(fair.recommend(trained))


@pytest.mark.parametrize("mode", ["strict", "paper"])
def test_users_in_one_batch_each_get_their_own_choice(served, planted, mode):
    choices = planted.users.select("user_id", hide=pl.Series(SUBSETS * 225))
    mixed = served.recommend(choices=choices.to_pandas(), mode=mode, k=3)
    for subset in SUBSETS:
        users = pl.col("user_id").is_in(choices.filter(hide=subset)["user_id"].implode())
        same = (
            mixed.filter(users)["item_id"]
            == served.recommend(subset, mode=mode, k=3).filter(users)["item_id"]
        )
        assert same.mean() > 0.995 if subset else same.all()


def test_serving_needs_no_attribute_values(served, protected, tmp_path):
    folder = shutil.copytree(protected, tmp_path / "model")
    (folder / "attributes.json").unlink()
    assert fair.recommend(folder, "gender,age", k=3).equals(served.recommend("gender,age", k=3))


def test_the_test_split_is_all_but_the_last_item_in_the_files_order(served, planted):
    shorter = planted.interactions.head(-planted.users.height)
    assert served.recommend("age", split="test", k=3).equals(served.recommend("age", histories=shorter, k=3))


@pytest.mark.parametrize("split", ["all", "test"])
def test_new_users_are_served(served, split):
    histories = pl.DataFrame({"user_id": ["new", "new", "newer"], "item_id": ["1", "2", "9"]})
    lists = served.recommend("gender", histories=histories, split=split, k=3)
    assert lists["user_id"].to_list() == ["new"] * 3 + ["newer"] * 3


def test_candidates_are_ranked_as_in_the_whole_catalogue(served):
    everything = served.recommend(k=64).filter(user_id="0007")["item_id"]
    offered = pl.DataFrame({"user_id": "0007", "item_id": everything.gather([30, 2, 11])})
    assert served.recommend(candidates=offered)["item_id"].equals(everything.gather([2, 11, 30]))


def test_excluded_items_make_room_for_the_next(served):
    everything = served.recommend(k=5).filter(user_id="0007")
    left = served.recommend(k=3, exclude=everything.head(2).select("user_id", "item_id")).filter(
        user_id="0007"
    )
    assert left["item_id"].equals(everything["item_id"].tail(3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hide": "shoe"}, "can't hide shoe in strict mode"),
        ({"choices": pl.DataFrame({"user_id": ["0001"], "hide": ["gendre"]})}, "can't hide gendre"),
        ({"choices": pl.DataFrame({"user_id": ["1"], "hide": ["age"]})}, "no history, such as '1'"),
        ({"choices": pl.DataFrame({"user_id": ["0001"], "private": ["age"]})}, "no column 'hide'"),
        ({"histories": pl.DataFrame({"user_id": ["a"], "item_id": ["x"]})}, "such as 'x'"),
        ({"candidates": pl.DataFrame({"user_id": ["a"], "item_id": ["1"]})}, "such as 'a'"),
        ({"k": 0}, "at least 1"),
        ({"split": "train"}, "choose among"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(served, options, message):
    with pytest.raises(InputError, match=message):
        served.recommend(**options)
