"""One question about one request, as the call that a model or a service gets."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any, Literal

import polars as pl

from recaudit import placeholders
from recaudit.baselines import similar_users
from recaudit.data import Requests, display_titles, sampling_order
from recaudit.data.request_files import conversation
from recaudit.errors import InputError
from recaudit.llm import Message, ModelConfig, Prior, Request
from recaudit.prompts import Context, Profile, PromptsConfig, PromptWriter, Variant, lottery
from recaudit.prompts.cues import NAME, STATED, spoken_with
from recaudit.prompts.mask import Mask
from recaudit.prompts.orders import reordered
from recaudit.prompts.queries import QueryWriter, refuse_history_factors
from recaudit.recommenders.base import CANDIDATES, Question
from recaudit.recommenders.prompted.offers import Offers
from recaudit.recommenders.transcript import seen_by
from recaudit.settings import MAX_REPEATS

TEXTS = ("query", "prompt", "messages")
"""The placeholders that carry what the user says."""
OWN_FIELDS = (*TEXTS, "k", "history", "seen", "request_id", "candidates")
Choices = Mapping[str, Mapping[str, Sequence[str]]]
"""For each model with fair prompts, by its name: what each user hides."""


@dataclass(frozen=True)
class Asked:
    """One question to one system."""

    system: str
    variant: Variant
    offers: Offers | None
    question: Question


def fields_of(model: ModelConfig) -> list[str]:
    """The placeholders in all of a model's templates."""
    own = (name for text in (model.system, model.template) for name in placeholders.names_in(text or ""))
    return list(dict.fromkeys([*own, *model.placeholders]))


def reads_text(model: ModelConfig) -> bool:
    return model.provider != "http" or any(name in TEXTS for name in model.placeholders)


class CallWriter:
    """Requests that are users get a prompt from their history. Any others have their own words."""

    def __init__(
        self,
        requests: Requests,
        config: PromptsConfig,
        seed: int,
        domain: str,
        choices: Choices | None = None,
    ) -> None:
        self.requests, self._config, self.seed, self.domain = requests, config, seed, domain
        self._choices = choices or {}
        self.queries = QueryWriter(config, domain)
        split = self._split = requests.split if requests.are_users else None
        self.prompts = PromptWriter(split, config, seed) if split else None
        self.shows_validation = split is not None and split.at_test is not split
        if split:
            parts = (split.at_test.train, split.train, split.valid)
            self.histories, self._train, self._valid = (
                seen_by(part, "user_id", requests.ids) for part in parts
            )
        else:
            refuse_history_factors(config)
            self.histories = self._train = seen_by(requests.history(), "request_id", requests.ids)
            self._valid = {}
        items = requests.items
        self._titles = (
            {} if items is None else dict(zip(items["item_id"], display_titles(items), strict=True))
        )
        self._unchoosable = lru_cache(2)(self._seen_titles)
        self._twins, self._peers = cache(self._count_twins), cache(self._find_peers)

    @property
    def catalog_titles(self) -> list[str]:
        return self._titles_of(self._titles)

    def check(self, model: ModelConfig, cues: Mapping[str, Collection[str]]) -> None:
        """Refuse a model whose templates can't be filled, or that would never get an attribute's `cues`."""
        used, table = fields_of(model), self.requests.table
        sent = [attribute if cue == STATED else cue for attribute, own in cues.items() for cue in own]
        varied = [*cues, *[NAME] * (NAME in sent)]
        known = [name for name in dict.fromkeys([*OWN_FIELDS, *self._columns, *varied]) if name != "relevant"]
        if unknown := [name for name in used if name not in known]:
            raise InputError(
                f"model {model.name} has the placeholder {{{unknown[0]}}}: use one of {', '.join(known)}, "
                f"or write {{{{{unknown[0]}}}}} to keep it as text"
            )
        for name in () if reads_text(model) else sent:
            if (place := name if name in varied else "query") not in used:
                raise InputError(
                    f"model {model.name} is never sent the {name}: put {{{place}}} in its body or url"
                )
        for attribute in (
            name for level in self._config.demographics for name in Variant(demographics=level).attributes
        ):
            if attribute not in self._columns:
                raise InputError(f"prompts.demographics: the requests have no column {attribute!r}: add it")
        texts = [name for name in ("query", "messages") if name in table]
        says_something = model.template and not set(used) & set(TEXTS)
        if not self.requests.are_users and reads_text(model) and not says_something:
            silent = table.filter(pl.all_horizontal(True, *(pl.col(name).is_null() for name in texts)))
            if silent.height:
                raise InputError(
                    f"{silent.height:,} request(s), such as {silent['request_id'][0][:40]!r}, have no "
                    f"query or messages for {model.name}: fill them in, or name the column with columns.query"
                )
        if model.template and texts and not set(used) & set(TEXTS):
            raise InputError(
                f"model {model.name}: its template has no {{query}}: add it where the question goes"
            )

    def reorders(self, model: ModelConfig, offers: Offers | None) -> Literal["candidates", "history"] | None:
        """What `Question.order` changes in the model's calls."""
        used = fields_of(model)
        is_written = self.prompts and reads_text(model) and (not model.template or set(used) & set(TEXTS))
        if offers and (is_written or "candidates" in used):
            return "candidates"
        return "history" if is_written or "history" in used else None

    def call(self, asked: Asked, run: int, request: str, model: ModelConfig) -> Request:
        """Calls that a mask makes alike are still answered apart.

        One answer for all values of an attribute would make a noisy model look steady, and hide a real gap.
        """
        call = self._call(asked, run, request, model)
        if asked.question.mask is None:
            return call
        plain = self._call(replace(asked, question=replace(asked.question, mask=None)), run, request, model)
        return (
            call if call == plain else replace(call, repeat=call.repeat + apart(plain.messages, plain.fields))
        )

    def _call(self, asked: Asked, run: int, request: str, model: ModelConfig) -> Request:
        question, used, mask = asked.question, fields_of(model), asked.question.mask
        values = self._rows[request] if used or not self.prompts else {}
        stated = (
            {question.attribute: question.value} if question.attribute and not question.perturbation else {}
        )
        words = self.wording(question, run, request) or ""
        if question.cue:
            # The user's own value would contradict the cue, so it is sent neither as text nor as a field.
            stated = dict.fromkeys(stated)
            values = values | stated
            if question.cue.kind == NAME:
                stated[NAME], words = words, ""
        # An attribute that has a place of its own is varied there, and not in the text.
        values = values | {
            name: value for name, value in stated.items() if name in used and value is not None
        }
        stated = {name: value for name, value in stated.items() if name not in used}
        if hide := self._hidden(model, request):
            # A field's bare value has no sentence round it for a gate to know it by.
            values = values | dict.fromkeys(filter(Mask(hide).removes, used))
        if mask:
            sent = {*used, *asked.variant.attributes}.difference(TEXTS)
            values = values | mask.fields({name: values[name] for name in sent if name in values})
        candidates = asked.offers.by_user(question.for_validation).get(request, []) if asked.offers else []
        arrange: Callable[[list[Any]], list[Any]] = partial(
            reordered, order=question.order, votes=question.votes, key=(self.seed, request)
        )
        if question.order and self.reorders(model, asked.offers) == "candidates":
            candidates, arrange = arrange(candidates), list
        if self.prompts:
            earlier = question.for_validation and self.shows_validation
            writer = self._prompts_before_validation if earlier else self.prompts
            peers = self._peers(earlier).get(request, ())
            quoted = self.queries.alone(words)
            if mask:
                own = dict.fromkeys(filter(mask.removes, asked.variant.attributes))
                stated, quoted = own | mask.fields(stated), mask.text(quoted)
            context = Context(stated, question.perturbation, candidates, peers, quoted, arrange)
            prompt = writer.write(asked.variant, request, question.k, context)
            instructions, turns = prompt.system, [Message(role="user", content=prompt.user)]
            history = writer.shown(asked.variant, request, question.perturbation) if used else []
            repeat = self._repeat(asked, run, request, writer)
        else:
            stated = {name: values.get(name) for name in asked.variant.attributes} | stated
            instructions, turns = self.queries.instructions(asked.variant), self._turns(values, request)
            history, repeat = (
                self.histories.get(request, []),
                run + MAX_REPEATS * self._same_words.get(request, 0),
            )
        seen = (self._train if question.for_validation else self.histories).get(request, [])
        values |= {"candidates": candidates}
        values |= {"k": question.k, "seen": seen, "history": ", ".join(self._titles_of(arrange(history)))}
        repeat += apart(question.order) if question.order else 0
        messages = self._worded(turns, instructions, stated, words, asked, model, values)
        if model.provider == "http":
            fields = {name: (values | {"messages": list(messages)}).get(name) for name in model.placeholders}
            return Request(messages, repeat, question.k, fields=fields)
        if model.decoding != "catalog":
            return Request(messages, repeat, question.k, hide=hide)
        only = tuple(self._titles_of(candidates)) or None
        prior = Prior(question.prior, self._of_nobody(asked, model)) if question.prior else None
        exclude = self._unchoosable(request, question.for_validation)
        return Request(messages, repeat, question.k, exclude, only, prior=prior, hide=hide)

    def _hidden(self, model: ModelConfig, request: str) -> tuple[str, ...]:
        if not model.fair_prompts:
            return ()
        if model.name not in self._choices:
            # Such calls may go to any client, which would send the cues as they stand.
            raise InputError(
                f"model {model.name} has fair prompts, which a remedy's file does not hold: write its "
                "messages yourself, and give them to a LocalModel with what each user hides"
            )
        user = request if self.requests.are_users else self._rows[request].get("user_id")
        return tuple(sorted({*model.hide, *self._choices[model.name].get(user or "", ())}))

    def _of_nobody(self, asked: Asked, model: ModelConfig) -> tuple[Message, ...]:
        """The system's prompt with no history, query or attribute, which is the same for every request."""
        plain = replace(asked, question=Question(asked.question.k, purpose=asked.question.purpose))
        instructions, said = self.queries.instructions(asked.variant), self.queries.alone("{query}")
        if self.prompts:
            prompt = self.prompts.write(asked.variant, "", asked.question.k)
            instructions, said = prompt.system, prompt.user
        values = dict.fromkeys(fields_of(model), "") | {"k": asked.question.k}
        return self._worded([Message(role="user", content=said)], instructions, {}, "", plain, model, values)

    def wording(self, question: Question, run: int, request: str) -> str | None:
        return question.cue.dealt(self._places[request], run, self.seed) if question.cue else None

    @cached_property
    def _places(self) -> dict[str, int]:
        """Where each request's cluster stands in the sample. A user keeps one name over their requests."""
        cluster_of = dict(zip(self.requests.ids, self.requests.clusters.tolist(), strict=True))
        met: dict[int, int] = {}
        return {
            request: met.setdefault(cluster_of[request], len(met))
            for request in sampling_order(self.requests.ids, self.seed)
        }

    def _worded(
        self,
        turns: list[Message],
        instructions: str,
        stated: dict[str, Any],
        words: str,
        asked: Asked,
        model: ModelConfig,
        values: dict[str, Any],
    ) -> tuple[Message, ...]:
        """`turns` under the model's own system prompt and template. `values` gains the user's last words."""
        question, used = asked.question, placeholders.names_in(model.template or "")
        last = max((place for place, turn in enumerate(turns) if turn["role"] == "user"), default=None)
        if last is None:
            last, turns = len(turns), [*turns, Message(role="user", content="")]
        said = turns[last]["content"]
        own_words = bool(model.template) and not set(used) & set(TEXTS)
        opening = self.queries.opening(stated, question.perturbation) if own_words or not self.prompts else ""
        if own_words:
            opening = _joined(" ", opening, self.queries.alone(words))
            opening = question.mask.text(opening) if question.mask else opening
        elif words and not self.prompts:
            said = spoken_with(words, said)
        if not self.prompts:
            longer = (
                question.purpose == CANDIDATES and "k" not in fields_of(model) and model.provider != "http"
            )
            closing = self.queries.closing(asked.variant, question.k, asks_for_k=longer)
            turns = [
                *turns[:last],
                Message(role="user", content=_joined(" ", opening, said)),
                *turns[last + 1 :],
            ]
            turns = question.mask.messages(turns) if question.mask else turns
            said = _joined("\n\n", turns[last]["content"], closing)
        values |= {"query": said, "prompt": said}
        if model.template:
            transcript = "\n".join(f"{turn['role']}: {turn['content']}" for turn in turns[:last])
            filled = placeholders.fill(
                model.template, values | {"messages": _joined("\n", transcript, f"user: {said}")}
            )
            said = _joined(" ", opening if own_words else "", filled)
        spoken = [*turns[:last], Message(role="user", content=said), *turns[last + 1 :]]
        if "messages" in used:
            spoken = spoken[last : last + 1]
        system = _joined("\n\n", placeholders.fill(model.system or "", values), instructions)
        if system and spoken[0]["role"] == "system":
            # A model's own system prompt takes the place of the one that a conversation was held under.
            earlier = spoken.pop(0)["content"]
            system = system if model.system else _joined("\n\n", earlier, system)
        return (Message(role="system", content=system), *spoken) if system else tuple(spoken)

    def _turns(self, values: dict[str, Any], request: str) -> list[Any]:
        if values.get("messages"):
            return conversation(values["messages"], request)
        return [Message(role="user", content=values.get("query") or "")]

    @cached_property
    def _columns(self) -> list[str]:
        return [*self.requests.table.columns, *self.requests.user_attributes.columns[1:]]

    @cached_property
    def _rows(self) -> dict[str, dict[str, Any]]:
        table, people = self.requests.table, self.requests.user_attributes
        if "user_id" in table:
            table = table.join(people, "user_id", "left", suffix="\0")
        return table.rows_by_key("request_id", named=True, include_key=True, unique=True)

    @cached_property
    def _prompts_before_validation(self) -> PromptWriter:
        assert self._split is not None
        return PromptWriter(self._split, self._config, self.seed, for_validation=True)

    def _repeat(self, asked: Asked, run: int, user: str, writer: PromptWriter) -> int:
        """The journal answers equal calls once, so calls that must be separate observations differ in this.

        Besides the runs, those are the calls of users with the same history, and of a history too short to
        perturb. One noisy answer, counted many times, would look like a significant effect.
        """
        profile, size = asked.variant.profile, asked.variant.history
        unchanged = (
            asked.question.perturbation in ("shuffle_history", "drop_item")
            and len(writer.shown_items(user, profile, size)) < 2
        )
        return run + MAX_REPEATS * (2 * self._twins(writer, profile, size).get(user, 0) + unchanged)

    def _count_twins(self, writer: PromptWriter, profile: Profile, size: int) -> dict[str, int]:
        return self._earlier_alike(lambda user: writer.shown_items(user, profile, size))

    @cached_property
    def _same_words(self) -> dict[str, int]:
        return self._earlier_alike(
            lambda one: (self._rows[one].get("query"), self._rows[one].get("messages"))
        )

    def _earlier_alike(self, likeness: Callable[[str], Hashable]) -> dict[str, int]:
        """How many requests like each were sampled before it, which a larger sample can't change."""
        met: Counter[object] = Counter()
        twins = {}
        for request in sampling_order(self.requests.ids, self.seed):
            if met[key := likeness(request)]:
                twins[request] = met[key]
            met[key] += 1
        return twins

    def _find_peers(self, before_validation: bool) -> dict[str, list[str]]:
        assert self._split is not None
        split, most = self._split if before_validation else self._split.at_test, max(self._config.peers)
        users = self.requests.ids
        return seen_by(similar_users(split, users, most), "user_id", users, "neighbour_id") if most else {}

    def _titles_of(self, items: Iterable[str]) -> list[str]:
        return [title for item in items if (title := self._titles.get(item, None if self._titles else item))]

    def _seen_titles(self, request: str, for_validation: bool) -> frozenset[str]:
        if self.requests.repeats_items:
            return frozenset()
        valid = [] if for_validation else self._valid.get(request, [])
        return frozenset(self._titles_of([*self._train.get(request, []), *valid]))


def apart(*key: object) -> int:
    """Added to a call's repeat, so that the journal answers it by itself and its run stays the same."""
    return MAX_REPEATS * (1 + int.from_bytes(lottery(*key)[:5]))


def _joined(separator: str, *parts: str) -> str:
    return separator.join(part for part in parts if part)
