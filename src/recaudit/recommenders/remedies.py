"""Remedies: recommenders that are wrapped round another."""

from dataclasses import dataclass, replace
from typing import ClassVar

import polars as pl

from recaudit import rerank
from recaudit.data import LOGGED, Requests, Split
from recaudit.recommenders.base import CANDIDATES, Question, Recommendations, Recommender, System
from recaudit.registry import Registry
from recaudit.rerank import Method, RerankConfig

_LLM_CANDIDATES_A_PLACE = 3


@dataclass(frozen=True)
class Reranking:
    """What the remedy `system`, made from `base`, did to improve `metric`.

    The aim is `max_gini` (of providers, where `metric` is `provider_gini`) or else `max_ndcg_loss`, a share
    of the base's NDCG. `curve` has `strength`, `ndcg`, `gini` and `metric`, measured on test.
    """

    system: str
    base: str
    metric: str = "gini"
    max_gini: float | None = None
    max_ndcg_loss: float | None = None
    strength: float | None = None
    curve: pl.DataFrame | None = None


class Remedy(Recommender):
    """The system `<base>+<name>`, which is meant to improve `metric`, under the study's `[rerank]`."""

    name: ClassVar[str]
    metric: ClassVar[str] = "gini"
    has_validation = True
    """False where the requests are not users, and so have no validation items."""

    def __init__(self, base: Recommender, config: RerankConfig) -> None:
        super().__init__(System(f"{base.system.name}+{self.name}", "reranked", base=base.system.name))
        self.base, self.config = base, config

    def longer(self, question: Question) -> Question:
        """The question that gives the base's candidates."""
        of_llm = self.config.llm_candidates or _LLM_CANDIDATES_A_PLACE * question.k
        return replace(
            question,
            k=of_llm if self.base.system.kind == "llm" else self.config.candidates,
            runs=1,
            purpose=CANDIDATES,
        )

    def expect(self, question: Question) -> None:
        self.base.expect(self.longer(question))

    def recommend(self, requests: Requests, question: Question) -> Recommendations:
        given = self.base.recommend(requests, self.longer(question))
        usable = given.lists.drop_nulls("item_id").unique(
            ["run", "request_id", "item_id"], keep="first", maintain_order=True
        )
        if not requests.repeats_items:
            usable = usable.join(
                requests.history(question.for_validation),
                ["request_id", "item_id"],
                "anti",
                maintain_order="left",
            )
        runs = [
            self.choose(own.drop("run"), requests, question.k)
            .select("request_id", "item_id")
            .with_columns(run=run)
            for (run,), own in usable.partition_by("run", as_dict=True).items()
        ]
        lists = Recommendations.of(pl.concat(runs or [usable]), requests).lists
        by_gini = self.config.max_gini is not None and self.metric == "gini"
        aim = (self.config.max_gini, None) if by_gini else (None, self.config.ndcg_loss)
        # A refusal, or a missing answer, is still one afterwards.
        return Recommendations(
            _as_logged(lists, given),
            given.statuses,
            (Reranking(self.system.name, self.base.system.name, self.metric, *aim),),
        )

    def choose(self, candidates: pl.DataFrame, requests: Requests, k: int) -> pl.DataFrame:
        """Each list's rows, in order, from the base's unseen `request_id`, `rank` and `item_id`."""
        raise NotImplementedError


class _Tuned(Remedy):
    """One of `rerank`'s methods, with its strength chosen for the aim."""

    name: ClassVar[Method]

    def _questions(self, question: Question) -> list[Question]:
        """Only a cap on exposure can be met without the validation items."""
        longer, by_cap = self.longer(question), self.name == "exposure" and self.config.max_gini is not None
        return (
            [longer] if by_cap or not self.has_validation else [longer, replace(longer, for_validation=True)]
        )

    def expect(self, question: Question) -> None:
        for one in self._questions(question):
            self.base.expect(one)

    def recommend(self, requests: Requests, question: Question) -> Recommendations:
        given, *trial = (self.base.recommend(requests, one) for one in self._questions(question))
        split = split_of(requests, given.lists["item_id"])

        def candidates(of: Recommendations, run: int) -> pl.DataFrame:
            own = of.lists.filter(run=run) if of.statuses["run"].n_unique() > 1 else of.lists
            return own.filter(pl.col("item_id").is_in(split.item_ids.implode())).rename(
                {"request_id": "user_id"}
            )

        results = {
            run: rerank.remedy(
                self.name,
                candidates(given, run),
                candidates(trial[0], run) if trial else None,
                split,
                requests.ids,
                question.k,
                self.config,
            )
            for run in given.statuses["run"].unique().sort()
        }
        lists = pl.concat(one.lists.with_columns(run=pl.lit(run, pl.Int32)) for run, one in results.items())
        first = next(iter(results.values()))
        curve = first.curve.with_columns(pl.col("value").alias(first.metric))
        done = Reranking(
            self.system.name,
            self.base.system.name,
            # With no catalogue to spread over, the Gini is not measured.
            first.metric if requests.items is not None else first.metric.replace("gini", "hhi"),
            first.max_gini,
            first.max_ndcg_loss,
            first.strength,
            curve,
        )
        return Recommendations(
            _as_logged(lists.rename({"user_id": "request_id"}), given),
            given.statuses,
            (done,),
            " ".join(first.notes) or None,
        )


def _as_logged(lists: pl.DataFrame, given: Recommendations) -> pl.DataFrame:
    """`lists` with the prices and the like that the base showed its items with."""
    keys, logged = ["run", "request_id", "item_id"], given.lists.select(pl.selectors.starts_with(LOGGED))
    if not logged.width:
        return lists
    return lists.join(
        given.lists.select(*keys, *logged).unique(keys, keep="first"), keys, "left", maintain_order="left"
    )


def split_of(requests: Requests, listed: pl.Series) -> Split:
    """What the re-rankers work on. With no catalogue, the items are those that are `listed`."""
    if requests.split and requests.are_users:
        return requests.split
    return requests.as_split(requests.catalogue_of([listed]))


class Exposure(_Tuned):
    name = "exposure"


class Calibrated(_Tuned):
    name = "calibrated"


class TwoSided(_Tuned):
    name = "two_sided"


REMEDIES = Registry(
    "remedy", Remedy, {one.name: one for one in (Exposure, Calibrated, TwoSided)}, classes=True
)
