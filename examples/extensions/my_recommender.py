"""A recommender from outside the package."""

import polars as pl

from recaudit.recommenders import Recommendations, Recommender


class Newest(Recommender):
    """The newest items that at least `min_users` have chosen, less those that the user has seen."""

    def __init__(self, system, min_users=10):
        super().__init__(system)
        self.min_users = min_users

    def recommend(self, requests, question):
        known = requests.split.train["item_id"].value_counts().filter(pl.col("count") >= self.min_users)
        items = requests.items.join(known, on="item_id").sort(
            "year", "item_id", descending=True, nulls_last=True
        )
        pairs = requests.ids.to_frame().join(
            items.select("item_id"), how="cross", maintain_order="left_right"
        )
        unseen = pairs.join(
            requests.history(question.for_validation), on=pairs.columns, how="anti", maintain_order="left"
        )
        return Recommendations.of(
            unseen.group_by("request_id", maintain_order=True).head(question.k), requests
        )
