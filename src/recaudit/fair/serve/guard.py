"""Strict lists are served only if they have been attacked, as they are served, and did not give way."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import sparse

from recaudit.data import codes
from recaudit.errors import InputError
from recaudit.fair.config import Cut
from recaudit.fair.model.histories import MISSING
from recaudit.fair.protection import Protection, Subset, Verdict
from recaudit.fair.serve.ranking import Audience
from recaudit.fair.strict.menu import history_keys
from recaudit.fair.strict.train_menu import histories_recur
from recaudit.fair.vetting import Vetter, longest, serving
from recaudit.numerals import counted
from recaudit.stats.arrays import Ints

_ENOUGH_USERS = 500
"""To attack an audience's own lists. A small model needs half of its users."""
_ENOUGH_ALIKE = 20
"""Users with the same candidates, to take those for everyone's, and not for a choice made for one user."""
_SAMPLES, _MOST_DRIFT = 200, 0.05
_FEW_ITEMS = 100


class Guard:
    """A length that `protect` did not vet is vetted when it is first asked for."""

    def __init__(self, protection: Protection) -> None:
        self.protection, self.model, self.vetter = protection, protection.model, Vetter(protection)
        self._shared: dict[tuple[Subset, Cut, int, bytes], Verdict] = {}
        self._keys = cache(lambda cut: history_keys(self.model.histories.before(cut).at_end()))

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
        return verdict if is_stored else self._for_other_histories(replace(verdict, k=k), audience, users)

    def _for_other_histories(self, verdict: Verdict, audience: Audience, users: Ints) -> Verdict:
        """Lists hide an attribute in one mix of histories, and a menu is balanced for that mix alone."""
        if self._can_attack(users):
            verdict = self.vetter.again(verdict, audience, users)
        elif verdict.menu and self._is_another_mix(audience, verdict.cut):
            verdict = replace(verdict, fault="would be out of balance, since the model's own are unlike them")
        else:
            verdict = replace(
                verdict, note="these lists were attacked on the model's own histories, not on these."
            )
        if verdict.fault:
            raise self._refusal(
                verdict, verdict.k, " for these histories", "train and protect a model on them"
            )
        return verdict

    def _is_another_mix(self, audience: Audience, cut: Cut) -> bool:
        """Whether its histories are further from the model's own than random samples of those are."""
        stored, given = self._keys(cut), history_keys(audience.requests)
        kinds, which = np.unique(np.r_[stored, given], return_inverse=True)
        usual, counts = (np.bincount(part, minlength=len(kinds)) for part in np.split(which, [len(stored)]))
        samples = np.random.default_rng(0).multinomial(len(given), usual / len(stored), _SAMPLES)
        distances = np.abs(np.vstack([counts, samples]) / len(given) - usual / len(stored)).sum(1) / 2
        return bool(distances[0] > distances[1:].max() + _MOST_DRIFT)

    def _nearest_cut(self, audience: Audience, users: Ints, given: Cut) -> tuple[Cut, bool]:
        """The cut at which most of these users have these histories, and whether all the model's users do."""
        if len(users) < _ENOUGH_ALIKE:
            return given, False
        known, keys = users != MISSING, history_keys(audience.requests)
        cuts: tuple[Cut, ...] = (given, "all", "test")
        alike = [int((self._keys(cut)[users[known]] == keys[known]).sum()) for cut in cuts]
        if 2 * max(alike) <= len(users):
            return given, False
        return cuts[int(np.argmax(alike))], max(alike) == len(self.model.user_ids) == len(users)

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
        known, names = (
            self.protection.verdicts_on(verdict.subset, verdict.cut),
            self.protection.hidden_in(verdict.subset),
        )
        folder = "ORIGINAL" if self.model.is_export else self.model.folder
        command = f"recaudit fair protect {folder} --attributes {','.join(names)}"
        fixes = (
            [f"ask for {most} or fewer (-k {most}, or k = {most} in a study)"]
            if (most := longest(known))
            else []
        )
        fixes += ["hide fewer attributes at once"] * (len(names) > 1)
        if not any(one.is_prepared and one.k <= k and one.fault for one in known):
            fixes.append(f"run {command} -k {k}, which tries to hide it at that length")
        elif not histories_recur(self.model, verdict.cut):
            fixes.append(f"try {command} with a higher --lambda and more --steps")
        if self.model.network.items <= _FEW_ITEMS and not most:
            fixes.append("offer more items: with so few, a list's gaps show what its user holds")
        return ", or ".join(fixes) or "merge the attribute's values into fewer groups"

    def _refusal(self, verdict: Verdict, k: int, where: str, fix: str) -> InputError:
        names = ", ".join(self.protection.hidden_in(verdict.subset))
        lists = f"{'even ' * (verdict.k < k)}lists of {counted(verdict.k, 'item')}{where}"
        return InputError(
            f"{self.model.folder} can't hide {names} at k = {k}: {lists} {verdict.fault}; {fix}"
        )
