"""What the two Batch APIs have in common."""

import io
import json
from abc import abstractmethod
from collections.abc import AsyncIterator
from typing import Any

from recaudit.llm.failures import Failure, Kind
from recaudit.llm.messages import Answer
from recaudit.llm.providers.base import BatchCaller, EndedBatch
from recaudit.llm.providers.served import Served

CLOCK_SKEW = 300.0
"""Seconds by which the service's clock may be behind ours."""
NO_RESULT = Failure(Kind.PASSING, "its batch has no result for it", billed=True)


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
        raise Failure(Kind.FATAL, f"the service does not know batch {remote_id}: {fix}")

    async def results(self, ended: EndedBatch) -> AsyncIterator[tuple[str, Answer | Failure]]:
        for source in ended.sources:
            for custom_id, line in await self._download(source):
                try:
                    with self.failures():
                        outcome: Answer | Failure = self.read_result(json.loads(line))
                except Failure as failure:
                    outcome = failure
                yield custom_id, outcome

    async def _download(self, source: str) -> list[tuple[str, bytes]]:
        with self.failures():
            try:
                content = await self.get(source)
            except self.sdk.NotFoundError:  # results are kept for about a month
                return []
            return [(json.loads(line)["custom_id"], line) for line in io.BytesIO(content) if line.strip()]


def not_run(why: str) -> Failure:
    """Someone who cancels a batch does not want it sent again at once."""
    if why == "expired":
        return Failure(Kind.PASSING, "its batch expired")
    return Failure(Kind.REJECTED, "its batch was cancelled", attempts=1)
