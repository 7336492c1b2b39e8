"""Replayed answers, and asking afresh."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from calls import AMPLE, PRICE, served, texts, users

from recaudit.errors import InputError
from recaudit.llm import BudgetConfig, Journal, ModelConfig, ask, plan, preflight


@pytest.fixture
def model(server):
    return served(server, price=PRICE)


@pytest.fixture
def path(server, model, tmp_path):
    """A journal with four answers that say "old", from a server that now says "new"."""
    server.answer = lambda messages: "old"
    with Journal(tmp_path / "journal.sqlite") as journal:
        ask(model, users(4), journal, budget=AMPLE)
    server.answer = lambda messages: "new"
    return journal.path


def test_a_replay_is_known_whatever_the_clock_says(model, path, monkeypatch):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() - 86_400)
    with Journal(path) as journal:
        for _ in range(2):
            answers = ask(model, users(6), journal, budget=AMPLE)
            assert [journal.replayed(answer) for answer in answers] == [True] * 4 + [False] * 2


def test_a_fresh_start_asks_again_and_keeps_the_old_answers(server, model, path):
    with Journal(path) as journal:
        journal.start_afresh()
        answers = ask(model, users(4), journal, budget=AMPLE)
        assert texts(answers) == ["new"] * 4 and not any(map(journal.replayed, answers))
        assert journal.db.execute("SELECT count(*) FROM answers WHERE text = 'old'").fetchone() == (4,)
        assert journal.spent() == pytest.approx(server.bill(2, 10))
    with Journal(path) as journal:
        assert texts(ask(model, users(4), journal)) == ["new"] * 4
        journal.start_afresh()
        assert plan(model, users(4), journal).calls == 4
    assert len(server.calls) == 8


@pytest.mark.parametrize("fault", [None, "401"])
def test_a_plain_run_finishes_the_newest_round(server, model, path, fault):
    server.fault = lambda body: fault
    with Journal(path) as journal:
        journal.start_afresh()
        ask(model, users(1), journal, budget=AMPLE)
    server.fault = lambda body: None
    with Journal(path) as journal:
        assert texts(ask(model, users(4), journal, budget=AMPLE)) == ["new"] * 4


def test_a_fresh_start_that_sends_nothing_leaves_the_old_round_in_force(model, path):
    with Journal(path, read_only=True) as journal:
        journal.start_afresh()
        assert plan(model, users(4), journal).calls == 4
    with Journal(path) as journal:
        journal.start_afresh()
        with pytest.raises(InputError, match="not accepted"):
            preflight([(model, users(4))], journal, confirm=lambda plans: False)
        assert "budget" in ask(model, users(4), journal, budget=BudgetConfig(usd=0)).stopped
    with Journal(path) as journal:
        assert texts(ask(model, users(4), journal)) == ["old"] * 4


def test_served_models_and_functions_can_change(server, journal):
    function = ModelConfig.from_callable(lambda messages: "Heat", "f", revision="1")
    assert ask(served(server), users(1), journal).can_change and ask(function, users(1), journal).can_change


def test_a_journal_of_format_1_opens_whole(tmp_path):
    path = tmp_path / "journal.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(Path(__file__).with_name("journal-1.sql").read_text())
    address = {"base_url": "http://127.0.0.1:47113", "price": PRICE}
    models = [
        *(ModelConfig(name=n, provider=n, model="stand-in", **address) for n in ("anthropic", "ollama")),
        ModelConfig(
            name="m", provider="openai", model="stand-in", price=PRICE, base_url=address["base_url"] + "/v1"
        ),
        ModelConfig.from_callable(lambda messages: "asked again", "f", revision="1", price=PRICE),
    ]
    before = path.read_bytes()
    with Journal(path, read_only=True) as journal:
        assert [plan(model, users(2), journal).calls for model in models] == [0] * 4
        journal.start_afresh()
        assert [plan(model, users(2), journal).calls for model in models] == [2] * 4
    assert path.read_bytes() == before
    with Journal(path) as journal:
        for model in models:
            answers = ask(model, users(2), journal)  # with no budget, it would refuse to send a call
            assert texts(answers) == ["For user 0", "For user 1"] and all(map(journal.replayed, answers))
        journal.start_afresh()
        ask(models[-1], users(1), journal, budget=AMPLE)
    with Journal(path) as journal:
        assert texts(ask(models[-1], users(1), journal)) == ["asked again"]
