"""Validation items that come between train and test are the latest of the history at test time."""

import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import simulated

import recaudit
from recaudit import data, metrics
from recaudit.baselines import MODELS, BaselinesConfig, fit
from recaudit.data import DataConfig, Split
from recaudit.data.tables import PARTS
from recaudit.llm import ModelConfig
from recaudit.prompts import PromptsConfig, PromptWriter, Variant

SPLIT = simulated.split()
JOINED = replace(SPLIT, train=pl.concat([SPLIT.train, SPLIT.valid]), valid=SPLIT.valid.clear())
OTHER_VALID = replace(SPLIT, valid=SPLIT.valid.with_columns(pl.col("item_id").reverse()))
TITLES = dict(zip(SPLIT.item_ids, data.display_titles(SPLIT.catalog), strict=True))
EVERYTHING = Variant(history=100)


def titles(rows, user):
    return {TITLES[item] for item in rows.filter(user_id=user)["item_id"]}


def shows_validation(split, user="u0"):
    prompt = PromptWriter(split, PromptsConfig()).write(EVERYTHING, user, 10).user
    assert not any(title in prompt for title in titles(split.test, user))
    (shown,) = {title in prompt for title in titles(split.valid, user)}
    return shown


@pytest.mark.parametrize(("kind", "shown"), [("temporal", True), ("leave-last-out", True), ("random", False)])
def test_a_prompt_shows_validation_items_only_where_they_are_the_latest(kind, shown):
    assert shows_validation(data.split_dataset(simulated.dataset(), kind)) == shown


def test_a_split_by_the_files_order_is_in_order_too():
    whole = simulated.dataset()
    untimed = replace(whole, interactions=whole.interactions.drop("timestamp"))
    assert shows_validation(data.split_dataset(untimed, "leave-last-out"))


def test_the_times_of_a_ready_split_tell_whether_validation_lies_between_train_and_test():
    assert shows_validation(SPLIT)
    stray = pl.when(user_id="u1").then(0).otherwise("timestamp").alias("timestamp")
    assert shows_validation(replace(SPLIT, valid=SPLIT.valid.with_columns(stray)))
    assert not shows_validation(replace(SPLIT, valid=SPLIT.test, test=SPLIT.valid))
    for times in (pl.exclude("timestamp"), [pl.exclude("timestamp"), pl.lit(1.0).alias("timestamp")]):
        untimed = replace(SPLIT, **{part: getattr(SPLIT, part).select(times) for part in PARTS})
        assert not shows_validation(untimed)
        assert shows_validation(replace(untimed, in_order=True))


@pytest.mark.parametrize("profile", ["top", "recent", "random"])
def test_every_profile_and_the_examples_draw_on_the_whole_history(profile):
    variant = Variant(scenario="next", profile=profile, shots=2)
    prompt = PromptWriter(SPLIT, PromptsConfig()).write(variant, "u0", 10)
    assert prompt == PromptWriter(JOINED, PromptsConfig()).write(variant, "u0", 10)
    assert f"Recommendation 2: {TITLES[SPLIT.valid.filter(user_id='u0')['item_id'][-1]]}" in prompt.user


@pytest.mark.parametrize("users", [40, 400], ids=["solved over users", "solved over items"])
def test_ease_scores_the_whole_history_with_weights_from_train(users):
    split = simulated.split(users=users)
    train = split.matrix("train").toarray().astype(float)
    inverse = np.linalg.inv(train.T @ train + 250 * np.eye(train.shape[1]))
    expected = split.matrix("train", "valid") @ (np.eye(len(inverse)) - inverse / inverse.diagonal())
    lists = fit("ease", split).recommend(split.user_ids, 10)
    places = split.user_codes(lists["user_id"]), split.item_codes(lists["item_id"])
    assert lists["score"].to_numpy() == pytest.approx(expected[places], abs=1e-5)


@pytest.mark.parametrize("name", ["itemknn", "ease", "seqrules"])
def test_the_latest_item_leads_to_its_companion_even_for_a_user_new_since_training(name):
    def rows(time, **histories):
        pairs = [(user, item, time) for user, items in histories.items() for item in items]
        return pl.DataFrame(pairs, ["user_id", "item_id", "timestamp"], orient="row")

    train = rows(1.0, p="xy", q="xy", r="ab", s="ab", t="ab", old="c")
    catalog = pl.DataFrame({"item_id": list("abcxyz")})
    split = Split(catalog, train, rows(2.0, old="xz", new="x"), rows(3.0, old="y", new="y"))
    assert fit(name, split).recommend(["old", "new"], 1)["item_id"].to_list() == ["y", "y"]


@pytest.mark.parametrize("name", [name for name in MODELS if MODELS[name].gradient])
def test_a_gradient_model_is_trained_again_on_the_whole_histories(name):
    once = BaselinesConfig(settings={name: {"max_epochs": 1}})
    lists = [fit(name, split, once).recommend(SPLIT.user_ids, 10) for split in (SPLIT, JOINED)]
    assert lists[0].equals(lists[1])


@pytest.mark.parametrize("name", MODELS)
def test_lists_for_validation_know_nothing_of_it(name):
    once = BaselinesConfig(settings={name: {"max_epochs": 1}} if MODELS[name].gradient else {})
    lists = [
        fit(name, split, once).recommend(SPLIT.user_ids, 10, ["train"]) for split in (SPLIT, OTHER_VALID)
    ]
    assert lists[0].equals(lists[1])


def test_seqrules_on_a_temporal_split_of_ml_latest_small(shared_data):
    config = DataConfig(catalog="movies.csv", interactions="ratings.csv", split="temporal")
    split = data.load_split(config, shared_data / "ml-latest-small")
    lists = fit("seqrules", split).recommend(split.user_ids, 10).with_columns(system=pl.lit("x"))
    assert metrics.evaluate(lists, split, metrics=["ndcg"]).metrics["value"][0] == pytest.approx(
        0.119, abs=1e-3
    )


def study(split="temporal", users=12, **sections):
    files = {"catalog": "movies.csv", "interactions": "ratings.csv"}
    return {"data": files | {"split": split, "sample_users": users}, "baselines": {"models": []}, **sections}


def prompts_of(settings, folder):
    model = ModelConfig.from_callable(lambda messages: "", "sim", revision="1")
    recaudit.plan(settings, "out", prompts="prompts.jsonl", models=[model])
    asked = map(json.loads, (folder / "prompts.jsonl").read_text().splitlines())
    return {(one["purpose"], one["run"], one["user_id"]): one["messages"][-1]["content"] for one in asked}


def test_the_list_that_tunes_a_re_ranker_is_asked_without_the_validation_items(files):
    prompts = {"history": 100, "retrieval": "seqrules", "candidates": 40}
    asked = prompts_of(study(prompts=prompts, rerank={"systems": ["sim*"]}), files)
    assert {key[:2] for key in asked} == {("audit", 1), ("candidates", 1), ("candidates", 0)}
    model = fit("seqrules", SPLIT)
    for (_, run, user), text in asked.items():
        history, _, offer = text.partition("these candidates")
        assert {title in history for title in titles(SPLIT.valid, user)} == {run == 1}
        expected = model.recommend([user], 40, ["train", "valid"] if run else ["train"])
        assert set(re.findall(r"^- (.+)$", offer, re.MULTILINE)) == titles(expected, user)


@pytest.mark.parametrize(("split", "aim"), [("random", {}), ("temporal", {"max_gini": 0.9})])
def test_no_second_list_is_bought_where_one_will_do(files, split, aim):
    asked = prompts_of(study(split, rerank=aim), files)
    assert {key[:2] for key in asked} == {("audit", 1), ("candidates", 1)}


def test_a_re_ranker_is_tuned_on_one_list_and_applied_to_the_other(files):
    histories = {user: titles(SPLIT.train, user) for user in SPLIT.user_ids}

    def answer(messages):
        """The validation items if the prompt lacks them, and else the test items."""
        text = messages[-1]["content"]
        user = next(user for user, own in histories.items() if all(title in text for title in own))
        latest = titles(SPLIT.valid, user)
        return simulated.numbered(sorted(titles(SPLIT.test, user) if min(latest) in text else latest))

    model = ModelConfig.from_callable(answer, "sim", revision="1")
    result = recaudit.run(study(prompts={"history": 100}, rerank={}), "out", models=[model])
    twin = result.metrics.filter(pl.col("system").str.ends_with("+exposure"), metric="ndcg")
    assert twin["value"].to_list() == [1]
    assert "validation hit" not in (files / "out" / "report.html").read_text()
