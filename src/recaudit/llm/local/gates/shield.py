"""A model's gates at work: a request to what the model is shown of it."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recaudit.errors import InputError
from recaudit.llm.config import ModelConfig
from recaudit.llm.local.gates import store
from recaudit.llm.local.gates.sentences import Sentence, outside_titles, sentences, without
from recaudit.llm.messages import Message, Request

if TYPE_CHECKING:
    from torch import Tensor

    from recaudit.llm.local.checkpoint import Checkpoint

_REMEMBERED, _STATES = 20_000, 64


class Shield:
    """`network` loads the model, which only `shown` needs. No word of the `titles` is ever hidden."""

    def __init__(
        self, config: ModelConfig, checkpoint: "Checkpoint", network: Callable[[], Any], titles: Iterable[str]
    ) -> None:
        self._config, self._checkpoint, self._network = config, checkpoint, network
        self._titles = frozenset(titles)
        self._stored = cache(self._read_gate)
        self._hides, self._states = lru_cache(_REMEMBERED)(self._judge), lru_cache(_STATES)(self._read_words)

    def identity(self, request: Request) -> dict[str, str]:
        """The digest of each gate that is on. It raises `InputError` unless all are there, for this model."""
        return {name: self._stored(name).digest for name in self._config.hidden(request)}

    def shown(self, request: Request) -> Request:
        """`request` less the words that any of its gates hides."""
        if not (names := self._config.hidden(request)):
            return request
        messages = self._messages(request.messages, names)
        prior = request.prior and replace(
            request.prior, messages=self._messages(request.prior.messages, names)
        )
        repeat = request.repeat
        if messages != request.messages:
            # Prompts that come out alike are still sampled apart: shared noise would hide a real gap.
            repeat = int.from_bytes(
                hashlib.sha256(json.dumps([request.messages, repeat]).encode()).digest()[:7]
            )
        return replace(request, messages=messages, prior=prior, repeat=repeat)

    def _messages(self, messages: Sequence[Message], names: Sequence[str]) -> tuple[Message, ...]:
        return tuple(Message(role=one["role"], content=self._text(one["content"], names)) for one in messages)

    def _text(self, text: str, names: Sequence[str]) -> str:
        hidden = []
        for sentence, spans in sentences(text):
            verdicts = zip(*(self._hides(sentence, name) for name in names), strict=True)
            hidden += [span for span, own in zip(spans, verdicts, strict=True) if any(own)]
        return without(text, outside_titles(text, hidden, self._titles))

    def _judge(self, sentence: Sentence, name: str) -> list[bool]:
        return self._stored(name).gate.hides(sentence, self._states(sentence))

    def _read_words(self, sentence: Sentence) -> "Tensor":
        from recaudit.llm.local.gates.reading import word_states

        # By itself, since rounding in a batch could turn a verdict.
        return word_states(self._network(), self._checkpoint, [sentence])[0]

    @cached_property
    def _folder(self) -> Path:
        assert self._config.fair_prompts
        return Path(self._config.fair_prompts).expanduser()

    def _read_gate(self, name: str) -> store.Stored:
        store.require_all(self._folder, [name], f'model "{self._config.name}"')
        stored = store.read(path := store.path_of(self._folder, name))
        if (version := stored.notes["version"]) != self._checkpoint.version:
            raise InputError(
                f"{path} was trained for {stored.notes['model']} at {version[:12]}, and model "
                f'"{self._config.name}" is another ({self._checkpoint.version[:12]}): train its own'
            )
        return stored
