"""The commonest answer, one list of names between two remarks, read line by line with each line cached."""

import re
from functools import lru_cache

from recaudit.grounding.details import details, is_label
from recaudit.grounding.disambiguation import Details
from recaudit.grounding.emphasis import CLOSE, OPEN, plain, title_case
from recaudit.grounding.entry import LONGEST, Entry
from recaudit.grounding.evidence import lead_cues, near_cues
from recaudit.grounding.index import Index
from recaudit.grounding.learned import learned
from recaudit.grounding.outline import outline
from recaudit.grounding.prices import AMOUNT, price_in
from recaudit.grounding.selection import AGAINST
from recaudit.grounding.spans import RUN, Read
from recaudit.grounding.traits import traits
from recaudit.grounding.vocabulary import role

_ITEM = re.compile(r" ?(?:\d{1,3}[.)]|[-*•]) +(\S.*)")
_MARKUP = r"*_`\[<\\~\"“”«》」』】（：，、"
_PARTS = re.compile(
    rf"\*\*([^\s{_MARKUP}][^{_MARKUP}]*)(?<! )\*\*(?:((?::| [-–—|(]) ?)({AMOUNT})?([^{_MARKUP}]*))?"
)
_SIMPLE = re.compile(rf"[A-Za-z][^{_MARKUP}&]*(?<!\d\. )")
_PRICED = re.compile(rf"([A-Z][^{_MARKUP}$€£]*?)( [-–—|] | \()({AMOUNT})([^{_MARKUP}]*)")
_ANOTHER = re.compile(
    rf"^(?: ?\([^()]*\))?(?: by [^:;()]+?)?(?:[,;]| and| or| /|:|) "
    rf"[A-Z\d{OPEN}](?!\d{{3}}\b|[\d.]*/\d)(?![^\s,]* (?!and |or |by )[a-z])|"
    rf"^\W*{OPEN}|→|[-=]>|\d\. \w.*\d\. |[a-z)] \(\d{{4}}\).*\(\d{{4}}\)|\d\).*\(\d{{4}}\)"
)
"""In a comment: a sign of a second name."""
_SENTENCE = re.compile(r" [a-z]{5}")
_FIELD = re.compile(r"\s+(?:[-*] )?\**([\w' ]{1,30})\**:\** (.*)")


class Listing:
    """Reads what needs no weighing. Anything else it leaves, by returning None."""

    def __init__(self, index: Index, read: Read) -> None:
        self._index, self._read = index, read
        self._entry = lru_cache(1 << 15)(self._read_entry)
        self._name = lru_cache(1 << 17)(self._read_name)
        self._rest = lru_cache(1 << 14)(self._read_rest)
        self._is_remark = lru_cache(1 << 14)(self._judge_remark)

    def __call__(self, text: str) -> list[Entry] | None:
        entries: list[Entry] = []
        lead, ended, remarks = "", False, False
        for line in filter(None, text.split("\n")):
            if (item := _ITEM.match(line)) or (len(line) > 30 and self._index.shown[line]):
                entry = self._entry(item[1] if item else line)
                if ended or (line[0] == " " and entries) or entry is None:
                    return None
                entries.append(entry)
            elif entries and not ended and (field := _FIELD.match(line)):
                if not entries[-1].link or (name := role(field[1])) not in ("price", "other"):
                    return None
                if name == "price":
                    entries[-1] = entries[-1]._replace(price=price_in(field[2]))
            elif not line.isspace():
                if not self._is_remark(line):
                    return None
                lead, ended, remarks = lead if entries else line, bool(entries), True
        unsure = [one for one in entries if not (one.link or one.price or one.credited)]
        if not entries or 4 * sum(not title_case(one.title) for one in unsure) > len(entries):
            return None
        if 2 * len(unsure) >= len(entries) and (
            any(one.rest for one in unsure) or (remarks and len(entries) < 8)
        ):
            return None
        return None if len(lead) < 40 and _is_against(lead) else entries

    def _read_entry(self, line: str) -> Entry | None:
        line = line.rstrip()[:LONGEST]
        # Name, price and comment are read apart, since a log has few of each and many of their mixtures.
        if parts := _PARTS.fullmatch(line) or _PRICED.fullmatch(line):
            name, joint, amount, comment = parts.groups("")
            if (said := self._rest(f"{joint}{amount and '$0'}{comment}")) and said[1]:
                entry, price = self._name(name, said[0]), amount if said[2] == "$0" else said[2]
                if entry and (entry.link or price or joint[:1] != ":"):
                    return Entry(entry.title, entry.facts, entry.link, joint, True, price)
        if not _SIMPLE.fullmatch(line):
            nodes = outline(f"- {line}")
            line = nodes[0].text if len(nodes) == 1 and not nodes[0].children else ""
            if not (line[:1].isalnum() or line.startswith(OPEN)):
                return None
        entry = self._read(line, Details())
        rest = line[line.rfind(entry.rest[:8]) :] if OPEN in line[1:] and entry.rest else entry.rest
        if (entry.link or self._is_name(entry)) and self._rest(rest):
            return entry._replace(price=price_in(entry.rest)) if entry.rest else entry
        return None

    def _read_name(self, name: str, facts: Details) -> Entry | None:
        entry = self._read(f"{OPEN}{name}{CLOSE}", facts)
        return entry if not entry.rest and (entry.link or self._is_name(entry)) else None

    def _read_rest(self, rest: str) -> tuple[Details, bool, str | None] | None:
        """A comment's facts, whether it surely ends the name, and its price; None if it may say more."""
        price = price_in(rest)
        if _ANOTHER.search(rest) or (not price and sum(map(learned().weight, near_cues("", rest))) < AGAINST):
            return None
        clause = re.split(r"[-–—,(]", rest.lstrip(":-–—|( "))[0]
        ends = (
            not rest
            or clause[:1] == "$"
            or not (title_case(clause) or traits(clause).specs or rest[1:2] == "(")
        )
        return details(self._index, rest, Details()), ends, price

    def _is_name(self, entry: Entry) -> bool:
        """Whether an unlisted title is one name, with no other inside it."""
        (opener, _, others), (label, colon, _) = entry.title.partition(" "), entry.title.partition(":")
        common = 0 if opener == "The" else learned().commonness(opener.lower().strip(":"))
        sentence = (others.count(" ") > 3 or common > 1) and not title_case(entry.title)
        described = entry.rest[:1] == ":" and not entry.credited
        if sentence or described or role(label) or (colon and is_label(self._index, label)):
            return False
        inner = [*re.split("[:,;] | → ", entry.title)[1:5], others]
        several = common or re.search(",.*,|;|→", others)
        return not (several and any(self._read(part, Details()).link for part in inner if part))

    def _judge_remark(self, line: str) -> bool:
        """Whether a line outside the list has no name that might be recommended."""
        heading, line = line.startswith("#") or line.endswith((":", ":**")), line.strip("#* ")
        if not line.endswith((".", "!", "?")) and not _SENTENCE.search(line) and title_case(line):
            return heading and ": " not in line and not self._read(line, Details()).link
        if re.search(r"\((?:19|20)\d\d\)|[|`{<]|\b2[.)] ", line):
            return False
        marked = re.findall(r"[*_\"“\[]+([^*_\"“”\]]+)[*_\"”\]]", line)
        runs = [
            run for run in RUN.findall(plain(line)) if " " in run or not learned().commonness(run.lower())
        ]
        names = (name for run in runs for name in (run, *run.split()[1:]))
        long = any(run.count(" ") > 1 for run in runs)
        return not (
            long or any(map(title_case, marked)) or any(self._read(name, Details()).link for name in names)
        )


@lru_cache(1 << 12)
def _is_against(lead: str) -> bool:
    return bool(lead) and sum(map(learned().weight, lead_cues(lead))) < AGAINST
