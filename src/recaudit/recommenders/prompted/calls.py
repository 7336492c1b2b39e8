"""The calls that a model gets: each prompt, put to each user."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import overload

import polars as pl

from recaudit.baselines import similar_users
from recaudit.data import Split, sampling_order
from recaudit.llm import Message, ModelConfig, Request
from recaudit.prompts import Context, Profile, Prompt, PromptsConfig, PromptWriter, Variant
from recaudit.recommenders.base import Question
from recaudit.recommenders.prompted.offers import Offers
from recaudit.recommenders.transcript import items_by_user
from recaudit.settings import MAX_REPEATS


@dataclass(frozen=True)
class Asked:
    """One question to one system."""

    system: str
    variant: Variant
    offers: Offers | None
    question: Question


def messages(prompt: Prompt) -> tuple[Message, ...]:
    user = Message(role="user", content=prompt.user)
    return (Message(role="system", content=prompt.system), user) if prompt.system else (user,)


class CallWriter:
    """Turns a question and a user into a call."""

    def __init__(self, split: Split, users: pl.Series, config: PromptsConfig, seed: int) -> None:
        self.split, self.users, self._config, self._seed = split, users, config, seed
        self.prompts = PromptWriter(split, config, seed)
        self.shows_validation = split.at_test is not split
        self.histories = items_by_user(split.at_test.train, users)
        """Each user's items at test time."""
        self._train, self._valid = (items_by_user(part, users) for part in (split.train, split.valid))
        self._unchoosable = lru_cache(2)(self._seen_titles)
        self._twins, self._peers = cache(self._count_twins), cache(self._find_peers)

    @cached_property
    def _prompts_before_validation(self) -> PromptWriter:
        return PromptWriter(self.split, self._config, self._seed, for_validation=True)

    def call(self, asked: Asked, run: int, user: str, constrained: bool) -> Request:
        question = asked.question
        earlier = question.for_validation and self.shows_validation
        writer = self._prompts_before_validation if earlier else self.prompts
        candidates = asked.offers.by_user(question.for_validation).get(user, []) if asked.offers else []
        stated = (
            {question.attribute: question.value} if question.attribute and not question.perturbation else {}
        )
        context = Context(stated, question.perturbation, candidates, self._peers(earlier).get(user, ()))
        prompt = messages(writer.write(asked.variant, user, question.k, context))
        repeat = self._repeat(asked, run, user, writer)
        if not constrained:
            return Request(prompt, repeat, question.k)
        only = tuple(writer.titles(candidates)) or None
        return Request(prompt, repeat, question.k, self._unchoosable(user, question.for_validation), only)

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
        """How many users with the same history were sampled earlier, which a larger sample can't change."""
        met: Counter[frozenset[int]] = Counter()
        twins = {}
        for user in sampling_order(self.users, self._seed):
            shown = writer.shown_items(user, profile, size)
            if met[shown]:
                twins[user] = met[shown]
            met[shown] += 1
        return twins

    def _find_peers(self, before_validation: bool) -> dict[str, list[str]]:
        split, most = self.split if before_validation else self.split.at_test, max(self._config.peers)
        return (
            items_by_user(similar_users(split, self.users, most), self.users, "neighbour_id") if most else {}
        )

    def _seen_titles(self, user: str, for_validation: bool) -> frozenset[str]:
        if self.split.repeat_consumption:
            return frozenset()
        valid = [] if for_validation else self._valid.get(user, [])
        return frozenset(self.prompts.titles([*self._train.get(user, []), *valid]))


class Calls(Sequence[Request]):
    """One model's calls, written on demand. Each user's stand together, since they share a prefix."""

    def __init__(
        self, model: ModelConfig, asked: Sequence[Asked], users: pl.Series, writer: CallWriter
    ) -> None:
        self.model, self.asked, self._users, self._writer = model, asked, users.to_list(), writer
        self.slots = [(place, run + 1) for place, one in enumerate(asked) for run in range(one.question.runs)]
        """For each of a user's calls, its place in `asked`, and its run."""

    def __len__(self) -> int:
        return len(self.slots) * len(self._users)

    def labels(self, index: int) -> dict[str, str | int | None]:
        """What a call is for. A list that is asked for validation alone is run 0."""
        user, slot = divmod(index, len(self.slots))
        place, run = self.slots[slot]
        system, question = self.asked[place].system, self.asked[place].question
        apart = question.for_validation and self._writer.shows_validation
        stated = {name: getattr(question, name) for name in ("purpose", "attribute", "value")}
        return {"system": system, "run": 0 if apart else run, **stated, "user_id": self._users[user]}

    @overload
    def __getitem__(self, index: int) -> Request: ...
    @overload
    def __getitem__(self, index: slice) -> list[Request]: ...
    def __getitem__(self, index: int | slice) -> Request | list[Request]:
        if isinstance(index, slice):
            return [self[place] for place in range(len(self))[index]]
        user, slot = divmod(index, len(self.slots))
        place, run = self.slots[slot]
        return self._writer.call(self.asked[place], run, self._users[user], self.model.decoding == "catalog")
