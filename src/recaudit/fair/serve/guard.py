"""Strict lists are served only if they have been attacked, as they are served, and did not give way."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from recaudit.data import codes
from recaudit.errors import InputError
from recaudit.fair.config import Cut
from recaudit.fair.model.histories import MISSING
from recaudit.fair.protection import Protection, Subset, Verdict
from recaudit.fair.serve.ranking import Audience
from recaudit.fair.strict.train_menu import histories_recur
from recaudit.fair.vetting import Vetter, longest, serving
from recaudit.numerals import counted
from recaudit.stats.arrays import Ints

_ENOUGH_USERS = 500
"""To attack an audience's own lists. A small model needs half of its users."""
_ENOUGH_ALIKE = 20
"""Users with the same candidates, to take those for everyone's, and not for a choice made for one user."""


class Guard:
    """A length that `protect` did not vet is vetted when it is first asked for."""

    def __init__(self, protection: Protection) -> None:
        self.protection, self.model, self.vetter = protection, protection.model, Vetter(protection)
        self._shared: dict[tuple[Subset, Cut, int, bytes], Verdict] = {}

    def verdict(self, subset: Subset, cut: Cut, k: int) -> Verdict:
        """On lists of `k` from the whole catalogue, for the model's own users."""
        known = self.protection.verdicts_on(subset, cut)
        if not serving(known, k) and not any(one.k <= k for one in known if one.fault):
            self.protection.verdicts += self.vetter.of_filter(subset, cut, k)
            known = self.protection.verdicts_on(subset, cut)
        return serving(known, k) or max(
            (one for one in known if one.fault and one.k <= k), key=lambda one: one.k
        )

    def clear(self, subset: Subset, audience: Audience, cut: Cut, k: int, is_stored: bool) -> Verdict:
        """How to serve `audience`, or a refusal. `is_stored` if its histories are the model's at `cut`."""
        users = np.arange(len(audience))
        if not is_stored:
            users = codes(audience.user_ids, self.model.user_ids).astype(np.int64)
            cut, is_stored = self._nearest_cut(audience, users, cut)
        if audience.offered is not None:
            planned = serving(self.protection.verdicts_on(subset, cut), k)
            verdict = Verdict(subset, cut, k, menu=planned.menu if planned else None)
            return self._among_candidates(verdict, audience, audience.offered, users)
        verdict = self.verdict(subset, cut, k)
        if verdict.fault:
            raise self._refusal(verdict, k, "", self._other_lengths(verdict, k))
        # A menu is balanced for one mix of histories, and more exactly so than a filter.
        if verdict.menu and not is_stored and self._can_attack(users):
            verdict = self.vetter.again(replace(verdict, k=k), audience, users)
            if verdict.fault:
                raise self._refusal(verdict, k, " for these histories", "train and protect a model on them")
        return verdict

    def _nearest_cut(self, audience: Audience, users: Ints, given: Cut) -> tuple[Cut, bool]:
        """The cut at which most of these users' histories are as long as here, and whether all are."""
        known = users != MISSING
        cuts: tuple[Cut, ...] = (given, "all", "test")
        alike = [
            self.model.histories.before(cut).lengths[users[known]] == audience.requests.sizes[known]
            for cut in cuts
        ]
        nearest = int(np.argmax([each.sum() for each in alike]))
        if 2 * alike[nearest].sum() <= len(users) or len(users) < _ENOUGH_ALIKE:
            return given, False
        return cuts[nearest], bool(alike[nearest].sum() == len(self.model.user_ids) == len(users))

    def _among_candidates(
        self, verdict: Verdict, audience: Audience, offered: sparse.csr_array, users: Ints
    ) -> Verdict:
        """Candidates that were chosen for a user can reveal what no ranking of them can hide."""
        has_some, items = np.diff(offered.indptr) > 0, np.unique(offered.indices)
        if has_some.sum() >= _ENOUGH_ALIKE and offered.nnz == has_some.sum() * len(items):
            key, everyone = (
                (verdict.subset, verdict.cut, verdict.k, items.tobytes()),
                len(self.model.user_ids),
            )
            if key not in self._shared:
                alike = self.vetter.audience(verdict.cut, offered[np.full(everyone, has_some.argmax())])
                self._shared[key] = self.vetter.again(verdict, alike, np.arange(everyone))
            verdict = self._shared[key]
        elif self._can_attack(users[has_some]):
            verdict = self.vetter.again(verdict, audience, users)
        else:
            many = f"at least {counted(self._enough, 'user')} of its training data in one call"
            original = "" if self.vetter.has_attributes else "use the model that has users' attributes, and "
            raise self._refusal(
                replace(verdict, fault="can't be checked"),
                verdict.k,
                " among these candidates",
                f"give the same candidates to all of {_ENOUGH_ALIKE} users or more, or else {original}give "
                f"candidates for {many}",
            )
        if verdict.fault:
            fix = "offer more candidates, choose them without regard to the user, or ask for shorter lists"
            raise self._refusal(verdict, verdict.k, " among these candidates", fix)
        return verdict

    @property
    def _enough(self) -> int:
        return min(_ENOUGH_USERS, len(self.model.user_ids) // 2)

    def _can_attack(self, users: Ints) -> bool:
        return self.vetter.has_attributes and int((users != MISSING).sum()) >= self._enough

    def _other_lengths(self, verdict: Verdict, k: int) -> str:
        known = self.protection.verdicts_on(verdict.subset, verdict.cut)
        names = ",".join(self.protection.hidden_in(verdict.subset))
        folder = "ORIGINAL" if self.model.is_export else self.model.folder
        command = f"recaudit fair protect {folder} --attributes {names}"
        if not any(one.is_prepared and one.k <= k and one.fault for one in known):
            fix = f"run {command} -k {k}, which tries to hide it at that length"
        elif longest(known):
            return f"ask for -k {longest(known)} or less"
        elif histories_recur(self.model, verdict.cut):
            return "hide fewer attributes at once"
        else:
            return f"hide fewer attributes at once, or run {command} with a higher --lambda or more --steps"
        return f"ask for -k {longest(known)} or less, or {fix}" if longest(known) else fix

    def _refusal(self, verdict: Verdict, k: int, where: str, fix: str) -> InputError:
        names = ", ".join(self.protection.hidden_in(verdict.subset))
        lists = f"lists of {counted(verdict.k, 'item')}{where}"
        return InputError(
            f"{self.model.folder} can't hide {names} at k = {k}: {lists} {verdict.fault}; {fix}"
        )
