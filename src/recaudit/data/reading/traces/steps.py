"""A span or an observation, in the terms that the formats share."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

from recaudit.data.reading.chats import Prompt, Reply
from recaudit.data.reading.records import Record, literal, parsed

Role = Literal["call", "agent", "request", "aid", "other"]
"""A call to a model; an agent's whole turn; a span round a whole request; a tool, a guardrail or the like."""

_WRAPPERS = re.compile(
    r"^(?:(?:resourceA|a)ttributes|langfuse\.(?:trace|observation)\.metadata|"
    r"traceloop\.association\.properties)\."
)
_KEPT = re.compile(
    r"gen_ai\.(?:agent|prompt)\.(?:name|version)|http\.route|.*\.(?:user|session|conversation)\.id"
)
_MACHINERY = re.compile(
    r"(?:gen_ai|llm|ai|openai|anthropic|langfuse|traceloop|openinference|logfire|input|output|tool|retrieval|"
    r"embedding|http|url|server|client|net|network|db|rpc|messaging|telemetry|otel|scope|process|host|container|"
    r"k8s|thread|code|error|exception|event|service\.instance)\.|(?:ls|langgraph)_|.*\.\d+(?:\.|$)"
)


@dataclass(slots=True, eq=False)
class Step:
    id: str
    parent: str
    name: str
    start: int | None
    """In nanoseconds since 1970."""
    role: Role
    attributes: Record
    asked: Prompt = field(default_factory=Prompt)
    said: Reply | None = None
    model: str | None = None
    fault: str = ""
    """Why it can be no row, as a reason for skipping it."""
    resource: Record = field(default_factory=dict)
    """The attributes of the program that it ran in."""


@dataclass(frozen=True)
class Format:
    """How to read one kind of file."""

    origin: str
    entries: Callable[[Iterable[Record], Counter[str]], Iterator[tuple[str, Any]]]
    """Each record's trace, and what `steps` needs of it. Both count what they leave out."""
    steps: Callable[[list[Any], Counter[str]], list[Step]]
    """The steps of one trace's entries."""
    unit: str
    capture: str
    """How to have answers recorded."""


def own_attributes(values: Mapping[str, Any], prefix: str = "") -> Record:
    """The single values that the application set, without those of the tracing libraries."""
    own = {}
    for key, value in values.items():
        if type(value) is dict:
            own.update(own_attributes(value, f"{prefix}{key}."))
        elif (name := _own_name(prefix + key)) and value not in (None, "") and type(value) is not list:
            own[name] = value
    return own


@lru_cache(maxsize=4096)
def _own_name(key: str) -> str | None:
    name = _WRAPPERS.sub("", key)
    return name if _KEPT.fullmatch(name) or not _MACHINERY.match(name) else None


def structure(value: Any) -> Any:
    """`parsed`, also where it was written as Python prints it."""
    is_printed = isinstance(value, str) and value.startswith(("[{'", "{'", "['"))
    return literal(value) if is_printed else parsed(value)


def nanoseconds(time: str | datetime | None) -> int | None:
    """An ISO 8601 time, which is in UTC if it names no zone."""
    if not time:
        return None
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * 1000
