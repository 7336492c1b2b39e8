import math

import numpy as np
import pytest
from scipy import stats

from recaudit.stats.auc import chance_errors, class_aucs
from recaudit.stats.power import clusters_needed, detectable, effective_size


@pytest.mark.parametrize("one_sided", [False, True])
@pytest.mark.parametrize(("clusters", "tests"), [(12, 1), (22, 40), (100, 1), (5000, 300)])
def test_the_noncentral_t_gives_the_detectable_effect_four_chances_in_five(clusters, tests, one_sided):
    bar = stats.t.isf(0.05 / tests / (1 if one_sided else 2), clusters - 1)
    shift = detectable(0.3, clusters, tests, one_sided=one_sided) / 0.3
    assert stats.nct.sf(bar, clusters - 1, shift) == pytest.approx(0.8, abs=0.005)


def test_half_a_standard_deviation_takes_the_34_pairs_of_the_textbooks():
    assert clusters_needed(0.5, 1 / math.sqrt(400), 400) == 34


def test_nothing_is_detectable_where_all_clusters_agreeing_would_not_be_significant():
    assert detectable(1e-9, 5) == math.inf > detectable(1e-9, 6)


def test_no_number_of_clusters_gets_under_the_floor():
    assert clusters_needed(0.027, 0.05, 100, floor=0.01) is None
    assert clusters_needed(0.04, 0.05, 100, floor=0.01) == pytest.approx(
        0.24 / (0.04**2 / 7.85 - 1e-4), rel=0.01
    )


def test_equal_clusters_are_worth_their_size_over_the_design_effect():
    assert effective_size(np.full(22, 4), 0.5) == pytest.approx(88 / (1 + 3 * 0.5))


@pytest.mark.parametrize("sizes", [(30, 170), (20, 60, 120)])
def test_the_error_of_an_auc_at_chance_is_that_of_random_guesses(sizes):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    aucs = [class_aucs(rng.dirichlet(np.ones(len(sizes)), len(labels)), labels)[0] for _ in range(600)]
    assert chance_errors(np.array(sizes, float)) == pytest.approx(np.std(aucs, 0), rel=0.1)
