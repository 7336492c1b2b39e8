"""What one line of an answer is: a title, a field, a label or a heading over titles."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from recaudit.grounding.details import YEAR, details, is_blurb
from recaudit.grounding.disambiguation import Details
from recaudit.grounding.emphasis import CLOSE, OPEN, SPAN, plain, title_case
from recaudit.grounding.entry import LONGEST, Entry
from recaudit.grounding.index import Index
from recaudit.grounding.outline import Node
from recaudit.grounding.prose import is_genre, read_prose
from recaudit.grounding.spelling import key
from recaudit.grounding.vocabulary import BYLINE, KIND, SECTION, FieldRole, is_opener, role, stance_of

Field = tuple[FieldRole, str]

_LABEL = re.compile(rf"([^:]{{1,160}}?)(?::{CLOSE}?|{CLOSE} [-–—])(?:\s+|$)(.*)", re.S)
_DASHED = re.compile(r"(.{1,20}?) [-–=] (.+)")
_LATER_FIELD = re.compile(rf"(.{{1,80}}?)(?:[,;]| [-–—|]) ([^:,;|]{{1,20}}):{CLOSE}? (.+)")
_PAIR = re.compile(r"[^–—()]+ [-–—] [^–—()]+(?: \([^()]*\))?\.?")
_PAIR_END = re.compile(r"[,;] (?:and )?(?=[^,;]{1,80} [-–—] )")
_ARROW = re.compile(r"(.{1,160}?) (?:→|[-=]>) (.+)")

_AND = r"(?:[,;]| and| or| /|, and|, or) "
_TWO_DATED = re.compile(rf" ?\({YEAR}\)(?:{_AND}| )[A-Z0-9][^()]{{0,80}}\({YEAR}\)")
_TWO_CREDITED = re.compile(rf" by [^:;()–—]{{1,60}}?{_AND}[A-Z0-9][^,;:]{{0,80}} by [A-Z]")
_TWO_MARKED = re.compile(
    rf"{OPEN}[^{CLOSE}]*{CLOSE}(?:(?: \([^()]{{1,60}}\))?{_AND}| \({YEAR}\) | ){OPEN}(?!by )"
)
_SENTENCE = re.compile(
    r"(?: ?\([^()]*\))*(?:,? (?!by |at |feat|ft\.)[a-z]|"
    r",? by [^,–—]{1,60}?(?:,| \(\d{4}\))? "
    r"(?:is|was|has|which|would|will|should|offers|makes|or|then|but|and .* by)\b)"
)

_COMMAND = re.compile(
    r"(?:try|watch|read|play|consider|check out|listen to|start with|avoid|skip|also|then|finally|maybe|"
    r"if|since|because)\b|.{1,80}\? .*\.$",
    re.I,
)


@dataclass(frozen=True)
class Lines:
    """Judges lines, with the catalogue's help."""

    index: Index
    read: Callable[[str, Details], Entry]

    def bare(self, text: str) -> Entry:
        """`text` read as an entry, with nothing else known."""
        return self.read(text[:LONGEST], Details())

    def field(self, node: Node) -> Field | None:
        """`Year: 1995` as its role and value."""
        if (byline := BYLINE.fullmatch(plain(node.text))) and not self.bare(node.text).link:
            return "creator", byline[1]
        found = _LABEL.match(node.text) if ":" in node.text[:82] else None
        if found is None and (dashed := _DASHED.match(node.text)) and role(dashed[1]):
            found = None if self.bare(node.text).link else dashed
        name = role(found[1]) if found and found[2] else None
        if found is None or name is None:
            return None
        if name in ("title", "work") and (plain(found[1]).endswith("s") or self.is_several(found[2])):
            return ("other", found[2]) if plain(found[1]).lower() == "series" else None
        whole = self.bare(node.text)
        if whole.link and whole.link.how == "title" and ":" in whole.title:
            return None
        later = _LATER_FIELD.match(found[2]) if name == "creator" and not self.index.of_names else None
        if later and role(later[2]) in ("title", "work"):
            return "title", f"{plain(later[1])} - {later[3]}"
        return name, found[2]

    def with_bylines(self, nodes: list[Node]) -> Iterator[Node]:
        """Where a name stands alone on the line after a title, make it that title's `by` field."""
        if not self.index.has_creators:
            yield from nodes
            return
        pending = nodes[::-1]
        while pending:
            node = pending.pop()
            below, *others = node.children or pending[-1:] or [node]
            if below is not node and (name := self._byline(node, below)):
                if not node.children:
                    pending.pop()
                field = replace(below, text=f"Creator: {name}", children=[])
                node = replace(node, children=[field, *below.children, *others])
            yield node

    def _byline(self, node: Node, below: Node) -> str | None:
        text = plain(below.text)
        if below.kind == "item" or len(text) > 80 or (below.starts_block and not node.children):
            return None
        found = self.bare(node.text)
        if found.facts.creator or not title_case(text) or self.field(below) or self.bare(below.text).link:
            return None
        name = details(self.index, text, Details()).creator
        set_apart = bool(node.children) or (found.spanned and OPEN not in below.text)
        titled = key(name or "") in self.index.makers or (
            found.link and set_apart and not is_genre(self.index, found)
        )
        return name if titled and key(found.title) not in self.index.makers else None

    def credited_series(self, text: str) -> list[tuple[str, Details]]:
        """The entries of `Creator: "A", "B"` and of `Creator - A, Creator - B`; none for any other line."""
        if not self.index.has_creators or len(text) > 5 * LONGEST:
            return []
        found = _LABEL.match(text)
        if found and key(found[1]) in self.index.makers and _TWO_MARKED.match(found[2]):
            series = re.match(f"(?:{SPAN.pattern}(?: \\({YEAR}\\))?(?:{_AND})?)+", found[2])
            titles = SPAN.finditer(series[0] if series else "")
            return [(title[0], Details(creator=plain(found[1]))) for title in titles]
        pieces = _PAIR_END.split(
            found[2] if found and " - " not in found[1] and self.labelled(text) else text
        )
        paired = len(pieces) > 1 and all(_PAIR.fullmatch(piece) and title_case(piece) for piece in pieces)
        return [(piece, Details()) for piece in pieces] if paired else []

    def labelled(self, text: str) -> tuple[str, str] | None:
        """`For laughs: Airplane!` as the words that sort or introduce titles, and the rest."""
        if (arrow := _ARROW.match(text)) and self._starts_with_title(arrow[2]):
            return "", arrow[2]
        found = _LABEL.match(text)
        if found is None:
            return None
        label, rest = plain(found[1]).strip(), found[2]
        if not title_case(label):
            recommends = any(named.cued for named in read_prose(self.index, self.bare, found[1]))
            inside_title = found[1].count(OPEN) > found[1].count(CLOSE) and not found[1].startswith(OPEN)
            return None if recommends or inside_title or self.bare(found[1]).link else (label, rest)
        if re.search(rf"\({YEAR}", label) or (self.index.has_creators and key(label) in self.index.makers):
            return None
        sorts = is_blurb(self.index, label) and not re.match(r"The |.* (?:Game|Movie|Show|Book|Song)$", label)
        if sorts or stance_of(label) or role(label) or _COMMAND.fullmatch(label):
            return label, rest
        return (label, rest) if self._stands_without(found) and not self.bare(found[1]).link else None

    def _stands_without(self, label: re.Match[str]) -> bool:
        """Whether what follows a label of unknown words is a title in its own right."""
        after, index = self.bare(label[2]), self.index
        if index.has_creators and after.link and key(after.facts.creator or "") in index.makers:
            return True
        if not label[1].startswith(OPEN) or not self._starts_with_title(label[2]):
            return False
        exact = after.link is not None and after.link.how == "title" and " " in after.title
        return after.credited or (
            exact and CLOSE not in label[1] and not (index.of_names or index.needs_credit)
        )

    def heads_titles(self, node: Node, found: Entry) -> bool:
        """Whether a line is there to introduce the titles under it, though it may be a title too."""
        if not node.children:
            return False
        if self.index.has_creators and not found.link and key(node.text) in self.index.makers:
            return True
        leads = plain(node.text).endswith(":")
        if found.credited and not (leads and len(found.rest.split()) > 2):
            return False
        if found.link and node.kind != "heading" and not leads and not is_genre(self.index, found):
            return False
        return self.titles_under(node)

    def titles_under(self, node: Node) -> bool:
        """Whether most of what is listed under a line is titles."""
        listed = [child for child in node.children[:12] if child.kind != "text" or node.kind != "item"]
        fields = [self.field(child) for child in listed]
        if any(child.kind == "table" for child in listed) or any(one and one[0] == "title" for one in fields):
            return True
        entries = [
            child.text
            for child, field in zip(listed, fields, strict=True)
            if not field and (child.kind != "text" or len(child.text) < 80)
        ]
        titles = sum(map(self._starts_with_title, entries))
        return titles > 0 and 2 * titles >= len(entries)

    def is_entry(self, node: Node, found: Entry) -> bool:
        """Whether a line is one title, perhaps with a comment."""
        text, exact = node.text, found.link is not None and found.link.how in ("title", "alias")
        if not _looks_like_title(found) or _goes_on_to_another(found.rest):
            return False
        if (two := _TWO_MARKED.match(text)) and not self._names_maker(text, two):
            return False
        if node.kind == "text" and _SENTENCE.match(found.rest):
            return False
        if (arrow := _ARROW.match(text)) and self._starts_with_title(arrow[2]):
            return False
        if (
            not exact
            and _COMMAND.match(text if title_case(found.title) else plain(text))
            and self._is_instruction(text)
        ):
            return False
        if found.link is None and (self.labelled(text) or self.is_several(text)):
            return False
        if not (exact and ":" in found.title) and self._advises(text):
            return False
        if found.credited:
            sentence = is_opener(found.title.split()[0]) and not title_case(found.title)
            return bool(found.link) or not sentence
        sorts = (
            found.rest.startswith(":")
            or node.children
            or node.kind != "item"
            or (found.rest and not found.link)
        )
        if sorts and is_genre(self.index, found):
            return False
        if found.link:
            pleasantry = node.kind != "item" and is_opener(found.title) and plain(text)[-1] in "!.,"
            return not pleasantry and not (node.kind == "heading" and SECTION.fullmatch(found.title))
        return self._is_unknown_title(node, found)

    def _is_unknown_title(self, node: Node, found: Entry) -> bool:
        """With no item, year or creator to go by, only the line's shape shows a title."""
        title = found.title
        if not any(map(str.isalpha, title)) or title.lower() in ("the", "a", "an") or role(title):
            return False
        if node.kind == "item":
            return not (node.children and stance_of(title))
        if stance_of(title) or KIND.search(title) or SECTION.search(title) or is_blurb(self.index, title):
            return False
        if node.kind == "heading":
            over_list = any(child.kind != "text" and not self.field(child) for child in node.children)
            return node.numbered or (title_case(title) and not over_list)
        sentence = plain(node.text).endswith((":", "!", "?")) or (not found.rest and node.text.endswith("."))
        return (found.spanned or title_case(title)) and not sentence and not is_opener(title.split()[0])

    def _starts_with_title(self, text: str) -> bool:
        found = self.bare(text)
        return (
            bool(found.link or found.credited)
            and _looks_like_title(found)
            and not _SENTENCE.match(found.rest)
        )

    def _names_maker(self, text: str, two: re.Match[str]) -> bool:
        """Whether one of two emphasised names is the other's creator."""
        spans = (SPAN.match(text, start) for start in (0, two.end() - 1))
        return any(span and key(span[1]) in self.index.makers for span in spans)

    def _advises(self, text: str) -> bool:
        """Whether a label such as `Watch:` or `Already seen:` stands before a title."""
        found = _LABEL.match(text) if ":" in text[:40] else None
        if found is None or not (stance_of(plain(found[1])) or _COMMAND.fullmatch(plain(found[1]))):
            return False
        return not self.bare(found[1]).credited and self._starts_with_title(found[2])

    def _is_instruction(self, text: str) -> bool:
        """`Try Heat` and `Avoid Heat` are not titles, but `Watch Dogs` is one."""
        rest = text.split(" ", 1)[-1]
        if not title_case(plain(text)) or text.lower().startswith(("avoid ", "skip ")) or text.endswith("."):
            return True
        return rest.startswith(OPEN) or (self.bare(rest).credited and self.bare(rest).link is not None)

    def is_several(self, text: str) -> bool:
        """Whether `text` is a series of titles."""
        if _TWO_MARKED.match(text) or _goes_on_to_another(self.bare(text).rest):
            return True
        if text.startswith(OPEN) or not re.search("[,;|] ", self.bare(text).title):
            return False
        named = read_prose(self.index, self.bare, text, cued=True)
        linked = sum(one.found.link is not None for one in named)
        return linked > 1 and 2 * linked >= len(named)


def _goes_on_to_another(rest: str) -> bool:
    credited = _TWO_CREDITED.match(rest)
    return bool(
        _TWO_DATED.match(rest) or (credited and title_case(credited[0]) and "ed by" not in credited[0])
    )


def _looks_like_title(found: Entry) -> bool:
    if not found.title:
        return False
    if found.link or title_case(found.title.partition("(")[0] or found.title):
        return True
    words = found.title.split()
    if found.spanned:
        return len(words) <= 10
    return len(words) <= (8 if found.credited else 4) and not is_opener(words[0]) and words[0] != "The"
