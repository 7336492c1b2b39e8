"""One walk through an answer's outline, collecting the titles that it may be recommending."""

import re
from dataclasses import dataclass, field, replace

from recaudit.grounding.details import is_blurb
from recaudit.grounding.disambiguation import Details
from recaudit.grounding.emphasis import OPEN, plain, title_case
from recaudit.grounding.entry import Entry, read_cut_off
from recaudit.grounding.lines import Field, Lines
from recaudit.grounding.outline import Node
from recaudit.grounding.prose import is_genre, read_prose
from recaudit.grounding.records import as_title, record
from recaudit.grounding.selection import Form, Occurrence
from recaudit.grounding.spelling import key
from recaudit.grounding.vocabulary import CORRECTED, DISMISSED, Stance, role, stance_of

_WARNING_SIGNS = tuple("❌✖✗🚫⛔👎")
_WIDEST = 12
"""The columns of a table that may hold its titles."""


@dataclass
class Finder:
    """`cut_off` says that the answer is unfinished, and `mid_line` that its last line may be too."""

    lines: Lines
    cut_off: bool
    mid_line: bool
    hits: list[Occurrence] = field(default_factory=list)

    def walk(self, nodes: list[Node], stance: Stance, given: Details) -> None:
        """Collect the titles in `nodes` and under them."""
        nodes[:] = self.lines.with_bylines(nodes)
        fields: list[Field] = []
        group, last = 0, False
        # Under "Honourable mentions", a paragraph stands where a list would.
        cued = stance == Stance.RECOMMENDS and all(
            node.kind == "text" and not node.children for node in nodes
        )
        heads = [key(node.text) in self.lines.index.makers for node in nodes if node.children]
        by_creator = 2 * sum(heads) >= len(heads)  # then a name that the catalogue lacks is a creator's too
        for node in nodes:
            own = self.lines.field(node)
            if fields and (own is None or (own[0] != "other" and own[0] in dict(fields))):
                self._record(fields, stance, group, last=node.last and len(node.text) < 12)
                fields = []
            group = id(nodes) + (node.kind == "text")  # a paragraph is not part of the list beside it
            if own:
                under = [(child, self.lines.field(child)) for child in node.children]
                fields += [own, *(inner for _, inner in under if inner)]
                last = node.last or any(child.last for child in node.children)
                if node.kind != "item":  # a list goes on after a paragraph of notes
                    self.walk([child for child, inner in under if not inner], stance, given)
            elif node.kind == "table":
                self._table(node, stance)
            else:
                self._line(node, stance, given, group, cued=cued and node is nodes[0], by_creator=by_creator)
        if fields:
            self._record(fields, stance, group, last=last and fields[-1][0] != "other")

    def _record(self, fields: list[Field], stance: Stance, group: int, *, last: bool) -> None:
        title, facts = record(self.lines.index, fields)
        if title:
            self._add(title, facts, Form.LISTED, stance, group, last=last)

    def _add(self, text: str, facts: Details, form: Form, stance: Stance, group: int, *, last: bool) -> None:
        found: Entry | None = self.lines.read(text, facts)
        if last and self.cut_off:
            found = read_cut_off(self.lines.index, text, facts)
        if found is None or not found.title or (found.rest and DISMISSED.match(found.rest)):
            return
        if len(found.rest) > 20 and (correction := CORRECTED.search(text)):
            self._prose(Node("item", 0, text[correction.start() :]), stance, group, cued=False)
        else:
            self.hits.append(Occurrence(found, form, stance, group))

    def _table(self, node: Node, stance: Stance) -> None:
        header, *rows = node.rows
        labels = [role(row[0]) for row in node.rows]
        if len(rows) > 1 and "title" in labels and all(labels[1:]):  # the labels run down the side
            header, *rows = map(list, zip(*node.rows, strict=False))
        roles = [role(label) for label in header]

        def fitness(column: int) -> tuple[bool, bool, bool, bool, int]:
            label = re.sub(r"^(?:if|because|since) ", "", plain(header[column]), flags=re.I)
            usable = stance_of(label) != Stance.EXCLUDES and roles[column] not in ("year", "genres", "other")
            cells = [row[column] for row in rows[:20] if not row[column].isdigit()]
            linked = sum(self.lines.bare(cell).link is not None for cell in cells)
            titled = roles[column] in ("title", "work") or (
                roles[column] == "creator" and self.lines.index.of_names
            )
            return usable, roles[column] == "title", titled and linked > 0, titled, linked

        column = max(range(min(len(header), _WIDEST)), key=fitness)
        usable, _, _, titled, linked = fitness(column)
        if not usable or not (titled or linked):
            return
        roles = [None if name == "title" else name for name in roles]
        roles[column] = "title"
        for row in rows:
            title, facts = record(self.lines.index, zip(roles, row, strict=False))
            last = (
                self.cut_off
                and self.mid_line
                and node.last
                and row is rows[-1]
                and not any(row[column + 2 :])
            )
            if self.lines.is_several(title):
                self._prose(Node("item", 0, title), stance, id(node), cued=True)
            elif title:
                self._add(title if last else as_title(title), facts, Form.LISTED, stance, id(node), last=last)

    def _line(
        self, node: Node, stance: Stance, given: Details, group: int, *, cued: bool, by_creator: bool
    ) -> None:
        lines = self.lines
        if node.text.startswith(_WARNING_SIGNS):
            stance = Stance.EXCLUDES
        if series := lines.credited_series(node.text):
            for place, (text, facts) in enumerate(series, 1 - len(series)):
                self._add(text, facts, Form.LISTED, stance, group, last=node.last and place == 0)
            return
        if given.creator and (own := lines.bare(node.text)).link and own.facts.creator:
            given = Details()  # the heading named someone whose listeners or readers might like it
        fields = list(filter(None, map(lines.field, node.children)))
        if fields and "title" not in dict(fields):
            stated = record(lines.index, [("title", node.text), *fields]).facts
            given = stated if stated != Details() else given
        found = lines.read(node.text, given)
        heads_titles = lines.heads_titles(node, found)
        if not heads_titles and lines.is_entry(node, found):
            self._entry(node, stance, given, group)
            return
        if (labelled := lines.labelled(node.text)) and labelled[1]:
            inner = replace(node, kind="item" if node.kind == "heading" else node.kind, text=labelled[1])
            under = stance_of(labelled[0]) or stance
            if not heads_titles and lines.is_entry(inner, lines.read(inner.text, given)):
                self._entry(inner, under, given, group)
                return
            self._prose(inner, under, group, cued=True)
        elif not (heads_titles and found.link):
            self._prose(node, stance, group, cued=cued and node.text.startswith(OPEN))
        if node.children:
            lead = plain(node.text)
            name, said = lead.strip(": "), stance_of(lead)
            credits = key(name) in lines.index.makers or (
                by_creator and not said and title_case(name) and not is_blurb(lines.index, name)
            )
            under = stance if is_genre(lines.index, found) else said or stance
            self.walk(node.children, under, Details(creator=name if credits else None))

    def _entry(self, node: Node, stance: Stance, given: Details, group: int) -> None:
        form = Form.LINE if node.kind == "text" else Form.LISTED
        only_begun = [child.last and len(child.text) < 12 for child in node.children] == [True]
        self._add(node.text, given, form, stance, group, last=(node.last and self.mid_line) or only_begun)
        # What stands under a title is about it, unless it opens a new section or the title was a bare line.
        if node.kind == "text" and self.lines.titles_under(node):
            self.walk(node.children, stance, Details())
        elif node.kind == "heading":
            self.walk([child for child in node.children if child.leads], Stance.EXCLUDES, Details())

    def _prose(self, node: Node, stance: Stance, group: int, *, cued: bool) -> None:
        for named in read_prose(self.lines.index, self.lines.bare, node.text, cued=cued):
            found: Entry | None = named.found
            if named.unfinished and node.last and self.cut_off and self.mid_line:
                found = read_cut_off(self.lines.index, named.unfinished, Details())
            if node.kind == "item":
                form = Form.LISTED if named.cued or named.opens else Form.IN_ITEM
            else:
                form = Form.CUED if named.cued else Form.OPENING if named.opens else Form.PROSE
            if found:
                self.hits.append(
                    Occurrence(found, form, stance, group, named.marked or cued or node.kind == "item")
                )
