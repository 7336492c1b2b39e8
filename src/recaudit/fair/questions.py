"""What the probes ask the recommender, after the user's token and before the history."""

from collections import Counter
from collections.abc import Mapping, Sequence

MANUAL = "What is the {attribute} of this user?"
_MOST_VALUES = 200


def spoken_words(attributes: Mapping[str, Sequence[str | None]]) -> list[str]:
    """The questions and their answers, for a model that has no words of its own."""
    texts = [MANUAL.format(attribute=name) for name in attributes]
    for values in attributes.values():
        texts += [value for value, _ in Counter(filter(None, values)).most_common(_MOST_VALUES)]
    return texts
