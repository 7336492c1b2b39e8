"""The compiled loops of the exposure re-rankers.

A *unit* is what shares exposure: an item or a provider. A unit's next showing, after c of them, earns
`strength * share / (share + c)`, where `share` is an even share of all showings and at least 1.
"""

import numpy as np

from recaudit.jit import kernel
from recaudit.stats.arrays import Codes, Floats, Ints

TINY = 1e-10
"""Gains below this are rounding."""


@kernel()
def to_utilities(scores: Floats, k: int, by_rank: bool) -> float:
    """Turn one user's falling scores into utilities, in place. Returns the sum of the best k, over k.

    A utility is the score's height above the last candidate's, times NDCG's discount at its rank (or at k,
    for those further down). Without scores, the discount itself serves as the height.
    """
    best, discount = 0.0, 1.0
    floor = scores[-1] if len(scores) else 0.0
    for place in range(len(scores)):
        if place < k:
            discount = 1 / np.log2(place + 2)
        scores[place] = discount * (1 / np.log2(place + 2) if by_rank else scores[place] - floor)
        if place < k:
            best += scores[place] / k
    return best


@kernel()
def prepare_utilities(
    starts: Ints, items: Codes, scores: Floats, k: int, by_rank: bool, n_items: int
) -> tuple[int, Floats]:
    """Drop repeats and apply `to_utilities`, in place. Returns how many stay, and each user's result."""
    last_user = np.zeros(n_items, np.int64)
    best = np.zeros(len(starts) - 1)
    size = 0
    for user in range(len(best)):
        first = size
        for place in range(starts[user], starts[user + 1]):
            if last_user[items[place]] != user + 1:
                last_user[items[place]] = user + 1
                items[size], scores[size] = items[place], scores[place]
                size += 1
        starts[user] = first
        best[user] = to_utilities(scores[first:size], k, by_rank)
    starts[-1] = size
    return size, best


@kernel()
def best_response(
    utility: Floats,
    units: Codes,
    first: int,
    end: int,
    chosen: Ints,
    counts: Floats,
    bonus: float,
    share: float,
) -> None:
    """Swap candidates into one user's `chosen` places while that pays, keeping `counts` current.

    `bonus` is what a unit's first showing earns, in this user's utility.
    """
    stale, weakest, least = True, 0, 0.0
    for place in range(first, end):
        if stale:
            stale, least = False, np.inf
            for slot in range(len(chosen)):
                value = utility[chosen[slot]] + bonus * share / (share + counts[units[chosen[slot]]] - 1)
                if value < least:
                    weakest, least = slot, value
        short = least + TINY - utility[place]
        if short >= bonus:  # utilities fall, so no later candidate can make it up either
            return
        if bonus * share > short * (share + counts[units[place]]):
            stale = True
            for slot in range(len(chosen)):
                stale &= chosen[slot] != place
            if stale:
                counts[units[chosen[weakest]]] -= 1
                counts[units[place]] += 1
                chosen[weakest] = place


@kernel(nogil=True)
def sweep(
    starts: Ints, utility: Floats, units: Codes, choice: Ints, counts: Floats, bonuses: Floats, share: float
) -> None:
    """Let each user in turn make their `best_response` to what the others are shown."""
    for user in range(len(choice)):
        first, end = starts[user], starts[user + 1]
        if end - first > choice.shape[1]:
            best_response(utility, units, first, end, choice[user], counts, bonuses[user], share)


@kernel(nogil=True)
def cancel_cycles(
    starts: Ints, gains: Floats, units: Codes, shown: Ints, counts: Floats, share: float, passes: int
) -> None:
    """Make the exchanges among several users that no one user sees, in at most `passes` passes.

    The problem is a minimum-cost flow, so a choice is optimal when its residual graph has no cycle that
    gains (Klein, 1967); Bellman-Ford finds them. Users, units and one hub are the nodes. `gains` are
    utilities over the strength, and `shown` marks the chosen places.
    """
    n_users = len(starts) - 1
    hub = n_users + len(counts)
    reach = np.zeros(hub + 1)
    # For each node: the node before it, plus 1; the place that the arc stands for; the walk that last met it.
    before, via, met = np.zeros(hub + 1, np.int64), np.zeros(hub + 1, np.int64), np.zeros(hub + 1, np.int64)
    walk = 0
    for _ in range(passes):
        settled = True
        for user in range(n_users):
            for place in range(starts[user], starts[user + 1]):
                tail, head, gain = user, n_users + units[place], gains[place]
                if shown[place]:
                    tail, head, gain = head, tail, -gain
                if reach[tail] + gain > reach[head] + TINY:
                    reach[head], before[head], via[head], settled = reach[tail] + gain, tail + 1, place, False
        for node in range(n_users, hub):
            count = counts[node - n_users]
            if reach[node] + share / (share + count) > reach[hub] + TINY:
                reach[hub], before[hub], settled = reach[node] + share / (share + count), node + 1, False
            if count and reach[hub] - share / (share + count - 1) > reach[node] + TINY:
                reach[node], before[node], settled = reach[hub] - share / (share + count - 1), hub + 1, False
        if settled:
            return
        earlier = walk
        for origin in range(hub + 1):
            walk += 1
            node = origin
            while node >= 0 and met[node] <= earlier:
                met[node] = walk
                node = before[node] - 1
            if node >= 0 and met[node] == walk:
                while before[node]:
                    tail = before[node] - 1
                    if node != hub and tail != hub:
                        counts[units[via[node]]] += 1 - 2 * shown[via[node]]
                        shown[via[node]] ^= 1
                    before[node] = 0
                    node = tail


@kernel()
def serve(
    items: Ints,
    scores: Floats,
    order: Ints,
    unit_of: Codes,
    counts: Floats,
    totals: Floats,
    k: int,
    strength: float,
) -> Ints:
    """One user's choice, as indices of `items`, given earlier users' `counts`; or just -1 for bad input.

    `order` sorts `scores` downwards. `totals` has the showings so far, and the sum and number of the logs
    of users' best utilities. Both `counts` and `totals` are updated, and holding the GIL meanwhile is what
    lets threads share them.
    """
    utility, units = np.empty(len(items)), np.empty(len(items), np.int32)
    index, listed = np.empty(len(items), np.int64), np.zeros(4 * len(items) + 1, np.int64)
    size = 0
    for at in order:
        if not (0 <= items[at] < len(unit_of) and np.isfinite(scores[at])):
            return np.zeros(1, np.int64) - 1
        slot = items[at] % len(listed)  # an open hash table, to find repeats
        while listed[slot] and listed[slot] != items[at] + 1:
            slot = (slot + 1) % len(listed)
        if not listed[slot]:
            listed[slot] = items[at] + 1
            utility[size], units[size], index[size] = scores[at], unit_of[items[at]], at
            size += 1
    best = to_utilities(utility[:size], k, False)
    if best > 0:
        totals[1] += np.log(best)
        totals[2] += 1
    chosen = np.empty(min(k, size), np.int64)
    for place in range(len(chosen)):
        chosen[place] = place
        counts[units[place]] += 1
    totals[0] += len(chosen)
    if size > k:
        bonus = strength * np.exp(totals[1] / max(totals[2], 1.0))
        best_response(utility, units, k, size, chosen, counts, bonus, max(totals[0] / len(counts), 1.0))
    ranked = np.empty(len(chosen), np.int64)
    for one in chosen:
        rank = 0
        for other in chosen:
            rank += int(other < one)
        ranked[rank] = index[one]
    return ranked
