import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from recaudit.stats.ranks import thirds


def test_equal_values_stay_together_and_nan_is_in_no_third():
    assert thirds(np.array([9, 1, np.nan, 1, 1, 5, 7])).tolist() == [2, 0, -1, 0, 0, 1, 2]
    assert thirds(np.array([4, 4, 4])).tolist() == [1, 1, 1]


@given(st.lists(st.integers(0, 9)))
def test_thirds_follow_scipys_mid_ranks(values):
    assert thirds(np.array(values)).tolist() == [(rank - 0.5) * 3 // len(values) for rank in rankdata(values)]
