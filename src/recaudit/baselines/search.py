"""Choosing a model's settings on the validation part."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from operator import attrgetter
from threading import Event

import numpy as np

from recaudit.baselines.registry import MODELS, ModelSettings
from recaudit.baselines.store import Store
from recaudit.baselines.trials import Bar, Job, Result, Trial, distance, final_state, one_thread, run
from recaudit.progress import Progress

Spread = Callable[[Callable[[Job], Result], list[Job]], Iterable[Result]]

WAVE = 4
PRUNING_SHARE = 0.85


def search(
    job: Job, prune: bool, store: Store, progress: Progress, spread: Spread | None, threads: int
) -> list[Trial]:
    """A trial for each of the job's settings, in order. The best one's vectors are left in the store.

    Pruning works in waves, each under a `Bar` that the earlier waves set. So the outcome depends neither
    on how the jobs are spread nor on what the store already has.
    """
    gradient, total = MODELS[job.name].gradient, len(job.settings)
    size, queue = total, job.settings
    if prune and gradient:
        # Low rates do best for a given learning rate × epochs, so they go first and set the bar.
        size, queue = WAVE, tuple(sorted(queue, key=attrgetter("learning_rate")))
    done: dict[ModelSettings, Trial] = {}
    leader: Result | None = None

    def note(trial: Trial) -> None:
        done[trial.settings] = trial
        if total > 1 and gradient:
            progress(f"Tuning {job.name}", len(done), total, f"NDCG {best(done.values()).best.ndcg:.4f}")

    for start in range(0, total, size):
        wave = replace(job, settings=queue[start : start + size], bar=_bar(done.values()))
        for settings in wave.settings:
            if stored := _replay(wave, settings, store):
                note(stored)
        missing = tuple(settings for settings in wave.settings if settings not in done)
        groups = [(settings,) for settings in missing] if gradient else [missing]
        jobs = [replace(wave, settings=group) for group in groups if group]
        if total == 1 or not (gradient or spread):
            results: Iterable[Result] = [run(each, progress) for each in jobs]
        else:
            results = spread(run, jobs) if spread and jobs else _in_threads(jobs, threads)
        for result in results:
            for trial in result.trials:
                store.save_trial(job, trial)
                note(trial)
            if best(done.values()) in result.trials:
                leader = result

    trials = [done[settings] for settings in job.settings]
    chosen = best(trials)
    if leader and leader.factors and chosen.best.epoch and chosen in leader.trials:
        store.save_factors(replace(job, settings=(chosen.settings,)), chosen.best.epoch, leader.factors)
    return trials


def best(trials: Iterable[Trial]) -> Trial:
    """The first of the trials with the highest validation NDCG."""
    return max(trials, key=lambda trial: trial.best.ndcg or 0)


def _bar(trials: Iterable[Trial]) -> Bar | None:
    """A share of the best that any finished trial had reached after each distance."""
    curves = [
        (
            [0, *(distance(trial.settings, check) for check in trial.checks)],
            np.maximum.accumulate([0, *(check.ndcg or 0 for check in trial.checks)]),
        )
        for trial in trials
        if trial.state == "complete"
    ]
    if not curves:
        return None
    distances = np.unique(np.concatenate([points for points, _ in curves]))
    return Bar(distances, PRUNING_SHARE * np.max([np.interp(distances, *curve) for curve in curves], axis=0))


def _replay(job: Job, settings: ModelSettings, store: Store) -> Trial | None:
    """The trial as it would end under this job's bar, if enough of it is stored to tell."""
    checks = store.checks(job, settings)
    for count in range(1, len(checks) + 1):
        if state := final_state(settings, checks[:count], job.bar):
            return Trial(settings, tuple(checks[:count]), state)
    return None


def _in_threads(jobs: list[Job], threads: int) -> Iterator[Result]:
    if threads == 1 or len(jobs) < 2:
        yield from map(run, jobs)
        return
    stopped = Event()

    def watch(task: str, done: int, total: int, detail: str = "") -> None:
        # Ctrl-C reaches the main thread only; the others stop at their next validation.
        if stopped.is_set():
            raise CancelledError

    with one_thread(jobs[0].name), ThreadPoolExecutor(threads) as pool:
        try:
            yield from pool.map(lambda job: run(job, watch), jobs)
        finally:
            stopped.set()
