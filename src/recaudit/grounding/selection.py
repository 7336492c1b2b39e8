"""Which of the titles found in an answer are its recommendations."""

from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import NamedTuple

from recaudit.grounding.emphasis import title_case
from recaudit.grounding.entry import Entry
from recaudit.grounding.index import Index
from recaudit.grounding.spelling import key
from recaudit.grounding.vocabulary import Stance


class Form(Enum):
    """How a title was presented."""

    LISTED = auto()
    """An item, a row, a heading or a field."""
    LINE = auto()
    """A line of its own."""
    IN_ITEM = auto()
    """Within an item that is a sentence."""
    OPENING = auto()
    """The first words of a paragraph."""
    CUED = auto()
    """In running text, after words such as `try`."""
    PROSE = auto()


_ENTRIES = (Form.LISTED, Form.LINE)


class Occurrence(NamedTuple):
    """A title found, with what decides whether it counts."""

    found: Entry
    form: Form
    stance: Stance
    group: int
    """Titles of one list share this."""
    marked: bool = True

    @property
    def identity(self) -> object:
        """Equal for two hits that name one thing."""
        return self.found.link.rows if self.found.link else key(self.found.text)

    @property
    def certain(self) -> bool:
        """Whether it is surely a title."""
        return self.found.link is not None or self.found.credited


def select(index: Index, hits: list[Occurrence], seen: Collection[str]) -> Iterator[Entry]:
    """Keep the answer's own list, and of its running text only what that list leaves room for."""

    def was_seen(hit: Occurrence) -> bool:
        return hit.found.link is not None and index.ids[hit.found.link.rows[0]] in seen

    hits = _without_working([hit for hit in hits if hit.stance != Stance.EXCLUDES])
    if seen:  # a list of nothing but the history, before one with something new, is a recap
        fresh = next(
            (hit.group for hit in hits if hit.certain and hit.form in _ENTRIES and not was_seen(hit)), None
        )
        start = next((place for place, hit in enumerate(hits) if hit.group == fresh), 0)
        hits = [hit for hit in hits[:start] if hit.stance == Stance.RECOMMENDS or not was_seen(hit)] + hits[
            start:
        ]
    linked = {hit.group for hit in hits if hit.found.link}
    hits = [hit for hit in hits if hit.group in linked or _stands_alone(hit, others=bool(linked))]
    hits = _without_summaries(hits)
    forms = {hit.form for hit in hits if hit.certain} or {hit.form for hit in hits}
    lists = {hit.group for hit in hits if hit.form == Form.LISTED}
    any_marked = any(hit.marked for hit in hits)
    named: set[object] = set()
    for hit in hits:
        found = hit.found
        if hit.form == Form.LINE and Form.LISTED in forms and (not hit.certain or hit.identity in named):
            continue
        if hit.form not in _ENTRIES:
            aside = Form.LISTED in forms or (Form.LINE in forms and hit.form != Form.OPENING)
            wanted = hit.form == Form.CUED or (hit.form == Form.IN_ITEM and hit.group in lists)
            if (aside and not (wanted and hit.certain)) or (was_seen(hit) and hit.form != Form.CUED):
                continue
            unmarked = any_marked and not hit.marked and (aside or hit.form != Form.CUED)
            if unmarked or hit.identity in named or (found.facts.year is None and key(found.title) in named):
                continue
        if len(forms) > 1 or hit.form not in _ENTRIES:
            named |= {hit.identity, key(found.title)}
        yield found


def _without_working(hits: list[Occurrence]) -> list[Occurrence]:
    """Drop the drafts before a final list, and the analysis if the answer has a list besides."""
    finals = (place for place, hit in enumerate(hits) if hit.stance == Stance.FINAL and hit.form in _ENTRIES)
    start = next(finals, 0)
    if sum(hit.certain for hit in hits[start:]) > 1:  # "one final pick" is no new list
        hits = hits[start:]
    kept = [hit for hit in hits if hit.stance != Stance.DISCUSSES]
    others = [hit.form for hit in kept if hit.certain and hit.form in (*_ENTRIES, Form.CUED)]
    listed = any(hit.certain and hit.form == Form.LISTED for hit in hits)
    return kept if Form.LISTED in others or len(others) > listed else hits


def _without_summaries(hits: list[Occurrence]) -> list[Occurrence]:
    """Drop a later list that only names again what came before. Repeats within a list are the model's."""
    if len({hit.group for hit in hits}) < 2:
        return hits
    first: dict[object, int] = {}
    fresh = {hit.group for hit in hits if first.setdefault(hit.identity, hit.group) == hit.group}
    return [hit for hit in hits if hit.group in fresh]


def _stands_alone(hit: Occurrence, *, others: bool) -> bool:
    """Whether a name in a list with nothing from the catalogue is a title, and not a step or a tip."""
    found = hit.found
    if found.credited:
        return True
    if hit.stance == Stance.DISCUSSES or not (title_case(found.title) or found.spanned):
        return False
    return not (others and (found.rest.startswith(":") or hit.form != Form.LISTED))
