"""What was asked and what was answered, from messages and completions as the services save them."""

from typing import Any, NamedTuple

from recaudit.data.reading.records import Record, as_text

MAY_BE_REPLY = r'(?s)^\s*[\[{].*"(?:role|index|response|ai|(?:output_)?text|refusal|[a-z_]+_(?:use|call))"'
"""Matches the JSON of whatever `reply` reads, and little else."""

_ROLES = {
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_BODIES = ("content", "parts", "tool_calls", "function_call", "refusal")
_SIGNS = frozenset((*_BODIES, "message", "index", "object", "choices", "candidates"))
_SHOWN = ("items", "products", "recommendations", "results")
_FINISHES = ("finish_reason", "stop_reason", "finishReason", "done_reason")
_FOR_A_TOOL = ("tool_calls", "tool_call", "tool-calls", "tool_use", "function_call", "pause_turn")
_TEXTS = ("text", "output_text", "input_text", "refusal")
_UNSEEN = ("thinking", "redacted_thinking", "reasoning", "image", "image_url", "blob", "file", "uri")
_CALLS = ("_use", "_call", "-call")
_TOOLS = (*_CALLS, "tool_result", "_call_response", "_call_output", "_list_tools")


FAILED = "calls that failed"


class Reply(NamedTuple):
    """What a model said."""

    text: str
    finish: str | None = None
    """In the service's own word."""
    calls_tool: bool = False
    """Whether it asks for a tool, so that the answer is still to come."""

    @property
    def fault(self) -> str:
        """Why this is no answer, if it is none."""
        return FAILED if self.finish == "error" else "calls that ask for a tool" * self.calls_tool

    def ended(self, finish: str | None) -> "Reply":
        """This reply, with a reason for ending that was recorded apart from it."""
        return Reply(self.text, finish, self.calls_tool or finish in _FOR_A_TOOL)


class Prompt(NamedTuple):
    """What a model was asked."""

    query: str | None = None
    """The user's last message."""
    system: str = ""
    previous: str | None = None
    """The answer that the user's last message follows."""


def reply(value: Any) -> Reply | None:
    """The final text of a completion, a message, or a list of messages or parts. None for anything else."""
    if isinstance(value, list):
        return _of_list(value) if value and all(isinstance(item, dict) for item in value) else None
    if not isinstance(value, dict) or _SIGNS.isdisjoint(value):
        return None
    if any(isinstance(value.get(key), list) for key in _SHOWN):  # a shop's own reply, of which text is a part
        return None
    finish = next((value[key] for key in _FINISHES if isinstance(value.get(key), str)), None)
    if _role(value) == "assistant":
        return said(value, finish)
    for key in ("message", "content"):  # a choice
        if _role(value.get(key)) == "assistant":
            return said(value[key], finish)
    if finish and "index" in value and isinstance(value.get("text"), str):
        return Reply(value["text"], finish)
    if value.get("object") == "response":
        return _of_response(value)
    choices = value.get("choices") or value.get("candidates")
    return reply(choices[0]) if isinstance(choices, list) and choices else None


def are_parts(value: Any) -> bool:
    """Whether this is a list of a message's parts, and of nothing else."""
    return isinstance(value, list) and all(_is_known(_kind(part)) for part in value)


def said(message: Record, finish: str | None = None) -> Reply:
    """A message's text, without reasoning, tool calls or what it said before calling a tool."""
    body: Any = message.get("parts") or message.get("content") or message.get("refusal")
    kinds = [_kind(part) for part in body] if isinstance(body, list) else []
    if any(map(_is_known, kinds)):
        tools = [at for at, kind in enumerate(kinds) if kind.endswith(_TOOLS)]
        start = tools[-1] + 1 if tools else 0
        text = _joined(
            [part for part, kind in zip(body[start:], kinds[start:], strict=True) if kind in _TEXTS]
        )
    else:
        text = (as_text(body) or "") if body else ""
    if message.get("refusal") or "refusal" in kinds:
        finish = "refusal"
    extra = message.get("additional_kwargs")  # where LangChain has them
    holders = (message, extra) if isinstance(extra, dict) else (message,)
    listed = any(holder.get("tool_calls") or holder.get("function_call") for holder in holders)
    unanswered = not text and (listed or any(kind.endswith(_CALLS) for kind in kinds))
    return Reply(text, None, unanswered or (listed and finish != "stop")).ended(finish)


def prompt(value: Any) -> Prompt | None:
    """What a list of messages, or a request that has one, asks. None for anything else."""
    if isinstance(value, dict):
        value = value.get("messages") or value.get("contents") or value.get("input") or [value]
    messages = [(role, item) for item in value if (role := _role(item))] if isinstance(value, list) else []
    if not messages:
        return None
    system = said(messages[0][1]).text if messages[0][0] == "system" else ""
    query = None
    for role, message in reversed(messages):
        if role == "user" and query is None:
            query = said(message).text or None  # a tool's result may come in the user's name
        elif role == "assistant" and query is not None:
            return Prompt(query, system, said(message).text)
    return Prompt(query, system)


def _role(message: Any) -> str | None:
    """Who speaks, if this is a message: a recommended job has a role too."""
    if not isinstance(message, dict) or message.keys().isdisjoint(_BODIES):
        return None
    return _ROLES.get(str(message.get("role") or message.get("type")))


def _kind(part: Any) -> str:
    if not isinstance(part, dict):
        return ""
    if part.get("type"):
        return str(part["type"])
    if part.get("functionCall") or part.get("function_call") or part.get("toolUse"):
        return "tool_call"
    if part.get("functionResponse") or part.get("toolResult"):
        return "tool_result"
    if part.get("thought"):
        return "thinking"
    return "text" if part.get("text") and part.keys() <= {"text", "thought", "thoughtSignature"} else ""


def _is_known(kind: str) -> bool:
    return kind in _TEXTS or kind in _UNSEEN or kind.endswith(_TOOLS)


def _joined(parts: list[Record]) -> str:
    """Parts on lines of their own, unless citations have split a sentence."""
    texts = [as_text(part.get("text") or part.get("content") or part.get("refusal")) or "" for part in parts]
    return ("" if any(part.get("citations") for part in parts) else "\n").join(texts)


def _of_list(items: list[Record]) -> Reply | None:
    roles = [_role(item) for item in items]
    if not any(roles):
        if all(item.get("type") and _is_known(_kind(item)) for item in items):
            has_words = any(_kind(item) not in _UNSEEN for item in items)
            return said({"parts": items}) if has_words else None
        return reply(items[0]) if "index" in items[0] else None
    if not all(role or _is_known(_kind(item)) for role, item in zip(roles, items, strict=True)):
        return None
    last = next(item for item in reversed(items) if _role(item) or _kind(item) not in _UNSEEN)
    if (found := reply(last)) is None:
        return None if _role(last) in ("user", "system") else Reply("", None, True)
    if len(items) > 1 and all(item.get("finish_reason") for item in items):  # choices, unless they are steps
        choices = [reply(item) for item in items]
        if all(choice and not choice.calls_tool for choice in choices):
            return choices[0]
    return found


def _of_response(response: Record) -> Reply:
    """An object of OpenAI's Responses API, which says why it ended beside its messages."""
    found = reply(response.get("output")) or Reply("")
    details = response.get("incomplete_details")
    cause = details.get("reason") if isinstance(details, dict) else None
    status = {"completed": "stop", "failed": "error"}.get(str(response.get("status")))
    return found._replace(finish=found.finish or cause or status)
