"""A study's `[data]` section, or the files of a ready split, to checked tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recaudit.data.config import USUAL, DataConfig, FileFormat
from recaudit.data.domains import guess_domain
from recaudit.data.files import joined, no_overlap, note, read_catalog, read_interactions, read_users
from recaudit.data.named import load_named
from recaudit.data.reading.reader import Source, label_of
from recaudit.data.splits import REPEATS_DROPPED, is_latest, k_core, merge_repeats, split_dataset
from recaudit.data.tables import PARTS, Dataset, Part, Split, codes
from recaudit.errors import InputError

_LEAKS_DROPPED = "row(s) that are also in the training or validation data dropped"


def load_dataset(config: DataConfig, base_dir: str | Path = ".") -> Dataset:
    """The filtered data that `config` describes. The parts of a ready split are joined."""
    if not config.has_interactions:
        raise InputError("say where the data are: give name, or catalog and interactions")
    if config.is_ready_split:
        split = load_split(config, base_dir)
        rows = pl.concat([split.train, split.valid, split.test], how="diagonal")
        return Dataset(
            split.catalog, rows, split.users, split.name, split.domain, split.repeat_consumption, split.notes
        )
    notes: list[str] = []
    if config.name:
        dataset = load_named(config.name, _path(config.path, base_dir))
    else:
        catalog = read_catalog(_paths(config.catalog, base_dir)[0], config, notes)
        sources = _paths(config.interactions, base_dir)
        rows = _read_part(sources, catalog, config, notes)
        items = codes(rows["item_id"], catalog["item_id"])
        rows = rows.filter(_in_catalogue(rows, items, catalog, list(map(str, sources)), notes))
        dataset = Dataset(catalog, rows, name=sources[0].name, domain=_domain(config, base_dir, catalog))
    if users_file := _path(config.users, base_dir):
        users = _users(users_file, dataset.interactions["user_id"].unique(), config, notes)
        dataset = replace(dataset, users=users)
    settings = config.model_dump(include={"domain", "repeat_consumption"}, exclude_none=True)
    dataset = merge_repeats(replace(dataset, **settings, notes=(*dataset.notes, *notes)))
    notes = list(dataset.notes)
    rows = _well_rated(dataset.interactions, config.min_rating, [dataset.name], notes)
    dataset = replace(dataset, interactions=rows, notes=tuple(notes))
    return k_core(dataset, config.k_core) if config.k_core else dataset


def load_split(config: DataConfig, base_dir: str | Path = ".", seed: int = 0) -> Split:
    """The split that `config` describes, made here or read from files. Paths are relative to `base_dir`."""
    if not config.is_ready_split:
        return split_dataset(load_dataset(config, base_dir), config.split, config.ratios, seed)
    train = _paths(config.train, base_dir)
    known = load_named(config.name, _path(config.path, base_dir)) if config.name else None
    repeats = config.repeat_consumption
    split = ready_split(
        known.catalog if known else _paths(config.catalog, base_dir)[0],
        train,
        _paths(config.test, base_dir),
        valid=_paths(config.valid, base_dir),
        users=_path(config.users, base_dir),
        form=config,
        min_rating=config.min_rating,
        repeat_consumption=known.repeat_consumption if known and repeats is None else bool(repeats),
        name=known.name if known else train[0].name,
    )
    if known is None:
        return split.keeping({}, domain=_domain(config, base_dir, split.catalog))
    users = split.users if config.users else known.users
    return split.keeping({}, users=users, domain=config.domain or known.domain)


def _domain(config: DataConfig, base_dir: str | Path, catalog: pl.DataFrame) -> str:
    return config.domain or guess_domain(_paths(config.catalog, base_dir)[0], catalog, config)


def ready_split(
    catalog: Source,
    train: "Source | Sequence[Source]",
    test: "Source | Sequence[Source]",
    *,
    valid: "Source | Sequence[Source] | None" = None,
    users: "Source | None" = None,
    form: FileFormat = USUAL,
    min_rating: float | None = None,
    repeat_consumption: bool = False,
    domain: str = "movies",
    name: str = "your data",
    pairs_only: bool = False,
) -> Split:
    """A split made elsewhere. `pairs_only` leaves ratings and times unread, which saves memory.

    Rows of items outside the catalogue are dropped. Without repeat consumption, so are repeated pairs, and
    held-out pairs that an earlier part has. `notes` count them all.
    """
    notes: list[str] = []
    items = read_catalog(catalog, form, notes)
    given = (train, [] if valid is None else valid, test)
    frames: dict[Part, pl.DataFrame] = {}
    labels: dict[Part, list[str]] = {}
    for part, one in zip(PARTS, given, strict=True):
        sources = list(one) if isinstance(one, list | tuple) else [one]
        if not sources and part != "valid":
            raise InputError(f"no {part} file was given: name at least one")
        labels[part] = [label_of(source, part) for source in sources]
        if sources:
            frames[part] = _read_part(
                sources, items, form, notes, pairs_only=pairs_only and min_rating is None
            )
            frames[part] = _well_rated(frames[part], min_rating, labels[part], notes)
        else:
            frames[part] = frames["train"].clear()
    dataset = Dataset(items, pl.DataFrame(), name=name, domain=domain, repeat_consumption=repeat_consumption)
    # Popped, so that each part's memory is freed when rows are dropped from it.
    split = dataset.divided(*map(frames.pop, PARTS))
    split = split.keeping({part: _usable(split, part, labels[part], notes) for part in PARTS})
    if not repeat_consumption:
        split = _without_leaks(split, labels, notes)
    trained = np.bincount(split.pairs("train")[0], minlength=len(split.user_ids)) > 0
    cold = ~trained[np.unique(split.pairs("test")[0])]
    if cold.all():
        tested, trained_on = joined(labels["test"]), joined(labels["train"])
        raise no_overlap(tested, "user", split.test["user_id"], trained_on, split.train["user_id"])
    note(notes, labels["test"], int(cold.sum()), "user(s) have no training interactions")
    attributes = split.users if users is None else _users(users, split.user_ids, form, notes)
    return split.keeping({}, users=attributes, notes=tuple(notes))


def _usable(split: Split, part: Part, labels: list[str], notes: list[str]) -> NDArray[np.bool_]:
    rows: pl.DataFrame = getattr(split, part)
    keep = _in_catalogue(rows, split.pairs(part)[1], split.catalog, labels, notes)
    if not split.repeat_consumption:
        latest = is_latest(rows)
        note(notes, labels, int((keep & ~latest).sum()), REPEATS_DROPPED)
        keep &= latest
    return keep


def _without_leaks(split: Split, labels: Mapping[Part, list[str]], notes: list[str]) -> Split:
    """Drop held-out pairs that an earlier part has. Seen items are never recommended, so these never hit."""
    keep: dict[Part, NDArray[np.bool_]] = {}
    for at, part in enumerate(PARTS):
        users, items = split.pairs(part)
        if at and len(users):
            keep[part] = split.matrix(*PARTS[:at])[users, items] == 0
            leaked = int((~keep[part]).sum())
            note(notes, labels[part], leaked, _LEAKS_DROPPED)
    if not keep["test"].any():
        raise InputError(
            f"{joined(labels['test'])}: every row is also in the training or validation data: give the "
            "held-out rows, or set repeat_consumption"
        )
    return split.keeping(keep)


def _paths(setting: str | list[str] | None, base_dir: str | Path) -> list[Path]:
    names = [setting] if isinstance(setting, str) else setting or []
    return [Path(base_dir) / Path(name).expanduser() for name in names]


def _path(setting: str | None, base_dir: str | Path) -> Path | None:
    return _paths(setting, base_dir)[0] if setting else None


def _read_part(
    sources: Sequence[Source],
    catalog: pl.DataFrame,
    form: FileFormat,
    notes: list[str],
    *,
    pairs_only: bool = False,
) -> pl.DataFrame:
    frames = [
        read_interactions(source, form, notes, pairs_only=pairs_only, items=catalog["item_id"])
        for source in sources
    ]
    return pl.concat(frames, how="diagonal")


def _in_catalogue(
    rows: pl.DataFrame, items: NDArray[np.int32], catalog: pl.DataFrame, labels: list[str], notes: list[str]
) -> NDArray[np.bool_]:
    known = items >= 0
    if len(known) and not known.any():
        raise no_overlap(joined(labels), "item", rows["item_id"], "the catalogue", catalog["item_id"])
    note(notes, labels, int((~known).sum()), "row(s) of items outside the catalogue dropped")
    return known


def _well_rated(
    rows: pl.DataFrame, lowest: float | None, labels: list[str], notes: list[str]
) -> pl.DataFrame:
    if lowest is None:
        return rows
    label = joined(labels)
    if "rating" not in rows:
        raise InputError(f"{label} has no ratings, which min_rating needs: remove it, or set columns.rating")
    kept = rows.filter(pl.col("rating") >= lowest)
    if kept.is_empty():
        raise InputError(f"{label} has no rating of {lowest:g} or more: lower min_rating")
    note(notes, labels, rows.height - kept.height, f"row(s) not rated at least {lowest:g} dropped")
    return kept


def _users(source: Source, active: pl.Series, form: FileFormat, notes: list[str]) -> pl.DataFrame:
    users, label = read_users(source, form, notes), label_of(source, "users")
    described = int((codes(active, users["user_id"]) >= 0).sum())
    if not described:
        raise no_overlap(label, "user", users["user_id"], "the interactions", active)
    missing = len(active) - described
    note(notes, label, missing, "user(s) of the interactions have no row, and so no attributes")
    return users
