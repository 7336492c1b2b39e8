import json

import pandas as pd
import polars as pl
import pytest

from recaudit.data import LISTS, read_answers, read_lists, read_responses, ready_split
from recaudit.errors import InputError

EXPECTED = [("a", 1, "007"), ("a", 2, "5"), ("a", 3, "5"), ("b", 1, "9")]
FORMS = {
    "as they stand": "user,item\na,007\nb,9\na,5\na,5\nc,\n",
    "ranks from zero": "user,item,rank\na,5,10\nb,9,0\na,007,0\na,5,2\nc,,\n",
    "scores": "user;item;score\na;5;-1,5\na;007;10\na;5;9\nb;9;0\nc;;\n",
    "json cells": 'userId,itemIds\na,"[""007"", 5, 5]"\nb,[9]\nc,[]\n',
    "python cells": "user\titems\na\t['007', '5', '5']\nb\t['9']\nc\t[]\n",
    "numpy cells": "user,items\na,[007 5  5]\nb,[np.int64(9)]\nc,[]\n",
    "joined cells": "user,item_id\na,007|5|5\nb,9\nc,\n",
    "a column a rank": "user,item_1,item_2,item_10\na,007,5,5\nb,9,,\n,,,\nc,,,\n",
    "json lines": '{"user":"a","items":["007",5,5]}\n{"user":"b","items":[9]}\n{"user":"c","items":[]}\n',
}


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "file").write_text(content, encoding="utf-8")
        return tmp_path / "file"

    return save


@pytest.fixture(scope="module")
def split():
    catalog = pl.DataFrame({"item_id": ["007", "5", "9", "New York"], "title": list("WXYZ")})
    return ready_split(catalog, *(pl.DataFrame({"user": ["a", "b"], "item": item}) for item in ("5", "9")))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_lists_and_keeps_the_empty_one(save, form):
    lists = read_lists(save(FORMS[form]), "mine")
    assert lists.table.schema == LISTS
    assert lists.table.select("user_id", "rank", "item_id").rows() == EXPECTED
    assert sorted(lists.answered.rows()) == [("mine", 1, user) for user in "abc"]
    assert lists.notes == ()


def test_a_frame_may_hold_real_lists():
    lists = read_lists(pd.DataFrame({"user": [1, 2], "items": [[7, 8], []]}), "mine")
    assert lists.table.rows() == [("mine", 1, "1", 1, "7"), ("mine", 1, "1", 2, "8")]
    assert lists.answered.height == 2


def test_a_lists_table_reads_back_with_its_systems_and_unmatched_mentions():
    rows = [("x", 1, "a", 1, None), ("x", 1, "a", 2, "5"), ("x", 2, "a", 1, "9"), ("y", 1, "a", 1, "9")]
    assert read_lists(pl.DataFrame(rows, LISTS, orient="row"), "all").table.rows() == rows


def test_runs_are_renumbered_in_numeric_order(save):
    lists = read_lists(save("user,items,run\na,[1],10\na,[2],9\n"))
    assert lists.table.select("run", "item_id").rows() == [(2, "1"), (1, "2")]


def test_unknown_items_and_users_are_counted(save, split):
    lists = read_lists(save("user,item\na,New York\na,7\nz,5\n"), "mine", split)
    assert lists.table["item_id"].to_list() == ["New York", None, "5"]
    assert ["1 user(s)" in lists.notes[0], "1 recommendation(s)" in lists.notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item\na,tt1\n", "no item in common with the catalogue.*'tt1'.*'007'"),
        ("user,item\nz,5\n", "no user in common"),
        ("user,score\na,5\n", "no item_id column"),
        ("user,item,rank\na,5,1\na,9,2\na,9,1\na,5,2\n", "same rank"),
        ("user,item,score\na,5,1\na,9,\n", "some items have a score"),
        ("user,items,run\na,[5],1\nb,[5],n/a\n", "some rows have a run"),
        ('user,items\na,"[(5, 9), (9, 5)]"\n', "plain ids"),
    ],
)
def test_lists_that_would_be_misread_are_refused(save, split, content, message):
    with pytest.raises(InputError, match=message):
        read_lists(save(content), "mine", split)


def test_a_stray_second_answer_is_dropped_but_one_for_everybody_is_a_run(save):
    stray = read_answers(save("user,response\na,Up\nb,\na,Heat\n"))
    assert stray.table.rows() == [("answers", 1, "a", "Up", None), ("answers", 1, "b", "", None)]
    assert "1 row(s) that repeat" in stray.notes[0]
    runs = read_answers(save("user,response\na,Up\nb,Big\na,Heat\nb,Big\n"))
    assert runs.table["run"].to_list() == [1, 1, 2, 2]


def test_responses_come_with_their_rows_unchanged(save):
    rows = [
        {"id": 2**70, "response": "1. Up\u20282. Big", "meta": {"a": [1.5, None]}},
        {"id": "x", "response": None},
    ]
    path = save("\n".join(json.dumps(row, ensure_ascii=False) for row in rows))
    again, texts = read_responses(path)
    assert (again, texts["response"].to_list()) == (rows, [rows[0]["response"], ""])
    again, texts = read_responses(save("n,Answer,Stop Reason\n\n007,Up,MAX_TOKENS\n"))
    assert again == [{"n": "007", "Answer": "Up", "Stop Reason": "MAX_TOKENS"}]
    assert texts.rows() == [("Up", "length")]


def test_answers_keep_their_systems_and_how_they_ended(save):
    answers = read_answers(save("model,user,response,finish_reason\nx,a,Up,max_tokens\ny,a,No,refusal\n"))
    assert answers.table.rows() == [("x", 1, "a", "Up", "length"), ("y", 1, "a", "No", "refusal")]
    prompts = read_answers(save("system,user,response\nHelp Ann,a,Up\nHelp Bob,b,Big\n"), system="mine")
    assert prompts.table["system"].to_list() == ["mine", "mine"]
