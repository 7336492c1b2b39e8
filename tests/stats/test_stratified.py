"""Differences within strata, against a regression that is written out in full."""

import numpy as np
import pytest
from scipy import sparse

from recaudit.stats.ratios import Ratios
from recaudit.stats.significance import holm
from recaudit.stats.stratified import Stratified


@pytest.mark.parametrize("seed", range(5))
def test_a_difference_is_the_regressions_coefficient_with_its_clustered_error(seed):
    rng, rows = np.random.default_rng(seed), 900
    cluster, stratum, weights = (
        rng.integers(0, 150, rows),
        rng.integers(0, 7, rows),
        rng.integers(1, 6, rows) * 1.0,
    )
    cell = (cluster + (stratum > 4)) % 4
    values = stratum + 0.5 * (cell > 1) + rng.normal(0, 2, 150)[cluster] + rng.normal(size=rows)
    contrast, control = np.array([0.0, 0, 1, 1]), np.array([[0.0], [1], [0], [1]])
    data = Stratified(
        Ratios(sparse.csr_array((values * weights)[:, None]), weights), cell, 4, stratum, cluster
    )
    found = data.test(contrast, control, np.array([0]))

    terms = np.column_stack([contrast[cell], control[cell], np.eye(7)[stratum]])
    solver = np.linalg.solve(terms.T @ (terms * weights[:, None]), terms.T * weights)
    residuals = values - terms @ solver @ values
    assert found["difference"][0] == pytest.approx(solver[0] @ values)
    assert found["error"][0] == pytest.approx(
        np.linalg.norm(np.bincount(cluster, solver[0] * residuals)), rel=0.02
    )


@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_the_interval_of_a_share_holds_its_level_with_heavy_clusters(rate):
    rng, sizes = np.random.default_rng(0), np.maximum(200 // np.arange(1, 201), 2)
    own = rng.beta(8 * rate, 8 * (1 - rate), (200, 600))
    ratios = Ratios(sparse.csr_array(rng.binomial(5 * sizes[:, None], own).astype(float)), 5.0 * sizes)
    assert np.mean([one.low <= rate <= one.high for one in ratios.estimates((0, 1))]) > 0.92


def test_weights_share_out_the_chance_of_a_false_finding():
    adjusted = holm(np.array([0.02, 0.02, 0.9, np.nan]), np.array([2.0, 1, 1, 5]))
    assert adjusted[:3] == pytest.approx([0.02 * 4 / 2, 0.02 * 2, 0.9])
