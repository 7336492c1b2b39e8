"""Whether a noisy figure is within a limit: the evidence shows that it is, that it is not, or neither."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal, Protocol

from scipy import special

from recaudit.numerals import rounded_up
from recaudit.stats.intervals import ALPHA, Bounds

Outcome = Literal["holds", "breached", "undecided"]

_TAIL = ALPHA / 2
_GROWTHS = [1.02**step for step in range(1, 350)]
"""The sample sizes that are tried, as multiples of the present one: up to about a thousand."""


class Uncertain(Protocol):
    @property
    def value(self) -> float: ...

    @property
    def clusters(self) -> int: ...

    def interval(self, tail: float, growth: float = 1) -> tuple[float, float]:
        """Ends that each miss the truth with the chance `tail`, were there `growth` times the clusters."""


@dataclass(frozen=True)
class Figure:
    """A value with its 95% interval.

    An interval made from the clusters seen knows nothing of a rare kind that the sample missed. So each end
    also reaches towards its `worst`, the furthest that one cluster's value could lie, by the share of
    clusters that so large a sample could have missed.
    """

    value: float
    low: float
    high: float
    clusters: int
    worst: Bounds = (None, None)

    def interval(self, tail: float, growth: float = 1) -> tuple[float, float]:
        stretch = float(special.stdtrit(self.clusters - 1, tail) / special.stdtrit(self.clusters - 1, _TAIL))
        missed = 1 - tail ** (1 / (self.clusters * growth))

        def end(seen: float, worst: float | None, side: int) -> float:
            reach = abs(seen - self.value) * stretch / math.sqrt(growth)
            if worst is None:
                return self.value + side * reach
            room = abs(worst - self.value)
            reach = math.hypot(reach, missed * room)
            return worst if reach >= room else self.value + side * reach

        return end(self.low, self.worst[0], -1), end(self.high, self.worst[1], 1)


@dataclass(frozen=True)
class Difference:
    """`new` less `factor` times `old`. It holds however the two depend on each other."""

    new: Figure
    old: Figure
    factor: float = 1

    @property
    def value(self) -> float:
        return self.new.value - self.factor * self.old.value

    @property
    def clusters(self) -> int:
        return min(self.new.clusters, self.old.clusters)

    def interval(self, tail: float, growth: float = 1) -> tuple[float, float]:
        low, high = self.new.interval(tail / 2, growth)
        least, most = sorted(self.factor * end for end in self.old.interval(tail / 2, growth))
        return low - most, high - least


@dataclass(frozen=True)
class Claim:
    """That `figure` is at least `limit` or, where it is a `ceiling`, at most."""

    figure: Uncertain
    limit: float
    ceiling: bool

    def allows(self, value: float) -> bool:
        return value <= self.limit if self.ceiling else value >= self.limit

    def outcome(self, claims: int, growth: float = 1) -> Outcome:
        """The verdict, as one of so many `claims`.

        A set of claims passes only if each holds, so a false pass is no likelier than one claim's. It fails
        if any is breached, so the chance of a false breach is shared out among them.
        """
        if all(map(self.allows, self.figure.interval(_TAIL, growth))):
            return "holds"
        if not any(map(self.allows, self.figure.interval(_TAIL / claims, growth))):
            return "breached"
        return "undecided"

    def clusters_needed(self, claims: int) -> int | None:
        """About how many more clusters would decide it, if the value stayed. None if too many would."""
        place = bisect_left(_GROWTHS, True, key=lambda growth: self.outcome(claims, growth) != "undecided")
        if place == len(_GROWTHS):
            return None
        return rounded_up(self.figure.clusters * (_GROWTHS[place] - 1))

    @property
    def interval(self) -> tuple[float, float]:
        """The interval that has to lie within the limit."""
        return self.figure.interval(_TAIL)
