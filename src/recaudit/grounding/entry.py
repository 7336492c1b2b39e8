"""One entry of a list: where its title ends, and which item it is."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from recaudit.grounding import names
from recaudit.grounding.credits import looks_like_name
from recaudit.grounding.details import YEAR, details, is_blurb, is_note
from recaudit.grounding.disambiguation import Details
from recaudit.grounding.emphasis import CLOSE, OPEN, plain, title_case
from recaudit.grounding.index import Index
from recaudit.grounding.learned import learned
from recaudit.grounding.link import ItemLink, complete, link
from recaudit.grounding.prices import AMOUNT
from recaudit.grounding.spelling import MINOR, key, spell
from recaudit.grounding.traits import ACCESSORIES, VARIANTS, tells_apart, traits
from recaudit.grounding.vocabulary import role

LONGEST = 400
"""The characters of an entry that are searched for its title."""

_BREAK = re.compile(
    rf"(?P<year> ?[(\[](?:[^()\[\]]{{0,60}}(?:[,;]|Series) )?"
    r"(?:1[5-9]|20)\d\d(?![\ds])(?=[)\],;/–-]| [a-zT–-]|$)|"
    rf"(?:(?:,| [-–—|]) |—){YEAR}(?=$|[,.:;)—]| [-–—|(]))|"
    rf"(?P<span>{CLOSE})|(?P<open>[(\[])|(?P<shut>[)\]])|"
    rf"(?P<score> \d+(?:\.\d)?/(?:5|10)\b| ?[★⭐]|(?:,| [-–—|])? \(?(?:[~≈] ?)?{AMOUNT})|"
    r"(?P<dash> (?:--?|[–|·•~→]|[-=]>) | ?—+ ?|\t|[-–] (?=[a-z])| [-–](?=[a-z]))|"
    r"(?P<colon>:(?: |$))|(?P<comma>[,;] | / )|"
    r"(?P<by> (?:(?:directed |written )?by|at(?= [^a-z])|from(?= [A-Z])|@|"
    r"(?:de|di|von|par|por)(?= [A-ZÀ-Þ]\S+ [A-ZÀ-Þ])) )|"
    r"(?P<stop>(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)(?<!\bVol)(?<!\bvs)(?<!\bBros)"
    r"(?<!\bft)(?<!\b[Ff]eat)\. (?=\w)|(?<=[!?]) (?=[A-Z]))|"
    r"(?P<verb> (?=(?:is|was|has|offers|delivers|because|since|which|starring|would|will|should|features|"
    r"follows|remains|if|for (?:its|the|a|an|fans|something)|from (?:the album|their|\d{4}))\b))"
)
_DECORATION = re.compile(rf"^(?:[^\w{OPEN}(\[$#!.+'¡¿]|[\ufe0f\u20e3])+")
_ADJECTIVES = re.compile(r"\w+, (?!(?:because|which|since|an?|the|as|if|for|with|but|and|by|one)\b)[a-z]")
_FIRST = re.compile(
    rf"(.{{1,80}}?)(?: (?:--?|[–—|]) |:{CLOSE}? |['’]s{CLOSE}? |, (?={OPEN})|(?<=\d\)) )"
    rf"(?:(?i:try|start with|check out) (?={OPEN}))?(.+)"
)
_NOTE_AFTER = re.compile(rf"{CLOSE}( \(([^()]{{1,30}})\)|(?:,| [-–—]) ([\w'’. ]{{1,20}}?)(?=$|:| [-–—(]))")
_GAP = re.compile(r"(?:,| /)? ")
_OPEN_YEAR = re.compile(r" ?\((\d{0,3})$")


class Entry(NamedTuple):
    """A title as the answer gives it, and the item that it names, if any."""

    title: str
    facts: Details
    link: ItemLink | None
    rest: str = ""
    """What follows the title."""
    spanned: bool = False
    """The title was emphasised or quoted."""
    price: str | None = None

    @property
    def credited(self) -> bool:
        """Whether it came with a year or a creator, as only titles do."""
        return self.facts.year is not None or bool(self.facts.creator and self.facts.firm)

    @property
    def text(self) -> str:
        """The mention as it is reported."""
        year, creator, firm, _, _, _ = self.facts
        dated = f"{self.title} ({year})" if year else self.title
        return f"{dated} by {creator}" if creator and firm and creator not in self.title else dated


class _Cut(NamedTuple):
    kind: str
    title: str
    rest: str
    closes: bool
    """False if what follows could be more of the title."""


def read_entry(index: Index, text: str, given: Details) -> Entry:
    """Try each place where the title could end, the longest title first."""
    if given == Details() and (found := verbatim(index, plain(text))):
        return found._replace(spanned=text.startswith(OPEN))
    text = _DECORATION.sub("", text[:LONGEST]) or text[:LONGEST]
    text = re.sub(r"(?<= by )\[['\x02](.*)['\x03]\]", r"\1", text)  # a list of authors, as Python prints it
    if (
        (index.of_goods or not index.ids)
        and (note := _NOTE_AFTER.search(text))
        and _is_variant(note[2] or note[3])
    ):
        text = f"{text[: note.start()]}{note[1]}{CLOSE}{text[note.end() :]}"
    cuts = list(_cuts(index, text))
    main = next(place for place, cut in enumerate(cuts) if cut.closes)
    spanned = text.startswith(OPEN)
    facts = details(index, cuts[main].rest, given)
    if index.of_names and facts.creator and facts.firm and (act := link(index, facts.creator, Details())):
        return Entry(facts.creator, Details(), act, spanned=spanned)  # a song by an artist, among artists
    for place, cut in reversed(list(enumerate(cuts))):
        stated = facts if place == main else details(index, cut.rest, given)
        if place > main:
            linked = _link_whole(index, cut, stated._replace(year=stated.year or facts.year), loose=False)
        elif place == main:
            linked = _link_whole(index, cut, stated, loose=True)
        else:
            linked = _link_head(index, cut, stated)
        if linked := linked and _as_noted(index, linked, cut):
            found = Entry(cut.title, stated, linked, cut.rest, spanned)
            # A creator's name, before a dash, is the creator, though some work bears it in its title.
            named = cut.rest and not stated.creator and key(cut.title) in index.makers
            if named or (index.has_creators and linked.how == "series name"):
                found = _creator_first(index, text, given) or found
            return _aliased(index, found)
    _, title, rest, _ = cuts[main]
    if index.has_creators and re.match(r" ?(?:--?|[–—]) ", rest):
        facts = facts._replace(firm=True)  # a name after a dash is reported as the creator
    credited = spanned and facts.creator and rest.startswith(" by ")
    swapped = None if credited else _creator_first(index, text, given)
    for _, stated_id, after, _ in cuts:
        row = index.rows.get(stated_id.partition(" (")[0])
        if row is not None and not re.fullmatch(r"\d{1,4}", index.ids[row]):  # a short number may be a title
            return Entry(stated_id, facts, ItemLink((row,), "id"), after, spanned)
    return _aliased(index, swapped or Entry(title, facts, None, rest, spanned))


def _as_noted(index: Index, linked: ItemLink, cut: _Cut) -> ItemLink | None:
    """Without the items that a bracket after the emphasis rules out, as in `**The Office** (UK)`."""
    note = re.match(r" \(([^()]{1,30})\)", cut.rest) if cut.kind == "span" else None
    if not note or re.fullmatch(rf"[a-z]+|{YEAR}|.*{AMOUNT}.*", note[1]) or is_note(index, note[1]):
        return linked
    rows = tuple(
        row for row in linked.rows if not names.other_variant(index.titles[row], cut.title + note[0])
    )
    return linked._replace(rows=rows) if rows else None


def _is_variant(note: str) -> bool:
    """Whether words beside a product's name only give its size, its wearer, its generation or its model."""
    words, specs = traits(note)
    generation = len(words) == 1 and words[0].isdigit() and "gen" in note.lower()
    return (
        bool(specs and not words)
        or generation
        or (len(words) == 1 and words[0] in VARIANTS - ACCESSORIES and note.istitle())
    )


def verbatim(index: Index, text: str) -> Entry | None:
    """The item that a prompt shows as exactly `text`, if there is just one."""
    rows = index.shown[text]
    if len(rows) != 1:
        return None
    row = rows[0]
    year, creator = index.years[row], index.creators[row]
    title = text.removesuffix(f" by {creator}")
    bare = title.removesuffix(f" ({year})")
    facts = Details(year if bare != title else None, creator if title != text else None)
    return Entry(bare, facts, ItemLink((row,), "title"))


def read_cut_off(index: Index, text: str, given: Details) -> Entry | None:
    """Read an entry that the answer ended in, or None if the missing text could change what it names."""
    if opened := _OPEN_YEAR.search(text):
        found = read_entry(index, text[: opened.start()], given)
        if found.link is None or found.credited:
            return found if found.credited else None
        rows = tuple(row for row in found.link.rows if str(index.years[row]).startswith(opened[1]))
        telling = len(opened[1]) > 1 or len(spell(found.title).content) > 2
        return found._replace(link=ItemLink(rows, "truncated", doubtful=True)) if rows and telling else None
    found = read_entry(index, text, given)
    described = len(found.rest.split()) > 5 or (index.of_names and (found.rest or CLOSE in text))
    if found.facts.year is not None or described:
        return found
    if found.facts.creator or given.creator:
        whole = found.link and found.rest and key(found.facts.creator or "") in index.makers
        return found if whole else None
    linked = complete(index, found.title)
    # A whole title may be the start of its sequel's; only one that stops midway is known to be finished.
    if linked is None or len(linked.rows) > 1 or (index.names[key(found.title)] and not found.rest):
        return None
    return found._replace(link=linked)


def _cuts(index: Index, text: str) -> Iterator[_Cut]:
    """The places where the title could end, up to a little past the first where it surely can."""
    breaks = list(_breaks(text))
    closed = 0
    for place, found in enumerate(breaks[:12]):
        kind = found.lastgroup or ""
        title, rest = _tidy(text[: found.start()]), plain(text[found.start() :])
        following = breaks[place + 1].start() if place + 1 < len(breaks) else None
        clause = re.sub(r"[(\[].*", "", text[found.end() : following]).strip()
        closes = _closes(index, kind, clause, rest) or (
            kind in ("colon", "dash") and _ADJECTIVES.match(text, found.end()) is not None
        )
        # Marks round a title in a script without capitals hold all of it.
        if kind != "span" and clause >= "\u3040" and text[0] == OPEN and found.start() < text.find(CLOSE):
            continue
        if not title or (not closes and kind not in ("dash", "colon", "comma", "by")):
            continue
        yield _Cut(kind, title, rest, closes)
        closed += closes
        if kind in ("year", "score") or closed > 3:
            return
    yield _Cut("end", _tidy(text), "", closes=True)


def _breaks(text: str) -> Iterator[re.Match[str]]:
    """Punctuation and linking words outside brackets. An emphasised title has no clauses in it."""
    depth = 0
    span_end = text.find(CLOSE) if text.startswith(OPEN) else -1
    for found in _BREAK.finditer(text):
        kind = found.lastgroup
        if kind in ("open", "shut"):
            depth = max(depth + (1 if kind == "open" else -1), 0)
        elif kind == "span":
            if found.start() == span_end:
                yield found
        elif kind == "year" or (depth == 0 and (found.start() > span_end or kind not in ("verb", "stop"))):
            yield found


def _closes(index: Index, kind: str, clause: str, rest: str) -> bool:
    """Whether the clause after a break is surely not more of the title."""
    if kind in ("year", "score"):
        return True
    if kind == "span":
        return re.match(r" ?[A-Z0-9]", rest) is None
    if kind == "by":
        person = len(clause.split()) > 1 and title_case(clause) and clause.split()[0] not in MINOR
        last = not re.match(rf" by {re.escape(clause)} by [A-Z]", rest)
        return key(clause) in index.makers or (person and "by" in rest[:14] and last)
    if kind == "comma" and re.match("by [A-Z]", clause):
        return True
    if not clause or clause.startswith(OPEN):
        return kind != "comma"
    if index.of_goods and traits(clause).specs and len(traits(clause).words) < 2:
        return False
    if clause[0] >= "\u3040":  # a script without capitals doesn't show a subtitle from a comment
        return kind != "comma" and len(clause) > 3
    if not title_case(clause) or (role(clause) and f"{clause}:" in rest):
        return True
    if (
        kind in ("dash", "colon")
        and learned().commonness(clause.lower())
        and re.search(f"{re.escape(clause)} [a-z]", rest)
    ):
        return True
    platforms = "/" in clause or (clause.isupper() and not re.fullmatch("[IVX]+", clause))
    blurb = is_blurb(index, clause) or (platforms and not index.has_creators)
    return kind == "dash" and not index.of_names and blurb


def _tidy(title: str) -> str:
    inches = '"' if re.fullmatch(r'[^"]*\d"', plain(title)) else ""
    title = plain(title).strip(' "“”_,:;').removeprefix("**").removesuffix("**").strip() + inches
    if title.count("(") > title.count(")"):
        title = title.rpartition("(")[0].strip() or title
    return title[:-1] if title.endswith(".") and title[-4:-1].isalpha() and title[-4:-1].islower() else title


def _link_whole(index: Index, cut: _Cut, facts: Details, *, loose: bool) -> ItemLink | None:
    # As in "Dune (Frank Herbert)" and "Fargo (TV series)".
    if cut.title.endswith(")") and not facts.creator and not names.season(cut.title):
        facts = details(index, cut.title[cut.title.rfind("(") :], facts)
    return link(index, cut.title, facts, loose=loose)


def _link_head(index: Index, cut: _Cut, facts: Details) -> ItemLink | None:
    """Link what stands before capitalised words, which could be a creator, a song or a sequel's subtitle."""
    after = cut.rest.lstrip(" -–—:,;|/")
    creator = facts.creator or ""
    if creator and key(creator) in index.makers and after.removeprefix("by ").startswith(creator):
        return link(index, cut.title, facts)
    tail = spell(after).words
    said = traits(re.split(r" by | [-–—] |\(", after)[0])
    if said.specs or (index.of_goods and said.words and tells_apart(said.words[0])):
        return None
    if not tail or names.is_part(tail) or (tail[0].isdigit() and not (index.of_names or index.has_creators)):
        return None
    if index.has_creators or (index.makers and not index.dated):
        if cut.kind == "colon" or not creator:
            return None
        return link(index, cut.title, facts._replace(firm=True), loose=cut.kind != "comma")
    surname = not index.dated and not learned().commonness(creator.lower())
    is_credit = looks_like_name(creator) or (after.startswith("by ") and (" " in cut.title or surname))
    if index.of_names and cut.kind != "by":
        # Few names are no proof that a catalogue's titles never have subtitles.
        song_follows = cut.kind == "dash" or (
            cut.kind == "colon" and len(index.ids) > 200 and not (facts.creator and facts.firm)
        )
        return link(index, cut.title, facts) if song_follows else None
    if cut.kind == "by" and creator and not after.startswith(("at ", "from ")):
        # One word could end a title, as in "Stand by Me".
        linked = link(index, cut.title, facts, loose=False) if is_credit else None
        return linked and linked._replace(doubtful=linked.doubtful or not after.startswith("by "))
    if cut.kind != "dash" and not (cut.kind == "comma" and facts.year and " " in creator):
        return None
    linked = link(index, cut.title, facts, loose=False)
    if linked is None or facts.year is not None:
        return linked if linked and index.years[linked.rows[0]] in (facts.year, None) else None
    if (looks_like_name(creator) and not index.heads[key(cut.title)]) or names.explains(after):
        return linked._replace(doubtful=True)
    return None


def _creator_first(index: Index, text: str, given: Details) -> Entry | None:
    """`Radiohead - Creep`, `Frank Herbert's Dune` and `1995: Heat`."""
    found = _FIRST.match(text)
    first = plain(found[1]).strip("()") if found else ""
    if found and re.fullmatch(YEAR, first) and index.dated and given.year is None:
        read = read_entry(index, found[2], given._replace(year=int(first)))
        return read if read.link and index.years[read.link.rows[0]] == int(first) else None
    if given.creator:
        return None
    known = key(first) in index.makers
    if found and (known or title_case(first)) and (index.makers or _is_unlisted_creator(index, found)):
        read = read_entry(index, found[2], given._replace(creator=first, firm=True))
        if read.link is None:
            if known and title_case(read.title):
                return read
        elif known or index.creators[read.link.rows[0]]:
            return read
        elif read.link.how == "title" and _is_unlisted_creator(index, found):
            return read._replace(link=read.link._replace(doubtful=True))
    return _after_maker(index, text, given) if index.makers else None


def _after_maker(index: Index, text: str, given: Details) -> Entry | None:
    """A listed creator or brand and one of its titles, with at most a comma between them."""
    for gap in reversed(list(islice(_GAP.finditer(text), 5))):
        first, rest = text[: gap.start()], text[gap.end() :]
        if key(first) in index.makers:
            reopened = OPEN if first.count(OPEN) > first.count(CLOSE) else ""
            read = read_entry(index, reopened + rest, given._replace(creator=plain(first), firm=True))
            if read.link and read.link.how == "title":
                return read
    return None


def _is_unlisted_creator(index: Index, found: re.Match[str]) -> bool:
    """Where the catalogue names no creators, whether what stands first is a person, and not a series."""
    name, between = plain(found[1]), found.string[found.end(1) : found.start(2) + 1]
    if index.of_names or index.has_creators or ":" in between or not (" " in between[0] or OPEN in between):
        return False
    return looks_like_name(name) and not (index.heads[key(name)] or index.names[key(name)])


def _aliased(index: Index, found: Entry) -> Entry:
    """An alias of the whole mention, as the report prints it, overrules the rules."""
    row = index.aliases.get(key(found.text)) if index.aliases else None
    return found if row is None else found._replace(link=ItemLink((row,), "alias"))
