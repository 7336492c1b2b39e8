"""Planning a menu: the most expected hits with which every value's users get the same mix of lists.

A filter can't hide which items a user has had where there are few items, since a list leaves those out.
A menu can: it gives lists that users of every value could have been given.
"""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from recaudit.fair.config import Cut
from recaudit.fair.model.attributes import Attribute
from recaudit.fair.model.forward import Treatment, batch_size, forward
from recaudit.fair.model.trained import Model
from recaudit.fair.strict.menu import Menu, had, history_keys, membership
from recaudit.stats.arrays import Floats, Ints
from recaudit.stats.attacks import FEWEST_USERS

_MOST_HISTORIES, _MOST_ITEMS, _LEAST_RECURRING, _FEWEST_EACH = 400, 2000, 0.8, 3
_PROPOSALS, _MOST_LISTS, _LARGEST_PARTY = 3000, 200, 8
_PENALTY = 10.0
_PRIOR_USERS = 3
_TOLERANCE, _NOISE = 0.004, 0.3


def histories_recur(model: Model, cut: Cut) -> bool:
    """Whether nearly all users have one of a few histories, with several users to each."""
    counts = np.unique(history_keys(model.histories.before(cut).at_end()), return_counts=True)[1]
    common = np.sort(counts)[-_MOST_HISTORIES:]
    recur = common.sum() >= _LEAST_RECURRING * counts.sum() and common.mean() >= _FEWEST_EACH
    return model.network.items <= _MOST_ITEMS and bool(recur)


class MenuPlanner:
    """The commonest histories at `cut`, their shares of the users, and each one's chances of each item."""

    def __init__(self, model: Model, cut: Cut) -> None:
        self.model, everyone = model, model.histories.before(cut).at_end()
        self.user_keys = history_keys(everyone)
        keys, firsts, counts = np.unique(self.user_keys, return_index=True, return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_HISTORIES])
        self.keys, self.shares, requests = (
            keys[kept],
            counts[kept] / counts[kept].sum(),
            everyone[firsts[kept]],
        )
        self.had = had(requests).toarray()
        self.barred = self.had * (not model.repeats)
        batches = requests.batches(batch_size(model.network))
        scores = torch.cat([forward(model, batch, Treatment()).scores for batch in batches])
        self.next = scores.softmax(1).nan_to_num(0).cpu().numpy()

    def plan(self, attributes: Sequence[Attribute], k: int) -> tuple[Menu, float] | None:
        """The menu, and the share of the expected hits that it keeps; None if no list has `k` items."""
        if not len(lists := self._proposals(k)):
            return None
        holds = membership(lists, self.model.network.items)
        allowed = self.barred @ holds == 0
        gaps, tolerances = (np.concatenate(part) for part in zip(*map(self._gaps, attributes), strict=True))
        worth = self.next[:, lists] @ (1 - np.arange(k) / (4 * k)) * self.shares[:, None]
        chances = _solve(worth / worth.max(1).sum(), allowed, gaps, tolerances)
        hits = self.shares @ (chances * (self.next @ holds)).sum(1)
        mix = self.shares @ chances
        used = mix > 0
        menu = Menu(self.keys, lists[used], np.vstack([chances, mix])[:, used].astype(np.float32))
        return menu, float(hits / (self.shares @ np.sort(self.next)[:, -k:].sum(1)))

    def _proposals(self, k: int) -> Ints:
        """The best lists of small random parties of histories, among the items that all of them may get."""
        rng, usual = np.random.default_rng(self.model.seed), self.shares @ self.next
        weights = np.sqrt(self.shares)
        parties = rng.choice(len(self.keys), (_PROPOSALS, _LARGEST_PARTY), p=weights / weights.sum())
        sizes = rng.integers(1, _LARGEST_PARTY + 1, _PROPOSALS)
        found: Counter[tuple[int, ...]] = Counter()
        for party, size, common in zip(parties, sizes, rng.random(_PROPOSALS), strict=True):
            wanted = (1 - common) * self.next[party[:size]].mean(0) + common * usual
            free = np.flatnonzero(~self.barred[party[:size]].any(0))
            if len(free) >= k:
                # One order for all who get these items, so that the order reveals nothing further.
                top = free[np.argsort(-wanted[free], kind="stable")[:k]]
                found[tuple(top[np.argsort(-usual[top], kind="stable")].tolist())] += 1
        return np.array([items for items, _ in found.most_common(_MOST_LISTS)], np.int64)

    def _gaps(self, attribute: Attribute) -> tuple[Floats, Floats]:
        """Values × histories: a history's share of the value's users, less its share of the others.

        And how far each value's mix of lists may be from the others', which is wider where few users tell it.
        """
        rows = np.searchsorted(self.keys, self.user_keys[attribute.fit]).clip(max=len(self.keys) - 1)
        listed = self.keys[rows] == self.user_keys[attribute.fit]
        counts = np.zeros((len(self.keys), len(attribute.values)))
        np.add.at(counts, (rows[listed], attribute.labels[attribute.fit][listed]), 1)
        histories, labels = np.indices(counts.shape).reshape(2, -1)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression = LogisticRegression().fit(self.had[histories], labels, counts.ravel() + 1e-6)
        # A rare history is judged by its items alone, so that its row says nothing of its few users.
        own = counts * (counts.sum(1, keepdims=True) >= FEWEST_USERS)
        chances = own + _PRIOR_USERS * regression.predict_proba(self.had)
        joint = self.shares[:, None] * chances / chances.sum(1, keepdims=True)
        rest = self.shares[:, None] - joint
        return (joint / joint.sum(0) - rest / rest.sum(0)).T, _TOLERANCE + _NOISE / np.sqrt(counts.sum(0) + 1)


def _solve(worth: Floats, allowed: Floats, gaps: Floats, tolerances: Floats) -> Floats:
    """Histories × lists of chances, with each value's total variation from the rest within its tolerance.

    No attacker's AUC can exceed 0.5 by more than that distance. The linear programme's variables are the
    chances, each value's surplus on each list, and a dear excess over each tolerance, so that it is feasible.
    """
    (rows, lists), (values, count) = np.nonzero(allowed), (len(gaps), allowed.shape[1])
    cells, others = np.arange(len(rows)), values * count + values
    surplus = sparse.vstack(
        [sparse.csr_array((gap[rows], (lists, cells)), (count, len(cells))) for gap in gaps]
    )
    totals = sparse.kron(sparse.eye_array(values), np.ones((1, count)))
    served, which = np.unique(rows, return_inverse=True)
    found = linprog(
        np.r_[-worth[rows, lists], np.zeros(values * count), np.full(values, _PENALTY)],
        sparse.block_array(
            [[surplus, -sparse.eye_array(values * count), None], [None, totals, -sparse.eye_array(values)]]
        ),
        np.r_[np.zeros(values * count), tolerances],
        sparse.csr_array((np.ones(len(cells)), (which, cells)), (len(served), len(cells) + others)),
        np.ones(len(served)),
        method="highs-ipm",
    )
    chances = np.zeros(allowed.shape)
    chances[rows, lists] = found.x[: len(cells)].round(6).clip(0)
    return chances
