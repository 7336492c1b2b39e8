"""An audit's own prompts, as the calls that a model or a service gets."""

from dataclasses import replace
from functools import cache

from recaudit import placeholders
from recaudit.errors import InputError
from recaudit.llm import Message, ModelConfig, Request
from recaudit.recommenders.base import OwnPrompt
from recaudit.recommenders.prompted.writing import TEXTS, Asked, CallWriter, reads_text
from recaudit.settings import MAX_REPEATS


class ScriptCalls(list[Request]):
    """`model` is the system's, with the decoding and the length of answer that the script wants."""

    def __init__(self, model: ModelConfig, asked: Asked, writer: CallWriter) -> None:
        system, question = asked.system, asked.question
        usual = replace(asked, question=replace(question, order=0))
        self._usual = cache(lambda request: writer.call(usual, 1, request, model))
        assert question.script
        self.model, self._system, self._question = model, system, question
        self._prompts = question.script.prompts
        if model.provider == "local":
            held = {prompt.only is not None for prompt in self._prompts}
            if len(held) > 1:
                raise InputError(f"the {question.purpose} prompts: give all of them titles, or none")
            longest = question.script.local_tokens or model.max_tokens
            own = {"decoding": "catalog"} if any(held) else {"decoding": "free", "max_tokens": longest}
            self.model = model.model_copy(update=own)
        further = list(self._prompts[0].fields) if self._prompts else []
        if not reads_text(model) and not set(further) & set(model.placeholders):
            where = " or ".join(f"{{{name}}}" for name in ("query", *further))
            raise InputError(
                f"model {model.name} is never sent the {question.purpose} prompts: put {where} in its body"
            )
        if any(prompt.after is None for prompt in self._prompts):
            self._refuse_others(model.placeholders, *TEXTS, "k", "request_id", *further)
        super().__init__(map(self._call, self._prompts))

    def labels(self, index: int) -> dict[str, str | int | None]:
        prompt, purpose = self._prompts[index], self._question.purpose
        run = (prompt.run - 1) % MAX_REPEATS + 1
        vote = {"vote": self._question.order + 1} if self._question.votes > 1 else {}
        return {"system": self._system, "run": run, **vote, "purpose": purpose, "request_id": prompt.id}

    def _call(self, prompt: OwnPrompt) -> Request:
        model, k = self.model, self._question.k
        usual = self._bare(prompt) if prompt.after is None else self._usual(prompt.after)
        last = max(at for at, turn in enumerate(usual.messages) if turn["role"] == "user")
        said = "\n\n".join(filter(None, [usual.messages[last]["content"], prompt.user]))
        messages = (*usual.messages[:last], Message(role="user", content=said))
        values: dict[str, object] = {**usual.fields, **prompt.fields, "k": k, "request_id": prompt.id}
        if not prompt.fields.keys() & set(model.placeholders):
            values |= {"query": said, "prompt": said, "messages": list(messages)}
        only = prompt.only if model.decoding == "catalog" else None
        fields = {name: values[name] for name in model.placeholders}
        return Request(messages, prompt.run, k, only=only, fields=fields, hide=usual.hide)

    def _bare(self, prompt: OwnPrompt) -> Request:
        system, nothing = prompt.system, Message(role="user", content="")
        if system is None:
            self._refuse_others(placeholders.names_in(self.model.system or ""), "k")
            system = placeholders.fill(self.model.system or "", {"k": self._question.k})
        messages = (Message(role="system", content=system), nothing) if system else (nothing,)
        return Request(messages, fields=dict.fromkeys(TEXTS, prompt.user))

    def _refuse_others(self, names: list[str], *known: str) -> None:
        for name in (name for name in names if name not in known):
            raise InputError(
                f"model {self.model.name} has the placeholder {{{name}}}, which the "
                f"{self._question.purpose} prompts can't fill: write a fixed value there"
            )
