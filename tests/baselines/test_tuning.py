import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import polars as pl
import pytest
import simulated

from recaudit.baselines import BaselinesConfig, fit, store, trials
from recaudit.errors import InputError

# Not in order, so that no model is trained once more on the validation items.
SPLIT = replace(simulated.split(), in_order=False)
NO_VALID = replace(SPLIT, valid=SPLIT.valid.clear())
SPACE = {"learning_rate": [1e-3, 3e-4, 1e-5], "factors": [4, 8, 16, 32]}


def config(tune="grid"):
    return BaselinesConfig(tune=tune, spaces={"bpr": SPACE}, settings={"bpr": {"max_epochs": 40}})


def outcome(fitted):
    return fitted.trials.drop("seconds").rows(), fitted.recommend(SPLIT.user_ids, 10).rows()


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    return fit("bpr", SPLIT, config(), store=tmp_path_factory.mktemp("grid"), spread=map)


@pytest.fixture
def trainings(monkeypatch):
    """The jobs for which a gradient model was set up."""
    jobs, make = [], trials._learner
    monkeypatch.setattr(trials, "_learner", lambda job: jobs.append(job) or make(job))
    return jobs


def test_the_grids_are_the_papers_223_settings():
    sizes = {"bpr": 12, "itemknn": 35, "ngcf": 108, "multivae": 20, "lightgcn": 48}
    assert {name: len(BaselinesConfig(tune="grid").candidates(name)) for name in sizes} == sizes


def test_the_grid_chooses_the_best_on_validation(grid):
    assert grid.trials["state"].to_list() == ["complete"] * 12
    [chosen] = grid.trials.filter("chosen").to_dicts()
    assert chosen["ndcg"] == grid.validation_ndcg == grid.trials["ndcg"].max()
    alone = fit("bpr", SPLIT, BaselinesConfig(settings={"bpr": grid.settings}))
    assert json.loads(chosen["settings"]).items() <= alone.settings.items()
    assert outcome(alone)[1] == outcome(grid)[1]


@pytest.mark.parametrize("name", ["itemknn", "ease", "seqrules"])
def test_sharing_work_does_not_change_a_trial(name):
    searched = fit(name, SPLIT, BaselinesConfig(tune="grid")).trials
    for settings, ndcg in searched.select("settings", "ndcg").gather_every(3).rows():
        assert (
            fit(name, SPLIT, BaselinesConfig(settings={name: json.loads(settings)})).validation_ndcg == ndcg
        )


def test_a_fixed_setting_is_not_searched():
    fitted = fit("itemknn", SPLIT, BaselinesConfig(tune="fast", settings={"itemknn": {"k": 13}}))
    assert (len(fitted.trials), fitted.settings["k"]) == (5, 13)


def test_fast_prunes_poor_settings_and_finds_as_good_a_one(grid, tmp_path):
    fast = fit("bpr", SPLIT, config("fast"), store=tmp_path)
    pruned = fast.trials["state"] == "pruned"
    assert pruned.any()
    assert (grid.trials.filter(pruned)["ndcg"] < grid.validation_ndcg).all()
    assert fast.trials.filter(~pruned)["ndcg"].equals(grid.trials.filter(~pruned)["ndcg"])
    assert fast.validation_ndcg >= 0.98 * grid.validation_ndcg


def test_stored_trials_do_not_change_what_either_search_finds(grid, tmp_path, trainings):
    fast = fit("bpr", SPLIT, config("fast"), store=tmp_path)
    assert outcome(fit("bpr", SPLIT, config("grid"), store=tmp_path)) == outcome(grid)
    assert len(trainings) == 12 + (fast.trials["state"] == "pruned").sum()
    assert outcome(fit("bpr", SPLIT, config("fast"), store=tmp_path)) == outcome(fast)


def test_threads_and_processes_give_the_same_results(grid, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(3), raising=False)
    assert outcome(fit("bpr", SPLIT, config(), store=tmp_path / "threads")) == outcome(grid)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert outcome(fit("bpr", SPLIT, config(), store=tmp_path / "pool", spread=pool.map)) == outcome(grid)


def test_an_interrupted_search_resumes(grid, tmp_path, trainings):
    def interrupt(task, done, total, detail=""):
        if done == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit("bpr", SPLIT, config(), store=tmp_path, progress=interrupt)
    trainings.clear()
    assert outcome(fit("bpr", SPLIT, config(), store=tmp_path)) == outcome(grid)
    assert len(trainings) <= 5 + 1  # the rest, and the winner's vectors


@pytest.mark.parametrize("split", [SPLIT, NO_VALID], ids=["with validation", "without"])
def test_a_second_study_on_the_same_split_trains_nothing(split, tmp_path, monkeypatch, trainings):
    monkeypatch.setenv("RECAUDIT_CACHE", str(tmp_path))
    first = fit("lightgcn", split)
    trainings.clear()
    assert outcome(fit("lightgcn", replace(split, name="a copy"))) == outcome(first)
    assert not trainings
    assert list(tmp_path.glob("baselines/v1/*/lightgcn-*.json"))


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"k": 5},
        {"split": replace(SPLIT, train=SPLIT.train[1:])},
        {"split": replace(SPLIT, valid=SPLIT.valid[1:])},
        {"split": replace(SPLIT, repeat_consumption=True)},
        {"config": BaselinesConfig(settings={"bpr": {"max_epochs": 5, "l2": 0}})},
    ],
)
def test_nothing_stale_is_reused(change, tmp_path, trainings):
    arguments = {
        "split": SPLIT,
        "config": BaselinesConfig(settings={"bpr": {"max_epochs": 5}}),
        "store": tmp_path,
    }
    fit("bpr", **arguments)
    fit("bpr", **arguments | change)
    assert len(trainings) == 2


@pytest.mark.parametrize("suffix", ["json", "npz"])
def test_a_damaged_store_is_trained_again_to_the_same_result(suffix, tmp_path):
    settings = BaselinesConfig(settings={"ngcf": {"max_epochs": 12, "node_dropout": 0.1}})
    first = fit("ngcf", SPLIT, settings, store=tmp_path)
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:50])
    assert outcome(fit("ngcf", SPLIT, settings, store=tmp_path)) == outcome(first)


def test_the_store_keeps_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_VECTOR_BYTES", 1)
    for seed in range(3):
        fit("bpr", SPLIT, BaselinesConfig(settings={"bpr": {"max_epochs": 1}}), seed, tmp_path)
    assert len(list(tmp_path.rglob("*.npz"))) == 1


def test_a_store_that_cannot_be_written_names_the_fix(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="RECAUDIT_CACHE"):
        fit("ease", SPLIT, BaselinesConfig(tune="grid"), store=tmp_path / "file")


def test_training_stops_early_and_keeps_its_best_epoch(tmp_path):
    seen = []
    settings = BaselinesConfig(settings={"bpr": {"patience": 2}})
    fitted = fit("bpr", SPLIT, settings, store=tmp_path, progress=lambda task, done, *rest: seen.append(done))
    [best] = fitted.trials["epochs"]
    assert seen[-1] == best + 2 * 5 < 300
    exact = fit("bpr", SPLIT, BaselinesConfig(settings={"bpr": {"max_epochs": best}}))
    assert outcome(exact)[1] == outcome(fitted)[1]


def test_without_a_validation_part_the_end_of_train_serves_and_is_then_learned_too():
    tuned = fit("ease", NO_VALID, BaselinesConfig(tune="grid"))
    late = pl.col("timestamp").rank(descending=True).over("user_id") <= 3  # a tenth of 24, rounded up
    by_hand = replace(SPLIT, train=SPLIT.train.filter(~late), valid=SPLIT.train.filter(late))
    expected = fit("ease", by_hand, BaselinesConfig(tune="grid")).trials["ndcg"]
    assert tuned.trials["ndcg"].to_list() == pytest.approx(expected.to_list(), abs=1e-3)
    assert (
        outcome(tuned)[1]
        == outcome(fit("ease", NO_VALID, BaselinesConfig(settings={"ease": tuned.settings})))[1]
    )
    assert "the latest tenth" in tuned.notes[0]


def test_without_times_the_held_out_tenth_is_seeded():
    split = replace(NO_VALID, train=SPLIT.train.drop("timestamp"))
    first, second = (fit("ease", split, BaselinesConfig(tune="grid"), seed) for seed in range(2))
    assert first.validation_ndcg != second.validation_ndcg
    assert "a random tenth" in first.notes[0]


def test_tuning_with_nothing_to_validate_on_is_refused():
    split = replace(NO_VALID, train=SPLIT.train.unique("user_id"))
    with pytest.raises(InputError, match='tune = "none"'):
        fit("ease", split, BaselinesConfig(tune="grid"))
