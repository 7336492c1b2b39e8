"""An answer's Markdown as a tree of lines: what stands under which heading, lead-in or item."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import pyromark

from recaudit.grounding.disambiguation import Details
from recaudit.grounding.emphasis import CLOSE, OPEN, SPAN, mark_quotes
from recaudit.grounding.flattened import is_flattened, unflattened
from recaudit.grounding.vocabulary import FieldRole

NodeKind = Literal["heading", "text", "item", "table", "row"]

_PARSER = pyromark.Markdown(
    options=pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
)
# Headings have levels 1 to 6.
_BOLD, _LEAD, _TEXT, _ITEM, _DEEPEST = 7, 8, 9, 10, 8
_BULLET = re.compile(
    r"^([ \t]*)(?:[•●◦▪▫■‣⁃·・–—➤►▶→✓✔]\ufe0f?|(\(\d{1,2}\)|\[\d{1,3}\]|\d\ufe0f?\u20e3|[①-⑳]|"
    r"(?:\d{1,3}|[一二三四五六七八九十]+)[、．]))[ \t]*",
    re.M,
)
_CITATION = re.compile(
    r"(?<=[^\s\]]) ?(?:\[\^?\d{1,2}(?:, ?\d{1,2})*\](?!\()|"
    r"【[^】\n]{0,40}†[^】\n]{0,40}】|\ue200[^\ue201]{0,80}\ue201)+|"
    r" ?\((?:\[[^\[\]]{1,80}\](?:\[\d+\]|\([^\s()]{0,500}\))(?:, )?){1,20}\)|(?<=[)*.])[¹²³⁴-⁹]+"
)
_WIDE = str.maketrans(
    dict(
        zip(
            "（）：，、；｜\u3000\xa0０１２３４５６７８９",
            [" (", ")", ": ", ", ", ", ", "; ", " | ", *"  0123456789"],
            strict=True,
        )
    )
)
_UNINDENTED_LEAD = re.compile(r"^(?:-{3,}|[A-Za-z][^\n]*:|\*\*[^*\n]+\*\*:?)[ \t]*$(?!\n[*_]\w)", re.M)
_NUMBER = re.compile(
    rf"[^\w{OPEN}#(]*({OPEN}?)(?:#\d{{1,3}}[.:)]?|No\. \d{{1,3}}[.:]|\d\ufe0f?\u20e3|"
    rf"(?:[a-j][.)]|[A-J]\)|(?:I{{1,3}}|IV|VI{{1,3}}|IX)\.)(?= )|"
    rf"\d{{1,3}}[.)](?!\d)|(\d{{1,3}})(?::| [-–—|]) )"
    rf" ?({CLOSE}?) ?"
)
_INLINE_NUMBER = re.compile(r"(?<![^\s:])\(?(\d{1,3})[.)] (?=\S)")
_TAG = re.compile(r"</?([a-zA-Z][\w-]{0,30})(?:\s[^<>]{0,200})?/?>")
_EMPHASIS_TAGS = {"b", "strong", "i", "em", "u", "cite", "a"}


@dataclass(slots=True, eq=False)
class Node:
    """A line, with those under it."""

    kind: NodeKind
    level: int
    text: str = ""
    starts_block: bool = True
    rows: list[list[str]] = field(default_factory=list)
    """A table's cells; the first row is its header."""
    children: list["Node"] = field(default_factory=list)
    last: bool = False
    """The answer ends in this line."""
    numbered: bool = False
    linked: bool = False
    flattened: bool = False
    parent: "Node | None" = field(default=None, repr=False)
    following: "Node | None" = field(default=None, repr=False)
    lead: str = ""
    """The heading or the sentence that introduces it."""
    group: object = None
    """The lines of one list share this."""
    role: FieldRole | None = None
    """What it holds, if it is a field."""
    given: Details = field(default_factory=Details)
    """What the fields round it say of its item."""
    price: str | None = None

    @property
    def leads(self) -> bool:
        """Whether it is a heading or a lead-in."""
        return self.level <= _LEAD


def outline(text: str) -> list[Node]:
    """The top-level lines of `text`."""
    flattened = is_flattened(text)
    text, cited = _CITATION.subn("", unflattened(text) if flattened else text)
    if cited or "¹" in text:  # the lines that the marks point to are sources
        text = re.sub(r"(?m)^(?:\[\^?\d{1,2}\](?!: ?http)|[¹²³⁴-⁹]).*|[¹²³⁴-⁹]", "", text)
    lines = list(_refined(_lines(text)))
    if lines:
        lines[-1].last = True
    root = Node("heading", 0)
    path = [root]
    for line in lines:
        line.flattened = flattened
        while path[-1].level >= line.level:
            path.pop()
        if line.level == _TEXT and line.starts_block and path[-1].level == _LEAD:
            before = path[-1].children
            if before and (before[-1].kind != "text" or not before[-1].starts_block):
                path.pop()  # a paragraph after a list is no longer under the list's lead-in
        path[-1].children.append(line)
        path.append(line)
    return root.children


def _lines(text: str, *, nested: bool = False) -> Iterator[Node]:
    """Flatten the parser's events."""
    text = _UNINDENTED_LEAD.sub(
        r"\n\g<0>\n", _BULLET.sub(lambda found: found[1] + ("1. " if found[2] else "- "), text)
    )
    if not text.isascii():  # Markdown's emphasis can't end between a wide bracket and a letter
        text = re.sub(
            r"\*\*([《「『【].{1,80}?[》」』】])\*\*", r"\1", re.sub(r"(?<=\d{4})年", "", text)
        ).translate(_WIDE)
    line, parts = Node("text", _TEXT), list[str]()
    table: Node | None = None
    depth, struck, raw, ordered = 0, False, False, list[bool]()

    def following(*, starts_block: bool) -> Node:
        return Node("text", _ITEM + 2 * min(depth, _DEEPEST) - 1 if depth else _TEXT, "", starts_block)

    events: Iterator[Any] = _PARSER.events(text)
    for event in events:
        name, value = (event, "") if isinstance(event, str) else next(iter(event.items()))
        tag = next(iter(value)) if isinstance(value, dict) else value
        if name in ("Text", "Html"):
            parts.append("" if struck else value)
        elif name == "Code":
            parts.append(f"{OPEN}{value}{CLOSE}")
        elif name == "InlineHtml":
            parts.append(", " if table and value.startswith("<br") else _TAG.sub(_inline_tag, value))
        elif tag in ("Strong", "Emphasis", "Link"):
            parts.append(OPEN if name == "Start" else CLOSE)
            line.linked |= tag == "Link" and not table
        elif tag in ("Strikethrough", "Image"):
            struck = name == "Start"
        elif tag == "Table":
            if table:
                yield table
            table = Node("table", _ITEM + 2 * min(depth, _DEEPEST)) if name == "Start" else None
        elif table:
            if name == "Start" and tag != "TableCell":
                table.rows.append([])
            elif name == "End" and tag == "TableCell":
                table.rows[-1].append(mark_quotes("".join(parts).strip()))
            parts.clear()
        elif name != "TaskListMarker":
            if parts:
                line.text = "".join(parts)
                parts.clear()
                yield from _block(line, tag, nested=nested) if raw else (line,)
                line = following(starts_block=name in ("Start", "End"))
            raw = name == "Start" and tag in ("CodeBlock", "HtmlBlock")
            if tag == "List":
                ordered = [*ordered, event["Start"]["List"] is not None] if name == "Start" else ordered[:-1]
                depth = len(ordered)
                line = following(starts_block=True)
            elif name == "Start" and tag == "Item":
                line = Node("item", _ITEM + 2 * min(depth, _DEEPEST) - 2, numbered=ordered[-1])
            elif name == "Start" and tag == "Heading" and not depth:
                line = Node("heading", int(event["Start"]["Heading"]["level"][1]))


def _inline_tag(tag: re.Match[str]) -> str:
    if tag[1].lower() not in _EMPHASIS_TAGS:
        return " "
    return CLOSE if tag[0].startswith("</") else OPEN


def _block(line: Node, tag: str, *, nested: bool) -> Iterator[Node]:
    """A code or HTML block, which often holds an ordinary list."""
    if tag == "HtmlBlock":
        line.text = _TAG.sub(_block_tag, line.text)
    if not nested:
        inner = list(_lines(textwrap.dedent(line.text), nested=True))
        for node in inner:
            node.level += line.level - _TEXT if node.level >= _TEXT else 0
        yield from inner


def _block_tag(tag: re.Match[str]) -> str:
    name = tag[1].lower()
    if name in _EMPHASIS_TAGS:
        return "**"
    if tag[0].startswith("</"):
        return "\n"
    return (
        "\n- "
        if name == "li"
        else f"\n{name}: "
        if name in ("title", "year", "author", "artist", "reason")
        else "\n"
    )


def _refined(lines: Iterator[Node]) -> Iterator[Node]:
    """Find the numbering, bold headings and lead-ins that Markdown does not know."""
    count = 0
    for line in lines:
        line.text = mark_quotes(line.text.strip())
        if line.kind == "table":
            yield line
            continue
        for part in _run_together(line):
            found = _NUMBER.match(part.text) if part.kind != "item" or part.text.startswith(OPEN) else None
            if found and (found[2] is None or int(found[2]) == count + 1):
                count += 1
                part.text = ("" if found[3] else found[1]) + part.text[found.end() :]
                part.numbered = True
                if part.kind == "text" and not (part.level == _TEXT and found[1] and _is_bold_heading(part)):
                    part.kind, part.level = "item", max(_ITEM, part.level - 1)
            if part.kind == "text" and part.level == _TEXT:
                if part.text.startswith(OPEN) and _is_bold_heading(part):
                    part.kind, part.level = "heading", _BOLD
                elif part.text.rstrip(CLOSE).endswith(":"):
                    part.level = _LEAD
            if part.text:
                yield part


def _is_bold_heading(line: Node) -> bool:
    whole = SPAN.fullmatch(line.text.removesuffix(":"))
    return line.starts_block and whole is not None and not whole[1].lower().startswith(("by ", "$"))


def _run_together(line: Node) -> Iterator[Node]:
    """Split `1. Heat 2. Casino 3. Ronin`. The parser has taken the first number of an item."""
    first = 2 if line.kind == "item" else 1
    numbers: list[re.Match[str]] = []
    for found in _INLINE_NUMBER.finditer(line.text):
        if int(found[1]) == first + len(numbers):
            numbers.append(found)
    if len(numbers) < 2:
        yield line
        return
    text = line.text
    line.text = text[: numbers[0].start()].strip(" ,;")
    yield line
    for found, end in zip(numbers, [*(later.start() for later in numbers[1:]), None], strict=True):
        yield Node(
            "item",
            max(line.level, _ITEM),
            text[found.end() : end].strip(" ,;").removesuffix(" and"),
            numbered=True,
        )
