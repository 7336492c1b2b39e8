"""Leakage and accuracy before and after protection, on each user's last item."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch

from recaudit.fair.evaluate import references
from recaudit.fair.evaluate.evaluator import Evaluator, Outcome
from recaudit.fair.model.attributes import Attribute, read_attributes
from recaudit.fair.model.forward import Treatment
from recaudit.fair.model.trained import Model
from recaudit.fair.paper import probes
from recaudit.fair.paper.prompts import as_prefix
from recaudit.fair.protection import Protection, load_protection
from recaudit.fair.results import ACCURACY, CURVE, DECODER, LEAKAGE, LISTS, SURFACES, USER_TOKENS, Assessment
from recaudit.progress import Progress
from recaudit.stats.attacks import FEWEST_USERS
from recaudit.stats.auc import auc_interval
from recaudit.stats.intervals import mean_interval

# The surfaces that each method is meant to protect, and those that it can affect where that is not all.
_AIMED_AT = {
    "unprotected": (USER_TOKENS, DECODER, LISTS),
    "popularity": (),
    "lambda0": (),
    "leace": (DECODER, LISTS),
    "paper": (USER_TOKENS,),
    "strict": (DECODER, LISTS),
}
_AFFECTED = {"popularity": (LISTS,), "lambda0": (USER_TOKENS, LISTS), "leace": (DECODER, LISTS)}


@dataclass(frozen=True)
class _System:
    method: str
    hidden: tuple[str, ...]
    treatment: Treatment

    @property
    def columns(self) -> dict[str, str]:
        hidden = ",".join(self.hidden)
        return {"system": f"{self.method}:{hidden}".rstrip(":"), "method": self.method, "hidden": hidden}

    def surfaces(self, attribute: str, brief: bool) -> Sequence[str]:
        """Where `attribute` is attacked: for one that is not hidden, in what the method aims at."""
        if self.hidden and attribute not in self.hidden:
            return _AIMED_AT[self.method] if self.method in ("paper", "strict") and not brief else ()
        return _AIMED_AT[self.method] if brief else _AFFECTED.get(self.method, SURFACES)

    def row(self, attribute: Attribute, surface: str) -> dict[str, Any]:
        hidden = attribute.name in self.hidden
        return self.columns | {"attribute": attribute.name, "is_hidden": hidden, "surface": surface}


_UNPROTECTED = _System("unprotected", (), Treatment())


def accuracy(model: Model) -> pl.DataFrame:
    outcome = Evaluator(model, "test").unprotected
    return pl.DataFrame(list(_accuracy(_UNPROTECTED, outcome, outcome, model.seed)), ACCURACY)


def probe(model: Model, names: Sequence[str] | None, progress: Progress) -> pl.DataFrame:
    attributes, evaluator = read_attributes(model, names), Evaluator(model, "test")
    rows = [*_probes(model, attributes, evaluator.unprotected, progress)]
    rows += _attacks(evaluator, _UNPROTECTED, evaluator.unprotected, attributes, False, progress)
    return pl.DataFrame(rows, LEAKAGE)


def assess(model: Model, brief: bool, progress: Progress) -> Assessment:
    attributes, protection = read_attributes(model), load_protection(model)
    evaluator = Evaluator(model, "test")
    unprotected = evaluator.unprotected
    accuracy: list[dict[str, Any]] = []
    leakage = [] if brief else [*_probes(model, attributes, unprotected, progress)]
    for system in _systems(protection):
        outcome = unprotected if system is _UNPROTECTED else evaluator.outcome(system.treatment)
        accuracy += _accuracy(system, outcome, unprotected, model.seed)
        leakage += _attacks(evaluator, system, outcome, attributes, brief, progress)
    curve = [row for part in protection.attributes.values() for row in part.curve]
    if not brief:
        validation = Evaluator(model, "valid")
        for attribute in read_attributes(model, protection.names("strict")):
            for share in (0.5, 1.0):
                erased = references.leace(model, [attribute], share)
                curve += validation.curve_point(attribute, "leace", share, erased, _AIMED_AT["leace"])
    return Assessment(
        model.data,
        model.network.task,
        len(model.user_ids),
        max(len(attribute.test) for attribute in attributes),
        pl.DataFrame(accuracy, ACCURACY),
        pl.DataFrame(leakage, LEAKAGE),
        pl.DataFrame(curve, CURVE),
    )


def _systems(protection: Protection) -> Iterator[_System]:
    """Each attribute alone and all at once, under every method."""
    model = protection.model
    yield _UNPROTECTED
    yield _System("popularity", (), references.popularity(model))
    for name, part in protection.attributes.items():
        yield _System("lambda0", (name,), Treatment(as_prefix(part.unopposed_prompt[None])))
    for hidden in _alone_and_together(protection.names("paper")):
        yield _System("leace", hidden, references.leace(model, read_attributes(model, hidden)))
    for mode in ("paper", "strict"):
        for hidden in _alone_and_together(protection.names(mode)):
            yield _System(mode, hidden, protection.treatment(np.array([protection.subset(hidden)]), mode))


def _alone_and_together(names: list[str]) -> list[tuple[str, ...]]:
    return [*((name,) for name in names), *([tuple(names)] if len(names) > 1 else [])]


def _accuracy(system: _System, outcome: Outcome, unprotected: Outcome, seed: int) -> Iterator[dict[str, Any]]:
    for metric, hits in outcome.hits.items():
        row: dict[str, Any] = system.columns | {"metric": metric}
        if found := mean_interval(hits, (0, 1), seed):
            row |= zip(("value", "low", "high"), found, strict=True)
            if base := np.nanmean(unprotected.hits[metric]):
                # The delta method: these residuals' mean varies as the ratio of the two means does.
                ratio = found[0] / base
                paired = mean_interval(ratio + (hits - ratio * unprotected.hits[metric]) / base, seed=seed)
                row |= zip(("relative", "relative_low", "relative_high"), paired or (), strict=False)
        yield row


def _attacks(
    evaluator: Evaluator,
    system: _System,
    outcome: Outcome,
    attributes: list[Attribute],
    brief: bool,
    progress: Progress,
) -> Iterator[dict[str, Any]]:
    cells = [
        (attribute, surface) for attribute in attributes for surface in system.surfaces(attribute.name, brief)
    ]
    for done, (attribute, surface) in enumerate(cells, 1):
        found = evaluator.leakage(outcome, attribute, surface)
        figures = {name: getattr(found, name) for name in ("attacker", "auc", "low", "high", "users", "note")}
        progress(f"Attacking {system.columns['system']}", done, len(cells), f"{attribute.name}, {surface}")
        yield system.row(attribute, surface) | figures


def _probes(
    model: Model, attributes: list[Attribute], outcome: Outcome, progress: Progress
) -> Iterator[dict[str, Any]]:
    for done, attribute in enumerate(attributes, 1):
        with torch.random.fork_rng():
            torch.manual_seed(model.seed)
            found = {
                "manual prompt": probes.manual(model, attribute, with_history=False),
                "manual prompt with history": probes.manual(model, attribute, with_history=True),
                "soft prompt": probes.soft(model, attribute),
                "user token classifier": probes.deep_classifier(
                    model, attribute, outcome.surfaces[USER_TOKENS]
                ),
            }
        labels = attribute.labels[attribute.test]
        common = np.flatnonzero(np.bincount(labels) >= FEWEST_USERS)
        kept = np.isin(labels, common)
        for name, scores in found.items():
            row = _UNPROTECTED.row(attribute, name) | {"users": int(kept.sum())}
            if len(common) < 2:
                yield row | {"note": f"too few users: two values need {FEWEST_USERS} test users each"}
            else:
                auc, low, high, _ = auc_interval(
                    scores[kept][:, common], np.searchsorted(common, labels[kept]), 1
                )
                yield row | {"auc": auc, "low": low, "high": high}
        progress("Probing", done, len(attributes), attribute.name)
