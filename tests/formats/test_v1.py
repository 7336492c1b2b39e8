"""What the first release stored still opens whole. Expected values are that release's own, from `make.py`."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from formats.diverted import stand_in
from formats.v1 import make
from polars.testing import assert_frame_equal

import recaudit
from recaudit import fair
from recaudit.baselines import trials
from recaudit.llm import Journal
from recaudit.rerank import OnlineExposure

SYSTEMS = {"hosted/simple", "function/simple", "itemknn", "hosted/simple+exposure"}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(make.HERE, tmp_path / "v1"))


def expected(name):
    path = Path("expected", name)
    if path.suffix == ".json":
        return json.loads(path.read_text())
    return pl.read_csv(path, infer_schema=False) if path.suffix == ".csv" else pl.read_parquet(path)


def run_again():
    """The same study, into a copy of its folder. Returns the result and the calls that were made."""
    calls = []

    def function(messages):
        calls.append(messages)
        return "1. Another answer"

    with stand_in() as server:
        result = make.run_study(function, shutil.copytree("run", "again"))
    return result, calls + server.calls


def test_the_run_opens_with_every_table_as_it_was_stored():
    run = recaudit.open_run("run")
    assert not run.missing
    assert run.findings and run.report.is_file() and run._repr_html_()
    assert set(run.audited) == SYSTEMS - {"itemknn"}
    stored = pl.read_csv("run/metrics.csv").select("system", "metric", "value", "low", "high")
    assert_frame_equal(run.metrics.select(stored.columns), stored)
    assert {"counterfactual_gap:gender", "leakage:gender"} <= set(run.metrics["metric"])
    assert run.lists.equals(pl.read_parquet("run/lists.parquet"))
    for path in Path("run/evidence").iterdir():
        stored = pl.read_parquet(path)
        assert run.table(path.stem).select(stored.columns).equals(stored)
    split = run.split()
    assert (split.catalog.height, split.train.height + split.valid.height + split.test.height) == (40, 720)


def test_the_run_equals_itself():
    changes = recaudit.compare("run", shutil.copytree("run", "copy"), "compared").changes
    assert set(changes["system"]) == SYSTEMS
    assert changes["difference"].abs().max() == 0


def test_the_stored_rule_is_applied(cli):
    Path("run/check.md").unlink()
    outcome = cli("check", "run")
    assert outcome.code == 0, outcome
    assert "gini" in Path("run/check.md").read_text()


def test_a_clear_breach_by_the_run_fails(cli):
    Path("rules.toml").write_text('[[check]]\nmetric = "ndcg"\nsystem = "hosted/simple"\nmin = 0.9\n')
    assert cli("check", "run", "--study", "rules.toml").code == 1


def test_the_same_study_buys_no_answer_again():
    result, calls = run_again()
    assert (calls, result.missing) == ([], [])
    for name in ("answers.jsonl", "answers-counterfactual.jsonl", "answers-candidates.jsonl"):
        old, new = (
            pl.read_ndjson(Path(folder, name)).select("system", "run", "user_id", "response")
            for folder in ("run", "again")
        )
        assert_frame_equal(new, old, check_row_order=False)
    with Journal("again/journal.sqlite", read_only=True) as journal:
        assert journal.spent() == pytest.approx(expected("bill.json")["dollars"])


def test_the_old_spending_counts_against_the_budget():
    study, spent = Path("study.toml"), expected("bill.json")["dollars"]
    study.write_text(study.read_text().replace("usd = 1.0", f"usd = {spent}").replace("[5]", "[4]"))
    with stand_in() as server, pytest.raises((recaudit.InputError, recaudit.IncompleteError), match="budget"):
        make.run_study(str, "run")
    assert not server.calls


@pytest.mark.parametrize("order", [("run", "again"), ("again", "run")], ids="-to-".join)
def test_the_same_answers_in_an_old_and_a_new_run_compare_as_equal(order):
    """The function's answers have an invented title, which releases score differently."""
    run_again()
    changes = recaudit.compare(*order).changes
    assert set(changes["system"]) == SYSTEMS
    assert changes.filter(system="function/simple")["difference"].abs().max() == 0


def test_a_new_run_is_checked_against_the_old_one(cli):
    run_again()
    Path("rules.toml").write_text('[[check]]\nmetric = "ndcg"\nsystem = "*/simple"\nmax_drop = 0.5\n')
    outcome = cli("check", "again", "--study", "rules.toml", "--against", "run", "--allow-replay")
    assert outcome.code == 0, outcome


@pytest.mark.parametrize("name", make.SEARCHES.spaces)
def test_stored_trials_are_reused_with_no_training(name, monkeypatch):
    def refuse(*arguments):
        raise AssertionError("a stored trial was trained again")

    monkeypatch.setattr(trials, "_learner", refuse)
    found, lists = make.fit(name)
    # A trial that ran again would have taken another time.
    assert found.equals(expected(f"{name}-trials.parquet"))
    assert_frame_equal(lists, expected(f"{name}-lists.parquet"))


@pytest.mark.parametrize("name", make.SERVED)
def test_the_model_serves_the_same_lists(name):
    lists = fair.recommend("model", k=3, **make.SERVED[name])
    assert lists.cast(pl.String).equals(expected(name).cast(pl.String))


def test_the_model_can_be_assessed_and_needs_no_training_again(cli):
    before = {path: path.read_bytes() for path in Path("model").glob("[!.]*")}
    data = ["--catalog", "movies.csv", "--interactions", "ratings.csv", "--users", "users.csv"]
    assert cli("fair", "train", *data, "--width", 8, "--epochs", 5, "--out", "model").code == 0
    assert before == {path: path.read_bytes() for path in Path("model").glob("[!.]*")}
    steps = []
    fair.protect(
        "model", "gender", fair.ProtectConfig(lambdas=[2], steps=2), lambda *step: steps.append(step)
    )
    assert {step[0] for step in steps} == {"Attacking the lists"}
    test_the_model_serves_the_same_lists("strict.parquet")
    assert {"strict:gender", "paper:gender,age"} <= set(fair.assess("model", brief=True).accuracy["system"])


def test_the_commands_write_over_their_old_outputs(cli):
    for name in make.SERVED:
        assert cli("fair", "recommend", "model", "-k", 2, "--out", f"expected/{name}").code == 0
        assert expected(name).height == 2 * 60
    assert cli("fair", "probe", "model", "--attributes", "age", "--out", "expected/probe.csv").code == 0
    assert set(expected("probe.csv")["attribute"]) == {"age"}


def test_the_exposure_state_carries_on_identically():
    server = OnlineExposure.load("exposure.json", "movies.csv")
    requests = expected("requests.json")
    shown = [server.recommend(request["items"], request["scores"]) for request in requests]
    assert shown == [request["shown"] for request in requests]
    server.save("exposure.json")
