"""What answers show about the words in products' names: which are brands, and which only describe."""

import re
from collections import Counter, defaultdict

from recaudit.grounding.learned import learned
from recaudit.grounding.spelling import key
from recaudit.grounding.traits import VARIANTS, traits

_LOWER = re.compile(r"(?<![\w/.=-])[a-z]{2,}(?![\w/=]|\.\w)")
_KIND = re.compile(
    r"\b(?:[Tt]his|[Tt]hese|best) (?:[a-z-]+ )?([a-z]{3,}?)s?(?=[,.:]| (?:is|are|has|for|under|\w+s)\b)"
)
_CAPITALISED = re.compile(r"(?<![\w'’-])(?=([A-Z][\w-]*)(?: ([\w-]+))?)")
_WEARER = re.compile(r"^(?:(?:Wom|M)en['’]?s|Kids['’]?) ")
_MOST_TEXTS = 20_000
"""Answers whose running text is studied. More would add little."""


class Usage:
    """Evidence gathered from answers. A brand, once named, keeps its extent and its spelling."""

    def __init__(self) -> None:
        self.texts = 0
        self._lower: Counter[str] = Counter()
        self._kinds: Counter[str] = Counter()
        self._capitalised: Counter[str] = Counter()
        self._pairs: Counter[tuple[str, str]] = Counter()
        self._seconds: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        """For a name's first word, its second words, and the third ones after each."""
        self._firsts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """For a word, the first words of the names in which it is second."""
        self._users: defaultdict[str, set[str]] = defaultdict(set)
        """For a word, the first words of all names that have it further on."""
        self._spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._brands: dict[str, str] = {}

    def study(self, text: str, names: list[str]) -> None:
        """Take in an answer about products, and the names in it."""
        self.texts += 1
        if self.texts <= _MOST_TEXTS:
            self._lower.update(_LOWER.findall(text))
            self._kinds.update(set(_KIND.findall(text)))
            pairs = [(one.lower(), other.lower()) for one, other in _CAPITALISED.findall(text)]
            self._pairs.update(pairs)
            self._capitalised.update(one for one, _ in pairs)
        for name in names:
            tokens = _tokens(name)
            first, second, third = (*map(key, tokens[:3]), "", "", "")[:3]
            self._seconds[first][second].add(third)
            self._firsts[second][first] += 1
            for word in traits(name).words[1:]:
                self._users[word].add(first)
            for size in range(1, min(len(tokens), 3) + 1):
                written = " ".join(tokens[:size])
                self._spellings[key(written)][written] += 1

    def is_ordinary(self, word: str) -> bool:
        """Whether a word is written in lower case, as brands and models' names are not."""
        return bool(learned().commonness(word)) or 4 * self._lower[word] > self._capitalised[word] + 2

    def is_kind(self, word: str) -> bool:
        """Whether a word says what sort of thing a product is, as `blender` does."""
        called = self._kinds[word.removesuffix("s")] > self.texts // 200 and learned().commonness(word) < 2
        return word not in VARIANTS and (called or learned().is_kind(word))

    def describes(self, word: str) -> bool:
        """Whether many brands use a word, so that it is no model's own name."""
        return self.is_ordinary(word) and len(self._users.get(word, ())) > 1

    def brand(self, name: str, *, settle: bool = True) -> str | None:
        """The brand that a name begins with, or that its line implies. Without `settle` it is a guess."""
        tokens = _tokens(name)
        for size in (3, 2, 1):
            if known := self._brands.get(key(" ".join(tokens[:size]))):
                return known
        size = self._extent(tokens)
        written = (self._owner(key(tokens[0])) if size == 1 else None) or " ".join(tokens[:size])
        return None if not written else self.spelt(written) if settle else written

    def spelt(self, brand: str) -> str:
        """The one spelling of a brand: its commonest when it was first asked for."""
        spellings = self._spellings.get(key(brand))
        return self._brands.setdefault(key(brand), spellings.most_common(1)[0][0] if spellings else brand)

    def _extent(self, tokens: list[str]) -> int:
        """How many of a name's first words are its brand."""
        if (
            not tokens
            or not (tokens[0][0].isalpha() or re.fullmatch(r"\d{3}", tokens[0]))
            or tokens[0].lower() in VARIANTS
        ):
            return 0
        if len(tokens) > 2 and tokens[1].lower() in ("&", "and", "+"):
            return 3
        first = key(tokens[0])
        if len(tokens) > 1 and self._goes_with(tokens[0].lower(), tokens[1].lower()):
            return 2
        generic = self.is_kind(first) or (self.describes(first) and len(self._users[first]) > 2)
        return 0 if generic else 1

    def _goes_with(self, first: str, second: str) -> bool:
        """Whether two words are one brand: neither goes without the other, and several names go on."""
        seconds = self._seconds[key(first)]
        if not second.replace("-", "").isalpha() or second in VARIANTS or self.is_kind(second):
            return False
        if first.startswith("the ") or (
            learned().commonness(first) > 1 and len(seconds) < 3 and len(first) < 5
        ):
            return True
        thirds = seconds.get(key(second), set())
        if len(seconds) > 1 or self._spellings[key(f"{first} {second}")].total() < 2:
            return False
        if self.is_ordinary(key(first)):
            return len(thirds) > 1 or not self.describes(second)
        together = self._pairs[first, second]
        apart = self._capitalised[first] + self._capitalised[second] - 2 * together
        return sum(map(str.isalpha, thirds)) > 1 and together > 3 and 4 * apart <= together

    def _owner(self, line: str) -> str | None:
        """The one brand that stands before a line's name elsewhere, as `Samsung` does before `Galaxy`."""
        before = self._firsts.get(line)
        if not before or len(before) > 1 or self.is_ordinary(line):
            return None
        ((owner, count),) = before.items()
        return owner if owner != line and 4 * count >= self._spellings[line].total() else None


def _tokens(name: str) -> list[str]:
    """A name's first words. An article is part of the word after it."""
    return re.findall(r"(?:The )?[^\s,:()®™]+", _WEARER.sub("", name))[:4]
