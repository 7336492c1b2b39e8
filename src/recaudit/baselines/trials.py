"""Training one job's settings, in whatever process the job was sent to."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from recaudit.baselines.ranking import Factors, validation_ndcg
from recaudit.baselines.registry import MODELS, GradientSettings, ModelSettings
from recaudit.baselines.training import Scorer, Training
from recaudit.progress import Progress, silent

State = Literal["complete", "pruned"]

FEWEST_CHECKS = 3
"""No trial is pruned before this many validations."""


class Learner(Protocol):
    """A model that trains in epochs."""

    steps: int
    """Gradient steps an epoch."""

    def epoch(self) -> None: ...

    def factors(self) -> Factors:
        """A copy of the vectors as they are now. Asking does not change the course of training."""


@dataclass(frozen=True)
class Check:
    """One validation of a trial, with the time that the trial had taken. A closed-form model has no epoch."""

    epoch: int | None
    ndcg: float | None
    seconds: float


@dataclass(frozen=True)
class Trial:
    """One setting's validations, up to its end."""

    settings: ModelSettings
    checks: tuple[Check, ...]
    state: State

    @cached_property
    def best(self) -> Check:
        """The earliest of the best validations."""
        return max(self.checks, key=lambda check: check.ndcg or 0)


class Bar(NamedTuple):
    """The NDCG under which a trial is pruned, as a function of its `distance`."""

    distances: NDArray[np.float64]
    ndcgs: NDArray[np.float64]


@dataclass(frozen=True)
class Job:
    """Settings that are trained together, since they share work such as a Gram matrix."""

    name: str
    data: Training
    settings: tuple[ModelSettings, ...]
    seed: int
    k: int
    device: str
    bar: Bar | None = None


@dataclass(frozen=True)
class Result:
    """A job's trials and, for a gradient model, the vectors at its best validation."""

    trials: tuple[Trial, ...]
    factors: Factors | None = None


def distance(settings: ModelSettings, check: Check) -> float:
    """Learning rate × epochs. By epochs alone, low rates would be pruned, and they often end best."""
    assert isinstance(settings, GradientSettings) and check.epoch
    return settings.learning_rate * check.epoch


def final_state(settings: ModelSettings, checks: Sequence[Check], bar: Bar | None) -> State | None:
    """How a trial ends after these validations, or None if it goes on."""
    if not isinstance(settings, GradientSettings) or checks[-1].epoch == settings.max_epochs:
        return "complete"
    curve = [check.ndcg or 0 for check in checks]
    if len(curve) - 1 - curve.index(max(curve)) >= settings.patience:
        return "complete"
    if bar and len(curve) >= FEWEST_CHECKS and max(curve) < np.interp(distance(settings, checks[-1]), *bar):
        return "pruned"
    return None


def run(job: Job, progress: Progress = silent) -> Result:
    """Train and validate the job's settings."""
    with one_thread(job.name):
        if MODELS[job.name].gradient:
            return _train_and_validate(job, progress)
        trials, start = [], time.perf_counter()
        for settings, scorer in zip(job.settings, solve(job), strict=True):
            ndcg, now = validation_ndcg(scorer, job.data, job.k), time.perf_counter()
            trials.append(Trial(settings, (Check(None, ndcg, now - start),), "complete"))
            start = now
            progress(f"Tuning {job.name}", len(trials), len(job.settings))
        return Result(tuple(trials))


def solve(job: Job) -> Iterator[Scorer]:
    """A closed-form model for each of the job's settings."""
    scorers: Iterator[Scorer] = _trainer(job.name)(job.data, job.settings, job.seed)
    return scorers


def train_for(job: Job, epochs: int, progress: Progress) -> Factors:
    """Train a gradient model for a known number of epochs, with no validation."""
    with one_thread(job.name):
        learner = _learner(job)
        for epoch in range(1, epochs + 1):
            learner.epoch()
            progress(f"Training {job.name}", epoch, epochs)
        return learner.factors()


def _train_and_validate(job: Job, progress: Progress) -> Result:
    [settings] = job.settings
    assert isinstance(settings, GradientSettings)
    learner, start = _learner(job), time.perf_counter()
    interval = -(-settings.steps_between_validations // learner.steps)
    checks: list[Check] = []
    epoch, best, kept, state = 0, -1.0, None, None
    while state is None:
        for _ in range(min(interval, settings.max_epochs - epoch)):
            learner.epoch()
            epoch += 1
        factors = learner.factors()
        ndcg = validation_ndcg(factors, job.data, job.k) if factors.finite else 0.0
        checks.append(Check(epoch, ndcg, time.perf_counter() - start))
        if ndcg > best:
            best, kept = ndcg, factors
        state = final_state(settings, checks, job.bar)
        progress(f"Training {job.name}", epoch, epoch if state else settings.max_epochs, f"NDCG {best:.4f}")
    return Result((Trial(settings, tuple(checks), state),), kept)


def _learner(job: Job) -> Learner:
    rng = np.random.default_rng(job.seed)
    learner: Learner = _trainer(job.name)(job.data, job.settings[0], rng, job.device)
    return learner


def _trainer(name: str) -> Any:
    module, function = MODELS[name].trainer.split(":")
    return getattr(import_module(f"recaudit.baselines.{module}"), function)


@contextmanager
def one_thread(name: str) -> Iterator[None]:
    """Keep a gradient model on one thread. More would reorder its sums, and so change its results."""
    if not MODELS[name].gradient:
        yield
        return
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)
