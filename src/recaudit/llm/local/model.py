"""Requests to answers, with a model on this machine."""

import hashlib
import json
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from recaudit.errors import InputError, require
from recaudit.llm.config import ModelConfig
from recaudit.llm.local.gates.shield import Shield
from recaudit.llm.local.prefixes import families
from recaudit.llm.local.stopping import ListWatcher, bare_names
from recaudit.llm.local.trie import Trie, encode_after, numbered, one_line
from recaudit.llm.messages import NEVER_BEGAN, ROOMS, Answer, Message, Request
from recaudit.machine import prefer_huge_pages
from recaudit.replies import REASONING_TAG, final_text

if TYPE_CHECKING:
    from recaudit.llm.local.checkpoint import Checkpoint
    from recaudit.llm.local.priors import Priors
    from recaudit.llm.local.runner import Runner
    from recaudit.llm.local.search import Found, TitleSearch
    from recaudit.llm.local.sequences import Sampling, TokenSequence

_OPENING_WORDS = 2
_SHORTLIST = 30
"""A prior chooses among k and this many more of the most probable titles."""
_PRIORS_AT_ONCE = 128
_SHIELDED_AT_ONCE = 1024


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@lru_cache(maxsize=4096)
def _digest_titles(titles: frozenset[str] | tuple[str, ...]) -> str:
    return _digest(sorted(set(titles)))


class LocalModel:
    """A chat model and the catalogue's titles. The weights are loaded by the first `generate`."""

    def __init__(self, config: ModelConfig, titles: Iterable[str] = ()) -> None:
        require("local", "torch", "transformers", "psutil", purpose=f'the local model "{config.name}"')
        prefer_huge_pages()
        self.config = config
        self.titles = tuple(titles)
        self._trie = lru_cache(maxsize=256)(self._build_trie)
        self._numbers = cache(self._encode_numbers)
        self._breaks_line = cache(lambda token: "\n" in self.checkpoint.decode([token]))

    @cached_property
    def checkpoint(self) -> "Checkpoint":
        from recaudit.llm.local.checkpoint import Checkpoint

        return Checkpoint(self.config.model, self.config.revision, self.config.decoding == "free")

    @cached_property
    def dtype(self) -> str:
        """The precision that the model runs in, with `auto` resolved."""
        from recaudit.llm.local.hardware import pick_device, pick_dtype

        if self.config.dtype != "auto":
            return self.config.dtype
        return pick_dtype(pick_device(self.config.device))

    @cached_property
    def network(self) -> Any:
        """The transformers model, on its device."""
        from recaudit.llm.local.hardware import pick_device

        return self.checkpoint.load(pick_device(self.config.device), self.dtype)

    @cached_property
    def runner(self) -> "Runner":
        from recaudit.llm.local.runner import Runner

        forced = self.config.decoding == "catalog"
        return Runner(self.network, self.checkpoint.tokenizer, self.config.batch_size, forced)

    @cached_property
    def _shield(self) -> Shield:
        titles = self.titles if self.config.fair_prompts else ()
        # The runner changes the layers' kernels, and so their rounding. No verdict may depend on when it did.
        return Shield(self.config, self.checkpoint, lambda: self.runner and self.network, titles)

    def shown(self, request: Request) -> tuple[Message, ...]:
        """The request's messages as the model answers them: less what its fair prompts hide."""
        return self._shield.shown(request).messages

    def load(self, threads: int) -> None:
        """Read the model's files now, and set this process to compute on that many CPU threads."""
        import torch

        torch.set_num_threads(threads)
        _ = self.checkpoint.version, self.runner

    def identity(self, request: Request) -> dict[str, Any]:
        """What decides the answer, besides the request's messages and repeat."""
        identity = {
            "version": self.checkpoint.version,
            **self._settings(request),
            "k": request.k,
            "exclude": _digest_titles(request.exclude),
            "titles": self._catalogue_digest,
        }
        template = self.checkpoint.template
        if self.config.decoding == "free":
            added = {"opened": template.opened(request.messages), "tags": template.own_tags}
        else:
            added = {"lead_in": template.lead_in(request.messages)}
            if request.only is not None:
                identity["titles"] = _digest_titles(request.only)
        identity |= {name: value for name, value in added.items() if value}
        # The gates spare the catalogue's titles, also where the answer is held to candidates.
        gates = self._shield.identity(request)
        return identity | ({"hidden": gates, "spared": self._catalogue_digest} if gates else {})

    def count_tokens(self, request: Request) -> int:
        """The tokens in the prompt, chat template included."""
        return len(self._prompt(request.messages))

    def check(self, requests: Iterable[Request]) -> None:
        """Raise `InputError` unless every prompt fits in the model's context with its longest answer."""
        for request in requests:
            self._shield.identity(request)
            self._check_length(request.messages, self._longest_answer(request))
            if request.prior:
                self.config.require_whole_titles()
                self._check_length(request.prior.messages, self._longest_answer(request))

    def _check_length(self, messages: Sequence[Message], answer: int) -> None:
        context, text = self.checkpoint.context, self.checkpoint.render(messages)
        # Two tokens a byte is more than any tokenizer needs, so most prompts need no counting.
        if context is None or 2 * len(text.encode()) + answer <= context:
            return
        if (prompt := len(self._prompt(messages))) + answer > context:
            setting = "max_tokens" if self.config.decoding == "free" else "k"
            other = "" if self.config.searches_whole_titles else f", or lower {setting}"
            raise InputError(
                f'model "{self.config.name}" reads at most {context:,} tokens, but a prompt has '
                f"{prompt:,} and its answer may take {answer:,}: shorten the history{other}"
            )

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Answer]]:
        """Yield each request's index and answer, in the order that they finish."""
        self.check(requests)
        if not requests:
            return
        try:
            yield from (self._shielded if self.config.fair_prompts else self._answers)(requests)
        except FloatingPointError as error:
            raise InputError(
                f'model "{self.config.name}" gives scores that are not numbers in {self.dtype}: '
                'check its files, or set dtype = "float32"'
            ) from error

    def log_probabilities(self, request: Request, titles: Iterable[str]) -> list[float]:
        """What whole-title search ranks these titles by, before any prior. Outside `only`, -inf."""
        return self.log_probabilities_of([request], titles)[0]

    def log_probabilities_of(self, requests: Sequence[Request], titles: Iterable[str]) -> list[list[float]]:
        """The same for several requests, in one batch."""
        from recaudit.llm.local.priors import Setting

        names = list(map(one_line, titles))
        settings = [Setting(tuple(self._at_first_title(self.shown(one))), one.only) for one in requests]
        known = self._priors.score(dict.fromkeys(settings, frozenset(names)))
        return [[known[setting].get(name, -math.inf) for name in names] for setting in settings]

    def _answers(self, requests: Sequence[Request]) -> Iterator[tuple[int, Answer]]:
        return (self._ranked if self.config.searches_whole_titles else self._written)(requests)

    def _shielded(self, requests: Sequence[Request]) -> Iterator[tuple[int, Answer]]:
        """A part at a time, so that answers come, and are journalled, before the gates have read all."""
        # One user's prompts often come out alike, and share their work if they are in one part.
        order = sorted(range(len(requests)), key=lambda index: _digest_titles(requests[index].exclude))
        for start in range(0, len(order), _SHIELDED_AT_ONCE):
            part = order[start : start + _SHIELDED_AT_ONCE]
            for at, answer in self._answers([self._shield.shown(requests[index]) for index in part]):
                yield part[at], answer

    def _written(self, requests: Sequence[Request]) -> Iterator[tuple[int, Answer]]:
        askers: dict[TokenSequence, list[int]] = {}
        unasked = deque(families(requests))
        cut_off: deque[tuple[TokenSequence, int]] = deque()

        def prepared() -> Iterator[list["TokenSequence"]]:
            while cut_off or unasked:
                if cut_off:
                    sequence, room = cut_off.popleft()
                    sequence.longest, sequence.finish = sequence.longest + room, None
                    yield [sequence]
                    continue
                family = unasked.popleft()
                sequences = dict(pair for same in family for pair in self._sequences(requests, same))
                askers.update(sequences)
                yield sorted(sequences, key=lambda sequence: sequence.tokens)

        while cut_off or unasked:
            for sequence in self.runner.write(prepared()):
                if room := self._more_room(sequence, requests[askers[sequence][0]]):
                    cut_off.append((sequence, room))
                    continue
                for index in askers.pop(sequence):
                    yield index, self._answer(sequence, requests[index])

    def _ranked(self, requests: Sequence[Request]) -> Iterator[tuple[int, Answer]]:
        askers: dict[TitleSearch, dict[int, Request]] = {}

        def prepared() -> Iterator[list["TitleSearch"]]:
            for family in families(requests):
                groups = (alike for same in family for alike in self._alike(requests, same))
                searches = {self._search(list(alike.values())): alike for alike in groups}
                askers.update(searches)
                yield sorted(searches, key=lambda search: search.tokens)

        waiting: list[tuple[int, Request, TitleSearch]] = []
        for search in self.runner.search(prepared()):
            for index, request in askers.pop(search).items():
                if request.prior and request.prior.weight:
                    waiting.append((index, request, search))
                else:
                    yield index, self._listed(search, request, search.lists[request.k])
            if len(waiting) >= _PRIORS_AT_ONCE:
                yield from self._less_priors(waiting)
                waiting.clear()
        yield from self._less_priors(waiting)

    def _search(self, alike: Sequence[Request]) -> "TitleSearch":
        """One search for requests that differ in their priors at most."""
        from recaudit.llm.local.search import FEW, TitleSearch

        request = alike[0]
        trie, sizes = self._trie(request.only), [request.k]
        banned = trie.places(request.exclude)
        if any(one.prior and one.prior.weight for one in alike):
            sizes.append(request.k + (FEW if len(trie.titles) - len(banned) <= FEW else _SHORTLIST))
        prompt, exact = self._at_first_title(request.messages), self.config.search == "exact"
        return TitleSearch(prompt, trie, banned, sizes, sampling=self._sampling(request), exact=exact)

    def _less_priors(
        self, waiting: Sequence[tuple[int, Request, "TitleSearch"]]
    ) -> Iterator[tuple[int, Answer]]:
        """Rank each search's longest list anew. A prior has no bound that a search could prune by."""
        from recaudit.llm.local.priors import Setting

        prompts, wanted = {}, defaultdict[Setting, set[str]](set)
        for index, request, search in waiting:
            assert request.prior
            prompts[index] = Setting(tuple(self._at_first_title(request.prior.messages)), request.only)
            wanted[prompts[index]].update(title for title, _ in search.shortlist)
        known = self._priors.score(wanted)
        for index, request, search in waiting:
            assert request.prior
            prior, weight = known[prompts[index]], request.prior.weight
            ranked = sorted(search.shortlist, key=lambda found: weight * prior[found.title] - found.score)
            yield index, self._listed(search, request, ranked[: request.k])

    def _listed(self, search: "TitleSearch", request: Request, found: Sequence["Found"]) -> Answer:
        trie, titles = self._trie(request.only), [title for title, _ in found]
        parts = [*self._numbers(request.k)[: len(titles)], *map(trie.line, trie.places(titles))]
        return Answer(
            text=numbered(titles),
            finish="stop",
            input_tokens=search.prompt_length - len(self._numbers(1)[0]),
            output_tokens=sum(map(len, parts)),
            latency=search.seconds,
            model_version=self.checkpoint.version,
            settings=self._settings(request) | ({"prior": request.prior.weight} if request.prior else {}),
        )

    def _more_room(self, sequence: "TokenSequence", request: Request) -> int:
        """The further tokens for an answer that reasoning has kept from the use of its limit."""
        if sequence.finish != "length" or not REASONING_TAG.search(text := sequence.text):
            return 0
        limit = self.config.token_limit(request.k)
        [said] = self.checkpoint.encode([final_text(text)[0].strip()])
        ends = (sequence.prompt_length + limit + room for room in ROOMS)
        most = next((end for end in ends if end > sequence.longest and len(said) < limit), sequence.longest)
        return min(most, self.checkpoint.context or most) - sequence.longest

    def _settings(self, request: Request) -> dict[str, Any]:
        config = self.config
        settings = {
            "dtype": self.dtype,
            "decoding": config.decoding,
            "temperature": config.temperature or 0.0,
        }
        if config.temperature:
            settings["seed"] = config.seed or 0
        if config.decoding == "catalog":
            return {**settings, "search": config.search}
        return {**settings, "max_tokens": config.token_limit(request.k)}

    def _answer(self, sequence: "TokenSequence", request: Request) -> Answer:
        assert sequence.finish is not None
        settings = self._settings(request)
        if "max_tokens" in settings:
            settings["max_tokens"] = sequence.longest - sequence.prompt_length
        text = sequence.text
        never_began = (
            sequence.finish == "length" and REASONING_TAG.search(text) and not final_text(text)[0].strip()
        )
        return Answer(
            text=text,
            finish_reason=NEVER_BEGAN if never_began else "",
            finish=sequence.finish,
            input_tokens=sequence.prompt_length,
            output_tokens=len(sequence.tokens) - sequence.prompt_length,
            latency=sequence.seconds,
            model_version=self.checkpoint.version,
            settings=settings,
        )

    def _sequences(
        self, requests: Sequence[Request], indexes: list[int]
    ) -> Iterator[tuple["TokenSequence", list[int]]]:
        """The sequences for requests with one prompt."""
        from recaudit.llm.local.sequences import FreeSequence, ListSequence

        config, checkpoint = self.config, self.checkpoint
        text = checkpoint.render(requests[indexes[0]].messages)
        [prompt] = checkpoint.encode([text])

        for same in self._alike(requests, indexes):
            request = next(iter(same.values()))
            sampling = self._sampling(request)
            sequence: TokenSequence
            if config.decoding == "catalog":
                trie = self._trie(request.only)
                sequence = ListSequence(
                    prompt,
                    sampling,
                    trie=trie,
                    numbers=self._numbers(request.k),
                    banned=trie.places(request.exclude),
                    opening_length=self._opening_length if config.search == "varied" else None,
                )
            else:
                sequence = FreeSequence(
                    prompt,
                    config.token_limit(request.k),
                    sampling,
                    ends=self.runner.ends,
                    decode=checkpoint.decode,
                    breaks_line=self._breaks_line,
                    watcher=ListWatcher(request.k, text, self._names, bare_names(request.exclude)),
                    opened=checkpoint.template.opened(request.messages),
                )
            yield sequence, list(same)

    def _alike(self, requests: Sequence[Request], indexes: list[int]) -> Iterable[dict[int, Request]]:
        """The requests with one prompt, by the work that they share. At temperature 0, repeats do."""
        alike: dict[object, dict[int, Request]] = {}
        for index in indexes:
            request = requests[index]
            repeat = request.repeat if self.config.temperature else None
            alike.setdefault((request.k, request.exclude, request.only, repeat), {})[index] = request
        return alike.values()

    def _sampling(self, request: Request) -> "Sampling | None":
        from recaudit.llm.local.sequences import Sampling

        if not self.config.temperature:
            return None
        seed = _digest([self.config.seed or 0, request.messages, request.repeat])
        return Sampling(self.config.temperature, int(seed[:15], 16))

    def _prompt(self, messages: Sequence[Message]) -> list[int]:
        return self.checkpoint.encode([self.checkpoint.render(messages)])[0]

    def _at_first_title(self, messages: Sequence[Message]) -> list[int]:
        return self._prompt(messages) + self._numbers(1)[0]

    @cached_property
    def _priors(self) -> "Priors":
        from recaudit.llm.local.priors import Priors

        return Priors(self.runner, self._trie_of)

    def _longest_answer(self, request: Request) -> int:
        if self.config.decoding == "free":
            return self.config.token_limit(request.k)
        from recaudit.llm.local.sequences import longest_list

        titles = 1 if self.config.searches_whole_titles else request.k
        return longest_list(self._trie(request.only), self._numbers(titles))

    def _build_trie(self, only: tuple[str, ...] | None) -> Trie:
        return self._catalogue if only is None else self._trie_of(only, closed=True)

    @cached_property
    def _catalogue(self) -> Trie:
        if not self.titles:
            raise InputError(
                f'model "{self.config.name}" has decoding = "catalog" but no titles: '
                'give the catalogue, or set decoding = "free"'
            )
        return self._trie_of(self.titles)

    def _trie_of(self, titles: Iterable[str], *, closed: bool = False) -> Trie:
        encode, end = partial(self.checkpoint.encode, plain=True), self.checkpoint.tokenizer.eos_token_id
        return Trie(titles, encode, end or 0, closed=closed)

    def _encode_numbers(self, k: int) -> list[list[int]]:
        return encode_after("a\n", [f"{rank}." for rank in range(1, k + 1)], self.checkpoint.encode)

    def _opening_length(self, title: str) -> int:
        opening = " ".join(title.split()[:_OPENING_WORDS]).rstrip(":,")
        return len(encode_after("1.", [f" {opening}"], partial(self.checkpoint.encode, plain=True))[0])

    @cached_property
    def _catalogue_digest(self) -> str:
        return _digest(sorted(set(self.titles)))

    @cached_property
    def _names(self) -> frozenset[str]:
        return bare_names(self.titles)
