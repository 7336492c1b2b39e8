"""Products and numbered pieces, which are named by some of a listed title's words, in any order."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from recaudit.grounding.index import Index
from recaudit.grounding.learned import learned
from recaudit.grounding.traits import ACCESSORIES, Traits, conflict, is_code, tells_apart, traits

_DESCRIPTION = re.compile(r"[,|(\[;]| [-–—] | (?:with|for|w/|compatible) ", re.I)
_MOST = 2000
"""Words that more titles have than this do not identify one."""


def by_words(index: Index, title: str, creator: str | None) -> tuple[list[int], bool]:
    """The rows that `title` fits most closely, and whether it has words that they lack."""
    title = re.sub(r"\S*(?:\.\.\.|…)$", "", title)
    written = traits(title)
    numbered = any(kind in ("no", "op", "key", "bwv", "k") for kind, _ in written.specs)
    if not (index.of_goods or (numbered and index.has_creators)) or not written.words:
        return [], False
    # The listed title has every word that tells items apart, and the first or second of any name.
    needed = [index.words[word] for word in written.words if tells_apart(word) and word not in index.makers]
    rows = min(
        [*needed, *filter(None, (index.words[word] for word in written.words[:2]))], key=len, default=()
    )
    found = dict(_fits(index, rows, written, title, creator)) if len(rows) <= _MOST else {}
    least = min(found.values(), default=(0,))
    return [row for row, gap in found.items() if gap == least], least[0] > 0


def _fits(
    index: Index, rows: Sequence[int], written: Traits, title: str, creator: str | None
) -> Iterator[tuple[int, tuple[int, bool, bool]]]:
    ours = set(written.words)
    for row in rows:
        listed = index.traits(row)
        theirs = set(listed.words)
        if conflict(written.specs, listed.specs):
            continue
        brand = set(traits(index.providers[row] or "").words)
        added = [word for word in written.words if word not in theirs and word not in brand]
        if index.of_goods:
            if not brand and added == [*written.words[:1]] and ours > theirs and any(map(is_code, theirs)):
                brand = {added.pop()}  # the catalogue has no brands, and the answer gives one
            head = traits(_DESCRIPTION.split(index.titles[row])[0]).words
            fits = _names_model(
                head, written.words, brand, len(theirs), credited=bool(creator) and brand <= theirs
            )
            # A word in place of one of the model's names another model: "Pavilion x360" and "Envy x360".
            last = max((place for place, word in enumerate(head) if word in ours), default=0)
            fits = fits and not (added and set(head[:last]) - ours - brand)
            fits = fits and _only_describe(added, written.words, title, whole=ours >= set(head))
        else:
            shared = len(written.specs & listed.specs)
            fits = shared > bool(added) and listed.words[:1] == written.words[:1]
            fits = fits and not any(map(tells_apart, added))
        if fits:
            yield row, (len(added), not written.specs <= listed.specs, not theirs <= ours | brand)


def _names_model(
    head: tuple[str, ...], words: tuple[str, ...], brand: set[str], size: int, *, credited: bool
) -> bool:
    """Whether the words give the listed brand and model, and leave out nothing that tells models apart."""
    model = [word for word in head if word not in brand]
    places = [place for place, word in enumerate(model) if word in words]
    if not places:
        return False
    codes = [place for place in places if is_code(model[place])]
    branded = credited or (not brand.isdisjoint(words) if brand else model[0] in words and size > 5)
    near = {codes[0] + 1} if codes and branded else range(places[-1] + 2)
    if any(tells_apart(word) and word not in words for place, word in enumerate(model) if place in near):
        return False
    # With no code to go by, a rare word that closes the name or leads to its number is the model's own.
    closing = model[-1:] if places[-1] == len(model) - 2 and model[-2].isalpha() else []
    leading = [one for one, other in pairwise(model[: places[-1] + 1]) if other.isdigit()]
    rare = [
        word for word in (*closing, *leading) if not (learned().commonness(word) or learned().is_kind(word))
    ]
    if not codes and set(rare) - set(words):
        return False
    if not branded:
        distinct = bool(codes) or (size > 7 and len(places) > 2)
        return distinct and places[0] <= (not brand) and ACCESSORIES.isdisjoint(set(model) - set(words))
    return bool(codes) or len(places) > 2 or (places[0] == 0 and len(words) > 1 + (not brand))


def _only_describe(added: list[str], words: tuple[str, ...], title: str, *, whole: bool) -> bool:
    """Whether words that the listed title lacks only say what the product is. They follow its name."""
    if not added:
        return True
    coded = any(is_code(word) for word in words if word not in added)
    if words[0] in added or any(map(tells_apart, added)) or not (whole or coded):
        return False
    kind = learned().is_kind(added[-1]) or f" {added[-1]}" in title
    return (kind and len(added) < 3) or (len(added) > 1 and (coded or learned().commonness(added[0]) > 0))
