"""A menu of whole lists, and each history's chances of getting each. It serves where histories recur."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recaudit.fair.model.histories import MISSING, Requests
from recaudit.stats.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Menu:
    """`chances` is histories × `lists`, for the sorted `keys`. Its last row is the mix over all users."""

    keys: Ints
    lists: Ints
    chances: Floats

    def choose(self, requests: Requests, lots: Floats, allowed: Flags) -> Ints:
        """Each request's list, by its lot, among those `allowed` for it. It is all `MISSING` if none is.

        An unknown history draws from the mix over all users, which says least about it.
        """
        keys = history_keys(requests)
        rows = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        own = self.chances[rows] * allowed
        known = (self.keys[rows] == keys) & own.any(1)
        reach = np.where(known[:, None], own, self.chances[-1] * allowed).cumsum(1, np.float64)
        chosen = (reach > lots[:, None] * reach[:, -1:]).argmax(1)
        return np.where(reach[:, -1:] > 0, self.lists[chosen], MISSING)


def membership(lists: Ints, items: int) -> Floats:
    """Items × lists."""
    holds = np.zeros((items, len(lists)), np.float32)
    holds[lists, np.arange(len(lists))[:, None]] = 1
    return holds


def had(requests: Requests) -> sparse.csr_array:
    """Requests × items."""
    shape = (len(requests), requests.histories.catalog_size)
    return sparse.csr_array((np.ones(len(requests.past[0]), np.float32), requests.past), shape=shape)


def history_keys(requests: Requests) -> Ints:
    """A number that is the same for histories with the same items, in any order."""
    rows, items = requests.past
    # SplitMix64's mixer, so that different items' sums don't coincide.
    mixed = (items + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    keys = np.zeros(len(requests), np.int64)
    np.add.at(keys, rows, (mixed ^ mixed >> np.uint64(31)).view(np.int64))
    return keys


def draw_lots(user_ids: Iterable[str], secret: str) -> Floats:
    """A number in [0, 1) for each user. It never changes, so that asking again gives nothing to average.

    Given the lot, a list would show the history, so it can't be worked out from the id without `secret`.
    """
    key = bytes.fromhex(secret)
    digests = b"".join(hashlib.blake2s(user.encode(), digest_size=4, key=key).digest() for user in user_ids)
    return np.frombuffer(digests, "<u4").astype(np.float64) / 2**32
