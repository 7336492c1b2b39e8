"""Protecting a model: prompts for each attribute, their mixture and strict mode's screens."""

import itertools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import torch

from recaudit.errors import InputError
from recaudit.fair import files
from recaudit.fair.adversarial import Tick, train_mixture, train_prompt
from recaudit.fair.answering import Treatment
from recaudit.fair.attributes import Attribute, read_attributes
from recaudit.fair.config import Mode, ProtectConfig
from recaudit.fair.guesser import fit_guesser
from recaudit.fair.judging import Validation
from recaudit.fair.model import Model
from recaudit.fair.prompts import as_prefix
from recaudit.fair.protection import Protected, Protection, load_protection
from recaudit.fair.results import CURVE, DECODER, LISTS, USER_TOKENS
from recaudit.fair.screening import ScreenTrainer
from recaudit.progress import Progress

Trial = list[dict[str, Any]]
"""One λ on validation: a row of the curve for each surface."""

MOST_ATTRIBUTES = 5
"""Strict mode trains a screen for each subset: 31 for five attributes."""

_SCREEN_STEPS = 8
_KEPT: dict[Mode, float] = {"paper": 0.985, "strict": 0.975}
"""The share of validation hits to keep: the aim, and a margin for sampling error."""
_LIMITS: dict[Mode, dict[str, float]] = {"paper": {USER_TOKENS: 0.53}, "strict": {DECODER: 0.54, LISTS: 0.54}}
_CLEAR = 0.57
"""An AUC that is leakage, not noise."""


def choose(trials: Sequence[Trial], mode: Mode) -> int:
    """The weakest λ that meets the leakage limits, or else the one nearest to them.

    A λ that costs more accuracy than allowed is taken only if all cheaper ones leave clear leakage in what
    the mode is for: the user tokens in paper mode, and the lists in strict mode.
    """
    main = USER_TOKENS if mode == "paper" else LISTS
    # With too few users to measure it, leakage is taken to be there.
    aucs = [{row["surface"]: row["auc"] or 1 for row in trial} for trial in trials]
    excess = [max(0, *(auc[surface] - limit for surface, limit in _LIMITS[mode].items())) for auc in aucs]
    fair = [index for index, auc in enumerate(aucs) if auc[main] <= _CLEAR]
    if not fair:
        return len(trials) - 1
    cheap = [index for index in fair if (trials[index][0]["relative"] or 0) >= _KEPT[mode]]
    return min(cheap, key=excess.__getitem__, default=fair[0])


def protect(model: Model, names: Sequence[str], config: ProtectConfig, progress: Progress) -> pl.DataFrame:
    """Add `names` to the model's protection. What was already done with these settings is kept."""
    if not names:
        raise InputError("no attribute to protect: name some, as in --attributes gender,age")
    wanted = read_attributes(model, names)
    with files.sole_writer(model.folder), torch.random.fork_rng():
        protection = load_protection(model)
        if (count := len({*protection.attributes, *names})) > MOST_ATTRIBUTES:
            raise InputError(
                f"a model protects at most {MOST_ATTRIBUTES} attributes, not {count}: name fewer"
            )
        strict = {*protection.names("strict"), *(names if config.mode == "strict" else ())}
        run = _Run(protection, Validation(model), progress)
        settings = config.model_dump(mode="json", exclude={"mode"})
        for attribute in wanted:
            known = protection.attributes.get(attribute.name)
            if known is None or known.settings != settings:
                run.prompts(attribute, config)
        everything = read_attributes(model, list(protection.attributes))
        if protection.mixture is None:
            run.mixture(everything, config.steps)
        for attribute in everything:
            if attribute.name in strict and protection.attributes[attribute.name].guesser is None:
                run.screen(attribute, config)
        for size in range(2, len(strict) + 1):
            for together in itertools.combinations(protection.names("strict"), size):
                if protection.subset(together) not in protection.screens:
                    run.joint_screen(together, config.steps)
        protection.save()
    return pl.DataFrame([row for a in wanted for row in protection.attributes[a.name].curve], CURVE)


@dataclass(frozen=True)
class _Run:
    protection: Protection
    validation: Validation
    progress: Progress

    def _begin(self, task: str, total: int) -> Tick:
        """Seed a stage by its name, so that its result doesn't depend on the stages before it."""
        torch.manual_seed(zlib.crc32(task.encode(), self.protection.model.seed))
        done = itertools.count(1)
        return lambda: self.progress(task, next(done), total)

    def _trial(self, attribute: Attribute, mode: Mode, strength: float, treatment: Treatment) -> Trial:
        return self.validation.rows(attribute, mode, strength, treatment, _LIMITS[mode])

    def prompts(self, attribute: Attribute, config: ProtectConfig) -> None:
        protection, strengths = self.protection, [0.0, *config.lambdas]
        tick = self._begin(f"Prompts for {attribute.name}", len(strengths) * config.steps)
        prompts: list[torch.Tensor] = []
        for strength in strengths:
            start = prompts[-1] if len(prompts) > 1 else None
            prompts.append(train_prompt(protection.model, attribute, strength, config.steps, start, tick))
        trials = [
            self._trial(attribute, "paper", strength, Treatment(as_prefix(prompt[None])))
            for strength, prompt in zip(strengths, prompts, strict=True)
        ]
        index = 1 + choose(trials[1:], "paper")
        settings = config.model_dump(mode="json", exclude={"mode"})
        part = Protected(settings, prompts[index], prompts[0], strengths[index], _curve(trials, index))
        protection.attributes[attribute.name], protection.mixture = part, None
        # A screen is fitted to the states that its prompts give, and a new mixture changes all joint prompts.
        own = protection.subset([attribute.name])
        protection.screens = {
            s: screen for s, screen in protection.screens.items() if s.bit_count() == 1 and s != own
        }

    def mixture(self, attributes: list[Attribute], steps: int) -> None:
        tick = self._begin("Prompt Mixture", steps)
        self.protection.mixture = mixture = self.protection.new_mixture()
        if len(attributes) > 1:
            strengths = [part.prompt_strength for part in self.protection.attributes.values()]
            train_mixture(self.protection.model, mixture, attributes, strengths, steps, tick)

    def screen(self, attribute: Attribute, config: ProtectConfig) -> None:
        model, part = self.protection.model, self.protection.attributes[attribute.name]
        steps = _SCREEN_STEPS * config.steps
        tick = self._begin(f"Screen for {attribute.name}", len(config.lambdas) * steps)
        part.guesser = fit_guesser(model, attribute)
        prefix = as_prefix(part.prompt[None])
        trainer = ScreenTrainer(model, prefix, [part.guesser])
        screens = [trainer.train([strength], steps, tick) for strength in config.lambdas]
        finishes = (partial(screen.apply_to, model.network, [part.guesser]) for screen in screens)
        trials = [
            self._trial(attribute, "strict", strength, Treatment(prefix, finish))
            for strength, finish in zip(config.lambdas, finishes, strict=True)
        ]
        index = choose(trials, "strict")
        part.screen_strength = config.lambdas[index]
        part.curve += _curve(trials, index)
        self.protection.screens[self.protection.subset([attribute.name])] = screens[index]

    def joint_screen(self, names: Sequence[str], steps: int) -> None:
        protection, subset = self.protection, self.protection.subset(names)
        steps *= _SCREEN_STEPS * 3 // 2
        tick = self._begin(f"Screen for {', '.join(names)}", steps)
        prefix = protection.treatment(np.array([subset]), "paper").prefix
        strengths = [part.screen_strength or 0 for part in protection.members(subset)]
        trainer = ScreenTrainer(protection.model, prefix, protection.guessers(subset))
        protection.screens[subset] = trainer.train(strengths, steps, tick)


def _curve(trials: Sequence[Trial], chosen: int) -> list[dict[str, Any]]:
    return [row | {"chosen": index == chosen} for index, trial in enumerate(trials) for row in trial]
