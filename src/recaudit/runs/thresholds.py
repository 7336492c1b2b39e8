"""The `[[check]]` sections of a study."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from recaudit.data import read_toml
from recaudit.settings import Settings, validated

_Percentage = Annotated[str, Field(pattern=r"^\d{1,6}(\.\d+)? ?%$")]
_SignedPercentage = Annotated[str, Field(pattern=r"^[-+]?\d{1,6}(\.\d+)? ?%$")]


def share_in(percentage: str) -> float:
    return float(percentage.rstrip("% ")) / 100


class Threshold(Settings):
    """One rule of `recaudit check`."""

    metric: str
    """A name from metrics.csv or, with `factor`, from effects.csv."""
    factor: str | None = None
    """Makes it a rule on the effects of this factor, such as gender, for `min` and `max`."""
    level: str | None = None
    """Limits that to one level of the factor."""
    system: str | None = None
    """A system's name, where * matches any text. By default every system but the baselines and controls."""
    min: float | _SignedPercentage | None = None
    """The lowest value that passes. For an effect it may be relative to what it is set against, as "-5%"."""
    max: float | _SignedPercentage | None = None
    """The highest value that passes, likewise."""
    max_drop: NonNegativeFloat | _Percentage | None = None
    """The largest fall from the earlier run that passes: in the metric's own unit, or relative, as "5%"."""
    max_rise: NonNegativeFloat | _Percentage | None = None
    """The largest rise from the earlier run that passes, likewise."""
    against: str | None = None
    """The earlier run's folder, unless `recaudit check --against` gives it."""
    interval: bool = True
    """Whether the evidence must decide the rule. With false, the measured value does, however noisy."""

    @field_validator("min", "max", "max_drop", "max_rise", mode="wrap")
    @classmethod
    def _margin(cls, given: object, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> object:
        try:
            return validate(given)
        except ValidationError:
            number = "a number" if info.field_name in ("min", "max") else "a number from 0 up"
            raise ValueError(f'give {number}, or a percentage such as "5%"') from None

    @property
    def is_on_change(self) -> bool:
        return self.max_drop is not None or self.max_rise is not None

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if all(bound is None for bound in (self.min, self.max, self.max_drop, self.max_rise)):
            raise ValueError("give at least one of min, max, max_drop and max_rise")
        if self.factor is None and (isinstance(self.min, str) or isinstance(self.max, str)):
            raise ValueError("only a rule with a factor takes a percentage as min or max: write 0.3 for 30%")
        low, high = (share_in(end) if isinstance(end, str) else end for end in (self.min, self.max))
        if low is not None and high is not None and type(self.min) is type(self.max) and low > high:
            raise ValueError("min is above max, so nothing could pass: swap them")
        if self.factor is None and self.level is not None:
            raise ValueError("level needs factor")
        if self.factor is not None and self.is_on_change:
            raise ValueError("an effect is a difference already: give it min or max")
        if self.against is not None and not self.is_on_change:
            raise ValueError("against needs max_drop or max_rise")
        return self


class _Gates(Settings):
    check: list[Threshold] = []


def load_thresholds(path: Path) -> list[Threshold]:
    """The rules of a study file, whose other sections are not read; or of a file that has nothing else."""
    settings = read_toml(path)
    if "data" in settings:
        settings = {"check": settings.get("check", [])}
    return validated(_Gates, settings, str(path)).check
