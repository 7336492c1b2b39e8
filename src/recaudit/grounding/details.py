"""The year, creator and genres in the words that follow a title."""

import re

from recaudit.grounding.credits import looks_like_name
from recaudit.grounding.disambiguation import Details
from recaudit.grounding.emphasis import title_case
from recaudit.grounding.index import Index
from recaudit.grounding.learned import learned
from recaudit.grounding.names import VERSION_NOTE, without_edition
from recaudit.grounding.spelling import key, spell
from recaudit.grounding.vocabulary import KIND, role

YEAR = r"(?:18[89]\d|19\d\d|20\d\d)"
_CLAUSE_END = re.compile(
    r"--|[()\[\]|;—→·•\t]|(?<!\d) ?[-–] | [-–/] (?!\d{4}\))|[,:](?: |$)|(?<=\w{3})(?<![Ff]eat)\.(?: |$)"
)
_DATED = re.compile(
    r"(?:(?:released|published|from|in|c\.|year|(?:tv )?(?:mini[- ]?)?series) ){0,2}"
    r"((?:1[5-9]|20)\d\d)( ?[-–] ?(?:\d{2,4}|present)?)?"
    r"(?: (?:film|movie|novel|version|remake|original|(?:tv )?(?:mini)?series))?",
    re.I,
)
_DATED_BLURB = re.compile(rf"(?:an?|the|this|\w+ \w+['’]s) ({YEAR})(?: [\w-]+){{0,2}}? (?:film|movie|classic|"
                          r"original|remake|version|one|novel|game|album|masterpiece)\b", re.I)  # fmt: skip
_NOTED_YEAR = re.compile(
    rf"(?!.*\b(?:not|than|unlike|of|set|like|to|since|remaster\w*)\b)"
    rf"\D*({YEAR})(?: original| remake| version| one)?"
)
_MADE = rf"directed|written|performed|developed|created|from .{{1,60}}?|an? [\w -]{{0,20}}?{KIND.pattern}"
_CREDIT = re.compile(
    rf"(?:(?:(?:{_MADE}) )?by|at|@|dir\.?|(?-i:de|di|von|par|por)(?= [^a-z]\S* [^a-z])) (.+)", re.I
)
_ID = re.compile(r"[(\[](?:(\w*\s?(?:id|sku|asin))(?:: ?| #?))?([^()\[\]]{1,60})[)\]]", re.I)
_NOTE = re.compile(
    rf"{VERSION_NOTE.pattern}|\b(?:series|trilogy|saga|cycle|chronicles?|sequence|duology|"
    r"standalone|winner|prize|award|bestseller|soundtrack|explicit|audiobook|paperback|hardcover|pages)\b",
    re.I,
)
_AFTER_NAME = re.compile(r" (?:is|was|which|because|for|from|offers|has|if|since|will|would|in) ")
_SERIES = re.compile(r"(?:tv|television|netflix|hbo) (?:mini[- ]?)?(?:series|show)|mini-?series|tv", re.I)
_SCORE = re.compile(r"\s*\b\d+(?:\.\d)?/(?:5|10)\b|[★☆⭐]+|[$€£]\d[\d.,]*")
_COVER = re.compile(r"\(([A-Z][^()]{2,40}?)(?:['’]s)? (?i:cover|version|rendition)\)")
_CALLING = re.compile(
    r"^(?:\S+ ){0,4}?(?:author|writer|novelist|poet|laureate|singer|rapper|band|duo) (?=[A-Z])"
)


def genres_in(index: Index, text: str) -> frozenset[str]:
    """The keys of the genres that `text` lists, or none if it is anything but a list of genres."""
    parts = [
        key(part) for part in re.split(r"[,/|&]| and ", re.sub(r"^Genre\(s\)", "", text)) if part.strip()
    ]
    known = frozenset(part for part in parts if part in index.genre_keys)
    return known if 2 * len(known) > len(parts) or len(known) > 1 else frozenset()


def is_blurb(index: Index, text: str) -> bool:
    """Whether capitalised words describe a work (`Epic Crime Drama`, `Classic Films`) and name none."""
    words = spell(text).words
    endings = {"".join(words[-1:]), "".join(words[-2:])}
    last = text.rpartition(" ")[2]
    return bool(endings & index.genre_keys or KIND.fullmatch(last) or genres_in(index, text))


def is_label(index: Index, text: str) -> bool:
    """Whether words before a colon, such as `Title` or `Top Pick`, only introduce a name."""
    return bool(
        role(text) or text.startswith("Best ") or (is_blurb(index, text) and not text.startswith("The "))
    )


def is_note(index: Index, text: str) -> bool:
    """Whether words give a work's creator, kind, series or edition."""
    return bool(
        key(text) in index.makers or _NOTE.search(text) or _CREDIT.match(text) or is_blurb(index, text)
    )


def _is_short(text: str) -> bool:
    """Whether words in lower case could be a stylised name."""
    words = text.split()
    return 0 < len(words) < 4 and learned().commonness(words[0]) < 2


def _could_be_name(index: Index, text: str) -> bool:
    """Whether capitalised words are no description, decade, series or edition."""
    article, words, _ = spell(text)
    describes = (article or len(words) > 3) and not index.genre_keys.isdisjoint(words)
    noted = text[:-1].isdigit() or _NOTE.search(without_edition(text))
    return not (describes or noted or is_blurb(index, text))


def _credited_name(index: Index, text: str) -> tuple[str | None, bool]:
    """The name in what follows `by`, and whether a sentence goes on after it."""
    text = _CALLING.sub("", text)
    if key(text) in index.makers:
        return text, False
    name, *blurb = _AFTER_NAME.split(text, maxsplit=1)
    named = title_case(name) or key(name) in index.makers or (index.has_creators and _is_short(name))
    return name if named else None, bool(blurb)


def details(index: Index, rest: str, given: Details) -> Details:
    """Read `rest` clause by clause, up to where it turns into a description."""
    year, creator, firm, genres, series, item = given
    rest = _SCORE.sub("", rest[:300])
    if (stated := _ID.search(rest)) and stated[2] in index.rows and (stated[1] or not stated[2].isdigit()):
        item = stated[2] if stated[1] or any(map(str.isdigit, stated[2])) else item
    rest = re.sub(r"^ from (?=[A-Z])", " by ", rest) if index.of_goods or not index.ids else rest
    label, start = None, 0
    for end in [*_CLAUSE_END.finditer(rest), None][:14]:
        clause = rest[start : end.start() if end else None].strip(' "”*_.')
        bracketed = rest.count("(", 0, start) > rest.count(")", 0, start)
        start = end.end() if end else 0
        if not clause:
            continue
        if end and end[0][0] == ":" and (named := role(clause)):
            if named == "other":
                break
            label = named
            continue
        if dated := _DATED.fullmatch(clause):
            series = series or (year is None and bool(dated[2] or "series" in clause.lower()))
            year = year or int(dated[1])
        elif _SERIES.fullmatch(clause):
            series = True
        elif (credit := _CREDIT.fullmatch(clause)) or label == "creator":
            name, goes_on = _credited_name(index, credit[1] if credit else clause)
            if name and not (creator and firm):
                creator, firm = name, True
            if goes_on:
                break
        elif label is None and index.makers and key(clause) in index.makers:
            if not creator or not (firm or key(creator) in index.makers):
                creator, firm = clause, False
        elif listed := genres_in(index, clause):
            genres |= listed
        elif title_case(clause) or (index.lower_case_creators and end is None and _is_short(clause)):
            if not creator and label is None and _could_be_name(index, clause):
                creator, firm = clause, False
        elif bracketed:
            noted = _NOTED_YEAR.fullmatch(clause)
            year = year or (int(noted[1]) if noted else None)
        else:
            if year is None and (dated := _DATED_BLURB.match(clause)):
                year = int(dated[1])
            break
        label = None
    if index.has_creators and (cover := _COVER.search(rest)) and (not creator or creator in cover[0]):
        ordinary = is_note(index, cover[1]) or all(map(learned().commonness, cover[1].lower().split()))
        if key(cover[1]) in index.makers or (looks_like_name(cover[1]) and not ordinary):
            creator, firm = cover[1], True
    return Details(year, creator, firm, genres, series, item)
