"""Leakage and accuracy before and after protection, on each user's last item."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import torch

from recaudit.errors import InputError
from recaudit.fair.evaluate import references
from recaudit.fair.evaluate.evaluator import Evaluator, Outcome, figures_of
from recaudit.fair.evaluate.saved import Saved
from recaudit.fair.model.attributes import Attribute, read_attributes
from recaudit.fair.model.forward import Treatment
from recaudit.fair.model.trained import Model
from recaudit.fair.paper import probes
from recaudit.fair.paper.prompts import as_prefix
from recaudit.fair.protection import Protection, Verdict, load_protection
from recaudit.fair.results import ACCURACY, CURVE, DECODER, LEAKAGE, LISTS, SURFACES, USER_TOKENS, Assessment
from recaudit.fair.serve.guard import Guard
from recaudit.progress import Progress
from recaudit.stats.attacks import FEWEST_USERS
from recaudit.stats.auc import worst_class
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
    treatment: Callable[[], Treatment]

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


_UNPROTECTED = _System("unprotected", (), Treatment)


def accuracy(model: Model) -> pl.DataFrame:
    outcome = Evaluator(model, "test").unprotected
    return pl.DataFrame(list(_accuracy(_UNPROTECTED, outcome, outcome, model.seed)), ACCURACY)


def probe(model: Model, names: Sequence[str] | None, progress: Progress) -> pl.DataFrame:
    attributes, evaluator = read_attributes(model, names), Evaluator(model, "test")
    with Saved(model) as saved:
        rows = _all_probes(evaluator, attributes, saved, progress)
    rows += _attacks(evaluator, _UNPROTECTED, evaluator.unprotected, attributes, False, progress)
    return pl.DataFrame(rows, LEAKAGE)


def assess(model: Model, brief: bool, k: int, progress: Progress) -> Assessment:
    if k < 1:
        raise InputError(f"k is {k}: ask for at least 1 item")
    attributes, protection = read_attributes(model), load_protection(model)
    evaluator, guard = Evaluator(model, "test", min(k, model.network.items)), Guard(protection)
    accuracy: list[dict[str, Any]] = []
    curve = [row for part in protection.attributes.values() for row in part.curve]
    with Saved(model) as saved:
        leakage = [] if brief else _all_probes(evaluator, attributes, saved, progress)
        for system in _systems(protection):
            measure = partial(_measured, evaluator, guard, system, attributes, brief, progress)
            hits, attacks = saved.get([system.columns["system"], brief, k], measure)
            accuracy, leakage = accuracy + hits, leakage + attacks
        validation = Evaluator(model, "valid")
        for attribute in () if brief else read_attributes(model, protection.names("strict")):
            for done, share in enumerate((0.5, 1.0), 1):
                erased = references.leace(model, [attribute], share)
                curve += validation.curve_point(attribute, "leace", share, erased, _AIMED_AT["leace"])
                progress("LEACE on validation", done, 2, attribute.name)
    return Assessment(
        model.data,
        model.network.task,
        len(model.user_ids),
        max(len(attribute.test) for attribute in attributes),
        pl.DataFrame(accuracy, ACCURACY),
        pl.DataFrame(leakage, LEAKAGE),
        pl.DataFrame(curve, CURVE),
        evaluator.k,
    )


def _measured(
    evaluator: Evaluator,
    guard: Guard,
    system: _System,
    attributes: list[Attribute],
    brief: bool,
    progress: Progress,
) -> list[list[dict[str, Any]]]:
    """One system's rows of accuracy, and of leakage. Strict lists are those that would be served."""
    verdict, lists = Verdict(0, "test", evaluator.k), None
    if system.method == "strict":
        verdict = guard.verdict(guard.protection.subset(system.hidden), "test", evaluator.k)
    if verdict.menu:
        audience = guard.vetter.audience("test")
        lists = audience.from_menu(verdict.menu, np.arange(len(audience)))[:, : evaluator.k]
    outcome = (
        evaluator.unprotected if system is _UNPROTECTED else evaluator.outcome(system.treatment(), lists)
    )
    attacks = _attacks(evaluator, system, outcome, attributes, brief, progress)
    return [
        list(_accuracy(system, outcome, evaluator.unprotected, evaluator.model.seed)),
        [row | {"refused": bool(verdict.fault)} for row in attacks],
    ]


def _systems(protection: Protection) -> Iterator[_System]:
    """Each attribute alone and all at once, under every method."""
    model = protection.model
    yield _UNPROTECTED
    yield _System("popularity", (), partial(references.popularity, model))
    for name, part in protection.attributes.items():
        yield _System("lambda0", (name,), partial(Treatment, as_prefix(part.unopposed_prompt[None])))
    for hidden in _alone_and_together(protection.names("paper")):
        yield _System("leace", hidden, partial(references.leace, model, read_attributes(model, hidden)))
    for mode in ("paper", "strict"):
        for hidden in _alone_and_together(protection.names(mode)):
            yield _System(
                mode, hidden, partial(protection.treatment, np.array([protection.subset(hidden)]), mode)
            )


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
        figures = figures_of(found) | {name: getattr(found, name) for name in ("attacker", "users", "note")}
        progress(f"Attacking {system.columns['system']}", done, len(cells), f"{attribute.name}, {surface}")
        yield system.row(attribute, surface) | figures


def _all_probes(
    evaluator: Evaluator, attributes: list[Attribute], saved: Saved, progress: Progress
) -> list[dict[str, Any]]:
    rows = []
    for done, attribute in enumerate(attributes):
        progress("Probing", done, len(attributes), attribute.name)
        rows += saved.get(["probes", attribute.name], partial(_probes, evaluator, attribute))
    progress("Probing", len(attributes), len(attributes))
    return rows


def _probes(evaluator: Evaluator, attribute: Attribute) -> list[dict[str, Any]]:
    model, user_states = evaluator.model, evaluator.unprotected.surfaces[USER_TOKENS]
    with torch.random.fork_rng():
        torch.manual_seed(model.seed)
        found = {
            "manual prompt": probes.manual(model, attribute, with_history=False),
            "manual prompt with history": probes.manual(model, attribute, with_history=True),
            "soft prompt": probes.soft(model, attribute),
            "user token classifier": probes.deep_classifier(model, attribute, user_states),
        }
    labels = attribute.labels[attribute.test]
    common = np.flatnonzero(np.bincount(labels) >= FEWEST_USERS)
    kept, rows = np.isin(labels, common), []
    for name, scores in found.items():
        row = _UNPROTECTED.row(attribute, name) | {"users": int(kept.sum())}
        if len(common) < 2:
            row["note"] = f"too few users: two values need {FEWEST_USERS} test users each"
        else:
            worst = worst_class([scores[kept][:, common]], np.searchsorted(common, labels[kept]))
            row |= {"auc": worst.auc, "low": worst.low, "high": worst.high, "macro_auc": worst.macro}
            row["worst_value"] = attribute.values[common[worst.label]]
        rows.append(row)
    return rows
