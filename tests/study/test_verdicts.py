"""How often the gate is wrong, on simulated releases. `benchmarks/gate.py` has the larger simulation."""

import numpy as np
import pytest
import simulated_releases as releases
from scipy import stats

TRIALS = 40
MOST_WRONG = stats.binom.ppf(0.99, TRIALS, 0.05)
DROP = [{"metric": "ndcg", "max_drop": 0.02}]


@pytest.mark.parametrize("case", releases.AT_THE_LIMIT)
def test_a_release_on_the_limit_is_seldom_passed_or_failed(case):
    found = releases.outcomes(TRIALS, 70, *releases.AT_THE_LIMIT[case])
    assert max(found["holds"], found["breached"]) <= MOST_WRONG


def test_fifty_users_neither_fail_an_equal_release_nor_pass_a_worse_one():
    assert not releases.outcomes(20, 50, DROP, releases.independent(0.4, 0.4))["breached"]
    assert not releases.outcomes(20, 50, DROP, releases.independent(0.25, 0.4))["holds"]


@pytest.mark.parametrize(
    ("rule", "release", "outcome"),
    [
        ({"metric": "ndcg", "max_drop": "25%"}, releases.independent(0.4, 0.4), "holds"),
        ({"metric": "ndcg", "max_drop": "25%"}, releases.independent(0.2, 0.4), "breached"),
        ({"metric": "hit_rate_gap:group", "max": 0.1}, releases.by_group([0.4]), "holds"),
        ({"metric": "hit_rate_gap:group", "max": 0.1}, releases.by_group([0.2, 0.4]), "breached"),
        ({"metric": "hit_rate_gap:group", "max_rise": 0.12}, releases.by_group([0.4], [0.4]), "holds"),
        ({"metric": "hit_rate_gap:group", "max_rise": 0.1}, releases.by_group([0.1, 0.4], [0.4]), "breached"),
        ({"metric": "leakage:group", "max": 0.6}, releases.leaking(0), "holds"),
        ({"metric": "leakage:group", "max": 0.6}, releases.leaking(0.5), "breached"),
    ],
)
def test_enough_users_decide(rule, release, outcome):
    assert releases.outcomes(1, 3000, [rule], release) == {outcome: 1}


def test_the_users_that_are_asked_for_decide_and_half_as_many_do_not():
    rng, rules = np.random.default_rng(1), [{"metric": "ndcg", "max_drop": 0.03}]
    old = releases.lists(rng, 100, 0.4)
    new = np.roll(old, 1, axis=0)  # the same NDCG, for other users

    def gate(copies):
        sides = (np.tile(top, (copies, 1)) for top in (new, old))
        return releases.verdict(releases.world(100 * copies), rules, *sides).gates[0]

    asked = gate(1)
    assert f"about {asked.more_requests:,} more requests" in asked.detail
    copies = 2 + asked.more_requests // 100
    assert gate(copies).passed
    assert not gate(copies // 2).decided


def test_unchanged_lists_pass_once_a_ruined_few_could_not_have_been_missed():
    def unchanged(rng, users):
        return [releases.lists(rng, users, 0.4)] * 2

    # Of 100 users, none is among a ruined 2% in 0.98^100 = 13% of samples; of 200, in 1.8%.
    assert releases.outcomes(1, 100, DROP, unchanged) == {"undecided": 1}
    assert releases.outcomes(1, 200, DROP, unchanged) == {"holds": 1}


@pytest.mark.parametrize("metric", ["coverage", "entropy", "list_length"])
def test_forty_unchanged_lists_do_not_rule_out_a_small_drop_in_any_kind_of_metric(metric):
    top = releases.lists(np.random.default_rng(0), 40, 0.4)
    for margin, outcome in (("2%", "undecided"), ("15%", "holds")):
        rule = {"metric": metric, "max_drop": margin}
        assert releases.verdict(releases.world(40), [rule], top, top).outcome == outcome
