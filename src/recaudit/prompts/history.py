"""Which of a user's training items a prompt shows."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from recaudit.prompts.config import Profile

RECENCY_WEIGHT = 0.65
"""In the recent profile; the rest goes to the rating or play count (the setting of Deldjoo, 2024)."""


@dataclass(frozen=True, slots=True)
class Event:
    """An item, by its position in the catalogue, and the user's rating of it or their play count."""

    item: int
    strength: float | None


def lottery(*key: object) -> bytes:
    """A sort key that looks random but depends on `key` alone, so that no other user can change a prompt."""
    return hashlib.blake2b(repr(key).encode(), digest_size=8).digest()


def events(rows: pl.DataFrame, repeat_consumption: bool, counted: bool) -> list[Event]:
    """One user's distinct items, by when each was last consumed. `rows` is in time order."""
    ratings: Iterable[float | None] = rows["rating"] if "rating" in rows.columns else [None] * len(rows)
    plays = repeat_consumption and (counted or "rating" not in rows.columns)
    strengths: dict[int, float | None] = {}
    for item, rating in zip(rows["item"], ratings, strict=True):
        earlier = strengths.pop(item, None)
        strengths[item] = (earlier or 0) + (1 if rating is None else rating) if plays else rating
    return [Event(item, strength) for item, strength in strengths.items()]


def choose(history: list[Event], profile: Profile, size: int, draws: list[bytes]) -> list[Event]:
    """The `size` best events under `profile`, best first. `draws` has a lottery ticket an event, for ties."""
    known = [event.strength for event in history if event.strength is not None]
    low, high = min(known, default=0), max(known, default=0)

    def score(place: int) -> float:
        strength = history[place].strength
        liking = (strength - low) / (high - low) if strength is not None and high > low else 0
        recency = place / max(len(history) - 1, 1)
        weighted = RECENCY_WEIGHT * recency + (1 - RECENCY_WEIGHT) * liking
        return {"top": liking, "recent": weighted, "random": 0}[profile]

    order = sorted(range(len(history)), key=lambda place: (-score(place), draws[place]))
    return [history[place] for place in order[:size]]
