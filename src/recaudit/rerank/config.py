"""The `[rerank]` section of a study."""

from typing import Literal, Self

from pydantic import Field, model_validator

from recaudit.metrics.calibration import Trait
from recaudit.settings import Settings

Method = Literal["exposure", "calibrated", "two_sided"]
Over = Literal["items", "providers"]


class RerankConfig(Settings):
    """Which systems are re-ranked, how, and to what end."""

    methods: tuple[str, ...] = Field(("exposure",), min_length=1)
    """Any of exposure, calibrated, two_sided and "module:object". Each adds "<system>+<method>"."""
    max_gini: float | None = Field(None, ge=0, lt=1)
    """The aim for exposure and two_sided: the highest Gini, of items or providers, that you accept."""
    max_ndcg_loss: float | None = Field(None, ge=0, lt=1)
    """The aim: the share of NDCG that you would give up. 0.03 where no other aim applies."""
    systems: tuple[str, ...] | None = None
    """The systems to re-rank, as names or patterns such as "gpt*". By default, all but the random ones."""
    over: Over | None = None
    """What shares the exposure. By default items, but for two_sided providers if the catalogue has them."""
    calibrate: Trait = "genres"
    """What calibrated matches to each user's history."""
    group: str = "activity"
    """The user attribute whose groups two_sided keeps close, or "activity"."""
    candidates: int = Field(500, ge=2, le=10_000)
    """How many candidates a baseline proposes for each user."""
    llm_candidates: int | None = Field(None, ge=2, le=200)
    """How many items an LLM is asked for. By default three times k."""

    @property
    def ndcg_loss(self) -> float:
        """The aim wherever `max_gini` does not apply."""
        return 0.03 if self.max_ndcg_loss is None else self.max_ndcg_loss

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.methods)) < len(self.methods):
            raise ValueError("methods lists one twice: remove it")
        if (
            self.max_gini is not None
            and self.max_ndcg_loss is not None
            and set(self.methods) <= {"exposure", "two_sided"}
        ):
            raise ValueError("give one aim: max_gini or max_ndcg_loss")
        return self
