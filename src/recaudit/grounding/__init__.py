"""An answer's text to catalogue items."""

from recaudit.grounding.frames import MENTIONS, Readings, match, read_answers, review
from recaudit.grounding.matcher import MAX_ANSWER_CHARACTERS, Matcher, Mention, Reading

__all__ = [
    "MAX_ANSWER_CHARACTERS",
    "MENTIONS",
    "Matcher",
    "Mention",
    "Reading",
    "Readings",
    "match",
    "read_answers",
    "review",
]
