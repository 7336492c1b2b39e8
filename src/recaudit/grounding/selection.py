"""Which of an answer's spans are its recommendations."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from recaudit.grounding.emphasis import OPEN, title_case
from recaudit.grounding.evidence import SEEN, Layout, cues, measure
from recaudit.grounding.index import Index
from recaudit.grounding.learned import Floats, learned, logistic
from recaudit.grounding.outline import Node
from recaudit.grounding.spans import Span
from recaudit.grounding.spelling import key
from recaudit.grounding.traits import VARIANTS, conflict, is_code, tells_apart, traits

AGAINST = -2.0
"""Words whose weights sum to less than this speak against a name."""
_FOR, _WARM = 1.5, -0.5
"""Above these, the words beside a name and those of its lead-in recommend it."""
_SERIES_GAP = re.compile(
    r"\W?(?: ?\([^()]*\))*(?: by [^,;:]{1,40}?)?(?:[,;] ?|,? (?:and|or|et|und|y|e) |[和或と])"
)
_WARNING_SIGNS = tuple("❌✖✗🚫⛔👎")
_RECALLED = 60
"""How many earlier names a name is compared with word by word."""


def select(index: Index, text: str, spans: list[Span], seen: Collection[str]) -> list[Span]:
    """The recommended spans, in order."""
    if not spans:
        return []
    model, layout = learned(), Layout(spans)
    said = np.array([[sum(map(model.weight, block)) for block in cues(span)] for span in spans])
    rows = np.column_stack([measure(index, text, spans, seen), said])
    chance = logistic(rows @ model.linear[1:] + model.linear[0])
    for forest in model.forests:
        chance = forest(layout.around(rows, chance))
    return decide(spans, layout, rows, chance)


def decide(spans: list[Span], layout: Layout, rows: Floats, chance: Floats) -> list[Span]:
    """The likely spans that overlap no likelier one, with the rest of their lists, and without summaries."""
    near, lead, seen = rows[:, -3], rows[:, -2], rows[:, SEEN] > 0
    marks = [(span.source, span.entry, span.node.text) for span in spans]
    warned = np.array([text.startswith(_WARNING_SIGNS) for _, _, text in marks])
    wordless = np.array(
        [
            source == "head" and entry.spanned and title_case(text) and ":" not in text
            for source, entry, text in marks
        ]
    )
    # A label such as "Runner-up:" or "Skip:" all but settles a listed title after it.
    labelled = np.array([source == "value" and bool(entry.link) for source, entry, _ in marks])
    chance = np.where(labelled & (near > _FOR) & (chance > 0.1), np.maximum(chance, 0.55), chance)
    warmth = np.where([span.node.kind == "text" for span in spans], near - _FOR, lead - _WARM)
    ruled_out = warned | (labelled & (near < AGAINST - 1)) | _recapped(spans, seen, chance, warmth)
    dismissed = ruled_out | ((near < AGAINST) & ~wordless)
    scored = _Scored(spans, chance * ~ruled_out, dismissed, (lead < AGAINST) | seen)
    kept = {place for series in scored.series(layout) for place in scored.likely(series)}
    kept = scored.whole_lists(kept)
    # An answer that names listed items and asks nothing is seldom empty, so a fair chance is enough.
    best = int(scored.chance.argmax())
    if (
        not kept
        and scored.chance[best] > 0.35
        and spans[best].entry.link
        and "?" not in spans[best].node.text
    ):
        kept = {best}
    chosen = [spans[place] for place in sorted(kept)]
    credits = {
        second for first, second in pairwise(range(len(chosen))) if _credits(*chosen[first : second + 1])
    }
    return list(_without_summaries([span for place, span in enumerate(chosen) if place not in credits]))


def _credits(first: Span, second: Span) -> bool:
    """Whether the second is only the name after the first one's dash, as in `**Creep** – Radiohead`."""
    entry = first.entry
    beside = first.node is second.node and entry.spanned and entry.rest.strip(" -–—") == second.entry.title
    return beside and not second.entry.link


def _recapped(spans: list[Span], seen: np.ndarray, chance: Floats, warmth: Floats) -> np.ndarray:
    """Seen items that no words recommend: in running text, or in a list of nothing else before a new one."""
    fresh = [place for place in np.flatnonzero((chance > 0.5) & ~seen) if spans[place].source != "run"]
    mixed, last = {spans[place].node.group for place in fresh}, max(fresh, default=0)
    apart = [
        span.source in ("marked", "run")
        or (span.node.text.endswith(".") and span.node.kind == "text")
        or (span.node.group not in mixed and place < last)
        for place, span in enumerate(spans)
    ]
    return np.asarray(seen & apart & (warmth < 0))


@dataclass(frozen=True)
class _Scored:
    """An answer's spans with their chances. Its methods take and give places among the spans."""

    spans: list[Span]
    chance: Floats
    dismissed: np.ndarray
    """The words beside the span speak against it."""
    set_aside: np.ndarray
    """Its lead-in does, or the user has seen it."""

    def series(self, layout: Layout) -> list[list[int]]:
        """The spans that overlap no likelier one, in runs that only a comma or an `and` parts."""
        rivals, apart = defaultdict(set), set[int]()
        for one, other in layout.overlaps:
            rivals[one].add(other)
            rivals[other].add(one)
        for place in np.argsort(-self.chance, kind="stable").tolist():
            if apart.isdisjoint(rivals[place]):
                apart.add(place)
        found = [[min(apart)]]
        for before, place in pairwise(sorted(apart)):
            first, second = self.spans[before], self.spans[place]
            if first.node is not second.node or not _SERIES_GAP.fullmatch(
                first.node.text, first.end, second.start
            ):
                found.append([])
            found[-1].append(place)
        return found

    def likely(self, series: list[int]) -> list[int]:
        """A series' likely names and, if those are half of it, all that are not unlikely."""

        def exceeds(place: int, chance: float) -> bool:
            return bool(self.chance[place] > (0.5 if self.dismissed[place] else chance))

        kept = [
            place
            for place in series
            if exceeds(place, 0.05 if self.spans[place].node.role == "title" else 0.5)
        ]
        if 2 * len(kept) < min(len(series), 6):
            return kept
        return [
            place
            for place in series
            if len(series) > 3 or exceeds(place, 0.03 if self.spans[place].entry.link else 0.15)
        ]

    def whole_lists(self, kept: set[int]) -> set[int]:
        """In a list that is recommended, each entry is, unless words speak against it."""
        taken = {self.spans[place].node: place for place in kept}
        headings = {node.parent for node in taken}
        lists: defaultdict[object, dict[Node, list[int]]] = defaultdict(dict)
        for place, (node, *_) in enumerate(self.spans):
            alone = (
                self._is_one_line
                and not kept
                and len(node.text) < 200
                and title_case(node.text)
                and node.text[-1] not in ".!?:"
            )
            listed = node.kind in ("item", "row") or node.numbered or alone
            if listed and not (node.flattened or node.role):
                lists[node.group].setdefault(node, []).append(place)
        for entries in lists.values():
            chosen = [self.spans[taken[node]] for node in entries if node in taken]
            inner = [node for node in entries if node not in headings and node.parent not in taken]
            heads = [entries[node][0] for node in inner]
            sure = [place for place in heads if self._is_sure(place, others=bool(kept))]
            if 2 * len(chosen) < min(len(entries), 6) and 2 * len(sure) <= len(entries):
                continue
            bare = sum(span.source == "head" and not span.entry.rest for span in chosen)
            for node, places in entries.items():
                if 3 * bare > 2 * max(len(chosen), 3) and self._is_bare_title(node):
                    kept = kept - set(places) | {places[0]}
                elif node not in taken and node not in headings:
                    best = max(places, key=self.chance.__getitem__)
                    values = [place for place in places if self.spans[place].source == "value"]
                    wanted = node.numbered or self.chance[best] > 0.02 or places[0] in sure
                    if wanted and not self.dismissed[[best, *values[:1]]].any():
                        kept.add(best if self.chance[best] > 0.1 else places[0])
        return kept

    def _is_sure(self, place: int, *, others: bool) -> bool:
        """Whether an entry is surely an item, which only a lead-in that is understood can rule out."""
        node, _, _, entry, source = self.spans[place]
        if source != "head" or self.dismissed[place] or (entry.rest[:1] == ":" and not entry.credited):
            return False
        if others:
            return bool(entry.link or entry.facts.year) and not self.set_aside[place] and bool(node.lead)
        return self._is_one_line or bool(self.chance[place] > (0.01 if entry.link else 0.15))

    @property
    def _is_one_line(self) -> bool:
        return self.spans[0].node is self.spans[-1].node

    @staticmethod
    def _is_bare_title(node: Node) -> bool:
        """Among bare titles, `Mission: Impossible - Fallout` is one too, though a part of it is listed."""
        opener = node.text.split()[0].lower().strip(":")
        plain = (
            node.text[0].isalnum()
            and OPEN not in node.text
            and node.text.count(",") < 2
            and not node.children
        )
        advises = opener != "the" and (
            learned().commonness(opener) > 1 or learned().weight(f"<^ {opener}") < -0.5
        )
        return plain and title_case(node.text) and not advises


def _without_summaries(spans: list[Span]) -> Iterator[Span]:
    """Drop what names again an item of another list or paragraph. A repeat within a list is the model's."""
    groups: dict[object, object] = {}
    earlier: list[tuple[Span, object]] = []
    for span in spans:
        link, node = span.entry.link, span.node
        group = (
            node.group
            if span.source in ("head", "value") and not (node.flattened and node.kind == "text")
            else object()
        )
        identity = link.rows if link else key(span.entry.text)
        if groups.get(identity, group) != group or (node.flattened and identity in groups):
            continue
        if not any(_restates(span, other) for other, its in earlier[-_RECALLED:] if its != group):
            groups[identity] = group
            earlier.append((span, group))
            yield span


def _restates(span: Span, earlier: Span) -> bool:
    """Whether a name is a shorter or a longer form of an earlier one."""
    one, other = span.entry, earlier.entry
    card = span.node.flattened and span.node.kind == "text"
    (words, specs), (old, old_specs) = (
        traits(one.title),
        traits(other.title.partition(" (")[0] if card else other.title),
    )
    if set(words).isdisjoint(old) or conflict(specs, old_specs) or (one.link and len(one.link.rows) == 1):
        return False
    if (one.credited or other.credited) and not card:
        return words == old and not one.credited
    if span.source not in ("head", "value") and set(words) <= set(old):
        return span.node is not earlier.node
    short, long = sorted((words, old), key=len)
    shared = [place for place, word in enumerate(long) if word in short]
    missing, following = set(short) - set(long), long[shared[-1] + 1 :]
    if card and words[0] == old[0] and len(following) != 1:
        # A shop's card shows a product of the text under the shop's own title, unless their models differ.
        differ = any(map(tells_apart, set(words) - set(old))) and any(map(tells_apart, set(old) - set(words)))
        return not differ and 3 * len(shared) >= 2 * len(old) > 2
    adjacent = following[:1] if long is words or len(following) < 3 else ()
    skipped = set(long[: shared[-1]]) - set(short)
    if any(map(tells_apart, (*missing, *adjacent))) or skipped & VARIANTS or len(shared) < min(2, len(long)):
        return False
    described = len(following) != 1 or long is old or card or learned().is_kind(following[0])
    return described and (not missing or any(is_code(long[place]) for place in shared))
