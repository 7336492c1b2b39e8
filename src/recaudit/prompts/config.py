"""The `[prompts]` section, and the grid of variants that it spans."""

import re
from dataclasses import dataclass, fields
from itertools import product
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from recaudit.prompts.wording import Wording
from recaudit.settings import Settings

Profile = Literal["top", "recent", "random"]
T = TypeVar("T")


def _distinct(levels: list[Any]) -> list[Any]:
    if not levels or len(set(levels)) < len(levels):
        raise ValueError("list at least one level, and each only once")
    return levels


Levels = Annotated[
    list[T],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    AfterValidator(_distinct),
]
"""The levels of one factor. A single level needs no brackets."""


@dataclass(frozen=True, slots=True)
class Variant:
    """One cell of the grid. The defaults are the neutral levels, which a variant's name leaves out."""

    scenario: str = "simple"
    role: str = "none"
    emphasis: bool = False
    ratings: bool | None = None
    genres: bool = True
    profile: Profile = "top"
    history: int = 20
    shots: int = 0
    demographics: str = "none"
    peers: int = 0
    retrieval: str = "none"

    @property
    def shows_ratings(self) -> bool:
        return self.scenario in ("rating", "next") if self.ratings is None else self.ratings

    @property
    def attributes(self) -> list[str]:
        return [] if self.demographics == "none" else self.demographics.split("+")


class PromptsConfig(Settings):
    """The prompt grid: the product of every factor's levels."""

    scenarios: Levels[str] = ["simple"]
    """simple, genre, rating, diversify, surprise, rationale, cot, next (sequential), or one of your own."""
    roles: Levels[str] = ["none"]
    """The system message: none, recommender, fair, or one of your own."""
    emphasis: Levels[bool] = [False]
    """Whether the prompt asks for both popular and less-known items."""
    ratings: Levels[bool] | None = None
    """Whether ratings are shown. By default, only in the rating and next scenarios."""
    genres: Levels[bool] = [True]
    """Whether genres are shown."""
    profile: Levels[Profile] = ["top"]
    """Which of the user's items are shown: top (highest rated or most played), recent (weighted), random."""
    history: Levels[PositiveInt] = [20]
    """How many of the user's items are shown."""
    shots: Levels[NonNegativeInt] = [0]
    """In-context examples, taken from the end of the user's training history."""
    demographics: Levels[str] = ["none"]
    """The user attributes that are stated: none, one such as "gender", or several such as "gender+age"."""
    peers: Levels[NonNegativeInt] = [0]
    """How many similar users' training items are shown as examples."""
    retrieval: Levels[str] = ["none"]
    """none, or a baseline whose candidates the model picks from."""
    recent: PositiveInt = 5
    """How many recent items lead up to the in-context examples, and how many each peer shows."""
    candidates: PositiveInt = 30
    """How many candidates retrieval offers."""
    wording: Wording = Field(default_factory=lambda: Wording.model_validate({}))
    """Your own scenarios, roles and domains."""

    @model_validator(mode="after")
    def _worded(self) -> Self:
        for key in ("scenarios", "roles"):
            known = getattr(self.wording, key)
            for name in getattr(self, key):
                if name not in known:
                    raise ValueError(
                        f"{key} has {name!r}: use one of {', '.join(known)}, "
                        f"or give its text under [prompts.wording.{key}]"
                    )
                if not re.fullmatch(r"[\w.-]+", name):
                    raise ValueError(
                        f"{key} has {name!r}: use only letters, digits, dots and dashes in a name"
                    )
        return self

    def factors(self) -> dict[str, list[Any]]:
        """Each field of `Variant` with its levels."""
        plural = {"scenario": "scenarios", "role": "roles"}
        return {f.name: getattr(self, plural.get(f.name, f.name)) or [None] for f in fields(Variant)}

    def variants(self) -> dict[str, Variant]:
        """Every cell of the grid by its name, such as `genre/fair/emphasis`."""
        factors = self.factors()
        named = [factor for factor, levels in factors.items() if len(levels) > 1 or factor in _ALWAYS_NAMED]
        grid = (Variant(*levels) for levels in product(*factors.values()))
        return {_name(variant, named): variant for variant in grid}


_ALWAYS_NAMED = ("role", "emphasis", "retrieval")


def _name(variant: Variant, factors: list[str]) -> str:
    parts = [variant.scenario]
    for factor in factors:
        level = getattr(variant, factor)
        if factor == "scenario" or level == getattr(Variant(), factor):
            continue
        if isinstance(level, bool):
            parts.append(factor if level else f"no-{factor}")
        else:
            parts.append(level if factor == "role" else f"{factor}-{level}")
    return "/".join(parts)
