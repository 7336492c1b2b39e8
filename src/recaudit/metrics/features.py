"""Lists as features for an attacker."""

import numpy as np
from scipy import sparse

from recaudit.stats.arrays import Ints


def list_features(top: Ints, n_items: int) -> sparse.csr_array:
    """Lists (users × item codes, -1 in empty places) as features for `attack`: higher ranks weigh more."""
    rows, places = np.nonzero(top >= 0)
    weights = (1 - places / (2 * top.shape[1])).astype(np.float32)
    return sparse.csr_array((weights, (rows, top[rows, places])), shape=(len(top), n_items))
