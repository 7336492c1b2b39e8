"""Filtering, splitting and sampling. How a user is split depends only on their rows and the seed."""

import hashlib
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recaudit.data.config import DataConfig, SplitKind
from recaudit.data.tables import Dataset, Split, codes
from recaudit.errors import InputError

REPEATS_DROPPED = "row(s) that repeat a user and item dropped; the latest counts (see repeat_consumption)"


def split_dataset(
    dataset: Dataset,
    kind: SplitKind = "random",
    ratios: tuple[float, float, float] = (0.8, 0.1, 0.1),
    seed: int = 0,
) -> Split:
    """Divide each user's interactions into train, validation and test, keeping the file's order in each.

    A share is rounded, and is at least one row while a row is left for training; test is served first.
    "temporal" holds out the latest rows, and "leave-last-out" the latest one for each part. Rows with the
    same time keep the file's order.
    """
    dataset = merge_repeats(dataset)
    rows, notes = dataset.interactions, dataset.notes
    user_ids = rows["user_id"].unique()
    users = codes(rows["user_id"], user_ids)
    if kind == "random":
        key: NDArray[np.generic] = _row_hashes(rows, _hashes(user_ids, f"split {seed}")[users], dataset)
    elif "timestamp" in rows:
        if missing := rows["timestamp"].null_count():
            raise InputError(
                f'{dataset.name}: {missing:,} interaction(s) have no time, which split = "{kind}" needs: '
                'fill them in, or set split = "random"'
            )
        key = rows["timestamp"].to_numpy()
    elif kind == "leave-last-out":
        key = np.arange(rows.height)
        notes += (f"{dataset.name}: there are no times, so each user's last row in the file is held out",)
    else:
        raise InputError(
            f'{dataset.name} has no times, which split = "temporal" needs: set columns.timestamp under '
            '[data], or split = "random"'
        )
    keys = pl.DataFrame({"user": users, "key": key})
    order = keys.select(pl.arg_sort_by("user", "key", maintain_order=True))
    sizes = np.bincount(users)
    from_end = np.empty(rows.height, np.int32)
    from_end[order.to_series().to_numpy()] = np.repeat(np.cumsum(sizes), sizes) - np.arange(rows.height)

    def held_out(share: float, left: NDArray[np.intp]) -> NDArray[np.intp]:
        wanted = 1 if kind == "leave-last-out" else np.maximum(np.floor(sizes * share + 0.5 + 1e-9), 1)
        return np.minimum(wanted if share > 0 else 0, left - 1).astype(np.intp)

    tests = held_out(ratios[2], sizes)
    in_test = from_end <= tests[users]
    in_train = from_end > (tests + held_out(ratios[1], sizes - tests))[users]
    if not in_test.any():
        raise InputError(
            f"{dataset.name}: no user has two interactions, so none can be tested: add more data"
        )
    split = dataset.divided(rows.filter(in_train), rows.filter(~in_train & ~in_test), rows.filter(in_test))
    return replace(split, notes=notes, in_order=kind != "random")


def sample_users(split: Split, config: DataConfig, seed: int = 0) -> pl.Series:
    """The users to audit, sorted: all with a test item, or a sample that any larger one contains."""
    size = len(split.user_ids)
    eligible = np.bincount(split.pairs("test")[0], minlength=size) > 0
    if config.sample_from == "moderate":
        activity = np.bincount(split.pairs("train")[0], minlength=size)
        low = np.quantile(activity[eligible], 0.25, method="lower")
        high = np.quantile(activity[eligible], 0.75, method="higher")
        eligible &= (low <= activity) & (activity <= high)
    users = split.user_ids.filter(eligible)
    if config.sample_users is None:
        return users
    return sampling_order(users, seed).head(config.sample_users).sort()


def sampling_order(users: pl.Series, seed: int = 0) -> pl.Series:
    """`users` in the order in which a growing sample takes them in."""
    return users.gather(np.argsort(_hashes(users, f"sample {seed}")))


def merge_repeats(dataset: Dataset) -> Dataset:
    """One row for each user and item, the latest, unless the data has repeat consumption."""
    if dataset.repeat_consumption or (keep := is_latest(dataset.interactions)).all():
        return dataset
    remark = f"{dataset.name}: {(~keep).sum():,} {REPEATS_DROPPED}"
    return replace(dataset, interactions=dataset.interactions.filter(keep), notes=(*dataset.notes, remark))


def is_latest(rows: pl.DataFrame) -> NDArray[np.bool_]:
    """Whether each row is the last of its user and item, by time and then by the file's order."""
    # Sorting hashes finds the few candidates in far less memory than grouping every pair.
    hashes = rows.select("user_id", "item_id").hash_rows()
    ordered = np.sort(hashes.to_numpy())
    shared = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    keep = np.ones(rows.height, np.bool_)
    if len(shared):
        suspects = rows.with_row_index("row").filter(hashes.is_in(shared.implode()))
        if "timestamp" in rows:
            suspects = suspects.sort("timestamp", maintain_order=True)
        keep[suspects.filter(~pl.struct("user_id", "item_id").is_last_distinct())["row"].to_numpy()] = False
    return keep


def k_core(dataset: Dataset, k: int) -> Dataset:
    """The largest part in which every user has `k` items and every item `k` users. The catalogue shrinks."""
    rows = dataset.interactions
    items = codes(rows["item_id"], dataset.catalog["item_id"])
    users = codes(rows["user_id"], rows["user_id"].unique())
    size = dataset.catalog.height
    core_users, core_items = np.divmod(np.unique(users.astype(np.int64) * size + items), size)
    while len(core_users):
        dense = (np.bincount(core_users)[core_users] >= k) & (np.bincount(core_items)[core_items] >= k)
        if dense.all():
            break
        core_users, core_items = core_users[dense], core_items[dense]
    else:
        raise InputError(f"{dataset.name}: k_core = {k} leaves no interactions: lower it")
    kept_items = np.bincount(core_items, minlength=size) > 0
    kept = rows.filter((np.bincount(core_users, minlength=users.max() + 1) > 0)[users] & kept_items[items])
    remark = (
        f"{dataset.name}: k_core = {k} dropped {rows.height - kept.height:,} interaction(s) and "
        f"{size - kept_items.sum():,} item(s)"
    )
    catalog = dataset.catalog.filter(kept_items)
    return replace(dataset, catalog=catalog, interactions=kept, notes=(*dataset.notes, remark))


def _row_hashes(rows: pl.DataFrame, of_user: NDArray[np.uint64], dataset: Dataset) -> NDArray[np.uint64]:
    """A random number for each row, from its user, its item and how often that pair came before."""
    item_ids = rows["item_id"].unique()
    state = of_user ^ _hashes(item_ids, "item")[codes(rows["item_id"], item_ids)]
    if dataset.repeat_consumption:
        earlier = pl.int_range(pl.len(), dtype=pl.UInt64).over("state")
        state += pl.DataFrame({"state": state}).select(earlier).to_series().to_numpy() * 0x9E3779B97F4A7C15
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's finaliser
        state ^= state >> shift
        state *= factor
    state ^= state >> 31
    return state


def _hashes(ids: pl.Series, salt: str) -> NDArray[np.uint64]:
    """Hashes that hold across machines and versions, which those of Python and polars do not."""
    digests = (hashlib.blake2b(f"{salt}\0{one}".encode(), digest_size=8).digest() for one in ids)
    return np.frombuffer(b"".join(digests), "<u8")
