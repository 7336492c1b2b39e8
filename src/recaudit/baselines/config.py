"""The `[baselines]` section of a study."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from recaudit.baselines.registry import MODELS, Family, ModelSettings
from recaudit.errors import InputError
from recaudit.settings import Settings, validated

MAX_TRIALS = 10_000


class BaselinesConfig(Settings):
    """Which baselines to train, and how to choose their settings."""

    models: tuple[str, ...] = ("random", "toppop", "itemknn", "ease")
    """Any of random, toppop, itemknn, ease, seqrules, bpr, multivae, lightgcn and ngcf."""
    tune: Literal["none", "fast", "grid"] = "none"
    """`none` uses the defaults, `grid` trains every setting to its stop, and `fast` prunes poor ones."""
    settings: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """For each model, values that replace its defaults and are not searched."""
    spaces: dict[str, dict[str, list[Any]]] = Field(default_factory=dict)
    """For each model, the values to search, in place of its built-in space."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where bpr, multivae, lightgcn and ngcf train. `auto` is a CUDA GPU where there is one."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in (*self.models, *self.settings, *self.spaces):
            family(name)
            if self.models.count(name) > 1:
                raise InputError(f"baselines.models lists {name} twice: remove one")
        if self.spaces and self.tune == "none":
            raise InputError('baselines.spaces is searched only when tuning: set tune = "fast" or "grid"')
        for name, fixed in self.settings.items():
            validated(MODELS[name].settings, fixed, f"baselines.settings.{name}")
        for name, space in self.spaces.items():
            for key, values in space.items():
                if not values:
                    raise InputError(f"baselines.spaces.{name}.{key} is empty: list at least one value")
                if key in self.settings.get(name, {}):
                    raise InputError(f"{name}'s {key} is in baselines.settings and in spaces: remove one")
                for value in values:
                    validated(MODELS[name].settings, {key: value}, f"baselines.spaces.{name}")
            if (size := math.prod(map(len, space.values()))) > MAX_TRIALS:
                raise InputError(
                    f"baselines.spaces.{name} has {size:,} settings: keep it to {MAX_TRIALS:,} at most"
                )
        return self

    def space(self, name: str) -> Mapping[str, Sequence[Any]]:
        """The values searched for each of a model's settings."""
        space = {} if self.tune == "none" else self.spaces.get(name, family(name).space)
        return {key: values for key, values in space.items() if key not in self.settings.get(name, {})}

    def candidates(self, name: str) -> list[ModelSettings]:
        """Every distinct setting of a model that is to be tried, in order."""
        space, fixed = self.space(name), self.settings.get(name, {})
        points = (dict(zip(space, values, strict=True)) for values in itertools.product(*space.values()))
        return list(dict.fromkeys(family(name).settings(**fixed, **point) for point in points))


def family(name: str) -> Family:
    """The baseline of this name."""
    if name not in MODELS:
        raise InputError(f"there is no baseline {name!r}: choose from {', '.join(MODELS)}")
    return MODELS[name]
