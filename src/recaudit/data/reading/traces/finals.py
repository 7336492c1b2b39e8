"""Which steps of a trace are the answers that users saw.

No convention marks them. Steps count as one request only where the trace shows that they belong together,
since a row too many is a smaller fault than a lost answer. docs/traces.md has the rules.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

from rapidfuzz import fuzz

from recaudit.data.reading.chats import Prompt
from recaudit.data.reading.records import Record
from recaudit.data.reading.traces.steps import Step

USER_KEYS = ("user.id", "enduser.id", "langfuse.user.id", "user_id", "userId", "enduser.pseudo.id")
SESSION_KEYS = ("session.id", "langfuse.session.id", "session_id", "sessionId", "gen_ai.conversation.id")
IN_VAIN = "answers in requests that failed"

_MOST_STAGES = 5
"""More answers than this in a row, each under another prompt, are requests with personalised prompts."""
_ASIDE = re.compile(
    r"guard|moderat|safety|judge|evaluat|rewrit|reformulat|rephras|classif|follow.?up|(?:gen\w*|chat).?title\b",
    re.IGNORECASE,
)
_VERDICT = re.compile(
    r"\W*(?:(?:un)?safe(?:\s+S[\dS, ]+)?|ok|(?:pass|fail|allow|block)(?:ed)?|true|false|approved)\W*$|"
    r'\s*\{\s*"(?:is_?)?(?:(?:un)?safe|flagged|verdict|allowed|blocked|passed|violation)"[^\[]*$',
    re.IGNORECASE,
)
_JUDGEMENT = re.compile(
    r"^\W*(?:\d(?:\.\d+)?)\W*$|\b(?:(?:un)?safe|violat\w+|complian\w+|(?:in)?appropriate|grounded|faithful|"
    r"verdict|score)\b",
    re.IGNORECASE,
)
_PIECES = re.compile(r'\n|: |["<>]')


@dataclass(slots=True)
class _Last:
    """The last step so far of what may be a request."""

    step: Step
    user: str | None
    within: str | None = None
    """The name of the outermost span that holds it and no other request."""
    is_aside: bool = False
    """Whether its name, or a bare yes or no, marks it as a check or a preparation."""
    is_turn: bool = False
    """Whether the user went on to reply to it."""

    @property
    def text(self) -> str:
        return self.step.said.text if self.step.said else ""

    def reads(self, text: str) -> bool:
        return text != "" and (text in self.step.asked.system or text in (self.step.asked.query or ""))


def finals(steps: list[Step]) -> list[tuple[Step, Record]]:
    """The step that each request ended with, be it an answer or not, and the attributes that apply to it."""
    if len(steps) == 1:
        (step,) = steps
        return [(step, step.resource | step.attributes) for _ in _ends(step, [], None)]
    by_id = {step.id: step for step in steps}
    children: defaultdict[Step | None, list[Step]] = defaultdict(list)
    for step in sorted(steps, key=lambda step: step.start or 0):
        children[by_id.get(step.parent)].append(step)
    inherited = {step: step.attributes for step in children[None]}
    downwards = list(inherited)
    for step in downwards:
        for child in children[step]:
            inherited[child] = inherited[step] | child.attributes
            downwards.append(child)
    ends: dict[Step, list[_Last]] = {}
    for step in reversed(downwards):
        inner = [last for child in children[step] for last in ends.pop(child)]
        ends[step] = _ends(step, inner, first_of(inherited[step], USER_KEYS))
    found = [last.step for last in _last_of_each([last for top in children[None] for last in ends[top]])]
    beside = _beside(found, downwards, by_id)
    return [(step, step.resource | beside[step] | inherited[step]) for step in found]


def first_of(attributes: Record, keys: tuple[str, ...]) -> str | None:
    for key in keys:
        if key in attributes:
            return str(attributes[key])
    return None


def _ends(step: Step, inner: list[_Last], user: str | None) -> list[_Last]:
    """The requests that end within `step`, given those that end within its children."""
    if step.role == "aid":
        return []
    if not inner:
        counts = step.role in ("call", "agent") or (step.role == "request" and bool(step.said or step.fault))
        if not counts or (step.role == "call" and step.said and _VERDICT.match(step.said.text)):
            return []
        ends = [_Last(step, user)]
        ends[0].is_aside = ends[0].text.strip(" .\n").lower() in ("yes", "no")
    else:
        ends = _last_of_each(inner)
        if _speaks_for(step, ends):
            _complete(step, ends)
            ends = [_Last(step, user or ends[-1].user)]
        elif step.fault and len(ends) == 1:
            ends[0].step.fault = ends[0].step.fault or IN_VAIN
        if len(ends) == 1 and step.role == "other":
            ends[0].within = step.name
    if _ASIDE.search(step.name):
        for last in ends:
            last.is_aside = True
    return ends


def _speaks_for(step: Step, ends: list[_Last]) -> bool:
    """Whether a span's own output is the answer of all that happened within it."""
    if step.said is None or not step.said.text or len({last.user for last in ends} - {None}) > 1:
        return False
    if step.role in ("call", "agent"):
        return True
    if step.said.text.startswith("{") and "[" not in step.said.text and ends[-1].text:  # such as a status
        return False
    if len(ends) == 1:
        return True
    if not (query := step.asked.query) or any(last.is_turn for last in ends):
        return False
    return step.said.text == ends[-1].text or any(last.reads(query) for last in ends)


def _complete(step: Step, ends: list[_Last]) -> None:
    """Give a span what only the calls within it recorded."""
    last = ends[-1].step
    query = step.asked.query or ends[0].step.asked.query
    step.asked = Prompt(query, step.asked.system or last.asked.system, last.asked.previous)
    step.model = step.model or last.model
    if step.said and last.said and not last.said.calls_tool:
        step.said = step.said._replace(finish=step.said.finish or last.said.finish)


def _last_of_each(calls: list[_Last]) -> list[_Last]:
    """Calls in the order of time, without those that only led up to a later one or checked an earlier one."""
    if len(calls) < 2:
        return calls
    calls = [call for call in calls if not call.is_aside] or calls
    calls.sort(key=lambda call: call.step.start or 0)
    replied_to = {call.step.asked.previous for call in calls}
    chains: list[list[_Last]] = []
    latest: dict[str | None, list[_Last]] = {}
    for call in calls:
        chain = latest.get(call.user)
        if chain and _judges(call, chain[-1]):
            continue
        call.is_turn = bool(call.text) and call.text in replied_to
        if chain and _goes_on(call, chain):
            chain.append(call)
        else:
            latest[call.user] = [call]
            chains.append(latest[call.user])
    return [call for chain in chains for call in (chain if _is_batch(chain) else chain[-1:])]


def _is_batch(chain: list[_Last]) -> bool:
    return sum(bool(call.step.said and not call.step.said.calls_tool) for call in chain) > _MOST_STAGES


def _judges(call: _Last, earlier: _Last) -> bool:
    """Whether `call` reads an answer and gives a short judgement of it."""
    return (
        0 < len(call.text) < min(300, len(earlier.text))
        and call.reads(earlier.text)
        and _JUDGEMENT.search(call.text) is not None
    )


def _goes_on(call: _Last, chain: list[_Last]) -> bool:
    """Whether `call` is a later stage of the request that `chain` has begun."""
    earlier, asked = chain[-1], call.step.asked
    if earlier.step.said and earlier.step.said.calls_tool:
        return asked.query == earlier.step.asked.query
    if earlier.is_turn or any(_same_stage(call, other) for other in chain[-_MOST_STAGES:]):
        return False
    for one, other in ((call, earlier), (earlier, call)):
        query = other.step.asked.query or ""
        # Among bare queries, a short one may be part of another by chance.
        if one.reads(query) and (one.step.asked.system or query.count(" ") > 2):
            return True
    return call.reads(earlier.text) or not set(_pieces(asked)).isdisjoint(_pieces(earlier.step.asked))


def _same_stage(one: _Last, other: _Last) -> bool:
    """Whether two calls come from the same place in the program, and so serve two requests."""
    first, second = one.step.asked, other.step.asked
    if one.within is not None and one.within == other.within:
        return True
    if first.system or second.system:
        return fuzz.ratio(first.system[:300], second.system[:300]) > 80
    if one.step.role == other.step.role == "agent":
        return one.step.name == other.step.name
    return _pieces(first)[:1] == _pieces(second)[:1]


def _pieces(asked: Prompt) -> list[str]:
    """A message cut where a template's own words would end."""
    return [piece for part in _PIECES.split(asked.query or "") if len(piece := part.strip()) > 1]


def _beside(found: list[Step], downwards: list[Step], by_id: dict[str, Step]) -> dict[Step, Record]:
    """For each final step, the attributes on which the other steps of its request agree.

    Those are the steps in a span that holds no other final one, and those that belong to no request.
    """
    owners: dict[Step, Step | None] = {}
    for final in found if len(found) > 1 else ():
        step: Step | None = final
        while step is not None:
            owners[step] = None if step in owners else final
            step = by_id.get(step.parent)
    pools: defaultdict[Step | None, Record] = defaultdict(dict)
    for step in downwards:
        if step not in owners:
            owners[step] = owners.get(by_id.get(step.parent, step))
            if owners[step] is None and step.role == "call" and len(found) > 1:
                continue
        pool = pools[owners[step]]
        for key, value in step.attributes.items():
            pool[key] = value if pool.get(key, value) == value else None
    return {
        final: {key: value for key, value in (pools[None] | pools[final]).items() if value is not None}
        for final in found
    }
