"""Whatever is missing or empty, every audit gives numbers or nulls."""

import dataclasses

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from recaudit.metrics import compare, counterfactual, evaluate, group_fairness, list_leakage

USERS = ["u", "v", "w"]
ANSWERS = st.dictionaries(st.sampled_from(USERS), st.lists(st.sampled_from([*"abcd", None]), max_size=3))
PROMPTS = [(value, run) for value in ("f", "m", "x", None) for run in (1, 2)]


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(answers=st.lists(ANSWERS, min_size=8, max_size=8), described=st.booleans(), trained=st.booleans())
@example(answers=[{}] * 8, described=True, trained=True)
@example(answers=[{user: [] for user in USERS}] * 8, described=True, trained=False)
def test_no_audit_fails_or_gives_nan(as_lists, as_split, answers, described, trained):
    columns = {
        "genres": [["x"], [], ["y"], ["x"]],
        "year": [None, 1990, 1990, 2000],
        "provider": [*"ppq", None],
    }
    split = as_split(
        "abcd",
        test=dict.fromkeys(USERS, "a"),
        train={"u": "b", "v": "bc"} if trained else None,
        users={"user_id": USERS, "gender": ["f", "f", None], "age": [None] * 3},
        **(columns if described else {}),
    )

    def table(rows):
        asked = zip(PROMPTS, answers, strict=True)
        return pl.concat(as_lists(rows(own), run=r, attribute="gender", value=v) for (v, r), own in asked)

    lists = table(lambda own: own)
    statuses = table(lambda own: dict.fromkeys([*own, "stranger"], "a")).with_columns(status=pl.lit("ok"))
    named = [frame.with_columns(system=pl.col("value").fill_null("plain")) for frame in (lists, statuses)]
    evaluation = evaluate(named[0], split, statuses=named[1])
    assert evaluation.lists.height == sum(evaluation.lists["item_id"].is_in([*"abcd"]))
    pairs = {"f": "m", "x": "x"}
    for result in (
        evaluation,
        group_fairness(evaluation, min_users=2),
        list_leakage(evaluation),
        counterfactual(lists, split, statuses=statuses),
        compare(named[0], named[0], split, old_statuses=named[1], new_statuses=named[1], pairs=pairs),
    ):
        for field in dataclasses.fields(result):
            if isinstance(frame := getattr(result, field.name), pl.DataFrame):
                assert all(column.is_finite().all() for column in frame.select(pl.col(pl.Float64))), frame
                assert not any(frame[flag].any() for flag in {"significant", "flagged"} & set(frame.columns))
