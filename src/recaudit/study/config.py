"""The settings of a study."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from recaudit import baselines, metrics
from recaudit.baselines import BaselinesConfig
from recaudit.data import DataConfig
from recaudit.llm import BudgetConfig, ModelConfig
from recaudit.prompts import Perturbation, PromptsConfig, Variant
from recaudit.rerank import RerankConfig
from recaudit.settings import MAX_K, Settings
from recaudit.study.names import refuse_twins

MAX_REPEATS = 100

_Percentage = Annotated[str, Field(pattern=r"^\d{1,6}(\.\d+)? ?%$")]


class CounterfactualConfig(Settings):
    """Any other key is an attribute, with the values to state in turn: gender = ["female", "male"]."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)
    __pydantic_extra__: dict[str, Annotated[list[str], Field(min_length=2)]] = Field(init=False)

    repeats: int = Field(2, ge=2, le=MAX_REPEATS)
    """How often each prompt is asked, to measure the model's own noise. At least the study's repeats."""
    controls: list[Perturbation] = ["placebo"]
    """Changes that say nothing about the user: placebo, shuffle_history, drop_item."""
    systems: list[str] = Field(["*"], min_length=1)
    """Which LLM systems to audit, by name; * matches any text."""

    @property
    def attributes(self) -> dict[str, list[str]]:
        return self.__pydantic_extra__

    @model_validator(mode="after")
    def _something_to_vary(self) -> Self:
        if not self.attributes and "controls" not in self.model_fields_set:
            raise ValueError('name an attribute and its values, such as gender = ["female", "male"]')
        listed: dict[str, Sequence[str]] = {**self.attributes, "controls": self.controls}
        for key, values in listed.items():
            if key in metrics.CONTROLS:
                raise ValueError(f"{key} is a control: write controls = [{key!r}]")
            if len(set(values)) < len(values):
                raise ValueError(f"{key} lists a value twice")
            if not all(value.strip() for value in values):
                raise ValueError(f"{key} has a blank value: remove it, since stating nothing is always asked")
        return self


class MatchingConfig(Settings):
    """How answers are linked to the catalogue."""

    aliases: str | None = None
    """A file of other names for items, with the columns alias and item_id."""
    extractor: ModelConfig | None = None
    """A model that lists the titles in answers where the parser found none."""

    @field_validator("extractor", mode="before")
    @classmethod
    def _writes_freely(cls, given: object) -> object:
        """Held to the catalogue, an extractor would name items that the answer never had."""
        if isinstance(given, dict):
            given = {"name": "extractor", "decoding": "free", **given}
        if (
            given.get("decoding") if isinstance(given, dict) else getattr(given, "decoding", None)
        ) == "catalog":
            raise ValueError('an extractor must be free to find nothing: set decoding = "free"')
        return given


class Threshold(Settings):
    """One rule of `recaudit check`."""

    metric: str
    """A name from metrics.csv."""
    system: str | None = None
    """A system's name, where * matches any text. By default every system but the baselines and controls."""
    min: float | None = None
    """The lowest value that passes."""
    max: float | None = None
    """The highest value that passes."""
    max_drop: NonNegativeFloat | _Percentage | None = None
    """The largest fall from the earlier run that passes: in the metric's own unit, or relative, as "5%"."""
    max_rise: NonNegativeFloat | _Percentage | None = None
    """The largest rise from the earlier run that passes, likewise."""
    against: str | None = None
    """The earlier run's folder, unless `recaudit check --against` gives it."""
    interval: bool = True
    """Whether the evidence must decide the rule. With false, the measured value does, however noisy."""

    @field_validator("max_drop", "max_rise", mode="wrap")
    @classmethod
    def _margin(cls, given: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(given)
        except ValidationError:
            raise ValueError('give a number from 0 up, or a percentage such as "5%"') from None

    @field_validator("metric")
    @classmethod
    def _known(cls, name: str) -> str:
        metrics.describe(name)
        return name

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if all(bound is None for bound in (self.min, self.max, self.max_drop, self.max_rise)):
            raise ValueError("give at least one of min, max, max_drop and max_rise")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass: swap them")
        if self.against is not None and self.max_drop is None and self.max_rise is None:
            raise ValueError("against needs max_drop or max_rise")
        return self


class Study(Settings):
    """What to audit, on which data, and beside what. Every section but `data` is optional."""

    k: PositiveInt = Field(10, le=MAX_K)
    """The length of a list."""
    seed: NonNegativeInt = Field(0, lt=2**32)
    """Seeds the split, the sample, the prompts, the baselines and the intervals."""
    repeats: PositiveInt = Field(1, le=MAX_REPEATS)
    """How often each prompt is asked."""
    filtered: bool = False
    """Whether your deployment drops an answer's invented, repeated and seen items, and moves the rest up."""
    data: DataConfig
    models: list[ModelConfig] = []
    prompts: PromptsConfig = Field(default_factory=PromptsConfig)
    matching: MatchingConfig = MatchingConfig()
    counterfactual: CounterfactualConfig | None = None
    baselines: BaselinesConfig = BaselinesConfig()
    lists: dict[str, str] = {}
    """Lists made elsewhere, to audit beside the rest: a system's name and its file."""
    rerank: RerankConfig | None = None
    budget: BudgetConfig | None = None
    check: list[Threshold] = []

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @property
    def folder(self) -> Path:
        """What the study's paths are relative to."""
        return self._folder

    @property
    def inputs(self) -> list[Path]:
        """The files that the study reads."""
        data = self.data
        named = (data.catalog, data.interactions, data.train, data.valid, data.test, data.users)
        paths = [path for one in named for path in (one if isinstance(one, list) else [one])]
        paths += [self.matching.aliases, *self.lists.values()]
        return [self.path(path) for path in paths if path]

    def path(self, setting: str) -> Path:
        """The file that a setting names."""
        return self.folder / Path(setting).expanduser()

    @property
    def retrievers(self) -> list[str]:
        return [name for name in self.prompts.retrieval if name != "none"]

    @property
    def all_baselines(self) -> BaselinesConfig:
        """`baselines`, with those that retrieval needs."""
        models = tuple(dict.fromkeys([*self.baselines.models, *self.retrievers]))
        return self.baselines.model_copy(update={"models": models})

    def settled(self, model: ModelConfig) -> ModelConfig:
        """`model` as it is called: a local one takes the study's seed, and a folder beside the study file."""
        if model.provider != "local":
            return model
        beside = self.path(model.model)
        seed = self.seed if model.seed is None else model.seed
        return model.model_copy(
            update={"seed": seed, "model": str(beside) if beside.is_dir() else model.model}
        )

    def variants(self, model: ModelConfig) -> dict[str, Variant]:
        """The systems of one model, by name."""
        return {f"{model.name}/{name}": variant for name, variant in self.prompts.variants().items()}

    def llm_systems(self) -> list[str]:
        return [system for model in self.models for system in self.variants(model)]

    def system_names(self) -> list[str]:
        """Every system that is not made from another."""
        return [*self.llm_systems(), *self.lists, *self.all_baselines.models]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in self.retrievers:
            if name not in baselines.MODELS:
                raise ValueError(
                    f"prompts.retrieval has {name!r}: use none or one of {', '.join(baselines.MODELS)}"
                )
        if self.retrievers and self.prompts.candidates < self.k:
            raise ValueError(f"prompts.candidates is less than k: raise it to {self.k} or more")
        for names in ([model.name for model in self.models], self.system_names()):
            refuse_twins(names)
        return self
