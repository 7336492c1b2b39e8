from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from recaudit.data import (
    DataConfig,
    Dataset,
    codes,
    fingerprint,
    load_dataset,
    load_split,
    read_catalog,
    ready_split,
    sample_users,
    split_dataset,
    write_csv,
)
from recaudit.errors import InputError

CATALOG = read_catalog(pl.DataFrame({"item_id": list("abcdefghijkl"), "title": list("ABCDEFGHIJKL")}))
DATA = simulated.dataset(users=60)


def frame(*pairs):
    return pl.DataFrame([tuple(pair) for pair in pairs], ["user_id", "item_id"], orient="row")


def pairs(part):
    return part.select("user_id", "item_id").rows()


def config(**settings):
    return DataConfig(catalog="items.csv", interactions="rows.csv", **settings)


@pytest.fixture
def load(tmp_path):
    def load(rows, **settings):
        write_csv(CATALOG, tmp_path / "items.csv")
        write_csv(rows, tmp_path / "rows.csv")
        return load_dataset(config(**settings), tmp_path)

    return load


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from("123"), st.sampled_from("abcdefgh"), st.integers(0, 3)), max_size=30),
    st.sampled_from(["random", "temporal", "leave-last-out"]),
)
def test_each_pair_is_in_exactly_one_part_and_everyone_trains(rows, kind):
    rows = [("1", "k", 0), ("1", "l", 1), *rows]
    data = Dataset(CATALOG, pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row"))
    split = split_dataset(data, kind)
    assert sorted(pairs(split.train) + pairs(split.valid) + pairs(split.test)) == sorted(
        {r[:2] for r in rows}
    )
    assert set(split.train["user_id"]) == {row[0] for row in rows}


def test_a_random_split_has_its_shares_and_follows_the_seed():
    split = split_dataset(DATA, seed=1)
    for part, size in ((split.train, 24), (split.valid, 3), (split.test, 3)):
        assert set(Counter(part["user_id"]).values()) == {size}
    assert split.test.equals(split_dataset(DATA, seed=1).test)
    shared = set(pairs(split.test)) & set(pairs(split_dataset(DATA, seed=2).test))
    assert 5 < len(shared) < 35  # a tenth of 180, by chance


def test_a_users_random_split_depends_on_neither_other_users_nor_row_order():
    few = DATA.interactions.filter(pl.col("user_id").str.ends_with("3")).reverse()
    everyone = split_dataset(DATA).test.filter(pl.col("user_id").str.ends_with("3"))
    assert set(pairs(split_dataset(replace(DATA, interactions=few)).test)) == set(pairs(everyone))


def test_temporal_splits_hold_out_the_latest_and_ties_keep_the_files_order():
    rows = frame(*(f"1{item}" for item in "jihgfedcba")).with_columns(timestamp=pl.Series([9.0, *[5] * 8, 1]))
    split = split_dataset(Dataset(CATALOG, rows), "temporal", (0.8, 0, 0.2))
    assert (pairs(split.test), pairs(split.valid)) == ([("1", "j"), ("1", "b")], [])
    split = split_dataset(Dataset(CATALOG, rows), "leave-last-out")
    assert (pairs(split.test), pairs(split.valid)) == ([("1", "j")], [("1", "b")])
    with pytest.raises(InputError, match="has no times"):
        split_dataset(Dataset(CATALOG, rows.drop("timestamp")), "temporal")


def test_repeated_plays_stay_only_with_repeat_consumption(load):
    rows = frame("1a", "1b", "1a", "1z").with_columns(
        rating=pl.Series([5, 3, 1, 1]), timestamp=pl.Series([9, 1, 2, 3])
    )
    merged = load(rows)
    assert merged.interactions["rating"].to_list() == [5, 3]
    assert ["outside the catalogue" in merged.notes[0], "1 row(s) that repeat" in merged.notes[1]] == [
        True,
        True,
    ]
    assert load(rows, repeat_consumption=True).interactions.height == 3
    assert pairs(load(rows, min_rating=4).interactions) == [("1", "a")]


def test_k_core_prunes_until_nothing_changes(load):
    core = load(frame("1a", "1b", "2a", "2b", "3b", "3c", "4c", "4d"), k_core=2)
    assert pairs(core.interactions) == pairs(frame("1a", "1b", "2a", "2b"))
    assert core.catalog["item_id"].to_list() == ["a", "b"]
    with pytest.raises(InputError, match="leaves no interactions"):
        load(frame("1a", "1b"), k_core=2)


def test_a_larger_sample_contains_a_smaller_one():
    split = split_dataset(DATA)
    small, large, other = (
        set(sample_users(split, config(sample_users=n), s)) for n, s in ((10, 0), (30, 0), (10, 1))
    )
    assert (len(small), len(large)) == (10, 30)
    assert small < large
    assert small != other


def test_moderate_users_are_the_middle_half_of_those_with_a_test_item():
    train = frame(*(f"{n}{item}" for n in range(1, 10) for item in "abcdefghi"[:n]), "0a")
    split = ready_split(CATALOG, train, frame(*(f"{n}l" for n in range(1, 10))))
    assert sample_users(split, config()).to_list() == list("123456789")
    assert sample_users(split, config(sample_from="moderate")).to_list() == list("34567")


def test_a_ready_split_loses_leaks_repeats_and_unknown_items_and_says_so():
    train, test = [frame("1a", "1a", "0z"), frame("2b")], frame("1a", "1b", "1c", "2a", "3a")
    split = ready_split(CATALOG, train, test, valid=frame("1b", "2b"))
    assert (pairs(split.train), pairs(split.valid)) == ([("1", "a"), ("2", "b")], [("1", "b")])
    assert pairs(split.test) == [("1", "c"), ("2", "a"), ("3", "a")]
    assert [note.partition(": ")[2][:8] for note in split.notes] == [
        *["1 row(s)"] * 3,
        "2 row(s)",
        "1 user(s",
    ]
    assert np.argwhere(split.matrix("valid", "test").toarray()).tolist() == [[0, 1], [0, 2], [1, 0], [2, 0]]
    plays = ready_split(CATALOG, train, test, repeat_consumption=True)
    assert plays.test.height == 5
    assert plays.matrix("train").max() == 1


@pytest.mark.parametrize(
    ("test", "message"),
    [("1z", "no item in common"), ("2b", "no user in common"), ("1a", "every row is also")],
)
def test_a_test_part_that_does_not_belong_is_refused(test, message):
    with pytest.raises(InputError, match=message):
        ready_split(CATALOG, frame("1a"), frame(test))


def test_fingerprints_follow_content_and_not_format(tmp_path):
    split = split_dataset(DATA)
    write_csv(split.catalog.reverse(), tmp_path / "items.csv")
    write_csv(split.users, tmp_path / "users.csv")
    for part in ("train", "valid", "test"):
        getattr(split, part).reverse().write_parquet(tmp_path / part)
    files = DataConfig(catalog="items.csv", users="users.csv", train="train", valid="valid", test="test")
    before = fingerprint(split)
    assert fingerprint(load_split(files, tmp_path)) == before
    after = fingerprint(replace(split, test=split.test.with_columns(pl.col("item_id").reverse())))
    assert [name for name in before if before[name] != after[name]] == ["test"]


@pytest.mark.parametrize(
    "settings",
    [
        {"k_core": 5},
        {"interactions": "a"},
        {"name": "ml-1m", "date_format": "DD/MM/YYYY"},
        {"name": "ml-1m", "date_format": "%d/%m/%Y %H"},
        {"name": "ml-1m", "catalog": "a"},
        {"name": "ml-1m", "ratios": (0.8, 0.1, 0.2)},
        {"catalog": "a", "train": "b"},
        {"catalog": "a", "train": "b", "test": "c", "k_core": 5},
    ],
)
def test_settings_that_contradict_each_other_are_refused(settings):
    with pytest.raises(ValidationError):
        DataConfig(**settings)


@pytest.mark.parametrize("size", [0, 1, 20_000])
def test_codes_are_positions_and_unknown_ids_have_none(size):
    known = [f"{'long-identifier-' * (n % 2)}{n}" for n in range(size)]
    asked = [None, "", "00", *reversed(known), *map(str, range(size + 50))]
    place = {one: at for at, one in enumerate(known)}
    found = codes(pl.Series(asked), pl.Series(known, dtype=pl.String))
    assert found.tolist() == [place.get(one, -1) for one in asked]
