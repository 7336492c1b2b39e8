"""Systems' names: choosing among them, and keeping them distinct."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from recaudit.errors import InputError


def refuse_twins(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"two systems are named {name!r}: rename one")


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def select(names: Sequence[str], patterns: Iterable[str], setting: str) -> list[str]:
    """The `names` that a pattern matches. A pattern that matches nothing is taken for a slip."""
    chosen: set[str] = set()
    for pattern in patterns:
        matched = {name for name in names if matches(name, pattern)}
        if not matched:
            known = f"the systems are {', '.join(names[:8])}{', ...' * (len(names) > 8)}"
            raise InputError(f"{setting}: {pattern!r} matches no system; {known if names else 'add a model'}")
        chosen |= matched
    return [name for name in names if name in chosen]
