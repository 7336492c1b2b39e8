"""Users with similar histories, whom a prompt can show as examples."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from recaudit.data.tables import Split
from recaudit.errors import InputError


def distinct_ids(user_ids: Iterable[object], n: int) -> pl.Series:
    """The users of a request for `n` rows each, as text, in order, once each."""
    if n < 1:
        raise InputError(f"n is {n}: ask for at least 1 row a user")
    ids = [user_ids] if isinstance(user_ids, str) else user_ids
    return pl.Series("user_id", list(dict.fromkeys(map(str, ids))), pl.String)


def similar_users(split: Split, user_ids: Iterable[object], n: int) -> pl.DataFrame:
    """Each user's `n` nearest others by cosine over train: user_id, rank, neighbour_id, similarity.

    Only users who share an item count, so there may be fewer. Ties go to the id that sorts first.
    """
    from recaudit.baselines.itemknn import nearest

    ids = distinct_ids(user_ids, n)
    rows = split.user_codes(ids)
    neighbours, similarity = nearest(split.matrix("train"), rows[rows >= 0], n, [0.0])(0.0)
    asked, places = np.nonzero(similarity)
    return pl.DataFrame(
        {
            "user_id": ids.filter(rows >= 0).gather(asked),
            "rank": (places + 1).astype(np.int32),
            "neighbour_id": split.user_ids.gather(neighbours[asked, places]),
            "similarity": similarity[asked, places].astype(np.float64),
        }
    )
