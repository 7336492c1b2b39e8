"""What goes to a model and what comes back."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypedDict

from recaudit.errors import InputError
from recaudit.replies import Finish

LONGEST_ANSWER = 1_000_000
"""Characters."""
TOO_LONG = "too long"
"""The `finish_reason` of an answer that was not kept for its length."""
ROOMS = (0, 3_000, 12_000, 32_000)
"""Tokens for reasoning, on top of a request's own limit."""
NEVER_BEGAN = "all reasoning"
"""The `finish_reason` of an answer that was still reasoning with the most room that it could have."""
FILTERED = re.compile(
    r"refusal|content_filter|guardrail_|safety|prohibited_content|blocklist|spii", re.IGNORECASE
)
"""How the `finish_reason` of an answer begins if a filter refused, and not the model."""
_LONGEST_LABEL = 300


class Tokens(NamedTuple):
    """`cached` and `written` are the parts of `input` read from and written to the prefix cache."""

    input: int
    output: int
    cached: int = 0
    written: int = 0
    tier: str = ""
    """The tier that the reply says it was served in."""
    dollars: float | None = None
    """What the reply says it cost."""
    model: str = ""
    """The model that the reply names."""
    attempts: tuple["Tokens", ...] = ()
    """Where the service made several attempts at one call, each of them."""


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class Prior:
    """Ranks titles by log p(title | a request's messages) - `weight` * log p(title | these `messages`)."""

    weight: float
    messages: tuple[Message, ...]
    """The same prompt with no history."""

    def __post_init__(self) -> None:
        if not (math.isfinite(self.weight) and self.weight >= 0):
            raise InputError(f"a prior's weight is {self.weight}: give a number from 0 up, such as 0.25")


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
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """For a service, the JSON value of each placeholder in its address, headers and body."""
    room: int = 0
    """Tokens for reasoning on top of the model's limit. It is set for each attempt, and is in no key."""
    prior: Prior | None = None
    """What to take off each title's log-probability, for a model that `searches_whole_titles`."""
    hide: tuple[str, ...] = ()
    """Attributes for a local model's `fair_prompts` to hide, besides those that it hides for everyone."""


@dataclass(frozen=True, slots=True)
class Answer:
    """What a model said. A failed call has no `Answer`."""

    text: str
    finish: Finish
    input_tokens: int
    output_tokens: int
    latency: float
    """Seconds. For a Batch API, the whole batch's."""
    model_version: str
    cost: float | None = 0.0
    """Dollars, or None where the price is unknown."""
    time: float = 0.0
    """When the journal received it, in seconds since 1970."""
    cached_tokens: int = 0
    """The part of `input_tokens` read from the provider's prefix cache."""
    cache_write_tokens: int = 0
    """The part of `input_tokens` written to that cache."""
    estimated: bool = False
    """The service reported no usage, so the tokens and the cost are estimates."""
    finish_reason: str = ""
    """The service's own word for `finish`."""
    fingerprint: str = ""
    """What the service said of the system that ran the model."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Every generation setting that was sent."""
    serial: int = field(default=0, compare=False)
    """Its place in the order that the journal received its answers, from 1."""
    tier: str = field(default="", compare=False)
    """The tier that served it, which decides its cost. It is not stored."""
    attempts: tuple[Tokens, ...] = field(default=(), compare=False)
    """The usage of each attempt, where the service made several. It is not stored."""
    reasoned: bool = field(default=False, compare=False)
    """The reply shows reasoning apart from `text`. It is not stored."""


UNREAD = Answer("", "length", 0, 0, 0.0, "", cost=None, estimated=True, finish_reason=TOO_LONG)
"""The answer in a reply that was too long to read."""


def bounded(answer: Answer) -> Answer:
    """`answer` as it is kept. An over-long text is dropped whole, so it scores as one that was not read."""
    if len(answer.text) > LONGEST_ANSWER:
        answer = replace(answer, text="", finish="length", finish_reason=TOO_LONG)
    for name in ("model_version", "finish_reason", "fingerprint"):
        if len(label := str(getattr(answer, name))) > _LONGEST_LABEL:
            cut: dict[str, Any] = {name: label[:_LONGEST_LABEL]}
            answer = replace(answer, **cut)
    return answer
