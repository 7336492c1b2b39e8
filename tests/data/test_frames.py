"""The helpers that every package uses on the frames it is given."""

import itertools

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recaudit.data import CATALOG, as_catalog, as_frame, stretches
from recaudit.errors import InputError


@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.sampled_from([1, None]))))
def test_stretches_are_the_groups_of_consecutive_equal_rows(rows):
    frame = pl.DataFrame(rows, {"user_id": pl.String, "run": pl.Int32}, orient="row")
    expected = [len(list(group)) for _, group in itertools.groupby(rows)]
    starts, lengths = stretches(frame, ["user_id", "run"])
    assert lengths.tolist() == expected
    assert starts.tolist() == [0, *itertools.accumulate(expected)][:-1]


def test_a_pandas_frame_keeps_its_named_index_and_its_mixed_columns():
    table = pd.DataFrame({"item_id": [1, 2], "title": ["Heat", 1984], "score": [0.5, float("nan")]})
    assert as_frame(table.set_index("item_id")).rows() == [(1, "Heat", 0.5), (2, "1984", None)]
    assert as_frame(table[1:]).columns == ["item_id", "title", "score"]


def test_what_is_no_frame_is_refused_by_name():
    with pytest.raises(InputError, match="the lists is a list"):
        as_frame([1, 2], "the lists")


def test_a_catalogue_is_read_once_and_needs_titles_unless_told_otherwise():
    untitled = pd.DataFrame({"item_id": [1, 2], "genres": ["Drama|Crime", None]})
    catalog = as_catalog(untitled, needs_titles=False)
    assert catalog.schema == CATALOG
    assert catalog["genres"].to_list() == [["Drama", "Crime"], []]
    assert as_catalog(catalog) is catalog
    with pytest.raises(InputError, match="no title column"):
        as_catalog(untitled)
