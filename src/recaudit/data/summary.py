"""What a data set amounts to: its statistics and its checksums."""

import hashlib

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recaudit.data.tables import PARTS, Dataset, Split


def statistics(data: Dataset | Split) -> dict[str, float]:
    """Table 5 of Deldjoo (2024). `items` are those with an interaction; its "density" is `sparsity`."""
    if isinstance(data, Dataset):
        data = data.divided(data.interactions, data.interactions.clear(), data.interactions.clear())
    by_user, by_item = (
        np.sum([np.bincount(data.pairs(part)[side], minlength=size) for part in PARTS], axis=0)
        for side, size in enumerate((len(data.user_ids), len(data.item_ids)))
    )
    by_item = by_item[by_item > 0]
    total = int(by_user.sum())
    pairs = data.matrix(*PARTS).nnz if data.repeat_consumption else total
    return {
        "users": len(by_user),
        "items": len(by_item),
        "interactions": total,
        "interactions_per_user": total / len(by_user),
        "interactions_per_item": total / len(by_item),
        "sparsity": 1 - pairs / (len(by_user) * len(by_item)),
        "item_gini": _gini(by_item),
        "user_gini": _gini(by_user),
    }


def fingerprint(split: Split) -> dict[str, str]:
    """A SHA-256 of each table's content, whatever its file format and the order of its rows.

    A part's checksum covers who had which item, and how often. It leaves out ratings and times, so that a
    study and a `score` of the same split agree.
    """
    catalog = split.catalog.with_columns(pl.col("genres").list.join("|"))
    sums = {"catalog": table_sum(catalog, "item_id"), "users": table_sum(split.users, "user_id")}
    by_id = split.item_ids.arg_sort().to_numpy()
    place = np.argsort(by_id)
    for part in PARTS:
        users, items = split.pairs(part)
        has_user = np.bincount(users, minlength=len(split.user_ids)) > 0
        has_item = np.bincount(items, minlength=len(place))[by_id] > 0
        # Numbered among the part's own sorted ids, pairs don't depend on any other table.
        keys = (np.cumsum(has_user, dtype=np.int64) << 32)[users]
        keys += np.cumsum(has_item, dtype=np.int32)[place][items]
        keys.sort()
        digest = hashlib.sha256(keys.astype("<i8", copy=False).data)
        for ids in (split.user_ids.filter(has_user), split.item_ids.gather(by_id[has_item])):
            digest.update(ids.str.join("\0").item().encode() + b"\1")
        sums[part] = digest.hexdigest()
    return sums


def table_sum(table: pl.DataFrame, key: str) -> str:
    digest = hashlib.sha256()
    table = table.sort(key)
    for name in sorted(table.columns):
        cells = table[name].cast(pl.String).fill_null("").str.join("\0").item()
        digest.update(f"{name}\0{cells}".encode())
    return digest.hexdigest()


def _gini(counts: NDArray[np.intp]) -> float:
    size = len(counts)
    return float((2 * np.arange(1, size + 1) - size - 1) @ np.sort(counts) / (size * counts.sum()))
