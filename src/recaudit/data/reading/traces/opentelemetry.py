"""OpenTelemetry's spans and log records, as OTLP's JSON or as the Python SDK prints them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from recaudit.data.reading import chats
from recaudit.data.reading.chats import Prompt, Reply
from recaudit.data.reading.records import Record, as_text
from recaudit.data.reading.traces.steps import (
    Format,
    Role,
    Step,
    nanoseconds,
    own_attributes,
    structure,
)

_SIGNALS = ("resourceSpans", "resourceLogs", "resourceMetrics", "resource_metrics")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
    **dict.fromkeys(("embeddings", "embedding", "execute_tool", "tool", "retrieval", "rerank"), "aid"),
    "create_agent": "aid",
}
_OF_A_CALL = ("gen_ai.operation.name", "gen_ai.request.model", "gen_ai.system", "gen_ai.provider.name")
_INDEXED = re.compile(r"gen_ai\.(prompt|completion)\.(\d+)\.(\w+)")
_SPEAKERS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_OTHER = "records that are neither spans nor GenAI events"

Event = tuple[str, Record]


class _Entry(NamedTuple):
    """A span; or, with no `parent`, a log record as an event of the span `id`."""

    id: str
    parent: str | None
    name: str
    start: int | None
    failed: bool
    attributes: Record
    events: list[Event]
    resource: Record


def recognises(first: Record) -> bool:
    return any(key in first for key in _SIGNALS) or _is_printed_span(first) or _is_printed_log(first)


def _is_printed_span(record: Record) -> bool:
    return "parent_id" in record and "attributes" in record and isinstance(record.get("context"), dict)


def _is_printed_log(record: Record) -> bool:
    return "severity_number" in record and "body" in record and "span_id" in record


def _entries(records: Iterable[Record], skipped: Counter[str]) -> Iterator[tuple[str, Any]]:
    for record in records:
        if _is_printed_span(record) or _is_printed_log(record):
            found: Iterable[tuple[str, _Entry] | None] = [_printed(record)]
        else:
            found = _sent(record) if "resourceSpans" in record or "resourceLogs" in record else [None]
        for entry in found:
            if entry is None:
                skipped[_OTHER] += 1
            else:
                yield entry[0], tuple(entry[1])


def _sent(request: Record) -> Iterator[tuple[str, _Entry] | None]:
    for group in (*request.get("resourceSpans", ()), *request.get("resourceLogs", ())):
        resource = own_attributes(_pairs(group.get("resource", {}).get("attributes")))
        for scope in group.get("scopeSpans", ()):
            for span in scope.get("spans", ()):
                events = [(e.get("name", ""), _pairs(e.get("attributes"))) for e in span.get("events", ())]
                failed = span.get("status", {}).get("code") in (2, "STATUS_CODE_ERROR")
                start = int(span.get("startTimeUnixNano", 0)) or None
                ids = _id(span["spanId"]), _id(span.get("parentSpanId"))
                attributes = _pairs(span.get("attributes"))
                entry = _Entry(*ids, span.get("name", ""), start, failed, attributes, events, resource)
                yield _id(span["traceId"]), entry
        for scope in group.get("scopeLogs", ()):
            for log in scope.get("logRecords", ()):
                time = int(log.get("timeUnixNano", 0)) or int(log.get("observedTimeUnixNano", 0)) or None
                content = _pairs(log.get("attributes")), _value(log.get("body") or {})
                yield _log(
                    log.get("traceId"), log.get("spanId"), log.get("eventName"), time, *content, resource
                )


def _printed(record: Record) -> tuple[str, _Entry] | None:
    resource = own_attributes(record["resource"]["attributes"]) if record.get("resource") else {}
    attributes = record.get("attributes") or {}
    if _is_printed_log(record):
        time = nanoseconds(record.get("timestamp") or record.get("observed_timestamp"))
        ids = record["trace_id"], record["span_id"]
        return _log(*ids, record.get("event_name"), time, attributes, record["body"], resource)
    events = [(event["name"], event.get("attributes") or {}) for event in record.get("events", ())]
    failed = record.get("status", {}).get("status_code") == "ERROR"
    ids = _id(record["context"]["span_id"]), _id(record["parent_id"])
    entry = _Entry(
        *ids, record["name"], nanoseconds(record["start_time"]), failed, attributes, events, resource
    )
    return _id(record["context"]["trace_id"]), entry


def _log(
    trace: Any, span: Any, name: str | None, time: int | None, attributes: Record, body: Any, resource: Record
) -> tuple[str, _Entry] | None:
    name = name or attributes.get("event.name", "")
    if not name.startswith("gen_ai."):
        return None
    events = [(name, attributes | {"gen_ai.event.content": body})]
    return _id(trace), _Entry(_id(span), None, name, time, False, attributes, events, resource)


def _id(text: str | None) -> str:
    """An id as OTLP writes it. One of zeros stands for none."""
    bare = (text or "").removeprefix("0x")
    return bare if bare.strip("0") else ""


def _pairs(pairs: list[Record] | None) -> Record:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs or ()}


def _value(typed: Record) -> Any:
    """An `AnyValue`. Whole numbers stay the text that they are sent as."""
    for kind, value in typed.items():
        if kind == "arrayValue":
            return [_value(item) for item in value.get("values", ())]
        return _pairs(value.get("values")) if kind == "kvlistValue" else value
    return None


def _steps(entries: list[Any], skipped: Counter[str]) -> list[Step]:
    spans: dict[str, _Entry] = {}
    logs = []
    for entry in map(_Entry._make, entries):
        if entry.parent is None:
            logs.append(entry)
        else:
            skipped["spans that were exported twice"] += entry.id in spans
            spans[entry.id] = entry
    for log in logs:
        # Where the spans went elsewhere, the first of a call's records stands for it.
        if (span := spans.setdefault(log.id, log)) is not log:
            span.events.extend(log.events)
            skipped["log records that are part of a call"] += 1
    return [_step(span) for span in spans.values()]


def _step(span: _Entry) -> Step:
    values, messages, choices = span.attributes, [], []
    for name, fields in span.events:
        if name in _SPEAKERS:
            messages.append({"content": None, **_body(fields), "role": _SPEAKERS[name]})
        elif name == "gen_ai.choice":
            choices.append(_body(fields))
        elif name.startswith(("gen_ai.content.", "gen_ai.client.inference.")):
            values = fields | values
    step = Step(span.id, span.parent or "", span.name, span.start, "other", own_attributes(values))
    step.resource = span.resource
    if span.failed or "error.type" in values:
        step.fault = chats.FAILED
    operation = values.get("gen_ai.operation.name") or values.get("llm.request.type")
    role = _ROLES.get(str(operation or values.get("traceloop.span.kind")))
    if role != "aid":
        indexed = _indexed(values)
        output = structure(values.get("gen_ai.output.messages") or values.get("gen_ai.completion"))
        step.said = _said(output) if output else _chosen(choices or indexed["completion"])
        if output and step.said is None:
            step.fault = step.fault or "answers that the tracer cut short"
        if step.said or role or choices or not values.keys().isdisjoint(_OF_A_CALL):
            role = role or "call"
            step.asked = _asked(values, messages or indexed["prompt"])
            step.model = as_text(values.get("gen_ai.response.model") or values.get("gen_ai.request.model"))
        if step.said and not step.said.finish and (reasons := values.get("gen_ai.response.finish_reasons")):
            reasons = structure(reasons)
            step.said = step.said.ended(reasons[0] if isinstance(reasons, list) else reasons)
    step.role = role or "other"
    return step


def _body(fields: Record) -> Record:
    """What an event says: in a log record's body, or in a span event's attributes."""
    body = structure(fields.get("gen_ai.event.content"))
    return body if isinstance(body, dict) else {"content": body} if body else fields


def _indexed(values: Record) -> dict[str, list[Record]]:
    """The messages in attributes such as `gen_ai.prompt.0.content`."""
    found: dict[str, defaultdict[int, Record]] = {
        "prompt": defaultdict(dict),
        "completion": defaultdict(dict),
    }
    for key in values:
        if key.startswith(("gen_ai.prompt.", "gen_ai.completion.")) and (parts := _INDEXED.match(key)):
            found[parts[1]][int(parts[2])][parts[3]] = values[key]
    return {side: [messages[at] for at in sorted(messages)] for side, messages in found.items()}


def _said(output: Any) -> Reply | None:
    is_broken = isinstance(output, str) and re.match(r'\[\s*\{\s*"(?:role|parts)"', output)
    return None if is_broken else chats.reply(output) or Reply(as_text(output) or "")


def _chosen(choices: list[Record]) -> Reply | None:
    """The first choice. With capture off, it has a reason for ending and no content."""
    choices = [choice for choice in choices if choice.get("role") != "reasoning"]
    if not choices:
        return None
    choice = min(choices, key=lambda choice: int(choice.get("index") or 0))
    message = _with_parts(choice.get("message", choice))
    found = chats.said(message, choice.get("finish_reason"))
    return found if found.text or found.calls_tool or message.get("content") == "" else None


def _with_parts(given: Any) -> Record:
    """A message whose content, or all of which, may have been written into one attribute."""
    message = structure(given)
    if not isinstance(message, dict) or message.keys().isdisjoint(("content", "role", "tool_calls")):
        message = {"content": as_text(given or None)}
    parts = structure(message.get("content"))
    return message | {"content": parts} if parts and chats.are_parts(parts) else message


def _asked(values: Record, messages: list[Record]) -> Prompt:
    given = values.get("gen_ai.input.messages") or values.get("gen_ai.prompt")
    asked = chats.prompt(structure(given) if given else [{"role": "user"} | _with_parts(m) for m in messages])
    if asked is None:
        asked = Prompt(given if isinstance(given, str) and not given.startswith("[") else None)
    if instructions := values.get("gen_ai.system_instructions"):
        return asked._replace(system=chats.said({"content": structure(instructions)}).text)
    return asked


FORMAT = Format(
    "OpenTelemetry spans",
    _entries,
    _steps,
    "spans",
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only in the traced program (true in older "
    "libraries), and if it sends content as log records, add those to the file",
)
