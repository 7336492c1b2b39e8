"""Attacking strict mode's lists as they would be served, so that those which leak are never served."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from recaudit.fair.config import Cut
from recaudit.fair.evaluate.evaluator import attack_on, list_surface
from recaudit.fair.model import files
from recaudit.fair.model.attributes import Attribute, read_attributes
from recaudit.fair.model.histories import MISSING, divided
from recaudit.fair.protection import Protection, Subset, Verdict
from recaudit.fair.serve.ranking import Audience
from recaudit.fair.strict.attribute_estimator import ItemBags
from recaudit.fair.strict.menu import Menu
from recaudit.fair.strict.train_menu import MenuPlanner, histories_recur
from recaudit.numerals import DECIMAL, WHOLE_PERCENT
from recaudit.stats.arrays import Ints
from recaudit.stats.attacks import CHANCE

MOST_LEAKAGE = 0.53
"""Lists are refused if the AUC of a hidden attribute's worst value is shown to be above this."""
_LEAST_KEPT = 0.5
"""Of the expected hits. A menu can hide anything, by giving everyone the same useless list."""
_WIDE = 0.6
_SHORTER = (3, 1)


class Vetter:
    """Judges lists on the model's own users. The test users only ever decide between serving and refusing."""

    def __init__(self, protection: Protection) -> None:
        self.protection, self.model = protection, protection.model
        self._planners: dict[Cut, MenuPlanner] = {}

    @cached_property
    def has_attributes(self) -> bool:
        return not self.model.is_export and (self.model.folder / files.ATTRIBUTES).exists()

    def attributes(self, subset: Subset) -> list[Attribute]:
        """Without users' real values, values are drawn by the chances that the estimators give them."""
        names = self.protection.hidden_in(subset)
        return read_attributes(self.model, names) if self.has_attributes else list(map(self._drawn, names))

    def audience(self, cut: Cut, offered: sparse.csr_array | None = None) -> Audience:
        return Audience(self.model, self.model.user_ids, self.model.histories.before(cut).at_end(), offered)

    def prepare(self, subset: Subset, cut: Cut, k: int) -> list[Verdict]:
        """Verdicts on lists of `k` and shorter: on menus where histories recur, or else on the filter."""
        if not histories_recur(self.model, cut):
            return self.of_filter(subset, cut, k)
        known = {verdict.k for verdict in self.protection.verdicts_on(subset, cut)}
        return [self._of_menu(subset, cut, length) for length in _lengths(k) if length not in known]

    def of_filter(self, subset: Subset, cut: Cut, k: int) -> list[Verdict]:
        """From `k` down to the first length that hides. A list's start reveals no more than all of it."""
        top, verdicts = self._top(self.audience(cut), subset, k, None), []
        known = longest(self.protection.verdicts_on(subset, cut))
        for length in (length for length in _lengths(k) if length > known):
            verdicts.append(self.judge(Verdict(subset, cut, length), top[:, :length]))
            if not verdicts[-1].fault:
                break
        return verdicts

    def again(self, verdict: Verdict, audience: Audience, users: Ints) -> Verdict:
        """`verdict` for another audience. `users` has each one's place among the model's, or `MISSING`."""
        top = np.full((len(self.model.user_ids), verdict.k), MISSING)
        top[users[users != MISSING]] = self._top(audience, verdict.subset, verdict.k, verdict.menu)[
            users != MISSING
        ]
        return self.judge(replace(verdict, fault=None, note=None), top)

    def judge(self, verdict: Verdict, top: Ints) -> Verdict:
        """`verdict`, with what an attack finds in `top`, which has a row for each of the model's users."""
        surface, served = list_surface(self.model.network, top), top[:, 0] != MISSING
        notes = []
        for attribute in self.attributes(verdict.subset):
            fit, test = (users[served[users]] for users in (attribute.fit, attribute.test))
            found = attack_on(surface, replace(attribute, fit=fit, test=test), self.model.seed)
            auc = DECIMAL.with_interval(found.auc, found.low, found.high)
            if found.low is None or found.high is None:
                notes.append(
                    f"too few users have a value of {attribute.name} to check that these lists hide it."
                )
            elif found.low > MOST_LEAKAGE:
                value = f" ({found.value!r} from the rest)" if self.has_attributes else ""
                return replace(verdict, fault=f"would reveal {attribute.name}{value} with an AUC of {auc}")
            elif found.low > CHANCE:
                notes.append(f"such lists still reveal a little of {attribute.name}: AUC {auc}.")
            elif found.high > _WIDE:
                notes.append(f"a value of {attribute.name} has too few users to rule out a leak: AUC {auc}.")
        return replace(verdict, note=" ".join(notes) or None)

    def _of_menu(self, subset: Subset, cut: Cut, k: int) -> Verdict:
        if cut not in self._planners:
            self._planners[cut] = MenuPlanner(self.model, cut)
        menu, kept = self._planners[cut].plan(self.attributes(subset), k) or (None, 0.0)
        if kept < _LEAST_KEPT:
            fault = f"could hide it only by keeping {WHOLE_PERCENT(kept)} of the expected hits"
            return Verdict(subset, cut, k, fault)
        verdict = self.judge(Verdict(subset, cut, k), self._top(self.audience(cut), subset, k, menu))
        return verdict if verdict.fault else replace(verdict, menu=menu)

    def _top(self, audience: Audience, subset: Subset, k: int, menu: Menu | None) -> Ints:
        menus = {} if menu is None else {subset: menu}
        return audience.top(self.protection, np.full(len(audience), subset), "strict", k, menus)

    def _drawn(self, name: str) -> Attribute:
        model, (estimator,) = self.model, self.protection.estimators(self.protection.subset([name]))
        bags = ItemBags.of(model.network, model.histories.before("valid").at_end())
        chances = estimator.probabilities(bags).cpu().numpy()
        labels = (chances / np.random.default_rng(model.seed).exponential(size=chances.shape)).argmax(1)
        return Attribute(
            name, list(map(str, range(chances.shape[1]))), labels, *divided(len(labels), model.seed)
        )


def serving(verdicts: Iterable[Verdict], k: int) -> Verdict | None:
    """Of one subset's verdicts, the shortest that hides and is at least `k` long."""
    return min((one for one in verdicts if one.k >= k and not one.fault), key=lambda one: one.k, default=None)


def longest(verdicts: Sequence[Verdict]) -> int:
    """The longest list that is known to hide, or 0."""
    return max((one.k for one in verdicts if not one.fault), default=0)


def _lengths(k: int) -> list[int]:
    return [k, *(length for length in _SHORTER if length < k)]
