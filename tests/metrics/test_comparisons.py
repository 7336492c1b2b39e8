"""Paired differences: between systems, between levels of a factor, and between runs."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from recaudit.errors import InputError
from recaudit.metrics import compare, evaluate, factor_effects

USERS = 400


@pytest.fixture(scope="module")
def split(as_split):
    return as_split(range(500), {f"u{user}": [0] for user in range(USERS)})


def tops(hits, items=500, seed=0):
    """One item a user: the test item where `hits`."""
    return np.where(hits, 0, np.random.default_rng(seed).integers(1, items, USERS))[:, None]


def test_a_difference_is_a_paired_t_test_corrected_by_holm(as_lists, split):
    rng = np.random.default_rng(0)
    base = rng.random(USERS) < 0.4
    hits = {"a": base, "b": base | (rng.random(USERS) < 0.05), "c": base ^ (rng.random(USERS) < 0.1)}
    lists = pl.concat(as_lists(tops(own), name) for name, own in hits.items())
    found = evaluate(lists, split, metrics=["hit_rate"]).comparisons.sort("p_value")
    for row in found.iter_rows(named=True):
        expected = stats.ttest_rel(hits[row["system"]] * 1.0, hits[row["other"]] * 1.0)
        assert row["p_value"] == pytest.approx(expected.pvalue, rel=1e-4)
        assert (row["low"], row["high"]) == pytest.approx(expected.confidence_interval(), abs=1e-6)
        joint = expected.confidence_interval(1 - 0.05 / 3)
        assert (row["low_adjusted"], row["high_adjusted"]) == pytest.approx(joint, abs=1e-6)
    holm = np.maximum.accumulate(found["p_value"].to_numpy() * [3, 2, 1]).clip(max=1)
    assert found["p_adjusted"].to_list() == pytest.approx(holm)
    assert found.row(0, named=True)["significant"]


def test_an_exposure_difference_has_the_variance_of_leaving_out_each_user(as_lists, as_split):
    rng = np.random.default_rng(0)
    split = as_split(
        range(900), {f"u{u}": [0] for u in range(30)}, provider=[f"p{i // 3}" for i in range(900)]
    )
    lists = pl.concat(as_lists(rng.zipf(power, (30, 6)) % 900, str(power)) for power in (1.2, 1.5))
    names = [prefix + name for prefix in ("", "provider_") for name in ("gini", "hhi", "entropy", "coverage")]
    users = set(split.user_ids)
    found = evaluate(lists, split, metrics=names).comparisons
    left_out = [
        evaluate(lists, split, users=users - {u}, metrics=names).comparisons["difference"] for u in users
    ]
    # The test is the jackknife's, with 20 to 29 degrees of freedom.
    reach = (found["high"] - found["difference"]).to_numpy() / np.sqrt(29 * np.var(left_out, axis=0))
    assert reach.min() > 0.98 * stats.t(29).ppf(0.975) and reach.max() < 1.03 * stats.t(20).ppf(0.975)


def test_one_better_system_among_a_hundred_is_found_and_no_other(as_lists, split):
    rng = np.random.default_rng(0)
    rates = [0.45] + [0.15] * 99
    lists = pl.concat(as_lists(tops(rng.random(USERS) < p, seed=i), str(i)) for i, p in enumerate(rates))
    found = evaluate(lists, split, metrics=["ndcg", "gini"]).comparisons
    assert found.height == 2 * 4950
    assert set(found.filter("significant")["system"]) == {"0"}
    assert found.filter("significant", metric="ndcg").height == 99


def test_identical_systems_do_not_differ_and_three_users_prove_nothing(as_lists, split):
    same = tops(np.arange(USERS) > 100)
    lists = pl.concat([as_lists(same, "a"), as_lists(same, "b"), as_lists(same * 0, "c")])
    twins = evaluate(lists, split).comparisons.filter(other="b")
    assert set(twins["difference"]) == {0} and set(twins["p_value"]) == {1}
    assert not evaluate(lists, split, users=["u0", "u1", "u2"]).comparisons["significant"].any()


def test_a_factor_effect_compares_only_systems_that_differ_in_that_factor(as_lists, split):
    luck = np.random.default_rng(0).random(USERS)
    rates = {"simple none": 0.2, "simple fair": 0.3, "cot none": 0.2, "cot fair": 0.34, "genre fair": 0.9}
    hits = {name: luck < rate for name, rate in (rates | {"ease": 0.5}).items()}
    evaluation = evaluate(pl.concat(as_lists(tops(own), name) for name, own in hits.items()), split)
    rows = [(name, *pair) for name in rates for pair in zip(("scenario", "role"), name.split(), strict=True)]
    factors = pl.DataFrame(rows, ["system", "factor", "level"], orient="row")
    effects = factor_effects(evaluation, factors).filter(metric="hit_rate")
    assert effects.select("level", "reference", "pairs").rows() == [
        ("cot", "simple", 2),
        ("genre", "simple", 1),
        ("fair", "none", 2),
    ]
    fair, none = (
        np.mean([hits[f"{s} {role}"] for s in ("simple", "cot")], axis=0) for role in ("fair", "none")
    )
    role = effects.row(2, named=True)
    assert (role["value"], role["reference_value"]) == pytest.approx((fair.mean(), none.mean()))
    assert (role["low"], role["high"]) == pytest.approx(stats.ttest_rel(fair, none).confidence_interval())
    assert role["significant"]
    assert factor_effects(evaluation, factors.clear()).is_empty()
    with pytest.raises(InputError, match="has no lists"):
        factor_effects(evaluation, factors.with_columns(system=pl.lit("absent")))


def test_a_change_between_runs_is_paired_and_counts_lost_users(as_lists, split):
    hits = np.random.default_rng(0).random(USERS) < 0.5
    old = pl.concat([as_lists(tops(hits)), as_lists(tops(hits), "gone")])
    new = pl.concat([as_lists(tops(hits)[:-40]), as_lists(tops(hits), "fresh"), as_lists(tops(hits), "b")])
    found = compare(old, new, split)
    assert (found.added, found.removed, found.users) == (("fresh", "b"), ("gone",), USERS)
    rows = {row["metric"]: row for row in found.changes.iter_rows(named=True)}
    expected = stats.ttest_rel(hits * (np.arange(USERS) < USERS - 40) * 1.0, hits * 1.0)
    assert (rows["ndcg"]["low"], rows["ndcg"]["high"]) == pytest.approx(expected.confidence_interval())
    assert rows["ndcg"]["significant"] and rows["missing_rate"]["difference"] == pytest.approx(0.1)
    assert (rows["run_overlap"]["difference"], rows["run_overlap"]["significant"]) == (None, False)
    assert found.overlap["value"].item() == 1


def test_runs_are_paired_by_name_by_request_or_as_the_only_systems(as_lists, split):
    a, b, c = (as_lists(tops(np.arange(USERS) < 50), name) for name in "abc")
    unchanged = compare(a, b, split).changes
    assert set(unchanged["old_system"]) == {"a"} and not unchanged["significant"].any()
    assert compare(pl.concat([a, c]), b, split, pairs={"b": "c"}).removed == ("a",)
    with pytest.raises(InputError, match="share no system"):
        compare(pl.concat([a, c]), b, split)
    with pytest.raises(InputError, match="old run has no system 'z'"):
        compare(a, b, split, pairs={"b": "z"})
