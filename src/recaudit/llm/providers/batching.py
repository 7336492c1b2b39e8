"""What the two Batch APIs have in common."""

import json
import re
from abc import abstractmethod
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from recaudit.llm.failures import Failure, FailureKind
from recaudit.llm.messages import UNREAD, Answer
from recaudit.llm.providers.base import BatchCaller, EndedBatch
from recaudit.llm.providers.bodies import LONGEST_REPLY, lines
from recaudit.llm.providers.served import Served

CLOCK_SKEW = 300.0
"""Seconds by which the service's clock may be behind ours."""
NO_RESULT = Failure(FailureKind.PASSING, "its batch has no result for it", billed=True)
# Quotes inside an answer's text are escaped, so it cannot imitate these.
_CUSTOM_ID = re.compile(rb'"custom_id"\s*:\s*"(\w+)"')
_ERRORED = re.compile(rb'"status_code"\s*:\s*[3-5]|"type"\s*:\s*"errored"|"error"\s*:\s*\{')


class ServedInBatches(Served, BatchCaller):
    batches_path: str

    @abstractmethod
    def read_result(self, line: Any) -> Answer:
        """The answer in a line of a batch's results, or raise `Failure`."""

    async def newest_first(self, cursor: str) -> AsyncIterator[Any]:
        query: dict[str, Any] = {"limit": 100}
        while True:
            page = json.loads(await self.get(self.batches_path, **query))
            for entry in page["data"]:
                yield entry
            if not page.get("has_more"):
                return
            query[cursor] = page["data"][-1]["id"]

    @abstractmethod
    def read_batch(self, batch: Any) -> EndedBatch | None:
        """The outcome of a batch, if it has ended."""

    async def poll(self, remote_id: str) -> EndedBatch | None:
        with self.failures():
            try:
                return self.read_batch(json.loads(await self.get(f"{self.batches_path}/{remote_id}")))
            except self.sdk.NotFoundError:
                if not self.model.batch:
                    return EndedBatch((), 0, NO_RESULT)
        # With another account's key the batch is only hidden, and writing it off would lose its answers.
        fix = "use the key that submitted it, or set batch = false to send its requests again"
        raise Failure(FailureKind.FATAL, f"the service does not know batch {remote_id}: {fix}")

    async def results(self, ended: EndedBatch) -> AsyncIterator[tuple[str, Answer | Failure]]:
        for source in ended.sources:
            with self.failures():
                try:
                    response = await self.client.get(
                        source, cast_to=httpx2.Response, options=self.options, stream=True
                    )
                except self.sdk.NotFoundError:  # results are kept for about a month
                    continue
                async for line in lines(response):
                    if len(line) > LONGEST_REPLY:
                        yield _unread(line)
                    elif line.strip():
                        result = json.loads(line)
                        yield result["custom_id"], self._outcome(result)

    def _outcome(self, result: Any) -> Answer | Failure:
        try:
            with self.failures():
                return self.read_result(result)
        except Failure as failure:
            return failure


def _unread(line: bytes) -> tuple[str, Answer | Failure]:
    """The id and the outcome in what is left of a line that was too long to read."""
    found = _CUSTOM_ID.search(line)
    failure = Failure(
        FailureKind.PASSING, "its batch has an error for it that is too long to read", billed=True
    )
    return found[1].decode() if found else "", failure if _ERRORED.search(line) else UNREAD


def not_run(why: str) -> Failure:
    """Someone who cancels a batch does not want it sent again at once."""
    if why == "expired":
        return Failure(FailureKind.PASSING, "its batch expired")
    return Failure(FailureKind.REJECTED, "its batch was cancelled", attempts=1)
