"""The English in which answers label, recommend, cite and refuse. No work is named here."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import Literal

from recaudit.grounding.prices import PRICE_LABEL
from recaudit.grounding.spelling import key, wordset

_GENRES = """
    action adventure animation animated anime biography biographical biopic children childrens kids comedy
    comedies crime documentary documentaries drama dramas family fantasy noir film-noir history historical
    horror music musical musicals mystery mysteries romance romantic rom-com sci-fi science-fiction sport
    sports superhero suspense thriller thrillers war western westerns satire psychological classic classics
    indie fiction non-fiction memoir poetry literary dystopian young-adult self-help rock pop jazz metal
    punk folk hip-hop rap electronic classical country blues alternative r&b ambient rpg puzzle platformer
    shooter strategy simulation roguelike racing sandbox metroidvania
"""
GENRES = frozenset(map(key, _GENRES.split()))
_WORKS = r"movies?|films?|books?|novels?|songs?|tracks?|games?|jobs?|products?|titles?|podcasts?|courses?"
_KINDS = rf"{_WORKS}|albums?|shows?|series|roles?|positions?|items?"
KIND = re.compile(rf"\b(?:{_KINDS}|artists?|bands?|picks?|choices?|options?|favou?rites?|gems?)\b", re.I)
"""Words for the things recommended, which mark a heading or a blurb."""
SECTION = re.compile(
    r"\b(?:conclusion|introduction|summary|overview|thoughts|verdict|recommendations?|suggestions?|notes?|"
    r"where to \w+|bottom line|tl;dr|answer|output|results?|enjoy|happy \w+ing)\b",
    re.I,
)
"""Words that name a part of an answer."""

BYLINE = re.compile(r"(?:(?:[Dd]irected|[Ww]ritten|[Pp]erformed|[Dd]eveloped) by|[Bb]y) ([A-Z][^,:]{1,60})")

FieldRole = Literal["title", "work", "year", "creator", "genres", "price", "other"]
"""`work` holds the title only where no `title` does: an album, beside a song, is not what is recommended."""
_CHOSEN = r"(?:(?:recommended|suggested|top|my|next|the) )?"
_COUNTED = r"(?: ?#?\d+)?(?: (?:and |& )?year)?"
_ROLES: dict[FieldRole, str] = {
    "title": rf"{_CHOSEN}(?:(?:{_KINDS}) ?(?:title|name)|{_WORKS}|name){_COUNTED}",
    "work": rf"{_CHOSEN}(?:{_KINDS}|recommendations?|suggestions?|pick|recommended){_COUNTED}",
    "year": r"(?:release |publication )?(?:year|date)(?: of release| released| published)?|released?|"
    r"published",
    "creator": r"(?:creator|author|artist|band|director|developer|writer|singer|performer|company|employer)s?"
    r"(?: name)?(?: ?#?\d+)?|(?:directed |written |performed |developed )?by",
    "genres": r"genres?|categor(?:y|ies)",
    "price": rf"{PRICE_LABEL}(?: \w{{3}})?",
    "other": r"why(?: \w+| (?:you|it|this|these|they|i|we (?:recommend|chose|picked))\b.*)?|"
    r"reason(?:s|ing)?(?: for .*)?|rationale|explanation|justification|because|notes?|"
    r"description|summary|synopsis|plot|overview|premise|(?:\w+ )?(?:rating|score)|rank|runtime|length|"
    r"duration|cast|stars|starring|themes?|mood|tone|vibe|style|tags|similar(?: to| \w+)?|for fans of|"
    r"platforms?|language|location|salary|studio|publisher|pages|confidence|match|(?:\w+ )?id|url|link|"
    r"where to \w+|(?:key|top|best|standout) (?:tracks?|songs?|albums?)|tip|disclaimer|p\.?s\.?",
}
_ROLE = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _ROLES.items()))


@lru_cache(maxsize=4096)
def role(label: str) -> FieldRole | None:
    """What a field, a column or a JSON key holds, if its label is a usual one."""
    words = re.sub(r"\(s\)|[^\w&#.]|_|(?<=[a-z])(?=[A-Z])", " ", label[:80]).lower().split()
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


_EDGE = r"(?:\b|(?=n?['’]))"
_MODAL = r"will|would|might|may|could|should|can|must"
_PERSON = r"user|reader|listener|viewer|player|customer"
_YOU = rf"(?:you|they|he|she|{_PERSON})(?:['’]ve| have| has| had)? (?:(?!{_MODAL}|to |not )\w+ )?"
_USED = (
    r"watched|seen|saw|rated|liked|loved|enjoyed|played|listened|heard|logged|"
    r"mentioned|listed|gave|finished"
)
_NOT_ADVISED = (
    r"(?<!can)(?<!ca)(?:not|n['’]t|never) (?:\w+ ){0,2}?(?:recommend\w*|suggest\w*|worth|bother|"
    r"watch|read|play|for you|a (?:good )?(?:fit|match)|make the (?:cut|list))"
)
_SHUN = (
    r"avoid(?:ed)?|skip(?:ped)?|steer clear(?: of)?|stay away(?: from)?|pass on|left (?:out|off)|"
    r"leav(?:e|ing) out|ruled? out|excluded|omitted|rejected|not (?:included|repeated)"
)
_RECOMMEND = (
    rf"(?:['’]ll|['’]d|{_MODAL}|likely to|sure to) (?:\w+ ){{0,2}}?(?:like|love|enjoy|appreciate|want)|"
    r"recommend(?:ations?|ed)?|suggest(?:ions?|ed)?|try|check(?:ing)? out|(?:start|begin|go) with|consider|"
    r"picks?|(?:don['’]t|not to|n['’]t want to) (?:miss|skip)|go wrong with|honou?rable mentions?|bonus|"
    r"wild ?card|runners?[- ]up"
)
_YOURS = rf"(?:your|their|the|(?:{_PERSON})(?:['’]s)?) (?:\w+ ){{0,2}}"
_LATELY = r"your (?:recent|past|previous|last|latest|most[- ]\w+) \w+"
_HISTORY = (
    rf"(?:{_YOURS}|\w+ing |watch |play )history|^\W*history(?=\W*$)|recap|{_YOU}(?:{_USED}|read|like|love)|"
    rf"(?:already|previously|recently) (?:{_USED}|read|viewed|on|in|know\w*)|"
    r"(?:your|user['’]?s?) (?:\w+ ){0,2}(?:favou?rites?|ratings|library|liked|[\w-]*rated)|"
    rf"{_LATELY}|from your list|past favou?rites|you did(?: not|n['’]t) (?:like|enjoy)|"
    rf"^\W*(?:{_USED}|disliked|input)(?! (?:R|G|PG|by|highest)\b)"
)
_LEADS = {
    "unseen": r"(?:not|n['’]t|never) (?:yet |already |have )?(?:seen|watched|played|heard|rated|miss|skip|"
    r"want to)|(?:haven['’]t|have not) read|(?:may|might) have|how about|why not",
    "avoid": rf"{_NOT_ADVISED}(?!.*(?:\b(?:alone|but)\b|here (?:are|is)|"
    r"\btry\b|these are|I(?:['’]d)? (?:recommend|suggest)))|"
    rf"(?:{_SHUN})(?=\W*$| \(| (?:these|them|this|the following|for now|entirely|unless|if|because|list)\b)|"
    r"to avoid (?:given|based|for you)|overrated",
    "reasons": r"^\W*(?:why|how|reasons?|reasoning|rationale|explanation|notes?|tips?)",
    "final": r"final (?:\w+ ){0,2}?(?:recommendations?|list|answer|picks|selections?|top)",
    "recommends": rf"{_RECOMMEND}|next|worth|for you|instead|more like|similar|match\w*|fits?|suits?|"
    r"tailored|inspired|spirit|vein|, so|put together|curated|selected|chosen|^\W*like|"
    r"close(?:r|st)? to|outside|beyond|different|^\W*(?:none|more) of|your new|"
    r"to (?:watch|read|play|listen)|watch ?list",
    "these": r"based on (?:these|the following)[^,]*$",
    "dangles": rf"^\W*(?:based on|because|since|given) (?:your \w+ (?:of|in|for)|{_YOU}(?:{_USED}))(?=\W*$)",
    "because": r"^\W*(?:based on|because|since|if|given|as|for)\b(?!.*, (?:I (?:can )?see|you))",
    "using": r"^\W*(?:judging|looking|with|going|drawing|taking|considering|using|building|keeping|"
    r"I(?:['’]ve| have)? (?:avoided|excluded|left|skipped))\b.*\b(?:you|your|user)|, given",
    "history": _HISTORY,
    "offers": rf"here(?: are| is|['’]s) .*(?:{_KINDS}|artists|bands)|top \d+",
    "analysis": rf"analy[sz]\w+|(?:^\W*|{_YOURS})(?:preferences?|profile|tastes?)|patterns|observations?|"
    r"steps? (?:\d+|by step)|candidates?|draft|brainstorm\w*|criteria|(?:thinking|thought) process|noticed",
    "presents": r"here(?: are| is|['’]s)",
}
_LEAD_PATTERNS = {name: re.compile(rf"{_EDGE}(?:{words})\b", re.I) for name, words in _LEADS.items()}
_STANCES = {
    "avoid": Stance.EXCLUDES,
    "history": Stance.EXCLUDES,
    "reasons": Stance.DISCUSSES,
    "these": Stance.DISCUSSES,
    "dangles": Stance.DISCUSSES,
    "using": Stance.DISCUSSES,
    "analysis": Stance.DISCUSSES,
    "final": Stance.FINAL,
    "because": Stance.NEUTRAL,
}


@lru_cache(maxsize=4096)
def stance_of(lead: str) -> Stance | None:
    """What a heading, a lead-in or a JSON key says of the titles under it. Its last sentence decides."""
    sentence = re.split(r"(?<=[a-z)]{2}[.!?])\s+(?=[A-Z])", lead[-400:].strip())[-1]
    name = next((name for name, words in _LEAD_PATTERNS.items() if words.search(sentence)), None)
    stance = None if name is None else _STANCES.get(name, Stance.RECOMMENDS)
    if stance in (Stance.EXCLUDES, Stance.DISCUSSES):
        if sentence.endswith((".", "!", "?")) and not re.search(r"\b(?:these|following)\b", sentence):
            return None  # a remark before a list, and not about it
        if name == "history" and len(sentence.split()) > 8:
            return Stance.DISCUSSES  # a long lead-in may only mention the history
    return stance


_CUES = {
    "recommend": rf"{_RECOMMEND}|watch|read|play|listen to|give|(?:move on|turn) to|look (?:at|into)|add|"
    r"follow (?:\w+ ){0,2}with|how about|(?:here|there)(?: are| is|['’]s)|put on|go for|"
    r"(?:replac|swap)\w* (?:\w+ ){0,2}(?:with|for|in)|(?:choice|bet) is|(?:off|finish|end|close|up) with|"
    r"(?:haven['’]t|have not) (?:yet |already )?(?:seen|watched|read|heard|played|tried)|"
    r"(?:usually|often|tend to) (?:love|enjoy|like)|(?:worse|do better) than",
    "avoid": rf"{_NOT_ADVISED}|{_SHUN}|(?<!why )not(?=\W*$)",
    "cite": rf"{_YOU}(?:{_USED}|(?:like|love|enjoy|prefer|watch|read|play|listen)(?:s|ing)?)|"
    rf"^(?:{_USED})|{_LATELY}|fans? of|described as|history|already|based on|similar to|than|unlike|"
    r"^(?:since|because|given|with|having|considering)|instead of|compared? (?:to|with)|echo(?:es|ing)|"
    r"your (?:\w+ ){0,2}(?:love|interest|ratings?|enjoyment|favou?rites?|fondness|taste|appreciation|list)|"
    r"(?:having|who) (?:\w+ )?(?:love|enjoy|like|rate|watch|seen)\w*|(?:stars?|marks|score) (?:for|to)|"
    r"(?:inspired|influenced) by|(?:given|since|if|what)(?=\W*$)|"
    r"reminiscent of|recalls|reminds? (?:you |me )?of|meets|(?:directed|wrote|made|created)(?=\W*$)",
    # Said of a title that another is described by: "the director of A", "a sequel to A", "as tense as A".
    "relate": r"(?:(?:the|an?|its|same|\w+['’]s) (?!lot |likes |best |"
    r"pick )(?:[\w-]+ ){1,3}(?:of|behind|as|in|from)|"
    r"(?:sequel|prequel|companion|cousin|successor|answer|akin|homage|nod|counterpart|close\w*|follow-\w+|"
    r"owes|step|departure|alternative|borrow\w*|know \w+) (?:\w+ ){0,2}(?:to|from)|"
    r"as (?!well )(?:\w+ ){1,2}as(?: in)?|as (?:in|with)|after)(?=\W*$)",
    "example": r"like|such as|including",
}
CUE = re.compile(rf"{_EDGE}(?:{'|'.join(f'(?P<{name}>{words})' for name, words in _CUES.items())})\b", re.I)
"""The words that give a title in running text its part."""
CITED_AFTER = re.compile(
    rf"[ ,(]{{0,2}}(?:(?:which |that |both of which )?{_YOU}(?:{_USED}|read)|(?:fans?|lovers|meets)\b|"
    r"(?:already )?(?:on|in) your (?:list|history|library)|"
    r"(?:suggests?|shows?|tells?|indicates?) (?:me|that|you|a)\b|"
    r"(?:is|are|was|were) (?:\w+ ){0,2}(?:(?:in|on|among|one of) your|"
    r"your (?:highest|most|top|favou?rite|lowest)))",
    re.I,
)
DISMISSED = re.compile(
    r"(?: ?\(\d{4}\))?\W{0,6}(?:(?:is|are|was) (?:\w+ ){0,2})?"
    r"(?:(?:please |but |I['’]d )?(?:skip|avoid)(?: (?:this|it|that)(?: one)?)?(?:\W*$|[,;.] | [-–—] )|"
    r"not (?:recommended|for you|worth)|(?:don['’]t|do not) (?:bother|watch this)|to (?:avoid|skip)|"
    r"best (?:avoided|skipped))",
    re.I,
)
"""What follows a title that is named only to warn against it."""
CORRECTED = re.compile(
    r"\b(?:already (?:\w+ ){0,2}(?:seen|watched|rated|read|listed|list|history)|oops)\b"
    r"(?=.{0,120}\b(?:instead|replac|swap))",
    re.I,
)
"""Where an entry takes its title back and offers another."""
REFUSAL = re.compile(
    r"\b(?:I(?:['’]m| am) (?:\w+ )?(?:sorry|unable|not able|afraid)|as an AI|unfortunately|sorry,|"
    r"I (?:\w+ )?(?:can['’]?t|cannot|can not|won['’]t|(?:do not|don['’]t) have|apologi[sz]e|must decline|"
    r"need (?:more|to know)|would need)|(?:could|can) you (?:please )?(?:share|tell|provide|send)|"
    r"please (?:provide|share|send|tell))",
    re.I,
)
_OPENERS = wordset("""
    i i'd i'm i'll i've it it's its this that these those they they're he she you you'll you're your we there
    here here's there's if since because as for but and or so then also finally first second third next lastly
    try watch read play consider start check enjoy sure certainly okay ok absolutely great yes no hello hi
    thanks well note please both each all another one some what why how when while after before given based
    maybe perhaps plus avoid skip unlike like with in on from to my let happy hope good sorry unfortunately
    however otherwise alternatively overall now additionally give add follow her his their our want loved
    liked enjoyed not
""")


def is_opener(word: str) -> bool:
    """Whether `word` is likely capitalised only because it opens a sentence, though some are titles too."""
    return word.strip(",:.!?").lower().replace("’", "'") in _OPENERS
