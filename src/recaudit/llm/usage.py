"""The cost and latency of a system's answers."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from recaudit.llm.messages import Answer


@dataclass(frozen=True)
class Usage:
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """Dollars, or None if any answer's price is unknown."""
    latency_p50: float | None
    latency_p95: float | None
    truncated: int
    refused: int
    estimated: int
    """Answers for which the service reported no usage."""
    model_versions: tuple[str, ...]

    def cost_per_thousand(self, users: int) -> float | None:
        return None if self.cost is None or not users else 1000 * self.cost / users


def summarise(answers: Iterable[Answer | None]) -> Usage:
    """Add up answers in one pass, leaving out the missing ones."""
    totals: Counter[str] = Counter()
    latencies = array("d")
    versions = set()
    cost: float | None = 0.0
    for answer in filter(None, answers):
        totals.update({"input": answer.input_tokens, "output": answer.output_tokens, answer.finish: 1})
        totals["estimated"] += answer.estimated
        latencies.append(answer.latency)
        versions.add(answer.model_version)
        cost = None if cost is None or answer.cost is None else cost + answer.cost
    p50, p95 = map(float, np.percentile(latencies, [50, 95])) if latencies else (None, None)
    return Usage(
        calls=len(latencies),
        input_tokens=totals["input"],
        output_tokens=totals["output"],
        cost=cost,
        latency_p50=p50,
        latency_p95=p95,
        truncated=totals["length"],
        refused=totals["refusal"],
        estimated=totals["estimated"],
        model_versions=tuple(sorted(versions)),
    )
