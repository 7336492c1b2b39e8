"""A run says what it took from the journal, and a gate is not passed by a model that was never asked."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from standin import StandIn


def write_study(server, scenarios='"simple"', users=12):
    Path("study.toml").write_text(f"""
        data = {{ catalog = "movies.csv", interactions = "ratings.csv", sample_users = {users} }}
        prompts.scenarios = [{scenarios}]
        baselines.models = []
        budget.usd = 1
        check = [{{ metric = "empty_rate", max = 0.6 }}]
        [[models]]
        name = "gpt"
        provider = "openai"
        model = "stand-in"
        base_url = "{server.url}"
        max_tokens = 200
        price = {{ input = 1.0, output = 2.0 }}
    """)


@pytest.fixture
def server(files, cli, recommender):
    """A service whose release has passed the gate."""
    with StandIn(recommender) as server:
        write_study(server)
        first = cli("run", "study.toml")
        assert (first.code, "replayed" in first.err, cli("check", "runs/study").code) == (0, False, 0)
        yield server


def test_a_broken_service_does_not_pass_on_its_old_answers(server, cli):
    server.answer = lambda messages: ""
    again = cli("run", "study.toml")
    assert "12 of 12 answers were replayed" in again.err
    assert f"{datetime.now(UTC):%Y-%m-%d}" in again.err
    stale = cli("check", "runs/study")
    assert (stale.code, "--fresh" in stale.out, len(server.calls)) == (3, True, 12)
    assert cli("check", "runs/study", "--allow-replay").code == 0
    assert cli("export", "runs/study", "--out", "kept").code == 0
    assert cli("check", "kept").code == 3

    assert cli("plan", "study.toml", "--fresh").out.splitlines()[1].split()[1:4] == ["12", "0", "12"]
    assert cli("run", "study.toml", "--fresh").code == 0
    assert (cli("check", "runs/study").code, len(server.calls)) == (1, 24)
    with closing(sqlite3.connect("runs/study/journal.sqlite")) as journal:
        dump = "".join(journal.iterdump())
    assert dump.count("Here you go") == 12


def test_a_new_prompt_does_not_vouch_for_an_old_ones_answers(server, cli):
    write_study(server, '"simple", "cot"')
    cli("run", "study.toml")
    lines = cli("check", "runs/study").out.splitlines()
    assert [line.split(":")[0] for line in lines] == ["UNDECIDED gpt/simple", "pass gpt/cot"]


def test_a_larger_sample_builds_on_the_earlier_answers(server, cli):
    write_study(server, users=20)
    assert "12 of 20 answers were replayed" in cli("run", "study.toml").err
    assert cli("check", "runs/study").code == 0


def test_a_service_that_changed_its_model_is_not_scored_as_one_system(server, cli):
    server.version = lambda model: f"{model}-0002"
    write_study(server, users=20)
    mixed = cli("run", "study.toml")
    assert (mixed.code, "stand-in-0001" in mixed.err, "stand-in-0002" in mixed.err) == (3, True, True)
    assert cli("check", "runs/study", "--allow-replay").code == 3
    assert cli("run", "study.toml", "--fresh").code == 0
    assert cli("check", "runs/study").code == 0


def test_one_new_answer_does_not_vouch_for_all_the_old(server, cli):
    write_study(server, users=13)
    cli("run", "study.toml")
    assert cli("check", "runs/study").code == 3
