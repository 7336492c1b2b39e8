"""A remedy from outside the package."""

import polars as pl

from recaudit.recommenders import Remedy


class GenreCap(Remedy):
    """Moves an item to the back once three better ones have the same first genre."""

    name = "genre_cap"
    metric = "intra_list_diversity"

    def choose(self, candidates, requests, k):
        genres = requests.items.select("item_id", genre=pl.col("genres").list.first())
        ranked = candidates.join(genres, on="item_id").sort("request_id", "rank")
        crowded = pl.int_range(pl.len()).over("request_id", "genre") >= 3
        return ranked.sort("request_id", crowded, "rank").group_by("request_id", maintain_order=True).head(k)
