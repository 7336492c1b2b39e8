"""The search over a re-ranker's strength, and the objective that each re-ranker gives it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from recaudit.errors import InputError
from recaudit.rerank.candidates import CandidatePool
from recaudit.stats.arrays import Ints

WEAKEST, STRONGEST = 0.01, 100.0
"""The range of strengths tried. At 1, fairness is worth about as much as a typical top-k item."""

_HALVINGS = 6


class Objective(Protocol):
    """Choose k candidates a user so as to maximise utility + strength × fairness."""

    pool: CandidatePool
    metric: str
    """The name of what `value` measures."""
    steps: int
    """How many strengths are tried from `WEAKEST` to `STRONGEST`."""

    def improve(self, choice: Ints, strength: float) -> Ints:
        """A quick step from a choice that suited a slightly lower strength."""

    def finish(self, choice: Ints, strength: float) -> Ints:
        """The best choice that a bounded amount of further work finds."""

    def value(self, choice: Ints) -> float:
        """The unfairness of a choice."""


@dataclass(frozen=True)
class Reranked:
    """Re-ranked lists."""

    lists: pl.DataFrame
    """`user_id`, `rank` and `item_id`. Each list keeps the system's own order."""
    strength: float
    value: float
    """What is left of the unfairness: the Gini, or the mean miscalibration."""
    met: bool = True
    """False if no strength reaches the aim with these candidates."""


def strength_path(objective: Objective, up_to: float = STRONGEST) -> Iterator[tuple[float, Ints]]:
    """The choice at each strength from 0 to `up_to`.

    Small steps let the cheapest changes happen first, whichever user they fall to.
    """
    choice = objective.pool.top_k
    yield 0.0, choice
    ladder = np.geomspace(WEAKEST, STRONGEST, objective.steps)
    for strength in [*ladder[ladder < up_to].tolist(), up_to] if up_to else []:
        choice = objective.improve(choice, strength)
        yield strength, choice


def at_strength(objective: Objective, strength: float) -> Ints:
    """The best choice found for `strength`."""
    check_strength(strength)
    for _, reached in strength_path(objective, strength):
        choice = reached
    return objective.finish(choice, strength) if strength else choice


def at_most(
    objective: Objective, aim: float, measure: Callable[[Ints], float] | None = None
) -> tuple[float, Ints]:
    """The weakest strength at which `value`, or another `measure`, is at most `aim`, and its choice.

    If none reaches it, the weakest that gives 99% of the largest fall: more would only cost accuracy.
    """
    measure, values = measure or objective.value, []
    weak, start = 0.0, objective.pool.top_k
    for strong, choice in strength_path(objective):
        values.append(measure(choice))
        if not values[-1] > aim:
            break
        weak, start = strong, choice
    else:
        return at_most(objective, min(values) + 0.01 * (values[0] - min(values)), measure)
    for _ in range(_HALVINGS if strong else 0):
        middle = (weak + strong) / 2
        trial = objective.improve(start, middle)
        if measure(trial) <= aim:
            strong, choice = middle, trial
        else:
            weak, start = middle, trial
    return strong, choice


def check_strength(strength: float) -> None:
    """Refuse a strength that is negative or not finite."""
    if not 0 <= strength < np.inf:
        raise InputError(f"strength is {strength}: give a number of 0 or more, such as 0.5")
