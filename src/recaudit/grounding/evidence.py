"""What speaks for or against a span: its markup, its words, the words round it, and the spans like it."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from itertools import pairwise

import numpy as np

from recaudit.grounding.emphasis import CLOSE, OPEN, plain, title_case
from recaudit.grounding.index import Index
from recaudit.grounding.learned import Floats, learned
from recaudit.grounding.prices import AMOUNT
from recaudit.grounding.spans import Span
from recaudit.grounding.spelling import key
from recaudit.grounding.traits import VARIANTS, is_code
from recaudit.grounding.vocabulary import role

_TOKEN = re.compile(r"[\u3040-\u9fff]|[^\W_]+(?:'\w+)?|[^\s\w*\x02\x03]")
_LOWER = re.compile(r"\b[a-z]+\b")
_AMOUNT = re.compile(AMOUNT)
# Another name, with its year or creator. A series of them is passed over, so that each has the same cue.
_CAPITALS = r"(?<=[a-z,:] )(?!I\b)[A-Z][\w'&-]*(?: (?:of |the )*[A-Z\d][\w'&-]*)*"
_OTHER = rf"(?:{OPEN}[^{CLOSE}]*(?<!:){CLOSE}(?!:)|{_CAPITALS})"
_NAMED = re.compile(rf"{_OTHER}(?: ?\([^()]*\))?(?: by {_OTHER})?")
_SERIES = re.compile(r"(?:§(?:[,;/]| and| or|, and|, or) )+$")
_SENTENCE = re.compile(r"(?<=[\w)§]{2}[.!?]) |(?<=§[.!?]) ")
_CREDIT = re.compile(
    rf"^{CLOSE}?(?: ?\([^()]*\))*(?: by {_OTHER})?(?:(?:,| and| or|, and|, or) {_NAMED.pattern})*"
)


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(re.sub(r"\d+", "0", text.lower().replace("’", "'")))


def _bag(tag: str, words: list[str]) -> list[str]:
    return [*(f"{tag} {word}" for word in words), *(f"{tag} {one} {two}" for one, two in pairwise(words))]


def near_cues(before: str, after: str) -> list[str]:
    """The words of its sentence before a name, and those just after it."""
    sentence = _SENTENCE.split(_NAMED.sub("§", before[-160:]))[-1]
    words = ["^", *_tokens(_SERIES.sub("", sentence))][-14:]
    clause = words[max((place for place, word in enumerate(words[:-1]) if word in ",;—§"), default=0) :]
    following = [*_tokens(_NAMED.sub("§", _CREDIT.sub("", after[:120])))[:6], "$"]
    edges = [f"<{' '.join(words[-size:])}" for size in (1, 2, 3)] + [
        f">{' '.join(following[:size])}" for size in (1, 2, 3)
    ]
    return [*edges, *(f"s {word}" for word in words), *_bag("b", clause), *_bag("a", following)]


def lead_cues(lead: str) -> list[str]:
    """The words of the last sentence of a heading or a lead-in."""
    words = _tokens(_SENTENCE.split(lead[-200:].strip())[-1])
    words = ["^", *words[:4], *words[4:][-10:], "$"]
    return _bag("l", words) + [f"l {word[:5]}-" for word in words if len(word) > 4]


def name_cues(title: str) -> list[str]:
    """The ordinary words in a name. Others are left out, so that nothing is learned about any one item."""
    words = [
        word if learned().commonness(word) or not word.isalpha() else "§" for word in _tokens(title)[:12]
    ]
    return [
        *(f"n {word}" for word in words),
        *(f"f {word}" for word in words[:1]),
        *(f"z {word}" for word in words[-1:]),
    ]


def product_cues(text: str, titles: list[str]) -> list[str]:
    """What shows whether an answer is about products, whose names begin with a brand."""
    model, names = learned(), [_tokens(title) or [""] for title in titles]
    shares = {
        "codes": [any(map(is_code, title.lower().split())) for title in titles],
        "numbers": ["0" in words for words in names],
        "kinds": [any(map(model.is_kind, words)) for words in names],
        "variants": [not VARIANTS.isdisjoint(words) for words in names],
        "rare": [len(words) > 1 and not model.commonness(words[0]) for words in names],
    }
    words = ["§" if model.is_kind(word) else word for word in _tokens(text[:1500])]
    said = [word for word in dict.fromkeys(words) if model.commonness(word) or not word.isalpha()]
    return [
        "p",
        *(f"p {word}" for word in said),
        *3 * [f"p {name} {round(2 * np.mean(found))}" for name, found in shares.items()],
    ]


def cues(span: Span) -> tuple[list[str], list[str], list[str]]:
    """The cues near a span, above it and in it."""
    node = span.node
    near = near_cues(node.text[max(0, span.start - 160) : span.start], node.text[span.end : span.end + 120])
    above = lead_cues(plain(node.lead[-200:]))
    if node.parent and node.parent.lead:
        above += [f"g {word}" for word in _tokens(node.parent.lead[-60:])]
    return near, above, name_cues(span.entry.title)


def measure(index: Index, text: str, spans: list[Span], seen: Collection[str]) -> Floats:
    """A row of numbers for each span."""
    lower = set(_LOWER.findall(text))
    named = [re.findall(r"[^\W_]+", span.entry.title.lower()) or [""] for span in spans]
    firsts = Counter(words[0] for words, span in zip(named, spans, strict=True) if span.source != "run")
    in_line = Counter(id(span.node) for span in spans)
    commonness, rows = learned().commonness, []
    for place, (span, words) in enumerate(zip(spans, named, strict=True)):
        node, (title, facts, link, *_), parent = span.node, span.entry, span.node.parent
        before, after = node.text[max(0, span.start - 80) : span.start], node.text[span.end : span.end + 80]
        label, after = role(plain(before)) if ":" in before[-4:] else None, plain(after).strip()
        rare = [not commonness(word) and word not in lower and word.isalpha() for word in words]
        rows.append((
            # The first eight are also averaged over the span's peers.
            link is not None, facts.year is not None, any(map(is_code, words)), sum(rare) / len(words),
            rare[0], link is not None and index.ids[link.rows[0]] in seen, bool(node.price),
            title_case(title),
            # What the catalogue and the label make of it.
            bool(index.ids), bool(link and link.how in ("title", "alias", "id")),
            bool(link and link.doubtful), bool(facts.creator and facts.firm),
            key(facts.creator or "") in index.makers, key(title) in index.makers,
            key(title) in index.genre_keys, index.of_names, bool(role(title)),
            label in ("title", "work", "id"),
            label == "creator", label in ("other", "year", "genres", "price", "brand"),
            # Its markup and its place.
            *(span.source == source for source in ("head", "value", "marked", "run")), span.entry.spanned,
            *(node.kind == kind for kind in ("heading", "text", "item", "row")), node.numbered, node.linked,
            node.leads, node.starts_block, node.flattened, min(len(node.children), 6) / 6,
            bool(parent and parent.kind == "item"), bool(parent and parent.numbered), parent is None,
            min(len(node.text), 300) / 300, min(in_line[id(node)], 8) / 8, place / len(spans),
            min(span.start, 80) / 80,
            # Its words.
            min(len(words), 12) / 12, len(words) == 1, commonness(words[0]) / 2,
            words[0] in lower, words[-1] in lower, sum(word in lower for word in words) / len(words),
            sum(map(commonness, words)) / len(words) / 2, min(sum(rare), 3) / 3, min(firsts[words[0]], 4) / 4,
            any(map(str.isdigit, words)), title[0].isdigit(), title[0].islower(), title.isupper(),
            bool(re.search("[a-z][A-Z]", title)), title.isascii(), bool(_AMOUNT.search(title)),
            *(sign in title for sign in (":", ",", "(", " and ", "?", " - ")),
            OPEN in node.text[span.start + 1 : span.end],
            # What stands beside it.
            not after, after[:1] == ":", after[:1] in ("-", "–", "—"), after[:1] == "(", after[:1] == ",",
            after[:1].islower(), after[:1].isupper(), before.count("(") > before.count(")"),
            before.count(OPEN) > before.count(CLOSE), node.text.endswith("?"), node.text.endswith("."),
        ))  # fmt: skip
    return np.array(rows, dtype=float)


SEEN = 5
"""The column of `measure` that says whether the user has seen the item."""
_SHARED = 8
"""The first columns of `measure`, which are also averaged over a span's peers."""


class Layout:
    """How an answer's spans stand to each other."""

    def __init__(self, spans: list[Span]) -> None:
        self.line = _numbered(id(span.node) for span in spans)
        lines = {id(span.node): line for span, line in zip(spans, self.line.tolist(), strict=True)}
        self._parent = np.array([lines.get(id(span.node.parent), -1) for span in spans])
        self._elder = np.array(
            [lines.get(id(span.node.parent and span.node.parent.parent), -1) for span in spans]
        )
        forms = [(span.node.kind, span.node.numbered, span.source, span.entry.spanned) for span in spans]
        self._peers = [
            _numbered((span.node.group, form) for span, form in zip(spans, forms, strict=True)),
            _numbered(
                (span.node.level, span.node.linked, form) for span, form in zip(spans, forms, strict=True)
            ),
            _numbered(key(span.entry.title) for span in spans),
        ]
        self._listed = np.array([span.node.kind != "text" and span.source != "run" for span in spans])
        self.overlaps = [
            (one, other)
            for one, span in enumerate(spans)
            for other in range(one + 1, min(one + 12, len(spans)))
            if spans[other].node is span.node and spans[other].start < span.end
        ]

    def around(self, rows: Floats, chance: Floats) -> Floats:
        """`rows`, with what an earlier estimate makes of each span's peers, rivals, parents and children."""
        columns = [chance]
        for group in self._peers:
            others = np.bincount(group)[group] - 1
            columns += [others, (np.bincount(group, chance)[group] - chance + 0.01) / (others + 0.1)]
        for group in self._peers[:2]:
            columns += [
                np.bincount(group, column)[group] / np.bincount(group)[group] for column in rows.T[:_SHARED]
            ]
        best, under, rival, linked = np.zeros((4, len(chance) + 1))
        np.maximum.at(best, self.line, chance)
        for above in (self._parent, self._elder):
            np.maximum.at(under, above, chance)
        for one, other in (*self.overlaps, *map(reversed, self.overlaps)):
            rival[one], linked[one] = max(rival[one], chance[other]), max(linked[one], rows[other, 0])
        listed = np.cumsum(chance * self._listed)
        # Among the lists of names, one is nearly always recommended: the one whose lead-in is the warmest.
        lists, lead = self._peers[0], rows[:, -2]
        named = self._listed & (
            np.bincount(lists, rows[:, :5].max(axis=1))[lists] > 0.7 * np.bincount(lists)[lists]
        )
        warmth = np.where(named & (rows[:, -3] + rows[:, -1] > -2), lead, -9)
        earlier, later = np.maximum.accumulate(warmth), np.maximum.accumulate(warmth[::-1])[::-1]
        columns += [best[self._parent], best[self._elder], under[self.line], best[self.line] - chance]
        columns += [rival[:-1] - chance, linked[:-1], listed - chance * self._listed, listed[-1] - listed]
        columns += [
            earlier - lead,
            later - lead,
            np.maximum(earlier, later) - lead,
            best[self.line - 1],
            np.full(len(chance), chance.max()),
        ]
        return np.column_stack([rows, *columns])


def _numbered(keys: Iterable[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(one, len(numbers)) for one in keys])
