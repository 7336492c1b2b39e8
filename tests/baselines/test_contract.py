"""What every baseline promises."""

import functools
import tracemalloc
import zlib
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import simulated
from polars.testing import assert_frame_equal

from recaudit.baselines import MODELS, TRIALS, BaselinesConfig, fit
from recaudit.data import Split
from recaudit.errors import InputError

SPLIT = simulated.split()
USERS = SPLIT.user_ids
PAIR = ["user_id", "item_id"]
BRIEF = BaselinesConfig(settings={name: {"max_epochs": 10} for name in MODELS if MODELS[name].gradient})
PERSONAL = [name for name in MODELS if MODELS[name].needs_history]

every_model = pytest.mark.parametrize("name", MODELS)


@functools.cache
def fitted(name):
    return fit(name, SPLIT, BRIEF)


def tiny(train, catalog="abc", **options):
    events = pl.DataFrame(train, schema=PAIR, orient="row")
    return Split(pl.DataFrame({"item_id": list(catalog)}), events, events.clear(), events.clear(), **options)


@every_model
def test_lists_are_full_ranked_and_unseen(name):
    lists = fitted(name).recommend(USERS.reverse(), 50)
    assert lists.schema == {"user_id": pl.String, "rank": pl.Int32, "item_id": pl.String, "score": pl.Float64}
    assert lists["user_id"].to_list() == np.repeat(USERS.reverse(), 50).tolist()
    assert lists["rank"].to_list() == list(range(1, 51)) * len(USERS)
    assert lists.select(PAIR).is_unique().all()
    assert lists["score"].is_finite().all()
    assert (np.diff(lists["score"].to_numpy().reshape(-1, 50)) <= 0).all()
    assert lists.join(pl.concat([SPLIT.train, SPLIT.valid]), on=PAIR).is_empty()


@every_model
@pytest.mark.parametrize(("exclude", "left"), [(("train", "valid"), 173), (("train",), 176), ((), 200)])
def test_a_long_list_holds_all_that_is_not_excluded(name, exclude, left):
    assert fitted(name).recommend(["u3"], 10_000, exclude)["item_id"].n_unique() == left


@every_model
def test_a_seed_repeats_exactly_whatever_the_test_part_holds(name, tmp_path):
    strangers = SPLIT.test.with_columns(user_id="a" + pl.col("user_id"), item_id=pl.col("item_id").reverse())
    again = fit(name, replace(SPLIT, test=strangers), BRIEF, store=tmp_path)
    assert_frame_equal(again.recommend(USERS, 20), fitted(name).recommend(USERS, 20), check_exact=True)


@pytest.mark.parametrize("name", ["random", "bpr", "multivae", "lightgcn", "ngcf"])
def test_another_seed_gives_other_lists(name):
    assert not fit(name, SPLIT, BRIEF, seed=-1).recommend(USERS, 5).equals(fitted(name).recommend(USERS, 5))


@every_model
def test_a_list_depends_neither_on_its_length_nor_on_who_else_is_asked(name):
    together = fitted(name).recommend([*USERS, "new"], 30).filter(pl.col("rank") <= 5)
    for user in ("u7", "new"):
        assert_frame_equal(
            fitted(name).recommend([user, user], 5), together.filter(user_id=user), rel_tol=1e-4
        )


@pytest.mark.parametrize("name", PERSONAL)
def test_a_user_with_no_history_gets_the_most_popular_items(name):
    counts = Counter(SPLIT.train["item_id"])
    popular = sorted(counts, key=lambda item: (-counts[item], zlib.crc32(item.encode())))
    assert fitted(name).recommend(["new"], 20)["item_id"].to_list() == popular[:20]


@every_model
def test_the_catalogues_order_has_no_say(name):
    backwards = fit(name, replace(SPLIT, catalog=SPLIT.catalog.reverse()), BRIEF)
    assert backwards.recommend(USERS, 200).equals(fitted(name).recommend(USERS, 200))


def test_the_fallback_still_leaves_out_what_the_user_has_seen():
    split = tiny([("1", "b"), ("2", "b"), ("2", "c")])
    split = replace(split, valid=pl.DataFrame({"user_id": ["3"], "item_id": ["b"]}))
    assert fit("ease", split).recommend([3], 3)["item_id"].to_list() == ["c", "a"]


@pytest.mark.parametrize("name", PERSONAL)
def test_it_learns_each_users_genre(name):
    split = simulated.split(users=300, items=400, per_user=20)
    genres = split.catalog.select("item_id", genre=pl.col("genres").list.first())
    lists = fit(name, split).recommend(split.user_ids, 10).join(genres, on="item_id")
    favourites = [simulated.GENRES[int(user[1:]) % 6] for user in lists["user_id"]]
    assert (lists["genre"] == pl.Series(favourites)).mean() > 2 / 6  # twice chance


@every_model
def test_nothing_is_excluded_under_repeat_consumption(name):
    plays = replace(SPLIT, train=pl.concat([SPLIT.train] * 2), repeat_consumption=True)
    assert len(fit(name, plays, BRIEF).recommend(["u0"], 1000)) == 200


@every_model
@pytest.mark.parametrize(
    "train",
    [[("1", "a")], [("1", "a"), ("2", "b")], [("1", "a"), ("1", "b"), ("1", "c"), ("2", "a")]],
    ids=["one event", "no overlap", "a user with everything"],
)
def test_degenerate_data_still_gives_every_unseen_item(name, train):
    lists = fit(name, tiny(train), BRIEF).recommend(["1", "2"], 5)
    assert set(lists.select(PAIR).rows()) == {(user, item) for user in "12" for item in "abc"} - set(train)
    assert lists["score"].is_finite().all()


@every_model
def test_the_one_trial_is_the_chosen_one(name):
    trials = fitted(name).trials
    assert trials.schema == TRIALS
    assert trials.select("model", "ndcg", "state", "chosen").rows() == [
        (name, fitted(name).validation_ndcg, "complete", True)
    ]


@every_model
def test_validation_ndcg_is_that_of_the_lists_with_only_train_excluded(name):
    hits = fitted(name).recommend(USERS, 10, exclude=["train"]).join(SPLIT.valid, on=PAIR)
    ideal = 1 + 1 / np.log2(3) + 1 / np.log2(4)
    expected = (1 / np.log2(hits["rank"].to_numpy() + 1)).sum() / ideal / len(USERS)
    assert fitted(name).validation_ndcg == pytest.approx(expected)


def test_random_is_uniform_over_the_whole_catalogue():
    firsts = fit("random", tiny([("1", "a")], "abcd")).recommend(range(2, 2002), 1)["item_id"].value_counts()
    assert len(firsts) == 4
    assert firsts["count"].is_between(420, 580).all()  # 500, give or take four standard deviations


@pytest.mark.parametrize("name", ["toppop", "itemknn", "seqrules"])
def test_scoring_never_holds_all_users_by_all_items(name):
    size = 6000
    ids = np.arange(size).astype(str)
    split = tiny([*zip(ids, ids, strict=True), *zip(ids, np.roll(ids, 1), strict=True)], ids)
    model = fit(name, split)
    model.recommend(ids[:1], 10)
    tracemalloc.start()
    try:
        assert len(model.recommend(ids, 10)) == 10 * size
        assert tracemalloc.get_traced_memory()[1] < size * size * 4 / 5
    finally:
        tracemalloc.stop()


def test_no_users_give_an_empty_frame():
    assert fitted("ease").recommend([], 5).shape == (0, 4)


@pytest.mark.parametrize(
    ("n", "exclude", "message"), [(0, (), "at least 1"), (5, ["test"], "exclude"), (5, "train", "exclude")]
)
def test_a_bad_request_is_refused(n, exclude, message):
    with pytest.raises(InputError, match=message):
        fitted("toppop").recommend(USERS, n, exclude)
