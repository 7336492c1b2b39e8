import numpy as np
import polars as pl
import pytest

from recaudit.metrics import evaluate


def test_curves_of_a_small_case_are_the_counted_ones(as_lists, as_split):
    split = as_split(
        "abcd",
        test={"u": "a", "v": "a"},
        train={"u": "d", "v": "c"},
        title=["Rock, The (1996)", "B", "C", "D"],
        year=[1996, 1998, None, 1997],
        genres=[["x"], ["x", "y"], ["y"], ["y"]],
    )
    found = evaluate(as_lists({"u": "abc", "v": "a"}), split)

    def own(frame, *columns):
        return frame.filter(system="a").select(columns).rows()

    assert own(found.long_tail, "position", "exposures", "share") == [(1, 2, 0.5), (2, 1, 0.25), (3, 1, 0.25)]
    assert own(found.lorenz, "exposure_share") == [(0,), (0,), (0.25,), (0.5,), (1,)]
    assert own(found.years, "year", "share") == [(1996, 2 / 3), (1997, 0), (1998, 1 / 3)]
    assert found.years.filter(pl.col("system").is_null())["share"].to_list() == [0, 1, 0]
    assert own(found.genres, "genre", "share", "history_share") == [("y", 0.25, 1), ("x", 0.75, 0)]
    assert found.over_exposed.row(0) == ("a", "a", "The Rock (1996)", 1, 0.5, 0)


def test_curves_stay_small_and_the_lorenz_curve_keeps_the_gini(as_lists, as_split):
    rng = np.random.default_rng(0)
    items, users = 20_000, 3000
    split = as_split(
        range(items),
        test={f"u{u}": [u] for u in range(users)},
        train={f"u{u}": [u + 1] for u in range(users)},
        year=rng.integers(-500, 2020, items),
        genres=[[f"tag {i % 500}"] for i in range(items)],
    )
    found = evaluate(as_lists(rng.zipf(1.2, (users, 10)) % items), split)
    sizes = {"long_tail": 60, "lorenz": 100, "years": 40, "genres": 30, "over_exposed": 10}
    assert all(0 < getattr(found, name).filter(system="a").height <= most for name, most in sizes.items())
    curve = found.lorenz.filter(system="a")
    area = np.trapezoid(curve["exposure_share"], curve["item_share"])
    assert 1 - 2 * area == pytest.approx(found.metrics.filter(metric="gini")["value"].item(), abs=1e-3)


def test_the_frontier_has_the_systems_that_nothing_beats_on_both(as_lists, as_split):
    systems = {"exact": "aa", "twin": "aa", "even": "ab", "even but wrong": "bc", "worst": "bb"}
    lists = pl.concat(as_lists({"u": u, "v": v}, name) for name, (u, v) in systems.items())
    found = evaluate(lists, as_split("abc", {"u": "a", "v": "a"})).frontier
    assert found.filter("unbeaten")["system"].to_list() == ["exact", "twin", "even"]


def test_a_rare_genre_that_no_list_happens_to_have_is_no_finding(as_lists, as_split):
    rng = np.random.default_rng(1)
    users = [f"u{u}" for u in range(60)]
    split = as_split(
        range(2000),
        test=dict.fromkeys(users, (5,)),
        train={user: rng.choice(2000, 600, replace=False) for user in users},
        genres=[["rare"]] * 2 + [["even"], ["odd"]] * 999,
    )
    fair, odd = (
        as_lists(rng.integers(2, 2000, (60, 10))),
        as_lists(rng.integers(1, 1000, (60, 10)) * 2 + 1, "b"),
    )
    genres = evaluate(pl.concat([fair, odd]), split).genres
    assert set(genres.filter("significant").select("system", "genre").rows()) == {("b", "even"), ("b", "odd")}
