"""The calls that a study makes: each question, put to each user."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Literal, overload

import polars as pl

from recaudit.baselines import Fitted, similar_users
from recaudit.data import Split, sampling_order
from recaudit.llm import Message, ModelConfig, Request
from recaudit.prompts import Context, Profile, Prompt, PromptWriter, Variant
from recaudit.study.config import MAX_REPEATS, Study
from recaudit.study.evidence import items_by_user
from recaudit.study.names import select
from recaudit.study.remedies import VALIDATION_RUN, list_length, needs_validation, reranked
from recaudit.study.retrieval import ALL_SEEN, TRAINED_ON, Seen, offers

Purpose = Literal["audit", "counterfactual", "candidates"]


@dataclass(frozen=True)
class Question:
    """One prompt of one system, asked of every user."""

    system: str
    variant: Variant
    k: int
    run: int = 1
    purpose: Purpose = "audit"
    """`candidates` is the longer list that a re-ranker works on."""
    attribute: str | None = None
    value: str | None = None
    context: Context = field(default_factory=Context)

    @property
    def for_validation(self) -> bool:
        """Whether the answer is judged on the validation items, and so may not know of them."""
        return self.run == VALIDATION_RUN

    def labels(self) -> dict[str, str | int | None]:
        return {name: getattr(self, name) for name in ("system", "run", "purpose", "attribute", "value")}


def questions(study: Study, model: ModelConfig, shows_validation: bool) -> list[Question]:
    """Everything that `study` asks of `model`.

    One longer list serves both the test and validation, unless its prompt `shows_validation` items.
    """
    varied, longer = _varied(study), reranked(study)
    asked: list[Question] = []
    for system, variant in study.variants(model).items():
        first = Question(system, variant, study.k)
        asked += [replace(first, run=run + 1) for run in range(study.repeats)]
        if system in varied:
            asked += _counterfactuals(study, first)
        if system in longer:
            asked.append(replace(first, purpose="candidates", k=list_length(study, variant)))
            if shows_validation and needs_validation(study):
                asked.append(replace(asked[-1], run=VALIDATION_RUN))
    return asked


def _varied(study: Study) -> list[str]:
    if study.counterfactual is None:
        return []
    return select(study.llm_systems(), study.counterfactual.systems, "counterfactual.systems")


def _counterfactuals(study: Study, plain: Question) -> Iterator[Question]:
    """The prompts that state nothing recur here, and the journal sends each only once."""
    assert study.counterfactual is not None
    conditions = [
        (attribute, value, Context(stated={attribute: value}))
        for attribute, values in study.counterfactual.attributes.items()
        for value in (None, *values)
    ]
    for control in study.counterfactual.controls:
        conditions += [(control, None, Context()), (control, control, Context(perturbation=control))]
    for attribute, value, context in conditions:
        for run in range(max(study.repeats, study.counterfactual.repeats)):
            yield replace(
                plain,
                run=run + 1,
                purpose="counterfactual",
                attribute=attribute,
                value=value,
                context=context,
            )


def messages(prompt: Prompt) -> tuple[Message, ...]:
    user = Message(role="user", content=prompt.user)
    return (Message(role="system", content=prompt.system), user) if prompt.system else (user,)


class Interviewer:
    """Turns a question and a user into a request."""

    def __init__(self, study: Study, split: Split, users: pl.Series, fitted: Mapping[str, Fitted]) -> None:
        self.writer = PromptWriter(split, study.prompts, study.seed)
        self.shows_validation = split.at_test is not split
        self.users: list[str] = users.to_list()
        self.train = items_by_user(split.at_test.train, users)
        """Each user's history at test time."""
        self._items = {part: items_by_user(getattr(split, part), users) for part in ALL_SEEN}
        self._repeat_consumption = split.repeat_consumption
        self._unchoosable = lru_cache(2)(self._seen_titles)
        self._order: list[str] = sampling_order(users, study.seed).to_list()
        self._twins = cache(self._count_twins)
        self._offers = {
            (name, parts): items_by_user(offers(fitted[name], split, users, study, parts), users)
            for name in study.retrievers
            for parts in ((ALL_SEEN, TRAINED_ON) if study.rerank else (ALL_SEEN,))
        }
        most = max(study.prompts.peers)
        self._at_test = self._at_validation = self.writer, _peers(split.at_test, users, most)
        if self.shows_validation and needs_validation(study):
            earlier = PromptWriter(split, study.prompts, study.seed, for_validation=True)
            self._at_validation = earlier, _peers(split, users, most)

    def request(self, question: Question, user: str, constrained: bool) -> Request:
        writer, peers = self._at_validation if question.for_validation else self._at_test
        # A re-ranker's strength is chosen on validation items, so its candidates must be free to hold them.
        for_both = question.purpose == "candidates" and not self.shows_validation
        seen = TRAINED_ON if question.for_validation or for_both else ALL_SEEN
        candidates = self._offers.get((question.variant.retrieval, seen), {}).get(user, [])
        context = replace(question.context, candidates=candidates, peers=peers.get(user, ()))
        prompt = messages(writer.write(question.variant, user, question.k, context))
        repeat = self._repeat(question, user, writer)
        if not constrained:
            return Request(prompt, repeat, question.k)
        only = tuple(self.writer.titles(candidates)) or None
        return Request(prompt, repeat, question.k, self._unchoosable(user, seen), only)

    def _repeat(self, question: Question, user: str, writer: PromptWriter) -> int:
        """A number that keeps the journal from answering two observations with one call.

        Users with the same history have the same prompt, and so does a history too short to perturb. One
        noisy answer, counted many times, would look like a significant effect.
        """
        profile, size = question.variant.profile, question.variant.history
        unchanged = (
            question.context.perturbation in ("shuffle_history", "drop_item")
            and len(writer.shown_items(user, profile, size)) < 2
        )
        run = 1 if question.for_validation else question.run
        return run + MAX_REPEATS * (2 * self._twins(writer, profile, size).get(user, 0) + unchanged)

    def _count_twins(self, writer: PromptWriter, profile: Profile, size: int) -> dict[str, int]:
        """How many users with the same history were sampled earlier, which a larger sample can't change."""
        met: Counter[frozenset[int]] = Counter()
        twins = {}
        for user in self._order:
            shown = writer.shown_items(user, profile, size)
            if met[shown]:
                twins[user] = met[shown]
            met[shown] += 1
        return twins

    def _seen_titles(self, user: str, parts: Seen) -> frozenset[str]:
        if self._repeat_consumption:
            return frozenset()
        items = [item for part in parts for item in self._items[part].get(user, [])]
        return frozenset(self.writer.titles(items))


def _peers(split: Split, users: pl.Series, most: int) -> dict[str, list[str]]:
    return items_by_user(similar_users(split, users, most), users, "neighbour_id") if most else {}


class Calls(Sequence[Request]):
    """One model's requests, written on demand. A user's are together, since they open alike."""

    def __init__(self, study: Study, model: ModelConfig, interviewer: Interviewer) -> None:
        self.model = study.settled(model)
        self.questions = questions(study, model, interviewer.shows_validation)
        self._interviewer = interviewer

    def __len__(self) -> int:
        return len(self.questions) * len(self._interviewer.users)

    def locate(self, index: int) -> tuple[Question, str]:
        user, question = divmod(index, len(self.questions))
        return self.questions[question], self._interviewer.users[user]

    @overload
    def __getitem__(self, index: int) -> Request: ...
    @overload
    def __getitem__(self, index: slice) -> list[Request]: ...
    def __getitem__(self, index: int | slice) -> Request | list[Request]:
        if isinstance(index, slice):
            return [self[place] for place in range(len(self))[index]]
        return self._interviewer.request(*self.locate(index), constrained=self.model.decoding == "catalog")
