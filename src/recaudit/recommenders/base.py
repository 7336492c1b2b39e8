"""The one protocol before everything that recommends."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from recaudit.data import Requests
from recaudit.errors import IncompleteError, InputError
from recaudit.prompts import Perturbation
from recaudit.prompts.cues import Cue
from recaudit.prompts.mask import Mask
from recaudit.report.text import listed, spoken

Kind = Literal["llm", "baseline", "imported", "reranked", "control"]

AUDIT, CANDIDATES = "audit", "candidates"
"""The purposes of the lists that are scored, and of the longer ones that a remedy chooses from."""

_KEYS = {"run": pl.Int32(), "request_id": pl.String()}
RANKED = pl.Schema(_KEYS | {"rank": pl.Int32(), "item_id": pl.String()})
ANSWERED = pl.Schema(_KEYS | {"status": pl.String()})


@dataclass(frozen=True)
class System:
    """A recommender as a report knows it. A control, such as a random pick, is never advised."""

    name: str
    kind: Kind = "imported"
    model: str | None = None
    decoding: str | None = None
    note: str | None = None
    base: str | None = None
    """The system that a remedy is wrapped round."""
    reads_text: bool = True
    """False for a service that is sent fields alone, and none of the user's words."""
    model_name: str | None = None
    """The study's name for its model, which the systems of one model share."""
    hides: str | None = None
    """The attributes that it hides, in words."""
    unprotected: str | None = None
    """The study's system that is this one with nothing hidden."""


def hidden_by(names: Sequence[str], choices: bool) -> str | None:
    """`System.hides`, where everyone hides `names`, and users may have `choices` of their own."""
    return listed([*map(spoken, names), *["what each user chose"] * choices], 10) or None


@dataclass(frozen=True, slots=True)
class OwnPrompt:
    """What an audit says to a model, word for word. Equal prompts with one `run` share one answer."""

    id: str
    user: str
    system: str | None = None
    """None is the model's own system prompt, if it has one."""
    run: int = 1
    only: tuple[str, ...] | None = None
    """A local model is held to a list of k of these titles. With None it writes freely, as all others do."""
    after: str | None = None
    """One of the study's requests. `user` is then added to the end of the system's own prompt for that."""
    fields: Mapping[str, object] = field(default_factory=dict, hash=False)
    """Further values for a service's placeholders."""


@dataclass(frozen=True)
class Script:
    """An audit's own prompts. Of those that were announced, any part may be asked at a time."""

    prompts: tuple[OwnPrompt, ...]
    local_tokens: int | None = None
    """The longest answer of a local model that writes freely."""


@dataclass(frozen=True)
class Replies:
    """The raw answers to a script."""

    table: pl.DataFrame
    """A row a prompt, in their order: `request_id` (its id), `run`, `response`, `finish`, and the usage."""


@dataclass(frozen=True)
class Question:
    """How requests are put to a recommender. One that reads no prompt takes only `k` and `for_validation`."""

    k: int
    runs: int = 1
    purpose: str = AUDIT
    """A word. A system's answers for one purpose are used only when all are in, and are filed together."""
    attribute: str | None = None
    value: str | None = None
    """What is stated of `attribute`, in place of the user's own value. None states nothing of it."""
    perturbation: Perturbation | None = None
    for_validation: bool = False
    """Whether the lists will be judged on the validation items, and so may hold them but not know of them."""
    part: tuple[int, int] = (1, 1)
    """For a model: which of so many equal parts of the requests. One that is not asked is not sent."""
    prior: float = 0
    """For a local model: the share of each title's log-probability with no history that is taken off."""
    script: Script | None = None
    """For a model: sent in place of the requests' prompts. It gives no lists, and `Replies` as its detail."""
    cue: Cue | None = None
    """What conveys `value`, in place of stating it. The statuses then have each list's `wording`."""
    votes: int = 1
    order: int = 0
    """Which of so many `votes` this is: another order of the candidates or else of the history, and another
    sample. Order 0 is the usual call."""
    mask: Mask | None = None
    """What is taken out of the user's words and fields, after any value or cue has been put in."""
    via: str = ""
    """Follows the system's name where its answers and their cost are filed, as in `+mask+vote`."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9_-]+", self.purpose):
            raise InputError(f"the purpose {self.purpose!r} names a file: use one word, in lower case")


@dataclass(frozen=True)
class Recommendations:
    """What a system gave, before any cleaning."""

    lists: pl.DataFrame
    """`RANKED`, maybe with a `score` and `data.LOGGED` columns. A null item is an unmatched mention."""
    statuses: pl.DataFrame
    """`ANSWERED`: a row for each list, the empty ones too. It may have a `timestamp`."""
    details: tuple[object, ...] = ()
    """Whatever else audits may want, which they find by its type."""
    note: str | None = None

    @classmethod
    def of(cls, ranking: pl.DataFrame, requests: Requests, *details: object) -> "Recommendations":
        """All `requests` answered, from `request_id`, `item_id`, and maybe `rank` and `run`."""
        if "run" not in ranking:
            ranking = ranking.with_columns(run=1)
        if "rank" not in ranking:
            ranking = ranking.with_columns(rank=pl.int_range(1, pl.len() + 1).over("run", "request_id"))
        runs = ranking.select(pl.col("run").unique().sort()) if len(ranking) else pl.DataFrame({"run": [1]})
        answered = runs.join(requests.ids.to_frame(), how="cross").with_columns(status=pl.lit("ok"))
        return cls(ranking.cast(RANKED), answered.cast(ANSWERED), details)


class UnansweredError(IncompleteError):
    """Some of a system's answers to a question are missing, so none may be scored."""


class Recommender(ABC):
    """Answers requests with lists."""

    def __init__(self, system: System) -> None:
        self.system = system

    def expect(self, question: Question) -> None:  # noqa: B027
        """Told of each question that will come, so that it can be planned, and sent with the rest."""

    @abstractmethod
    def recommend(self, requests: Requests, question: Question) -> Recommendations:
        """A list for each request. It may not depend on the held-out items."""
