import numpy as np
import pytest

from recaudit.stats.loss import relative_loss


@pytest.mark.parametrize(("users", "hit_rate"), [(20, 0.15), (100, 0.15), (600, 0.7)])
@pytest.mark.parametrize(("lost", "gained"), [(0.03, 0), (0.3, 0.27), (0.65, 0)])
def test_each_end_of_the_interval_seldom_misses_a_simulated_loss(users, hit_rate, lost, gained):
    rng, truth, above, below = np.random.default_rng(0), lost - gained, 0, 0
    for _ in range(200):
        before, new = ((rng.random(users) < hit_rate * p) * rng.uniform(0.1, 0.7, users) for p in (1, gained))
        if loss := relative_loss(before, before * (rng.random(users) > lost) + new):
            assert loss.value <= loss.high <= 1
            above += loss.high < truth
            below += loss.low is not None and loss.low > truth
    assert max(above, below) <= 12  # 5 are expected


def test_two_hits_that_stayed_do_not_rule_out_a_large_loss():
    scores = np.r_[0.4, 0.4, np.zeros(18)]
    assert relative_loss(scores, scores).high > 0.5


def test_nothing_and_everything_lost():
    assert relative_loss(np.zeros(5), np.ones(5)) is None
    loss = relative_loss(np.ones(50), np.zeros(50))
    assert 0.9 < loss.low < loss.value == loss.high == 1
