"""Groups by rank."""

import numpy as np

from recaudit.stats.arrays import Floats, Ints


def thirds(values: Floats | Ints) -> Ints:
    """0, 1 or 2 for each value, or -1 for NaN. It goes by mid-rank, so that equal values stay together."""
    known = ~np.isnan(values)
    _, value_of, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    third = np.full(len(values), -1)
    third[known] = (3 * (np.cumsum(counts) - counts / 2) / max(counts.sum(), 1)).astype(np.int64)[value_of]
    return third
