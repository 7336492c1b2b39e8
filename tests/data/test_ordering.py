import itertools
import zlib

import polars as pl
import pytest

from recaudit.data import FileFormat, read_lists
from recaudit.errors import InputError


def rows(**columns):
    return pl.DataFrame({"user": ["a"] * 3, "item": ["x", "y", "z"], **columns})


def ranked(frame, **columns):
    return "".join(read_lists(frame, form=FileFormat(columns=columns)).table["item_id"])


def test_a_score_orders_the_list_under_a_known_or_a_given_name():
    assert ranked(rows(yhat=[0.1, 0.9, 0.5])) == "yzx"
    assert ranked(rows(rank=[None] * 3, score=[0.1, 0.9, 0.5])) == "yzx"
    assert ranked(rows(affinity=[0.1, 0.9, 0.5]), score="affinity") == "yzx"
    assert ranked(rows(distance=[0.1, 0.9, 0.5]), rank="distance") == "xzy"
    assert ranked(rows(score=[0.1, 0.9, 0.5]), score="affinity", rank="distance") == "yzx"


@pytest.mark.parametrize("cells", [[0.1, 0.9, 0.5], [3, 1, 2], [0.5] * 3, ["0,1", "9e-1", "n/a"]])
def test_numbers_under_an_unknown_header_are_refused_by_name(cells):
    with pytest.raises(InputError, match="numbers in 'hybrid'"):
        read_lists(rows(hybrid=cells))


def test_text_ids_times_and_an_index_leave_the_rows_in_their_order(tmp_path):
    file = tmp_path / "lists.csv"
    file.write_text(",user,item,title,requestId,timestamp\n7,a,z,1984,5,9\n2,a,x,Up,5,9\n4,a,y,Big,5,9\n")
    assert ranked(file) == "zxy"


@pytest.mark.parametrize("order", [{"score": [9, 5, 5, 5, 1]}, {"rank": [1, 2, 2, 2, 5]}])
def test_equals_go_by_checksum_in_whatever_order_they_were_written(order):
    frame = pl.DataFrame({"user": ["a"] * 5, "item": list("pxyzq"), **order})
    expected = "p" + "".join(sorted("xyz", key=lambda item: zlib.crc32(item.encode()))) + "q"
    for places in itertools.permutations([1, 2, 3]):
        assert ranked(frame[[0, *places, 4]]) == ranked(frame[[4, *places, 0]]) == expected


def test_equal_scores_in_neighbouring_lists_are_no_tie():
    frame = pl.DataFrame({"user": list("aabbcc"), "item": list("xyxyyx"), "score": [3, 2, 2, 1, 1, 0]})
    assert ranked(frame) == "xyxyyx"


@pytest.mark.parametrize(
    "frame",
    [
        rows(score=[0.5] * 3),
        rows(score=[float("nan")] * 3),
        pl.concat([rows(score=[1] * 3), rows(score=[2] * 3, user=["b"] * 3)]),
        pl.concat([rows(score=[1, 2, 3], system=["sound"] * 3), rows(score=[1] * 3, system=["flat"] * 3)]),
        pl.DataFrame({"user": ["a"], "items": [["x", "y"]], "scores": [[0.5, 0.5]]}),
    ],
)
def test_scores_that_order_nothing_are_refused(frame):
    with pytest.raises(InputError, match="orders nothing"):
        read_lists(frame)


@pytest.mark.parametrize("scores", [[0.1, 0.9, 0.5], "[0.1, 0.9, 0.5]", "0,1|0,9|0,5"])
def test_a_list_of_scores_orders_the_list_of_items_beside_it(scores):
    assert ranked(pl.DataFrame({"user": ["a"], "items": [list("xyz")], "scores": [scores]})) == "yzx"


def test_one_score_for_a_whole_list_leaves_it_as_it_stands():
    assert ranked(pl.DataFrame({"user": ["a"], "items": ["z|x|y"], "score": ["0.5"]})) == "zxy"
