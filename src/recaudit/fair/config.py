"""Settings for training the recommender and for protecting it."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from recaudit.settings import MAX_K, Settings

Task = Literal["sequential", "direct"]
Mode = Literal["strict", "paper"]
Cut = Literal["valid", "test", "all"]
"""How much of a history the model reads: up to the validation item, up to the last item, or all of it."""

MOST_CANDIDATES = 500
"""In a prompt. T5 was pretrained on 512 tokens."""


class TrainConfig(Settings):
    """How the recommender is built and trained."""

    task: Task | None = None
    """`sequential` continues a history; `direct` ignores its order. By default, sequential given times."""
    checkpoint: str | None = None
    """A pretrained T5, such as `google-t5/t5-small`. By default a compact one is trained from scratch."""
    candidates: Annotated[int, Field(ge=2, le=MOST_CANDIDATES)] | None = None
    """Also learn to choose among this many candidates that are written into the prompt. The paper has 101."""
    holdout: Literal["items", "users"] = "items"
    """`items` keeps every user's last item for testing. `users` keeps only the test users', and learns from
    the others', which matters where histories are short."""
    epochs: Annotated[int, Field(ge=1)] | None = None
    """Passes over the data. By default 8, and more on small data sets; a pretrained T5 until it converges."""
    width: Annotated[int, Field(ge=8, le=1024, multiple_of=8)] = 64
    """The size of the compact model's states."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class ProtectConfig(Settings):
    """How the fair prompts are trained."""

    mode: Mode = "strict"
    """`paper` protects the user tokens; `strict` the decoder state and the lists too."""
    lambdas: Annotated[tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1)] = (1.0, 2.5, 8.0)
    """The weights of the adversary's loss to choose from, on validation."""
    steps: Annotated[int, Field(ge=1)] = 150
    """Updates of the prompts for each λ; strict mode's filter gets 8 to 12 times as many."""
    k: Annotated[int, Field(ge=1, le=MAX_K)] = 10
    """A length of list that strict mode must be ready to serve, besides those it has."""

    @field_validator("lambdas")
    @classmethod
    def _weakest_first(cls, lambdas: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(lambdas)))
