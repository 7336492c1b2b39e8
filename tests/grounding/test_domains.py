"""Untidy catalogues of books, tracks, games, jobs and products, with lines and answers labelled by a model.

A file in domains/ has a catalogue, a blank line, and then texts, each followed by `-->` and the ids that it
recommends; `a/b` accepts either. `-/->` marks a text that is known to be misread, which counts in the totals.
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


def count_right(found, expected):
    return sum(any(item in either for either in expected) for item in found)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_text_yields_its_items_in_order(path):
    assert readings(path)
    misread = [
        (text, found)
        for text, known, found, expected in readings(path)
        if not known and not (len(found) == len(expected) and all(map(list.__contains__, expected, found)))
    ]
    assert misread == []


@pytest.mark.parametrize(("whole", "precision", "recall"), [(False, 0.98, 0.90), (True, 0.99, 0.97)])
def test_the_totals_meet_the_targets(whole, precision, recall):
    cases = [
        (found, expected)
        for path in FILES
        for text, _, found, expected in readings(path)
        if ("\n" in text or len(expected) > 1) == whole
    ]
    right = sum(count_right(*case) for case in cases)
    assert right >= precision * sum(len(found) for found, _ in cases)
    assert right >= recall * sum(len(expected) for _, expected in cases)
