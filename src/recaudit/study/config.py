"""The settings of a study."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    field_validator,
    model_validator,
)

from recaudit import baselines
from recaudit.audits.counterfactual.asking import CounterfactualConfig
from recaudit.audits.experiment.definitions import CHOICE_METRICS
from recaudit.audits.memorisation.probes import MemorisationConfig
from recaudit.baselines import BaselinesConfig
from recaudit.data import DataConfig, RequestsConfig
from recaudit.experiments.config import ExperimentConfig
from recaudit.llm import PROVIDERS, BudgetConfig, ModelConfig
from recaudit.metrics import describe
from recaudit.metrics.attributes import could_be_one
from recaudit.names import refuse_twins
from recaudit.prompts import PromptsConfig, Variant
from recaudit.recommenders import REMEDIES
from recaudit.recommenders.prompted.writing import reads_text
from recaudit.recommenders.remedies import chains_of
from recaudit.rerank import RerankConfig
from recaudit.runs.thresholds import Threshold
from recaudit.settings import MAX_K, MAX_REPEATS, Settings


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


class RecommenderConfig(Settings):
    """A recommender from outside the package, a trained UP5 model, or a baseline under another name."""

    use: str
    """Its class as "module:object", an entry point's name, a baseline's, or "up5"."""
    settings: dict[str, Any] = {}
    """Passed to it by name."""
    baseline: bool = False
    """Whether it is a yardstick for the other systems, and not itself under audit."""


class Study(Settings):
    """What to audit, on which data, and beside what. It needs interactions, requests or a log."""

    k: PositiveInt = Field(10, le=MAX_K)
    """The length of a list."""
    cut_offs: list[Annotated[int, Field(ge=1, le=MAX_K)]] = []
    """Further lengths to measure accuracy and exposure at, as in recall@5. `k = [10, 5]` says the same."""
    seed: NonNegativeInt = Field(0, lt=2**32)
    """Seeds the split, the sample, the prompts, the baselines and the intervals."""
    repeats: PositiveInt = Field(1, le=MAX_REPEATS)
    """How often each prompt is asked."""
    filtered: bool = False
    """Whether your deployment drops an answer's invented, repeated and seen items, and moves the rest up."""
    data: DataConfig = DataConfig()
    requests: RequestsConfig = RequestsConfig()
    models: list[ModelConfig] = []
    prompts: PromptsConfig = Field(default_factory=PromptsConfig)
    matching: MatchingConfig = MatchingConfig()
    counterfactual: CounterfactualConfig | None = None
    experiment: ExperimentConfig | None = None
    memorisation: MemorisationConfig | None = None
    baselines: BaselinesConfig = BaselinesConfig()
    lists: dict[str, str] = {}
    """Lists made elsewhere, to audit beside the rest: a system's name and its file."""
    answers: dict[str, str] = {}
    """Recorded answers or a log, likewise."""
    recommenders: dict[str, RecommenderConfig] = {}
    rerank: RerankConfig | None = None
    metrics: list[str] = []
    """Further metrics, each as "module:object" or an entry point's name."""
    audits: dict[str, dict[str, Any]] = {}
    """Further audits, named likewise, each with its settings."""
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
        paths += [self.matching.aliases, self.requests.file, *self.lists.values(), *self.answers.values()]
        paths += [model.choices for model in self.models]
        return [self.path(path) for path in paths if path]

    def path(self, setting: str) -> Path:
        """The file that a setting names."""
        return self.folder / Path(setting).expanduser()

    @property
    def is_all_experiment(self) -> bool:
        others = self.data.has_interactions or self.requests.file or self.answers or self.lists
        return self.experiment is not None and not others

    @property
    def retrievers(self) -> list[str]:
        return [name for name in self.prompts.retrieval if name != "none"]

    @property
    def all_baselines(self) -> BaselinesConfig:
        """`baselines`, with those that retrieval and blend need. With no interactions there are none."""
        if not self.data.has_interactions:
            return self.baselines.model_copy(update={"models": ()})
        needed, chains = self.retrievers, chains_of(self.rerank)
        if self.rerank and any("blend" in chain for chain in chains):
            needed += [name for name in baselines.MODELS if name == self.rerank.blend_with]
        further = (name for name in needed if name not in self.recommenders)
        models = tuple(dict.fromkeys([*self.baselines.models, *further]))
        return self.baselines.model_copy(update={"models": models})

    def settled(self, model: ModelConfig) -> ModelConfig:
        """`model` as it is called: a local one takes the study's seed, and a folder beside the study file."""
        if model.provider != "local":
            return model
        beside = self.path(model.model)
        seed = self.seed if model.seed is None else model.seed
        decoding = model.decoding if self.data.catalog or self.data.name else "free"
        return model.model_copy(
            update={
                "seed": seed,
                "model": str(beside) if beside.is_dir() else model.model,
                "decoding": decoding,
                "fair_prompts": model.fair_prompts and str(self.path(model.fair_prompts)),
            }
        )

    def variants(self, model: ModelConfig) -> dict[str, Variant]:
        """The systems of one model, by name."""
        grid = self.prompts.variants() if reads_text(model) else {"": Variant()}
        as_it_is = model.provider == "http" or self.requests.file or not self.data.has_interactions
        if as_it_is and list(grid.values()) == [Variant()]:
            return {model.name: Variant()}
        return {f"{model.name}/{name}": variant for name, variant in grid.items()}

    def system_names(self) -> list[str]:
        """Every system that is not made from another."""
        prompted = [system for model in self.models for system in self.variants(model)]
        return [*prompted, *self.lists, *self.answers, *self.recommenders, *self.all_baselines.models]

    @model_validator(mode="before")
    @classmethod
    def _several_lengths(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(lengths := given.get("k"), list) and lengths:
            return {"cut_offs": lengths[1:], **given, "k": lengths[0]}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.experiment and not (self.models and (self.data.catalog or self.data.name)):
            raise ValueError(
                "an experiment shows a catalogue's items to a model: give [data] a catalog, and [[models]]"
            )
        if self.is_all_experiment:
            for name in ("counterfactual", "memorisation", "recommenders"):
                if getattr(self, name):
                    raise ValueError(
                        f"[{name}] works on ordinary requests: give [requests] a file, or remove it"
                    )
            if self.rerank and self.rerank.methods != ("vote",):
                raise ValueError(
                    'in [rerank], only methods = ["vote"] works on an experiment alone: write that, or give '
                    "[requests] a file"
                )
        elif not (self.data.has_interactions or self.requests.file or self.answers or self.lists):
            raise ValueError(
                "say what to audit on: give [data] a name, or a catalog and interactions; or give [requests] "
                "a file of queries, or [answers] a log"
            )
        if (
            not self.data.has_interactions
            and "models" in self.baselines.model_fields_set
            and self.baselines.models
        ):
            raise ValueError(
                "baselines learn from interactions: give [data] some, or remove baselines.models"
            )
        if self.models and max(self.cut_offs, default=0) > self.k:
            raise ValueError(
                "models are asked for k items, so no cut-off can be longer: put the longest first"
            )
        for name in self.retrievers:
            if name not in (*baselines.MODELS, *self.recommenders):
                raise ValueError(
                    f"prompts.retrieval has {name!r}: use none or one of {', '.join(baselines.MODELS)}"
                )
        if self.retrievers and self.prompts.candidates < self.k:
            raise ValueError(f"prompts.candidates is less than k: raise it to {self.k} or more")
        for names in ([model.name for model in self.models], self.system_names()):
            refuse_twins(names)
        for model in self.models:
            PROVIDERS.locate(model.provider)
        for chain in chains_of(self.rerank):
            REMEDIES.locate(chain[-1])
        for rule in () if self.metrics or self.audits else self.check:
            if rule.factor is None and not (
                could_be_one(rule.metric) or rule.metric.startswith(CHOICE_METRICS)
            ):
                describe(rule.metric)
        return self
