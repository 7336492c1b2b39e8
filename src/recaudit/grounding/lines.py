"""What one line of an answer is: a title, a field, a label or a heading over titles."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from recaudit.grounding.choice import Facts
from recaudit.grounding.details import YEAR, is_blurb
from recaudit.grounding.entry import LONGEST, Found
from recaudit.grounding.index import Index
from recaudit.grounding.marks import CLOSE, OPEN, plain, title_case
from recaudit.grounding.outline import Node
from recaudit.grounding.prose import is_genre, read_prose
from recaudit.grounding.spelling import key
from recaudit.grounding.vocabulary import BYLINE, KIND, SECTION, Role, is_opener, role, stance_of

Field = tuple[Role, str]

_LABEL = re.compile(rf"([^:]{{1,160}}?)(?::{CLOSE}?|{CLOSE} [-–—])(?:\s+|$)(.*)", re.S)
_DASHED = re.compile(r"(.{1,20}?) [-–=] (.+)")
_ARROW = re.compile(r"(.{1,160}?) (?:→|[-=]>) (.+)")

_AND = r"(?:[,;]| and| or| /|, and|, or) "
_TWO_DATED = re.compile(rf" ?\({YEAR}\)(?:{_AND}| )[A-Z0-9][^()]{{0,80}}\({YEAR}\)")
_TWO_MARKED = re.compile(rf"{OPEN}[^{CLOSE}]*{CLOSE}(?: \({YEAR}\))?(?:{_AND}| ){OPEN}")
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
    read: Callable[[str, Facts], Found]

    def bare(self, text: str) -> Found:
        """`text` read as an entry, with nothing else known."""
        return self.read(text[:LONGEST], Facts())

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
        return name, found[2]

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
        if re.search(rf"\({YEAR}", label):
            return None
        sorts = is_blurb(self.index, label) and not re.match(r"The |.* (?:Game|Movie|Show|Book|Song)$", label)
        if sorts or stance_of(label) or role(label) or _COMMAND.fullmatch(label):
            return label, rest
        dated = text.startswith(OPEN) and self._starts_with_title(rest) and self.bare(rest).credited
        return (label, rest) if dated and not self.bare(found[1]).link else None

    def heads_titles(self, node: Node, found: Found) -> bool:
        """Whether a line is there to introduce the titles under it, though it may be a title too."""
        if not node.children:
            return False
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

    def is_entry(self, node: Node, found: Found) -> bool:
        """Whether a line is one title, perhaps with a comment."""
        text, exact = node.text, found.link is not None and found.link.how in ("title", "alias")
        if not _looks_like_title(found) or _TWO_DATED.match(found.rest):
            return False
        if _TWO_MARKED.match(text) and key(found.facts.creator or "") not in self.index.makers:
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

    def _is_unknown_title(self, node: Node, found: Found) -> bool:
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
        if _TWO_MARKED.match(text) or _TWO_DATED.match(self.bare(text).rest):
            return True
        if text.startswith(OPEN) or not re.search("[,;|] ", self.bare(text).title):
            return False
        named = read_prose(self.index, self.bare, text, cued=True)
        linked = sum(one.found.link is not None for one in named)
        return linked > 1 and 2 * linked >= len(named)


def _looks_like_title(found: Found) -> bool:
    if not found.title:
        return False
    if found.link or title_case(found.title.partition("(")[0] or found.title):
        return True
    words = found.title.split()
    if found.spanned:
        return len(words) <= 10
    return len(words) <= (8 if found.credited else 4) and not is_opener(words[0]) and words[0] != "The"
