"""The top items of many requests, each with its own attributes hidden."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import polars as pl
import torch
from scipy import sparse

from recaudit.fair.config import MOST_CANDIDATES, Mode
from recaudit.fair.model.forward import Treatment, batch_size, best, forward
from recaudit.fair.model.histories import MISSING, Requests
from recaudit.fair.model.network import Offer
from recaudit.fair.model.trained import Model
from recaudit.fair.protection import Protection, Subset
from recaudit.fair.strict.menu import Menu, draw_lots, had, membership
from recaudit.progress import Progress, silent
from recaudit.stats.arrays import Floats, Ints, ranges


@dataclass(frozen=True)
class Audience:
    """A request for each of `user_ids`. `offered`, users × items, limits each one's list, and `barred` is
    kept out of it."""

    model: Model
    user_ids: pl.Series
    requests: Requests
    offered: sparse.csr_array | None = None
    barred: sparse.csr_array | None = None

    def __len__(self) -> int:
        return len(self.requests)

    @cached_property
    def _lots(self) -> Floats:
        return draw_lots(self.user_ids, self.model.signature)

    def from_menu(self, menu: Menu, rows: Ints) -> Ints:
        requests, holds = self.requests[rows], membership(menu.lists, self.model.network.items)
        allowed = np.ones((len(rows), len(menu.lists)), bool)
        if not self.model.repeats:
            allowed &= had(requests) @ holds == 0
        if self.barred is not None:
            allowed &= self.barred[rows] @ holds == 0
        if self.offered is not None:
            allowed &= self.offered[rows] @ holds == menu.lists.shape[1]
        return menu.choose(requests, self._lots[rows], allowed)

    def top(
        self,
        protection: Protection,
        subsets: Ints,
        mode: Mode,
        k: int,
        menus: Mapping[Subset, Menu],
        progress: Progress = silent,
    ) -> Ints:
        """Users × `k` item codes. A subset's menu serves first, and the network whomever that leaves."""
        network = self.model.network
        top = np.full((len(self), k), MISSING)
        for subset, menu in menus.items():
            rows = np.flatnonzero(subsets == subset)
            top[rows] = self.from_menu(menu, rows)[:, :k]
        left = np.flatnonzero(top[:, 0] == MISSING)
        treated, done = lru_cache(1)(lambda *hidden: protection.treatment(np.array(hidden), mode)), 0
        # Users who hide nothing get batches of their own, and so exactly the unprotected scores.
        order = left[np.argsort(subsets[left], kind="stable")]
        for group in np.split(order, [np.count_nonzero(subsets == 0)]):
            for start in range(0, len(group), batch_size(network)):
                rows = group[start : start + batch_size(network)]
                treatment = treated(*subsets[rows].tolist()) if subsets[rows[0]] else Treatment()
                scores = forward(self.model, self.requests[rows], treatment, self._offer(rows)).scores
                if self.offered is not None:
                    scores.masked_fill_(network.tensor(~self.offered[rows].toarray()), -torch.inf)
                if self.barred is not None:
                    scores.masked_fill_(network.tensor(self.barred[rows].toarray()), -torch.inf)
                top[rows] = best(scores, k).cpu().numpy()
                progress("Recommending", done := done + len(rows), len(left))
        return top

    def _offer(self, rows: Ints) -> Offer | None:
        """The candidates for the prompt, if the model reads them. A longer row only limits the answer."""
        if self.offered is None or not self.model.network.candidates:
            return None
        offered = self.offered[rows]
        counts = np.diff(offered.indptr)
        counts[counts > MOST_CANDIDATES] = 0
        items = np.full((len(rows), max(counts.max(), 1)), MISSING)
        items[np.arange(items.shape[1]) < counts[:, None]] = offered.indices[
            ranges(offered.indptr[:-1], counts)
        ]
        return Offer.of(items)
