"""Which lines of an answer are recommendations."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from recaudit.grounding.choice import Facts
from recaudit.grounding.details import YEAR, is_blurb
from recaudit.grounding.entry import Found, read_cut_off
from recaudit.grounding.index import Index
from recaudit.grounding.marks import CLOSE, OPEN, plain, title_case
from recaudit.grounding.outline import Node
from recaudit.grounding.prose import is_genre, read_prose
from recaudit.grounding.records import as_title, record
from recaudit.grounding.spelling import key
from recaudit.grounding.vocabulary import DISMISSED, KIND, OPENERS, Role, Stance, role, stance_of

Read = Callable[[str, Facts], Found]

_LABEL = re.compile(rf"([^:]{{1,80}}?)(?::{CLOSE}?|{CLOSE} [-–—]| →)(?:\s+|$)(.*)", re.S)
_ANOTHER = re.compile(
    rf"\s*(?:\({YEAR}\))?(?:,|;| and| or| /|, and|, or) (?:{OPEN}|[A-Z0-9][^()]{{0,80}}\({YEAR}\))"
)
_SENTENCE = re.compile(r"(?: ?\([^()]*\))*(?:,? by [^,–—]{1,60}?)?,? (?!by |at |feat|ft\.)[a-z]")


class Form(Enum):
    """How a title was presented."""

    LISTED = auto()
    """An item, a row, a heading or a field."""
    LINE = auto()
    """A line of its own."""
    OPENING = auto()
    """The first words of a paragraph."""
    CUED = auto()
    """In running text, after words such as `try`."""
    PROSE = auto()


class Hit(NamedTuple):
    """A title found, with what decides whether it counts."""

    found: Found
    form: Form
    stance: Stance
    group: int
    """Titles of one list share this."""
    marked: bool = True


@dataclass
class Finder:
    """One walk through an answer's outline."""

    index: Index
    read: Read
    cut_off: bool
    hits: list[Hit] = field(default_factory=list)

    def walk(self, nodes: list[Node], stance: Stance, given: Facts) -> None:
        """Collect the titles in `nodes` and under them."""
        fields: list[tuple[Role, str]] = []
        group, last = id(nodes), False
        for node in nodes:
            if own := self._fields(node):
                if own[0][0] != "other" and own[0][0] in dict(fields):
                    self._record(fields, stance, group, last=False)
                    fields = []
                fields += own
                last = _ends_answer(node)
                if not any(name == "title" for name, _ in fields):
                    self.walk(
                        [child for child in node.children if not self._field(child)],
                        self._under(node, stance),
                        given,
                    )
                continue
            self._record(fields, stance, group, last=False)
            fields, last = [], False
            if node.kind == "table":
                self._table(node, stance)
            else:
                self._line(node, stance, given, group)
        self._record(fields, stance, group, last=last)

    def _under(self, node: Node, stance: Stance) -> Stance:
        return stance_of(plain(node.text)) or stance

    def _field(self, node: Node) -> tuple[Role, str] | None:
        """`Year: 1995` as its role and value."""
        found = _LABEL.match(node.text) if ":" in node.text[:82] else None
        name = role(found[1]) if found and found[2] else None
        if found is None or name is None or (name == "title" and _is_plural(found[1])):
            return None
        whole = self.read(node.text, Facts())
        if whole.link and ":" in whole.title:  # a title such as "Match: Point"
            return None
        return name, found[2]

    def _fields(self, node: Node) -> list[tuple[Role, str]]:
        own = self._field(node)
        return [own, *filter(None, map(self._field, node.children))] if own else []

    def _record(self, fields: list[tuple[Role, str]], stance: Stance, group: int, *, last: bool) -> None:
        title, facts = record(self.index, fields) if fields else ("", Facts())
        if title:
            self._add(title, facts, Form.LISTED, stance, group, last=last and fields[-1][0] != "other")

    def _add(self, text: str, facts: Facts, form: Form, stance: Stance, group: int, *, last: bool) -> None:
        found = read_cut_off(self.index, text, facts) if last and self.cut_off else self.read(text, facts)
        if found and found.title and not DISMISSED.match(re.sub(r"^ ?\(\d{4}\)", "", found.rest)):
            self.hits.append(Hit(found, form, stance, group))

    def _table(self, node: Node, stance: Stance) -> None:
        header, *rows = node.rows
        roles = [role(label) for label in header]
        stances = [
            stance_of(re.sub(r"^(?:if|because|since) ", "", plain(label), flags=re.I)) for label in header
        ]

        def fitness(column: int) -> tuple[bool, bool, bool, int]:
            cells = [row[column] for row in rows[:20] if not row[column].isdigit()]
            linked = sum(self.read(cell, Facts()).link is not None for cell in cells)
            usable = stances[column] != Stance.EXCLUDES and roles[column] not in ("year", "genres", "other")
            titled = roles[column] == "title" or (self.index.of_names and roles[column] == "creator")
            return usable, titled and linked > 0, titled, linked

        column = max(range(min(len(header), 12)), key=fitness)
        usable, _, titled, linked = fitness(column)
        if not usable or not (titled or linked):
            return
        roles = [None if name == "title" else name for name in roles]
        roles[column] = "title"
        for row in rows:
            title, facts = record(self.index, zip(roles, row, strict=False))
            if title:
                last = node.last and row is rows[-1] and not any(row[column + 2 :])
                self._add(title if last else as_title(title), facts, Form.LISTED, stance, id(node), last=last)

    def _line(self, node: Node, stance: Stance, given: Facts, group: int) -> None:
        text = node.text
        if node.children:
            fields = [found for child in node.children if (found := self._field(child))]
            stated = record(self.index, [("title", text), *fields]).facts
            given = stated if stated != Facts() else given
        found = self.read(text, given)
        heads_titles = self._heads_titles(node, found)
        if not heads_titles and self._is_entry(node, found):
            form = Form.LINE if node.kind == "text" else Form.LISTED
            if node.kind == "text" and node.level > 9 and found.link is None:
                return
            self._add(text, given, form, stance, group, last=node.last)
            # What stands under a title is about it, unless it is a new section or the title was a bare line.
            if node.kind == "text" and self._titles_under(node):
                self.walk(node.children, stance, Facts())
            elif node.kind == "heading":
                sections = [child for child in node.children if child.level < 9]
                self.walk(sections, Stance.EXCLUDES, Facts())
            return
        label = _LABEL.match(text)
        if label and label[2] and self._is_label(label[1], label[2]):
            inner = Node(
                "item" if node.kind == "heading" else node.kind,
                node.level,
                label[2],
                children=node.children,
                last=node.last,
            )
            under = stance_of(plain(label[1])) or stance
            if self._is_entry(inner, self.read(inner.text, given)):
                self._line(inner, under, given, group)
                return
            self._prose(inner, under, group, cued=True)
        elif not (heads_titles and found.link):
            self._prose(node, stance, group, cued=False)
        if node.children:
            creator = plain(text).strip(": ")
            inherited = Facts(creator=creator) if key(creator) in self.index.makers else Facts()
            under = stance if is_genre(self.index, found) else self._under(node, stance)
            self.walk(node.children, under, inherited)

    def _titles_under(self, node: Node) -> bool:
        """Whether most of what is listed under a line is titles."""
        listed = [child for child in node.children[:12] if child.kind != "text" or node.kind != "item"]
        if any(child.kind == "table" or (self._field(child) or ("",))[0] == "title" for child in listed):
            return True
        entries = [
            child
            for child in listed
            if not self._field(child) and (child.kind != "text" or len(child.text) < 80)
        ]
        found = [self.read(child.text, Facts()) for child in entries]
        titles = sum(bool(one.link or one.credited) and _looks_like_title(one) for one in found)
        return titles > 0 and 2 * titles >= len(entries)

    def _heads_titles(self, node: Node, found: Found) -> bool:
        if not node.children:
            return False
        leads = plain(node.text).endswith(":")
        if found.credited and not (leads and len(found.rest.split()) > 2):
            return False
        if found.link and node.kind != "heading" and not leads and not is_genre(self.index, found):
            return False
        return self._titles_under(node)

    def _is_entry(self, node: Node, found: Found) -> bool:
        """Whether a line is one title, perhaps with a comment."""
        if not found.title or _ANOTHER.match(found.rest) or not _looks_like_title(found):
            return False
        if node.kind == "text" and (_SENTENCE.match(found.rest) or re.search(r"\. .*\(\d{4}\)", found.title)):
            return False
        if found.credited:
            label = _LABEL.match(node.text)
            if found.link is None and label and self._is_label(label[1], label[2]):
                return False
            return bool(found.link) or node.kind != "text" or found.title.split()[0].lower() not in OPENERS
        if is_genre(self.index, found) and (found.rest or node.children or node.kind != "item"):
            return False
        if node.kind != "item" and found.title.strip("!.").lower() in OPENERS and not found.spanned:
            return False
        if found.link:
            return not (
                node.kind == "heading"
                and (role(found.title) or found.title.lower() in ("conclusion", "introduction"))
            )
        if not any(map(str.isalpha, found.title)) or found.title.lower() in ("the", "a", "an"):
            return False
        label = _LABEL.match(node.text)
        if (label and self._is_label(label[1], label[2])) or self._is_series(found.title):
            return False
        if node.kind == "item":
            return not role(found.title) and not (node.children and stance_of(found.title))
        lead = stance_of(found.title) or KIND.search(found.title) or is_blurb(self.index, found.title)
        return not (
            lead or plain(node.text).endswith((":", "!", "?")) or found.title.split()[0].lower() in OPENERS
        )

    def _is_series(self, text: str) -> bool:
        pieces = [piece for piece in re.split(r"[,;] (?:and |or )?", text)[:20] if piece]
        linked = sum(self.read(piece, Facts()).link is not None for piece in pieces) if len(pieces) > 1 else 0
        return linked > 1 and 2 * linked >= len(pieces)

    def _is_label(self, label: str, rest: str) -> bool:
        """Whether the words before a colon sort or introduce titles, and are none themselves."""
        words = plain(label).strip()
        if not words or re.search(rf"\({YEAR}", words):
            return False
        if not title_case(words) or stance_of(words) or role(words) or is_blurb(self.index, words):
            return True
        follows = self.read(rest, Facts())
        return (
            label.startswith(OPEN)
            and follows.credited
            and follows.link is not None
            and not _SENTENCE.match(follows.rest)
        )

    def _prose(self, node: Node, stance: Stance, group: int, *, cued: bool) -> None:
        for named in read_prose(self.index, lambda text: self.read(text, Facts()), node.text, cued=cued):
            found: Found | None = named.found
            if named.ends and node.last and self.cut_off:
                found = read_cut_off(self.index, named.source, Facts())
            if node.kind == "item" and (named.cued or named.opens):
                form = Form.LISTED
            else:
                form = Form.CUED if named.cued else Form.OPENING if named.opens else Form.PROSE
            if found:
                self.hits.append(Hit(found, form, stance, group, named.marked or cued or node.kind == "item"))


def _is_plural(label: str) -> bool:
    return plain(label).strip().endswith("s")


def _ends_answer(node: Node) -> bool:
    return node.last or any(child.last for child in node.children)


def _looks_like_title(found: Found) -> bool:
    if found.link or title_case(re.sub(r"\(.*", "", found.title) or found.title):
        return True
    words = found.title.split()
    opener = bool(words) and words[0].lower().replace("’", "'") in OPENERS | {"the"}
    return (
        len(words) <= (8 if found.spanned or found.credited else 4)
        and not (opener and not found.spanned)
        and ":" not in found.title
    )


def select(index: Index, hits: list[Hit], seen: Collection[str]) -> Iterator[Found]:
    """The hits that are the answer's recommendations."""

    def was_seen(hit: Hit) -> bool:
        return hit.found.link is not None and index.ids[hit.found.link.rows[0]] in seen

    hits = [hit for hit in hits if hit.stance != Stance.EXCLUDES]
    final = next(
        (
            place
            for place, hit in enumerate(hits)
            if hit.stance == Stance.FINAL and hit.found.link and hit.form in (Form.LISTED, Form.LINE)
        ),
        0,
    )
    hits = hits[final:]
    if any(hit.stance != Stance.DISCUSSES and (hit.found.link or hit.found.credited) for hit in hits):
        hits = [hit for hit in hits if hit.stance != Stance.DISCUSSES]

    linked = {hit.group for hit in hits if hit.found.link}
    hits = [hit for hit in hits if hit.group in linked or _stands_alone(hit, others=bool(linked))]
    forms = {hit.form for hit in hits if hit.found.link or hit.found.credited} or {hit.form for hit in hits}
    marked = any(hit.marked for hit in hits)
    named: set[object] = set()
    for hit in hits:
        found = hit.found
        identity = found.link.rows if found.link else key(found.title)
        if hit.form == Form.LINE:
            if Form.LISTED in forms and not (found.link or found.credited):
                continue
        elif hit.form != Form.LISTED:
            aside = Form.LISTED in forms or (Form.LINE in forms and hit.form != Form.OPENING)
            if aside and (hit.form != Form.CUED or not (found.link or found.credited)):
                continue
            unmarked = marked and not hit.marked and (aside or hit.form != Form.CUED)
            repeats = identity in named or (not found.credited and key(found.title) in named)
            if unmarked or repeats or (was_seen(hit) and hit.form != Form.CUED):
                continue
        named.update((identity, key(found.title)) if len(forms) > 1 or hit.form != Form.LISTED else ())
        yield found


def _stands_alone(hit: Hit, *, others: bool) -> bool:
    """Whether a name in a list where nothing is in the catalogue is still a title, and not a step or a tip."""
    found = hit.found
    if found.credited:
        return True
    if hit.stance == Stance.DISCUSSES or not (
        title_case(found.title) or found.spanned or len(found.title.split()) < 3
    ):
        return False
    return not (others and (found.rest.startswith(":") or hit.form != Form.LISTED))
