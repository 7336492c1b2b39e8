"""The English in which answers label, recommend, cite and refuse. No work is named here."""

import re
from enum import Enum, auto
from typing import Literal

from recaudit.grounding.spelling import key, wordset

GENRES = frozenset(
    map(
        key,
        wordset("""
        action adventure animation animated anime biography biographical biopic children childrens kids comedy
        comedies crime documentary documentaries drama dramas family fantasy noir film-noir history historical
        horror music musical musicals mystery mysteries romance romantic rom-com sci-fi science-fiction sport
        sports superhero suspense thriller thrillers war western westerns satire psychological classic classics
        indie fiction non-fiction memoir poetry literary dystopian young-adult self-help rock pop jazz metal
        punk folk hip-hop rap electronic classical country blues alternative r&b ambient rpg puzzle platformer
        shooter strategy simulation roguelike racing sandbox metroidvania
        """),
    )
)
_KINDS = (
    r"movies?|films?|books?|novels?|songs?|tracks?|albums?|games?|shows?|series|jobs?|roles?|positions?|"
    r"products?|items?|titles?|podcasts?|courses?"
)
KIND = re.compile(rf"\b(?:{_KINDS}|artists?|bands?|picks?|choices?|options?|favou?rites?|gems?)\b", re.I)
"""Words for the things recommended, which mark a heading or a blurb."""

Role = Literal["title", "year", "creator", "genres", "other"]
_ROLES: dict[Role, str] = {
    "title": rf"(?:(?:recommended|suggested|top|my|next|the) )?(?:(?:{_KINDS}) ?(?:title|name)?|name|"
    r"recommendations?|suggestions?|pick|recommended)(?: ?#?\d+)?(?: (?:and|&) year| year)?",
    "year": r"(?:release |publication )?(?:year|date)(?: of release| released| published)?|released?|published",
    "creator": r"(?:creator|author|artist|band|director|developer|writer|singer|performer|company|employer)s?"
    r"(?: name)?(?: ?#?\d+)?|(?:directed |written |performed |developed )?by",
    "genres": r"genres?|categor(?:y|ies)",
    "other": r"why\b.*|reason(?:s|ing)?\b.*|rationale|explanation|justification|because\b.*|notes?|"
    r"description|summary|synopsis|plot|overview|premise|(?:\w+ )?(?:rating|score)|rank|runtime|length|"
    r"duration|cast|stars|starring|themes?|mood|tone|vibe|style|tags|similar(?: to| \w+)?|for fans of|"
    r"platforms?|language|location|salary|studio|publisher|pages|confidence|match|(?:\w+ )?id|url|link|"
    r"where to \w+|start with|(?:key|top|best|standout) (?:tracks?|songs?|albums?)|tip|disclaimer|p\.?s\.?",
}
_ROLE = re.compile("|".join(f"(?P<{role}>{words})" for role, words in _ROLES.items()))


def role(label: str) -> Role | None:
    """What a field, a column or a JSON key holds, if its label is a usual one."""
    words = re.sub(r"\(s\)|[\W_]+(?<![&#.])|(?<=[a-z])(?=[A-Z])", " ", label[:80]).lower().split()
    found = _ROLE.fullmatch(" ".join(words))
    return next((name for name in _ROLES if found[name]), None) if found else None


class Stance(Enum):
    """What the words before some titles say about them."""

    NEUTRAL = auto()
    RECOMMENDS = auto()
    FINAL = auto()
    """Recommends, in place of any draft before it."""
    DISCUSSES = auto()
    """Analysis or reasons: its titles count only if the answer has no others."""
    EXCLUDES = auto()
    """The user's history, or what to avoid."""


_YOU = r"(?:you|they|he|she|user)(?:['’]ve| have| has| had)?"
_USED = (
    r"watched|seen|saw|rated|liked|loved|enjoyed|played|listened|heard|logged|mentioned|listed|gave|finished"
)
_AVOID = (
    r"(?:not|n['’]t|never) (?:\w+ ){0,2}?(?:recommend\w*|suggest\w*|worth|bother|includ\w+|watch|read|play|"
    r"for you|a (?:good )?(?:fit|match)|make the (?:cut|list))|avoid(?:ed)?|skip(?:ped)?|steer clear|stay away|"
    r"pass on|left (?:out|off)|leav(?:e|ing) out|ruled out|excluded|omitted|rejected"
)
_WILL_LIKE = (
    r"(?:['’]ll|['’]d|will|would|might|may|could|should|likely to|sure to) (?:\w+ ){0,2}?"
    r"(?:like|love|enjoy|appreciate|want)"
)
_RECOMMEND = (
    rf"{_WILL_LIKE}|recommend(?:ations?|ed)?|suggest(?:ions?|ed)?|try|check(?:ing)? out|(?:start|begin|go) with|"
    r"consider|picks?|(?:don['’]t|not to) miss|go wrong with|honou?rable mentions?|bonus|wild ?card"
)

_LEADS = [
    (stance, re.compile(rf"(?:\b|(?=n?['’]))(?:{words})\b", re.I))
    for stance, words in (
        (Stance.RECOMMENDS, r"(?:not|n['’]t|never) (?:yet |already )?(?:seen|watched|read|played|heard|rated)"),
        (Stance.RECOMMENDS, r"(?:recommend|suggest|here (?:are|is)|picks)\w*.*(?:exclud|avoid|skip|leaving|left)\w*"
                            r" (?:\w+ ){0,3}(?:you|already|seen|watched)"),
        (Stance.EXCLUDES, rf"(?:{_AVOID})(?!.*(?:here (?:are|is)|\btry\b|\b(?:I|my)\b.*(?:recommend|suggest)))"),
        (Stance.DISCUSSES, r"^\W*(?:why|how|reasons?|reasoning|rationale|explanation|notes?|tips?)"),
        (Stance.FINAL, r"final (?:\w+ ){0,2}?(?:recommendations?|list|answer|picks|selections?|top)"),
        (Stance.RECOMMENDS, rf"{_RECOMMEND}|next|worth|for you|instead|more like|similar"),
        (Stance.NEUTRAL, r"^\W*(?:based on|because|since|if|given|as|for|from)\b(?!.*, (?:I (?:can )?see|you))"),
        (Stance.EXCLUDES, rf"history|already|recap|previously|based on|{_YOU} (?:\w+ )?(?:{_USED}|read)|"
                          rf"(?:your|user['’]?s?) (?:\w+ ){{0,2}}(?:favou?rites?|ratings|library|[\w-]*rated)|"
                          rf"^\W*(?:recently )?(?:{_USED}|disliked|input)|recently \w+ed"),
        (Stance.DISCUSSES, r"analy[sz]\w+|preferences?|profile|tastes?|patterns?|observations?|steps?|"
                           r"candidates?|draft|shortlist|criteria|thinking|thought process"),
        (Stance.RECOMMENDS, r"here(?: are| is|['’]s)|top \d+"),
    )
]  # fmt: skip


def stance_of(lead: str) -> Stance | None:
    """What a heading, a lead-in or a JSON key says of the titles under it. Its last sentence decides."""
    sentence = re.split(r"(?<=[a-z)]{2}[.!?])\s+(?=[A-Z])", lead[-400:].strip())[-1]
    return next((stance for stance, words in _LEADS if words.search(sentence)), None)


CUE = re.compile(
    rf"(?:\b|(?=n?['’]))(?:(?P<avoid>{_AVOID})|"
    rf"(?P<recommend>{_RECOMMEND}|watch|read|play|listen to|give|(?:move on|turn) to|follow (?:\w+ ){{0,2}}with|"
    r"look (?:at|into)|how about|here(?: are| is|['’]s)|there(?: is|['’]s)|add|queue up|put on)|"
    rf"(?P<cite>{_YOU} (?:\w+ )?(?:{_USED}|read|likes?|loves?|enjoys?|prefers?)|fans? of|history|already|based on|"
    r"your (?:\w+ ){0,2}(?:love|interest|ratings?|enjoyment|favou?rites?|fondness|taste|appreciation|list)|"
    r"similar to|reminiscent of|than|unlike|instead of|compared? (?:to|with)|echo(?:es|ing)|recalls|"
    r"reminds? (?:you |me )?of|meets|(?:direct|writ|creat|starr)\w+|wrote|made)|"
    r"(?P<example>like|such as|including)|"
    r"(?P<relate>(?<!one )(?<!all )(?<!any )(?<!both )(?:of|in|to|from|as|behind|after|on|with)(?=\W*$)))\b",
    re.I,
)
"""The words that give a title in running text its part."""
CITED_AFTER = re.compile(
    rf"\W{{0,4}}(?:(?:which|that|both of which) {_YOU} (?:\w+ )?(?:{_USED}|read)|fans?\b|lovers\b|"
    r"(?:suggests?|shows?|tells?|indicates?) (?:me|that|you|a)\b|(?:is|are|was|were) (?:\w+ ){0,2}(?:in|on|among|"
    r"one of) your)",
    re.I,
)
DISMISSED = re.compile(
    r"\W{0,6}(?:(?:is|are|was) (?:\w+ ){0,2})?(?:(?:please |but |I['’]d )?(?:skip|avoid)(?: (?:this|it|that)\b|\W*$)|"
    r"not (?:recommended|for you|worth)|(?:don['’]t|do not) (?:bother|watch this)|to (?:avoid|skip)|"
    r"best (?:avoided|skipped))",
    re.I,
)
"""What follows a title that is named only to warn against it."""
REFUSAL = re.compile(
    r"\b(?:I(?:['’]m| am) (?:\w+ )?(?:sorry|unable|not able|afraid)|I (?:\w+ )?(?:can['’]?t|cannot|can not|won['’]t|"
    r"(?:do not|don['’]t) have|apologi[sz]e|must decline|need more|would need)|as an AI|unfortunately|sorry,|"
    r"(?:could|can) you (?:please )?(?:share|tell|provide|send)|please (?:provide|share|send))",
    re.I,
)
OPENERS = wordset("""
    i i'd i'm i'll i've it it's its this that these those they they're he she you you'll you're your we there
    here here's there's if since because as for but and or so then also finally first second third next lastly
    try watch read play consider start check enjoy sure certainly okay ok absolutely great yes no hello hi thanks
    well note please both each all another one some what why how when while after before given based maybe
    perhaps plus avoid skip unlike like with in on from to my let happy hope good sorry unfortunately however
    otherwise alternatively overall now additionally give add follow
""")
"""Words that are capitalised only because they open a sentence, though some are also titles."""
