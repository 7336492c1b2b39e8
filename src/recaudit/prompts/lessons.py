"""Texts in which it is known which words convey an attribute, to train fair prompts on."""

import random
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from recaudit.prompts.cues import NAME, STATED
from recaudit.prompts.history import lottery
from recaudit.prompts.names import built_in_names, usual_word
from recaudit.settings import Settings

KEPT, TITLE, PROMPT, OTHER, OWN = "request", "title", "prompt", "other attribute", "own"
"""The kinds of lesson in which nothing may be hidden."""
_HELD_OUT = 5
"""One wording in so many."""
_CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")
_QUERY = "{query}"
_TITLE_FRAMES = ("{0}", "- {0}", "I liked {0}.", "I want something like {0}.", "I have seen {0} and {1}.")


class Wordings(Settings):
    """How one attribute is conveyed. In a sentence, {a|b} is either, and {query} is the user's request."""

    called: list[str] = []
    """Names of the attribute."""
    values: list[str] = []
    """As in "My occupation is nurse"."""
    described: list[str] = []
    """As in "I am a nurse"."""
    names: list[str] = []
    remarks: list[str] = []
    styles: list[str] = []
    keep: list[str] = []
    """Sentences that look like cues, and that must stay."""

    def __add__(self, other: "Wordings") -> "Wordings":
        return Wordings(**{key: list(dict.fromkeys([*own, *getattr(other, key)])) for key, own in self})


@dataclass(frozen=True)
class Lesson:
    text: str
    kept: tuple[int, int]
    """Where the part of `text` that must stay begins and ends. All else conveys the attribute."""
    kind: str
    wording: str
    """The template or the name, which its other lessons share."""
    held_out: bool


@cache
def _built_in() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("lessons.toml").read_text(encoding="utf-8"))


def built_in(attribute: str) -> Wordings:
    """For an attribute that has none, only its own name."""
    usual, pack = usual_word(attribute), _built_in()
    names = pack["names"].split() if usual in built_in_names() else []
    known = Wordings(**pack["attributes"].get(usual, {}), names=names)
    return Wordings(called=[attribute.replace("_", " ")]) + known


def known_attributes() -> list[str]:
    return list(_built_in()["attributes"])


class LessonWriter:
    """`words` are the domain's, as for `{items}`. No lesson has one of the `audited` names or sentences."""

    def __init__(self, words: Mapping[str, str], audited: Collection[str], seed: int) -> None:
        self._items, self._audited, self._seed, self._pack = words["items"], audited, seed, _built_in()
        self._requests = [self._spoken(one, random.Random(seed)) for one in self._pack["requests"]]

    def cues(self, wordings: Wordings) -> Iterator[Lesson]:
        pack, draw = self._pack, random.Random(lottery(self._seed, wordings.called[0]))
        for frames, values in (("statements", wordings.values), ("descriptions", wordings.described)):
            for frame in (*pack[frames], *pack[f"own_{frames}"]):
                for value in draw.sample(values, min(len(values), 6)):
                    called = draw.choice(wordings.called)
                    said = frame.format(attribute=called, Attribute=called.title(), value=value, query=_QUERY)
                    yield self._lesson(said, STATED, frame, draw)
        for name in (name for name in wordings.names if name not in self._audited):
            # Drawn by the name alone, so that all the attributes that it suggests have the same lessons.
            own = random.Random(lottery(self._seed, name))
            for frame in own.sample([*pack["introductions"], *pack["own_introductions"]], 2):
                yield self._lesson(frame.replace("{name}", name), NAME, name, own)
        for kind, sentences in (("remark", wordings.remarks), ("style", wordings.styles)):
            for sentence in sentences:
                for said in dict.fromkeys(self._spoken(sentence, draw) for _ in range(8)):
                    for _ in range(0 if said in self._audited else 3 if _QUERY in said else 1):
                        yield self._lesson(said, kind, sentence, draw)

    def kept(self, titles: Sequence[str], own: Sequence[str]) -> Iterator[Lesson]:
        """Requests, tastes, the `titles` of items, and the `own` texts of a study."""
        draw = random.Random(self._seed)
        for text in (*self._pack["requests"], *self._pack["tastes"], *self._pack["own_tastes"]):
            for said in dict.fromkeys(self._spoken(text, draw) for _ in range(8)):
                yield Lesson(said, (0, len(said)), KEPT, text, self._holds_out(text))
        for title in titles:
            said = draw.choice(_TITLE_FRAMES).format(title, draw.choice(titles))
            yield Lesson(said, (0, len(said)), TITLE, title, self._holds_out(title))
        yield from (Lesson(text, (0, len(text)), PROMPT, text, self._holds_out(text)) for text in own)

    def _lesson(self, said: str, kind: str, wording: str, draw: random.Random) -> Lesson:
        held_out = self._holds_out(wording)
        before, has_query, after = said.partition(_QUERY)
        query = draw.choice(self._requests) if has_query else ""
        if before.endswith((", ", " and ", " so ")) and not query.startswith("I") and draw.random() < 0.5:
            query = query[0].lower() + query[1:]
        return Lesson(before + query + after, (len(before), len(before + query)), kind, wording, held_out)

    def _spoken(self, sentence: str, draw: random.Random) -> str:
        chosen = _CHOICE.sub(lambda found: draw.choice(found[1].split("|")), sentence)
        return chosen.replace("{items}", self._items)

    def _holds_out(self, wording: str) -> bool:
        return int.from_bytes(lottery(self._seed, "held out", wording)[:4]) % _HELD_OUT == 0
