"""The fast engine: each prefix is read once, and the batch is refilled as answers finish."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from recaudit.llm.local.attention import Copy, Reading, Step, Stretch, Trail
from recaudit.llm.local.drafts import Draft, choose, columns_for
from recaudit.llm.local.network import Attend, Network
from recaudit.llm.local.pages import PAGE, Holder, Pool, pages_for
from recaudit.llm.local.prefixes import shared_length

_FORCED_AT_ONCE = 8
"""The most tokens of one answer in a step. Every answer's pages get as many lanes as the widest needs."""
_ANSWER_PAGES = 4
"""The room that an answer is expected to need when its prompt is let in."""


@dataclass(eq=False)
class _Row:
    draft: Draft
    stem: Holder
    """The whole pages that its family shares."""
    tail: Holder
    fed: int


class Engine:
    """The answers in flight and their cache. After an error it is spent, but their drafts are intact."""

    def __init__(self, network: Network, batch_size: int, memory: int) -> None:
        """`memory` is the bytes that the cache may take."""
        layers, like = network.layers, network.like
        self._network, self._batch_size = network, batch_size
        self._tokens_at_once = min(8 * batch_size, 512 if like.device.type == "cpu" else 4096)
        self._trail, self._stems, self._tails = Trail(layers, like), Pool(layers, like), Pool(layers, like)
        numbers = sum(layer.key_heads * (layer.key_size + layer.value_size) for layer in layers)
        self._most_pages = memory // (PAGE * numbers * like.element_size())
        self._rows: list[_Row] = []

    def admits(self, drafts: Sequence[Sequence[Draft]]) -> bool:
        """Whether these families can join the answers in flight."""
        rows = len(self._rows) + sum(map(len, drafts))
        pages = len(self._stems) + len(self._tails) + rows * _ANSWER_PAGES
        for family in drafts:
            stem = _stem_pages(family)
            pages += stem + sum(pages_for(len(draft.tokens)) - stem for draft in family)
        return rows <= self._batch_size and pages <= self._most_pages

    def advance(self, joining: Sequence[Sequence[Draft]]) -> Iterator[None]:
        """Read the prompts that join, then take one step with every answer. Pauses after each pass."""
        yield from self._read(joining)
        self._retire()
        if self._rows:
            self._step()
            yield
            self._retire()

    def _read(self, joining: Sequence[Sequence[Draft]]) -> Iterator[None]:
        unread: deque[tuple[Draft, Stretch]] = deque()
        for family in joining:
            stem = Holder(0)
            self._stems.extend(stem, _stem_pages(family) * PAGE)
            for draft in family:
                length = len(draft.tokens)
                row = _Row(draft, stem, Holder(len(stem.places)), length)
                self._tails.extend(row.tail, length)
                kept = [(self._tails, row.tail), *([(self._stems, stem)] if draft is family[0] else [])]
                copies = [Copy(pool, h.places[0], h.first, len(h.places)) for pool, h in kept if h.places]
                # The last token is always fed, for its logits.
                start = min(shared_length(self._trail.tokens, draft.tokens), length - 1)
                unread.append((draft, Stretch(start, length, copies)))
                self._trail.tokens = draft.tokens[:]
                self._trail.allocate(length)
                self._rows.append(row)
        self._allocate()

        while unread:
            tokens: list[int] = []
            positions: list[int] = []
            stretches, asking = [], {}
            while unread and (room := self._tokens_at_once - len(tokens)):
                draft, stretch = unread.popleft()
                draft.started = draft.started or time.perf_counter()
                end = min(stretch.end, stretch.start + room)
                tokens += draft.tokens[stretch.start : end]
                positions += range(stretch.start, end)
                if end == stretch.end:
                    stretches.append(stretch)
                    asking[len(tokens) - 1] = draft
                else:
                    stretches.append(Stretch(stretch.start, end))
                    unread.appendleft((draft, Stretch(end, stretch.end, stretch.copies)))
            self._run(tokens, positions, asking, Reading(self._trail, self._network.layers, stretches))
            yield

    def _step(self) -> None:
        tokens: list[int] = []
        positions: list[int] = []
        stems, tails, asking = [], [], {}
        for row in self._rows:
            new = row.draft.tokens[row.fed : row.fed + _FORCED_AT_ONCE]
            tokens += new
            positions += range(row.fed, row.fed + len(new))
            stems += [row.stem] * len(new)
            tails += [row.tail] * len(new)
            row.fed += len(new)
            self._tails.extend(row.tail, row.fed)
            if row.fed == len(row.draft.tokens):
                asking[len(tokens) - 1] = row.draft
        self._allocate()
        step = Step(self._network.layers, positions, (self._stems, stems), (self._tails, tails))
        self._run(tokens, positions, asking, step)

    def _run(self, tokens: list[int], positions: list[int], asking: dict[int, Draft], attend: Attend) -> None:
        drafts = list(asking.values())
        columns = columns_for(drafts)
        logits = self._network.score(tokens, positions, list(asking), columns, attend)
        if drafts:
            for draft, choice in zip(drafts, choose(drafts, logits, columns), strict=True):
                draft.accept(choice)

    def _allocate(self) -> None:
        if len(self._stems) + len(self._tails) > self._most_pages and len(self._rows) > 1:
            raise MemoryError
        self._stems.allocate(self._most_pages // 2)
        self._tails.allocate(self._most_pages - len(self._stems))

    def _retire(self) -> None:
        finished = [row for row in self._rows if row.draft.finish]
        if finished:
            self._rows = [row for row in self._rows if not row.draft.finish]
            self._tails.release([row.tail for row in finished])
            self._stems.release({row.stem for row in finished} - {row.stem for row in self._rows})


def _stem_pages(family: Sequence[Draft]) -> int:
    # A stem is padded to the widest family's lanes, so one that nothing shares is cheaper as a tail.
    if len(family) == 1:
        return 0
    first = family[0].tokens
    return min(min(shared_length(first, draft.tokens), len(draft.tokens) - 1) for draft in family) // PAGE
