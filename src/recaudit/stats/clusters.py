"""Observations that depend on each other, and so count as one in an interval or a test."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from recaudit.stats.arrays import Ints


class Clusters:
    """`of` is each observation's cluster, numbered from 0 in the order of first appearance."""

    def __init__(self, of: Ints) -> None:
        self.of = of
        self.count = int(of.max(initial=-1)) + 1

    @classmethod
    def separate(cls, observations: int) -> "Clusters":
        return cls(np.arange(observations))

    def sums(self, rows: Any) -> Any:
        """A dense or sparse array with a row an observation, to one with a row a cluster."""
        return rows if self.count == len(self.of) else self._members @ rows

    @property
    def firsts(self) -> Ints:
        """Each cluster's first observation."""
        return np.unique(self.of, return_index=True)[1]

    @cached_property
    def _members(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(self.of), np.float32), (self.of, np.arange(len(self.of)))))
