import numpy as np
import polars as pl
import pytest
from scipy import stats

from recaudit.errors import InputError
from recaudit.metrics import describe, evaluate, group_fairness

USERS = [f"u{user}" for user in range(400)]
GENDER = np.array(["f"] * 180 + ["m"] * 180 + ["x"] * 10 + [" "] * 10 + [None] * 10)


@pytest.fixture(scope="module")
def split(as_split):
    """The last ten users are not in the users' table. Odd users have long histories of rarer items."""
    people = {"user_id": USERS[:390], "gender": GENDER.tolist(), "job": [f"j{u % 10}" for u in range(390)]}
    train = {user: [2, 3 + u, 4 + u] if u % 2 else [2] for u, user in enumerate(USERS)}
    return as_split(range(500), dict.fromkeys(USERS, (0,)), train, users=people)


def audit(as_lists, split, hits, **settings):
    lists = pl.concat(
        as_lists(np.where(own, 0, 1)[:, None], str(i)) for i, own in enumerate(np.atleast_2d(hits))
    )
    return group_fairness(evaluate(lists, split, metrics=["hit_rate"]), **settings)


def test_a_planted_gap_is_found_and_small_or_blank_groups_take_no_part(as_lists, split):
    hits = np.random.default_rng(0).random(400) < np.repeat([0.2, 0.5, 1], [180, 180, 40])
    found = audit(as_lists, split, hits)
    groups = found.groups.filter(attribute="gender")
    assert groups.select("group", "users", "too_small").rows() == [
        ("f", 180, False),
        ("m", 180, False),
        ("x", 10, True),
    ]
    women, men = hits[:180], hits[180:360]
    assert groups["value"].to_list() == pytest.approx([women.mean(), men.mean(), 1])
    jeffreys = stats.beta(women.sum() + 0.5, 180.5 - women.sum()).ppf([0.025, 0.975])
    assert groups.select("low", "high").row(0) == pytest.approx(jeffreys, abs=2e-3)
    gap = found.gaps.filter("significant").row(0, named=True)
    assert (gap["attribute"], gap["highest"], gap["lowest"]) == ("gender", "m", "f")
    assert gap["gap"] == pytest.approx(men.mean() - women.mean())
    assert 0.1 < gap["low"] < 0.3 < gap["high"] < 0.5
    assert found.metrics.filter(metric="hit_rate_gap:gender")["value"].item() == gap["gap"]
    assert all(describe(name).family == "groups" for name in found.metrics["metric"])
    assert "blank gender are in none of its groups: 30" in found.notes[0]


def test_intersections_and_the_groups_that_need_no_demographics(as_lists, split):
    found = audit(as_lists, split, np.arange(400) % 2)
    crossed = found.groups.filter(attribute="gender × job")
    assert crossed["users"].sum() == 370 and crossed["too_small"].all()
    assert found.gaps.filter(attribute="gender × job").select("gap", "significant").row(0) == (None, False)
    extremes = {name: pair for name, *pair in found.gaps.select("attribute", "highest", "lowest").rows()}
    assert extremes["activity"] == ["high", "low"]
    assert extremes["mainstream_taste"] == ["niche", "mainstream"]


@pytest.mark.parametrize("rate", [0.03, 0.4])
def test_picking_the_best_and_worst_of_ten_equal_groups_finds_no_gap(as_lists, split, rate):
    hits = np.random.default_rng(0).random((200, 400)) < rate
    gaps = audit(as_lists, split, hits, attributes=["job"]).gaps
    assert (gaps.filter(attribute="job")["low"] > 0).mean() <= 0.06
    assert not gaps["significant"].any()


def test_an_unknown_attribute_is_refused(as_lists, split):
    with pytest.raises(InputError, match="gender, job"):
        audit(as_lists, split, np.ones(400), attributes=["sex"])


def test_a_small_group_that_gets_nothing_is_in_the_gap(as_lists, as_split):
    regions = ["north"] * 186 + ["south"] * 185 + ["islands"] * 29
    split = as_split(range(2), dict.fromkeys(USERS, (0,)), users={"user_id": USERS, "region": regions})
    hits = np.random.default_rng(0).random(400) < np.repeat([0.5, 0], [371, 29])
    gap = audit(as_lists, split, hits).gaps.filter(attribute="region").row(0, named=True)
    assert (gap["lowest"], gap["significant"]) == ("islands", True)
    assert gap["low"] > 0.2
