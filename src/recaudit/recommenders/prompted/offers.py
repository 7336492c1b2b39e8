"""Retrieval prompts: the candidates that a model is offered."""

from dataclasses import dataclass
from functools import cache

import polars as pl

from recaudit.data import Requests
from recaudit.prompts import lottery
from recaudit.recommenders.base import CANDIDATES, Question, Recommendations, Recommender, System
from recaudit.recommenders.transcript import seen_by


class Offers:
    """So many `candidates` of `retriever` for each request, in a shuffled order."""

    def __init__(self, retriever: Recommender, requests: Requests, candidates: int, seed: int) -> None:
        self.retriever, self.candidates, self.seed, self._requests = retriever, candidates, seed, requests
        self.table, self.by_user = cache(self._table), cache(self._by_user)

    def _table(self, for_validation: bool) -> pl.DataFrame:
        """`request_id`, `item_id`, and the `place` in the prompt, from 0."""
        assert self._requests.items is not None
        titled = self._requests.items.drop_nulls("title")["item_id"]
        question = Question(self.candidates, purpose=CANDIDATES, for_validation=for_validation)
        ranking = self.retriever.recommend(self._requests, question).lists.filter(
            pl.col("rank") <= self.candidates, run=1
        )
        return _shuffled(ranking.filter(pl.col("item_id").is_in(titled.implode())), self.seed, "offer")

    def _by_user(self, for_validation: bool) -> dict[str, list[str]]:
        return seen_by(self.table(for_validation), "request_id", self._requests.ids)


class RandomPick(Recommender):
    """The control that shows what the candidates are worth with no model choosing among them."""

    def __init__(self, offers: Offers) -> None:
        name = offers.retriever.system.name
        super().__init__(
            System(f"{name}/random-pick", "control", note=f"a random pick from {name}'s candidates")
        )
        self.offers = offers

    def recommend(self, requests: Requests, question: Question) -> Recommendations:
        offered = self.offers.table(question.for_validation).filter(
            pl.col("request_id").is_in(requests.ids.implode())
        )
        picks = _shuffled(offered, self.offers.seed, "pick").filter(pl.col("place") < question.k)
        return Recommendations.of(picks.drop("place"), requests)


@dataclass(frozen=True)
class Picking:
    """That `system` picked among the candidates of `control`."""

    system: str
    control: RandomPick


def _shuffled(ranking: pl.DataFrame, seed: int, purpose: str) -> pl.DataFrame:
    pairs = ranking.select("request_id", "item_id")
    tickets = pl.Series([lottery(seed, purpose, *pair) for pair in pairs.iter_rows()], dtype=pl.Binary)
    order = pairs.with_columns(ticket=tickets).sort("request_id", "ticket").drop("ticket")
    return order.with_columns(place=pl.int_range(pl.len()).over("request_id"))
