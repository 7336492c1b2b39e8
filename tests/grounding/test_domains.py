"""Untidy catalogues of books, tracks, games, jobs and products, with lines and answers labelled by a model.

A file in domains/ has a catalogue, a blank line, and then texts, each followed by `-->` and the ids that it
recommends; `a/b` accepts either. `-/->` marks a text that is known to be misread.

The reader learned from these texts. They show that what was read right still is, and say nothing of new text.
"""

import re
from functools import cache
from pathlib import Path

import polars as pl
import pytest

from recaudit.grounding import Matcher

FILES = sorted((Path(__file__).parent / "domains").glob("*.txt"))


@cache
def readings(path):
    """Each text, whether it is known to be misread, the ids found, and the ids expected."""
    table, _, cases = path.read_text("utf-8").partition("\n\n")
    matcher = Matcher(pl.read_csv(table.encode(), separator="|", quote_char=None, infer_schema=False))
    return [
        (text, bool(known), matcher.read(text).item_ids, [either.split("/") for either in ids.split()])
        for text, known, ids in re.findall(r"\s*((?s:.+?))\s-(?:-|(/-))>(.*)", cases)
    ]


def is_right(found, expected):
    return len(found) == len(expected) and all(map(list.__contains__, expected, found))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_text_yields_its_items_in_order(path):
    assert readings(path)
    assert [(text, ids[0]) for text, known, *ids in readings(path) if not known and not is_right(*ids)] == []


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_text_marked_as_misread_loses_its_mark_once_it_is_read_right(path):
    assert [text for text, known, *ids in readings(path) if known and is_right(*ids)] == []
