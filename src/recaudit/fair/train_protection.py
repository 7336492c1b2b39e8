"""Protecting a model: prompts for each attribute, their mixture and strict mode's filters."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import torch

from recaudit.errors import InputError
from recaudit.fair.config import Cut, Mode, ProtectConfig
from recaudit.fair.evaluate.evaluator import CurvePoint, Evaluator
from recaudit.fair.model import files
from recaudit.fair.model.attributes import Attribute, read_attributes
from recaudit.fair.model.forward import Treatment
from recaudit.fair.model.loss import Tick
from recaudit.fair.model.trained import Model
from recaudit.fair.paper.prompts import as_prefix
from recaudit.fair.paper.train import train_mixture, train_prompt
from recaudit.fair.protection import ProtectedAttribute, Protection, load_protection
from recaudit.fair.results import CURVE, DECODER, LISTS, USER_TOKENS
from recaudit.fair.strict.attribute_estimator import fit_estimator
from recaudit.fair.strict.train import FilterTrainer, updates
from recaudit.fair.strict.train_menu import histories_recur
from recaudit.fair.vetting import MOST_LEAKAGE, Vetter, serving
from recaudit.progress import Progress

MOST_ATTRIBUTES = 5
"""Strict mode trains a filter for each subset: 31 for five attributes."""

_FILTER_STEPS = 8
_SERVED_CUTS: tuple[Cut, ...] = ("test", "all")
_LEAST_KEPT: dict[Mode, float] = {"paper": 0.985, "strict": 0.975}
"""The share of validation hits to keep: the aim, and a margin for sampling error."""
_LIMITS: dict[Mode, dict[str, float]] = {"paper": {USER_TOKENS: 0.53}, "strict": {DECODER: 0.54, LISTS: 0.54}}
_CLEAR_LEAKAGE = 0.57
"""A mean AUC over the values that is leakage, not noise."""


def choose_strength(points: Sequence[CurvePoint], mode: Mode) -> int:
    """The weakest λ that meets the leakage limits, or else the one nearest to them.

    A λ that costs more accuracy than allowed is taken only if all cheaper ones leave clear leakage in what
    the mode is for: the user tokens in paper mode, and the lists in strict mode.
    """
    main = USER_TOKENS if mode == "paper" else LISTS
    # With too few users to measure it, leakage is taken to be there.
    aucs = [{row["surface"]: row["macro_auc"] or 1 for row in point} for point in points]
    shown = [max(row["low"] or 1 for row in point if row["surface"] == main) for point in points]
    excess = [max(0, *(auc[surface] - limit for surface, limit in _LIMITS[mode].items())) for auc in aucs]
    fair = [
        index
        for index, auc in enumerate(aucs)
        if auc[main] <= _CLEAR_LEAKAGE and shown[index] <= MOST_LEAKAGE
    ]
    if not fair:
        return len(points) - 1
    cheap = [index for index in fair if (points[index][0]["relative"] or 0) >= _LEAST_KEPT[mode]]
    return min(cheap, key=excess.__getitem__, default=fair[0])


def protect(model: Model, names: Sequence[str], config: ProtectConfig, progress: Progress) -> pl.DataFrame:
    """Add `names` to the model's protection. What was already done with these settings is kept.

    Each finished stage goes to a checkpoint, so the protection that is served changes only at the end.
    """
    if not names:
        raise InputError("no attribute to protect: name some, as in --attributes gender,age")
    wanted = read_attributes(model, names)
    with files.sole_writer(model.folder), torch.random.fork_rng():
        order = {"names": list(names), **config.model_dump(mode="json")}
        protection, unfinished = load_protection(model), load_protection(model, files.UNFINISHED)
        if (count := len({*protection.attributes, *names})) > MOST_ATTRIBUTES:
            raise InputError(
                f"a model protects at most {MOST_ATTRIBUTES} attributes, not {count}: name fewer"
            )
        strict = {*protection.names("strict"), *(names if config.mode == "strict" else ())}
        protection = unfinished if unfinished.order == order else replace(protection, order=order)
        for _ in _Stages(protection, Evaluator(model, "valid"), progress).run(wanted, strict, config):
            protection.save(files.UNFINISHED)
        replace(protection, order=None).save()
        (model.folder / files.UNFINISHED).unlink(missing_ok=True)
    return pl.DataFrame([row for a in wanted for row in protection.attributes[a.name].curve], CURVE)


@dataclass(frozen=True)
class _Stages:
    protection: Protection
    validation: Evaluator
    progress: Progress

    def run(self, wanted: Sequence[Attribute], strict: set[str], config: ProtectConfig) -> Iterator[None]:
        """Do the stages that are not done yet, and yield after each."""
        protection = self.protection
        if config.mode == "strict" and config.k > protection.length:
            protection.length = config.k
            protection.keep_filters(())
        network = protection.model.network
        if not protection.filters and not network.is_pretrained:
            # The encoder's prompts hide the user token. The compact decoder's add no accuracy, and cost time.
            protection.strict_layers = network.t5.config.num_layers
        for attribute in wanted:
            known = protection.attributes.get(attribute.name)
            if known is None or known.settings != _settings(config):
                self.train_prompts(attribute, config)
                yield
        everything = read_attributes(protection.model, list(protection.attributes))
        if protection.mixture is None:
            self.mix_prompts(everything, config.steps)
            yield
        for attribute in everything:
            if attribute.name in strict and protection.subset([attribute.name]) not in protection.filters:
                self.train_filter(attribute, config)
                yield
        for size in range(2, len(strict) + 1):
            for together in itertools.combinations(protection.names("strict"), size):
                if protection.subset(together) not in protection.filters:
                    self.train_joint_filter(together, config.steps)
                    yield
        yield from self.vet(config.k)

    def vet(self, k: int) -> Iterator[None]:
        protection, vetter = self.protection, Vetter(self.protection)
        lengths = sorted({min(each, protection.model.network.items) for each in (k, protection.length)})
        cases = list(itertools.product(protection.filters, _SERVED_CUTS, reversed(lengths)))
        for done, (subset, cut, length) in enumerate(cases, 1):
            known = protection.verdicts_on(subset, cut)
            enough = serving(known, length)
            # A longer menu's first items hide as well, but a menu of this length is more accurate.
            if all(one.k != length for one in known) and (enough is None or enough.menu):
                found = vetter.prepare(subset, cut, length)
                protection.verdicts += [replace(one, is_prepared=True) for one in found]
                self.progress(
                    "Attacking the lists", done, len(cases), ", ".join(protection.hidden_in(subset))
                )
                yield

    def _begin(self, task: str, total: int) -> Tick:
        """Seed a stage by its name, so that its result doesn't depend on the stages before it."""
        name = task.replace("Filter for", "Screen for")  # as in the protection's file
        torch.manual_seed(zlib.crc32(name.encode(), self.protection.model.seed))
        done = itertools.count(1)
        return lambda: self.progress(task, next(done), total)

    def _point(self, attribute: Attribute, mode: Mode, strength: float, treatment: Treatment) -> CurvePoint:
        return self.validation.curve_point(attribute, mode, strength, treatment, _LIMITS[mode])

    def train_prompts(self, attribute: Attribute, config: ProtectConfig) -> None:
        protection, strengths = self.protection, [0.0, *config.lambdas]
        tick = self._begin(f"Prompts for {attribute.name}", len(strengths) * config.steps)
        prompts: list[torch.Tensor] = []
        for strength in strengths:
            start = prompts[-1] if len(prompts) > 1 else None
            prompts.append(train_prompt(protection.model, attribute, strength, config.steps, start, tick))
        points = [
            self._point(attribute, "paper", strength, Treatment(as_prefix(prompt[None])))
            for strength, prompt in zip(strengths, prompts, strict=True)
        ]
        index = 1 + choose_strength(points[1:], "paper")
        curve = _curve(points, index)
        part = ProtectedAttribute(_settings(config), prompts[index], prompts[0], strengths[index], curve)
        protection.attributes[attribute.name], protection.mixture = part, None
        # A filter is fitted to the states that its prompts give, and a new mixture changes all joint prompts.
        own = protection.subset([attribute.name])
        protection.keep_filters([s for s in protection.filters if s.bit_count() == 1 and s != own])

    def mix_prompts(self, attributes: list[Attribute], steps: int) -> None:
        tick = self._begin("Prompt Mixture", steps)
        self.protection.mixture = mixture = self.protection.new_mixture()
        if len(attributes) > 1:
            strengths = [part.prompt_strength for part in self.protection.attributes.values()]
            train_mixture(self.protection.model, mixture, attributes, strengths, steps, tick)

    def train_filter(self, attribute: Attribute, config: ProtectConfig) -> None:
        model, part = self.protection.model, self.protection.attributes[attribute.name]
        steps = _FILTER_STEPS * config.steps
        # Where menus serve the lists, a filter costs no hits, so there is no λ to choose.
        has_menus = all(histories_recur(model, cut) for cut in _SERVED_CUTS)
        lambdas = config.lambdas[-1:] if has_menus else config.lambdas
        tick = self._begin(f"Filter for {attribute.name}", len(lambdas) * updates(model, steps))
        part.estimator = fit_estimator(model, attribute)
        prefix = as_prefix(part.prompt[None]).first(self.protection.strict_layers)
        trainer = FilterTrainer(model, prefix, [part.estimator], self.protection.length)
        filters = [trainer.train([strength], steps, tick) for strength in lambdas]
        heads = (each.head(model.network, [part.estimator]) for each in filters)
        points = [
            self._point(attribute, "strict", strength, Treatment(prefix, head))
            for strength, head in zip(lambdas, heads, strict=True)
        ]
        index = choose_strength(points, "strict")
        part.filter_strength = lambdas[index]
        if has_menus:  # the filter's own lists and hits are not those that are served
            points = [
                [row | {"hit_rate": None, "relative": None} for row in points[0] if row["surface"] == DECODER]
            ]
        part.curve = [row for row in part.curve if row["method"] == "paper"] + _curve(points, index)
        self.protection.filters[self.protection.subset([attribute.name])] = filters[index]

    def train_joint_filter(self, names: Sequence[str], steps: int) -> None:
        protection, subset = self.protection, self.protection.subset(names)
        steps *= _FILTER_STEPS * 3 // 2
        tick = self._begin(f"Filter for {', '.join(names)}", updates(protection.model, steps))
        prefix = protection.treatment(np.array([subset]), "strict").prefix
        strengths = [part.filter_strength or 0 for part in protection.members(subset)]
        trainer = FilterTrainer(protection.model, prefix, protection.estimators(subset), protection.length)
        protection.filters[subset] = trainer.train(strengths, steps, tick)


def _settings(config: ProtectConfig) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude={"mode", "k"})


def _curve(points: Sequence[CurvePoint], chosen: int) -> list[dict[str, Any]]:
    return [row | {"chosen": index == chosen} for index, point in enumerate(points) for row in point]
