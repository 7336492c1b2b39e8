"""What goes to a model and what comes back."""

from dataclasses import dataclass
from typing import Literal, TypedDict


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class Request:
    """One call. Requests that differ in any field that can change the answer are journalled apart."""

    messages: tuple[Message, ...]
    repeat: int = 1
    k: int = 10
    """How many items the prompt asks for."""
    exclude: frozenset[str] = frozenset()
    """Under catalogue decoding, titles that the answer may not have."""
    only: tuple[str, ...] | None = None
    """Under catalogue decoding, the titles to choose from in place of the whole catalogue."""


@dataclass(frozen=True, slots=True)
class Answer:
    """What a model said. A failed call has no `Answer`."""

    text: str
    finish: Literal["stop", "length", "refusal"]
    input_tokens: int
    output_tokens: int
    latency: float
    """Seconds."""
    model_version: str
    cost: float | None = 0.0
    """Dollars, or None where the price is unknown."""
