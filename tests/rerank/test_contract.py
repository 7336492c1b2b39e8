"""What holds for every re-ranker."""

import numpy as np
import polars as pl
import pytest
import simulated

from recaudit import rerank
from recaudit.errors import InputError

DATA = simulated.dataset(users=60)
K = 5


def scored(seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.gumbel(size=(60, 200)) - 2 * np.log(np.arange(200) + 1)
    best = np.argsort(-scores)[:, :30]
    return pl.DataFrame(
        {
            "user_id": [f"u{user}" for user in range(60) for _ in range(30)],
            "item_id": (best.ravel() + 1).astype(str),
            "score": np.take_along_axis(scores, best, 1).ravel(),
        }
    )


CANDIDATES = scored()


def online(candidates, strength):
    server = rerank.OnlineExposure(DATA.catalog, k=K, strength=strength)
    frame = candidates if isinstance(candidates, pl.DataFrame) else pl.from_pandas(candidates)
    rows = [
        (user, rank, item)
        for (user,), own in frame.sort("user_id").group_by("user_id", maintain_order=True)
        for rank, item in enumerate(server.recommend(own["item_id"].to_list(), own["score"]), 1)
    ]
    lists = pl.DataFrame(rows, ["user_id", "rank", "item_id"], orient="row")
    return rerank.Reranked(lists, strength, gini(lists, "item_id"))


def gini(lists, unit):
    shown = lists.join(DATA.catalog, on="item_id")[unit].to_list()
    counts = np.array([shown.count(one) for one in DATA.catalog[unit].unique()])
    return np.abs(counts[:, None] - counts).mean() / (2 * counts.mean())


def calibrated(by):
    return lambda c, s: rerank.calibrated(c, DATA.catalog, DATA.interactions, k=K, strength=s, by=by)


METHODS = {
    "exposure": lambda c, s: rerank.exposure(c, DATA.catalog, k=K, strength=s),
    "providers": lambda c, s: rerank.exposure(c, DATA.catalog, k=K, strength=s, over="providers"),
    "two_sided": lambda c, s: rerank.two_sided(c, DATA.catalog, DATA.users, group="gender", k=K, strength=s),
    "online": online,
    **{by: calibrated(by) for by in ("genres", "popularity", "years")},
}


@pytest.fixture(params=METHODS)
def method(request):
    return METHODS[request.param]


def by_user(lists):
    return dict(lists.group_by("user_id").agg("item_id").rows())


def test_no_strength_gives_the_systems_own_lists(method):
    assert by_user(method(CANDIDATES, 0).lists) == {
        user: own[:K] for user, own in by_user(CANDIDATES).items()
    }


def test_a_list_is_k_distinct_candidates_in_the_systems_order(method):
    offered, lists = by_user(CANDIDATES), method(CANDIDATES, 3).lists
    assert lists["rank"].to_list() == [1, 2, 3, 4, 5] * 60
    for user, items in by_user(lists).items():
        assert items == [item for item in offered[user] if item in items]


def test_more_strength_is_fairer(method):
    none, some, much = (method(CANDIDATES, strength).value for strength in (0, 0.5, 10))
    assert none > some > much


def test_row_order_repeats_score_scale_and_pandas_change_nothing(method):
    rescaled = CANDIDATES.with_columns(pl.col("score") * 64 - 8)
    upwards = rescaled.sort(pl.col("user_id").str.slice(1).cast(int), "score")
    untidy = pl.concat([upwards, rescaled.gather_every(7)]).to_pandas()
    assert by_user(method(untidy, 1).lists) == by_user(method(CANDIDATES, 1).lists)


def test_short_lists_stay_whole_and_tied_scores_do_no_harm(method):
    ragged = CANDIDATES.filter(pl.int_range(pl.len()).over("user_id") <= pl.col("user_id").rle_id() % 9)
    lists = by_user(method(ragged.with_columns(score=1.0), 1).lists)
    assert {user: len(set(items)) for user, items in lists.items()} == {
        f"u{u}": min(u % 9 + 1, K) for u in range(60)
    }


@pytest.mark.parametrize(
    ("change", "strength", "message"),
    [
        ({"score": float("nan")}, 1, "finite score"),
        ({"item_id": pl.lit("x")}, 1, "not in the catalogue"),
        ({}, -1, "0 or more"),
    ],
)
def test_bad_input_is_refused(method, change, strength, message):
    with pytest.raises(InputError, match=message):
        method(CANDIDATES.with_columns(**change), strength)


@pytest.mark.parametrize(("over", "unit", "aim"), [("items", "item_id", 0.7), ("providers", "provider", 0.1)])
def test_an_aim_on_gini_is_met_with_little_to_spare(over, unit, aim):
    result = rerank.exposure(CANDIDATES, DATA.catalog, k=K, max_gini=aim, over=over)
    assert result.met
    assert result.value == pytest.approx(gini(result.lists, unit))
    assert aim - 0.01 < result.value <= aim
    assert not rerank.exposure(CANDIDATES.head(30), DATA.catalog, k=K, max_gini=aim, over=over).met


def test_two_sided_spares_the_group_that_is_served_worse():
    def kept(accuracy):
        lists = rerank.two_sided(
            CANDIDATES,
            DATA.catalog,
            DATA.users,
            group="gender",
            accuracy=accuracy,
            k=K,
            max_gini=0.75,
            over="items",
        ).lists
        best = lists.join(CANDIDATES.group_by("user_id").head(K), on=["user_id", "item_id"])
        return dict(best.join(DATA.users, on="user_id")["gender"].value_counts().rows())

    for worse, better in (("female", "male"), ("male", "female")):
        counts = kept({worse: 0.1, better: 0.2})
        assert counts[worse] > 1.2 * counts[better]


def test_online_state_carries_on_after_saving_even_with_a_reordered_catalogue(tmp_path):
    requests = [(own["item_id"].to_list(), own["score"]) for own in CANDIDATES.partition_by("user_id")]
    server = rerank.OnlineExposure(DATA.catalog, k=K, strength=2, over="providers")
    first = [server.recommend(*request) for request in requests[:30]]
    server.save(tmp_path / "state.json")
    loaded = rerank.OnlineExposure.load(tmp_path / "state.json", DATA.catalog.reverse())
    assert [loaded.recommend(*one) for one in requests[30:]] == [
        server.recommend(*one) for one in requests[30:]
    ]
    loaded.forget(1)
    assert [loaded.recommend(*request) for request in requests[:30]] == first


@pytest.mark.parametrize(("text", "message"), [('{"format": 2}', "has format 2"), ("[1", "not a state")])
def test_a_state_of_another_format_is_refused(tmp_path, text, message):
    (tmp_path / "state.json").write_text(text)
    with pytest.raises(InputError, match=message):
        rerank.OnlineExposure.load(tmp_path / "state.json", DATA.catalog)
