"""The account of one run: what may still be spent, and what came of each call."""

from dataclasses import replace

from recaudit.llm.cost import Tokens, estimate_prompt, estimate_tokens
from recaudit.llm.failures import Failure
from recaudit.llm.journal import Call, Journal
from recaudit.llm.messages import TOO_LONG, Answer, Request, bounded
from recaudit.llm.providers import Provider
from recaudit.llm.versions import Versions

_ROUNDING = 1e-9


class Ledger:
    """A call is charged at its highest cost before it is sent, so the cap holds whenever the run dies."""

    def __init__(self, provider: Provider, journal: Journal, cap: float | None, versions: Versions) -> None:
        self._versions = versions
        self._provider, self._journal, self._tariff = provider, journal, provider.tariff
        self._cap = None if provider.is_free else cap
        # A server can add to the prompt or pass the token limit. Once seen, that is set aside for every call.
        self._overrun = 0.0 if provider.is_free else journal.overrun(provider.service)
        self._held: dict[int, float] = {}
        self.charged = journal.spent()
        self.answered = 0
        self.failed = 0
        self.stopped: str | None = None
        self.refused_default: str | None = None

    def stop(self, reason: str) -> None:
        """Let the calls in flight finish, and send no more."""
        self.stopped = self.stopped or reason

    def stop_for(self, failure: Failure) -> None:
        self.refused_default = self.refused_default or failure.parameter
        self.stop(failure.reason)

    def stop_at_budget(self) -> None:
        self.stop(
            f"the budget of {dollars(self._cap or 0)} does not cover another call at its highest cost "
            f"({dollars(self.charged)} is spent): raise [budget] usd"
        )

    def spending(self) -> str:
        if self._tariff is None:
            return "cost unknown"
        return f"{dollars(max(self.charged - sum(self._held.copy().values()), 0))} spent"

    def reserve(self, key: bytes, request: Request, batch: str | None = None) -> Call | None:
        """Journal a call that is about to be sent, or return None if the budget has no room for it."""
        most = self._provider.most_tokens(request)
        cost = None
        if self._tariff is not None:
            cost = self._tariff.highest(most, batch is not None) + self._overrun
            if self._cap is not None and self.charged + cost > self._cap + _ROUNDING:
                return None
        call = self._journal.begin_call(key, self._provider.service, batch, most, cost)
        self.charged += cost or 0
        self._held[call.id] = cost or 0
        return call

    def settle(self, call: Call, request: Request | None, answer: Answer) -> None:
        """Commit an answer and its cost together. `request` is None if the study no longer has it."""
        answer = bounded(answer)
        if answer.estimated:
            prompt = estimate_prompt(request) if request else call.most.input
            output = call.most.output if answer.finish_reason == TOO_LONG else estimate_tokens(answer.text)
            answer = replace(answer, input_tokens=prompt, output_tokens=output)
        tokens = Tokens(
            answer.input_tokens, answer.output_tokens, answer.cached_tokens, answer.cache_write_tokens
        )
        if answer.cost is None and self._tariff is not None:
            answer = replace(answer, cost=self._tariff.cost(tokens, call.batched))
        with self._journal.transaction():
            self._journal.store(call.key, self._provider.service, answer)
            if answer.estimated:
                self._end(call, "answered", call.most, call.cost)
            else:
                self._end(call, "answered", tokens, answer.cost)
        self.answered += 1
        if request and not self._versions.admit(answer.model_version):
            self.stopped = self._versions.change

    def fail(self, call: Call, failure: Failure) -> None:
        if failure.tokens is not None:
            cost = None if self._tariff is None else self._tariff.cost(failure.tokens, call.batched)
            self._end(call, failure.reason, failure.tokens, cost)
        elif failure.billed:
            self._end(call, failure.reason, call.most, call.cost)
        else:
            self._end(call, failure.reason, Tokens(0, 0), 0.0)

    def give_up(self, key: bytes, failure: Failure) -> None:
        self._journal.give_up(key, failure.reason)
        self.failed += 1

    def _end(self, call: Call, outcome: str, tokens: Tokens, cost: float | None) -> None:
        overrun = self._overrun_of(call, tokens, cost or 0)
        self._journal.end_call(call, outcome, tokens, cost, overrun)
        self._held.pop(call.id, None)
        self.charged += (cost or 0) - (call.cost or 0)
        self._overrun = max(self._overrun, overrun)

    def _overrun_of(self, call: Call, tokens: Tokens, cost: float) -> float:
        """Prompt and answer are judged apart, since a short answer can hide a prompt that grew."""
        if self._tariff is None:
            return 0.0
        worst = Tokens(max(tokens.input, call.most.input), max(tokens.output, call.most.output))
        if worst == call.most and cost <= (call.cost or 0):
            return 0.0
        set_aside = self._tariff.highest(call.most, call.batched)
        return max(self._tariff.highest(worst, call.batched), cost) - set_aside


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or amount == 0 else f"${amount:.6f}".rstrip("0").rstrip(".")
