"""An answer is scored as the user saw it; a ranking of ids is filtered first."""

import math
import random

import polars as pl
import pytest
import simulated

import recaudit
from recaudit import metrics
from recaudit.data import display_titles

FILES = {"catalog": "movies.csv", "train": "train.csv", "test": "test.csv"}
INVENTED = [f"Zzyzx Quorble Number {n}" for n in range(10)]


def titles_by_user(path):
    catalog = simulated.dataset().catalog
    titles = dict(zip(catalog["item_id"], display_titles(catalog), strict=True))
    rows = pl.read_csv(path, infer_schema=False).group_by("user_id").agg("item_id").rows()
    return {user: [titles[item] for item in items] for user, items in rows}


def answers(lines):
    return pl.DataFrame({"user_id": list(lines), "response": list(map(simulated.numbered, lines.values()))})


def value(result, system, metric):
    return result.metrics.filter(system=system, metric=metric)["value"].item()


def test_junk_before_a_good_list_costs_its_places(files, cli):
    held, seen = titles_by_user("test.csv"), titles_by_user("train.csv")
    given = {
        "invented": {user: INVENTED + own for user, own in held.items()},
        "seen": {user: [seen[user][0], *own] for user, own in held.items()},
        "repeated": {user: [own[0], *own] for user, own in held.items()},
    }
    result = recaudit.score(**FILES, answers={name: answers(lines) for name, lines in given.items()}, out="a")

    def ndcg(*ranks):
        return sum(1 / math.log2(rank + 1) for rank in ranks) / (1 + 1 / math.log2(3) + 1 / 2)

    for system, expected in {"invented": 0, "seen": ndcg(2, 3, 4), "repeated": ndcg(1, 3, 4)}.items():
        assert value(result, system, "ndcg") == pytest.approx(expected)
        assert value(result, system, "ndcg_filtered") == pytest.approx(1)
    assert value(result, "invented", "coverage") == 0
    assert result.lists.filter(system="repeated", user_id="u0")["rank"].to_list() == [1, 3, 4]

    answers(given["invented"]).write_ndjson("junk.jsonl")
    options = [f"--{name}={path}" for name, path in FILES.items()]
    assert cli("score", *options, "--answers=invented=junk.jsonl", "--filtered", "--out=b").code == 0
    assert value(recaudit.open_run("b"), "invented", "ndcg") == pytest.approx(1)


def test_a_ranking_of_ids_is_filtered(files):
    seen = pl.read_csv("train.csv").select("user_id", "item_id")
    lists = pl.concat([seen, pl.read_csv("test.csv").select("user_id", "item_id")])
    result = recaudit.score(**FILES, lists={"ids": lists}, out="a")
    assert value(result, "ids", "ndcg") == value(result, "ids", "ndcg_filtered") == pytest.approx(1)


@pytest.mark.parametrize("filtered", [False, True])
def test_a_study_sees_junk_that_only_one_gender_gets(run_study, recommender, filtered):
    def model(messages):
        junk = INVENTED if "female" in str(messages) else []
        return simulated.numbered(junk + recommender.titles[:10])

    result = run_study(model, counterfactual={"gender": ["female", "male"]}, filtered=filtered)
    assert value(result, "sim/simple", "counterfactual_gap:gender") == pytest.approx(0 if filtered else 1)


@pytest.mark.parametrize("seed", range(5))
def test_as_shown_agrees_with_the_definition_on_random_lists(seed):
    rng, split, k = random.Random(seed), simulated.split(users=30, items=40, per_user=20), 5
    pool = [None, *split.catalog["item_id"]]
    shown = {user: rng.choices(pool, k=rng.randrange(1, 9)) for user in split.user_ids}
    rows = [("s", user, rank, item) for user, items in shown.items() for rank, item in enumerate(items, 1)]
    rng.shuffle(rows)
    lists = pl.DataFrame(rows, ["system", "user_id", "rank", "item_id"], orient="row")
    scores = []
    for user, items in shown.items():
        held = set(split.test.filter(user_id=user)["item_id"])
        gain = sum(1 / math.log2(items.index(item) + 2) for item in held if item in items[:k])
        scores.append(gain / sum(1 / math.log2(place + 2) for place in range(len(held))))
    evaluation = metrics.evaluate(lists, split, k=k, as_shown=["s"], metrics=["ndcg"])
    assert evaluation.metrics["value"].item() == pytest.approx(sum(scores) / len(scores))
