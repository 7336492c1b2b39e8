"""Tell settings that are wrong from requests that a service cannot answer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from recaudit.llm.messages import Request

_FAILED_REQUESTS = 5


class Trial:
    """The settings are wrong if several requests fail before any has a list."""

    def __init__(self, passed_earlier: Callable[[], bool]) -> None:
        self.passed = False
        self._passed_earlier = passed_earlier
        self._failed: set[str] = set()
        self._in_flight: set[object] = set()
        self._awaited: set[object] | None = None

    @contextmanager
    def call(self) -> Iterator[None]:
        self._in_flight.add(token := object())
        try:
            yield
        finally:
            self._in_flight.remove(token)

    def is_lost_with(self, request: Request) -> bool:
        """Take note that `request` failed."""
        if self.passed:
            return False
        self._failed.add(repr(request))
        if len(self._failed) < _FAILED_REQUESTS:
            return False
        if self._awaited is None:
            self.passed = self._passed_earlier()
            # A refusal comes back sooner than a list, so the calls that are on their way are heard first.
            self._awaited = set(self._in_flight)
        return not self.passed and self._awaited.isdisjoint(self._in_flight)
