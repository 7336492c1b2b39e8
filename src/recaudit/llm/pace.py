"""How many calls to have in flight, how long to wait for each, and when to give up on a service."""

import random
import time

from recaudit.llm.failures import Failure, FailureKind

_FIRST_CALL_ALONE = 5.0
_LONGEST_WAIT = 900.0
_TIMER_LATENESS = 0.002
# Seconds of nothing but failure before a run ends: for a service that has not yet answered, and one that has.
_PATIENCE = {
    FailureKind.UNREACHABLE: (3.0, 120.0),
    FailureKind.PASSING: (10.0, 120.0),
    FailureKind.REJECTED: (10.0, 120.0),
    FailureKind.THROTTLED: (120.0, 600.0),
}


class Pace:
    """Each rate limit takes one call out of flight, and answers slowly put calls back."""

    def __init__(self, concurrency: int, rate: float | None = None) -> None:
        self._most = concurrency
        self._limit = float(concurrency)
        self._started = time.monotonic()
        self._interval = 1 / rate if rate else 0.0
        self._next_turn = self._paused_until = 0.0
        self._slowest = 0.0
        self._failing_since: float | None = None
        self._throttled_in_a_row = 0
        self._given_up_in_a_row = 0
        self.answers = 0

    def admits(self, in_flight: int) -> bool:
        now = time.monotonic()
        # A wrong key or parameter then costs one call, and the first answer fills the prefix cache.
        probing = not self.answers and now < self._started + _FIRST_CALL_ALONE
        return now >= self._paused_until and in_flight < (1 if probing else int(self._limit))

    def until_next_turn(self) -> float:
        """Seconds before the stated rate allows another call."""
        return self._next_turn - time.monotonic()

    def sent(self) -> None:
        # A timer that fired late is made up for, but idle time is not saved for a burst.
        self._next_turn = max(self._next_turn, time.monotonic() - _TIMER_LATENESS) + self._interval

    def timeout(self) -> float:
        """Ten times the slowest answer, and generous while there are few answers to judge by."""
        return max(10 * self._slowest, 10 + 290 / (1 + self.answers)) if self.answers else 600

    def answered(self, latency: float) -> None:
        self.answers += 1
        self._slowest = max(self._slowest, latency)
        self._limit = min(self._most, self._limit + max(1 / self._limit, 0.05))
        self._failing_since = None
        self._throttled_in_a_row = self._given_up_in_a_row = 0

    def failed(self, failure: Failure, attempt: int) -> float:
        """Take note of a failure, and return the seconds to wait before sending that request again."""
        now = time.monotonic()
        self._failing_since = self._failing_since or now
        if failure.kind is not FailureKind.THROTTLED:
            return max(failure.wait or 0, backoff(attempt))
        self._limit = max(1.0, self._limit - 1)
        self._throttled_in_a_row += 1
        wait = backoff(attempt + 1) if failure.wait is None else max(failure.wait, 0.01)
        # One refusal may be chance. Several in a row are the account's limit, which binds every request.
        if self._throttled_in_a_row >= 3 or self._limit == 1:
            self._paused_until = max(self._paused_until, now + wait)
        return wait

    def gave_up(self) -> None:
        self._given_up_in_a_row += 1

    def is_hopeless(self, failure: Failure) -> bool:
        if (failure.wait or 0) > _LONGEST_WAIT or self._given_up_in_a_row >= 200 + 8 * self._most:
            return True
        # A few requests that always fail say little about the others, but these two kinds affect all.
        affects_all = failure.kind in (FailureKind.UNREACHABLE, FailureKind.THROTTLED)
        general = affects_all or self._given_up_in_a_row >= 3
        failing_for = time.monotonic() - (self._failing_since or time.monotonic())
        return general and failing_for > _PATIENCE[failure.kind][self.answers > 0]


def backoff(attempt: int) -> float:
    """Seconds after the `attempt`th failure. The jitter separates calls that failed together."""
    return min(0.05 * 2.0 ** min(attempt, 10), 5.0) * random.uniform(0.5, 1)
