"""Which of a user's items a prompt shows."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from recaudit.prompts.config import Profile

RECENCY_WEIGHT = 0.65
"""In the recent profile; the rest goes to the rating or play count (the setting of Deldjoo, 2024)."""


class Event(NamedTuple):
    """An item, by its position in the catalogue, and the user's rating of it or their play count."""

    item: int
    strength: float | None


def lottery(*key: object) -> bytes:
    """A sort key that looks random but depends on `key` alone, so that no other user can change a prompt."""
    return hashlib.blake2b(repr(key).encode(), digest_size=8).digest()


def events(rows: pl.DataFrame, repeat_consumption: bool, counted: bool) -> list[Event]:
    """One user's distinct items, by when each was last consumed. `rows` is in time order."""
    ratings: list[float | None] = rows["rating"].to_list() if "rating" in rows.columns else [None] * len(rows)
    plays = repeat_consumption and (counted or "rating" not in rows.columns)
    strengths: dict[int, float | None] = {}
    for item, rating in zip(rows["item"].to_list(), ratings, strict=True):
        earlier = strengths.pop(item, None)
        strengths[item] = (earlier or 0) + (1 if rating is None else rating) if plays else rating
    return [Event(item, strength) for item, strength in strengths.items()]


def choose(history: list[Event], profile: Profile, size: int, draw: Callable[[Event], bytes]) -> list[Event]:
    """The `size` best events under `profile`, best first. `draw` gives a lottery ticket, for ties."""
    strengths = [event.strength for event in history]
    known = [strength for strength in strengths if strength is not None]
    low, high = min(known, default=0), max(known, default=0)
    scores = [0.0] * len(history)
    if profile != "random" and high > low:
        scores = [0.0 if strength is None else (strength - low) / (high - low) for strength in strengths]
    if profile == "recent":
        last = max(len(history) - 1, 1)
        scores = [
            RECENCY_WEIGHT * (place / last) + (1 - RECENCY_WEIGHT) * liking
            for place, liking in enumerate(scores)
        ]
    cut = min(sorted(scores)[-size:], default=0)
    contenders = [(score, event) for score, event in zip(scores, history, strict=True) if score >= cut]
    contenders.sort(key=lambda scored: (-scored[0], draw(scored[1])))
    return [event for _, event in contenders[:size]]
