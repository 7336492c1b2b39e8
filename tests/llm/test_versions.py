"""Two versions of a model never come out as one system."""

from itertools import count

import pytest
from calls import asking, right_answers, served, texts, users

from recaudit.errors import IncompleteError
from recaudit.llm import Answer, Journal, ModelConfig, ask


@pytest.fixture(params=["openai", "anthropic", "ollama", "openai batch", "anthropic batch", "function"])
def model(request, server):
    def function(messages):
        server.calls.append(messages)
        return Answer(server.answer(messages), "stop", 1, 1, 0, server.version("stand-in"))

    if request.param == "function":
        return ModelConfig.from_callable(function, "m", revision="1", concurrency=4)
    return served(server, request.param.split()[0], batch="batch" in request.param, concurrency=4)


def versions(answers):
    return {answer.model_version for answer in answers if answer}


def test_a_resumed_run_stops_at_another_version_until_it_starts_afresh(server, model, tmp_path):
    with Journal(tmp_path / "journal.sqlite") as journal:
        ask(model, users(5), journal)
    server.version = lambda model: "june"
    for _ in range(2):
        with Journal(journal.path) as journal:
            answers = ask(model, users(30), journal)
            assert texts(answers) == right_answers(users(5)) + [None] * 25
            assert answers.missing == {answers.stopped: 25}
            with pytest.raises(IncompleteError, match=r'"stand-in-0001" to "june".*--fresh[^.]*$'):
                answers.require()
            (kept,) = journal.db.execute("SELECT count(*) FROM answers").fetchone()
            assert kept == len(server.calls) == (30 if model.batch else 6)
    with Journal(journal.path) as journal:
        ask(model, users(5), journal)
        journal.start_afresh()
        answers = ask(model, users(30), journal)
        assert not answers.missing and versions(answers) == {"june"}


def test_a_change_within_a_run_stops_it(server, model, journal):
    numbers = count()
    server.version = lambda model: "may" if next(numbers) < 10 else "june"
    answers = ask(model, users(60), journal)
    assert len(versions(answers)) == 1 and answers.missing == {answers.stopped: texts(answers).count(None)}
    assert model.batch or len(server.calls) <= 10 + 2 * 4


def test_a_change_between_two_sets_of_questions_is_seen(server, model, journal):
    ask(model, asking("first"), journal)
    server.version = lambda model: "june"
    answers = ask(model, asking("second"), journal)
    assert texts(answers) == [None] and "june" in answers.stopped


def test_a_journal_that_mixes_versions_already_is_never_complete(server, journal):
    ask(served(server), users(4), journal)
    journal.db.execute("UPDATE answers SET model_version = 'june' WHERE rowid = 4")
    journal.close()
    with Journal(journal.path) as reopened:
        answers = ask(served(server), users(4), reopened)
        assert versions(answers) == {"stand-in-0001"} and answers.missing == {answers.stopped: 1}


def test_answers_that_the_study_no_longer_needs_are_no_mix(server, journal):
    ask(served(server), asking("old prompt"), journal)
    journal.close()
    server.version = lambda model: "june"
    with Journal(journal.path) as reopened:
        assert not ask(served(server), users(3), reopened).missing


def test_a_reply_that_names_no_model_or_another_fingerprint_is_no_change(server, journal):
    names = iter([None, "may", "", " ", "may ", "may"])
    choices = [{"message": {"content": "Heat"}, "finish_reason": "stop"}]
    server.fault = lambda body: (
        200,
        {},
        {"model": next(names), "system_fingerprint": str(body), "choices": choices},
    )
    assert texts(ask(served(server), users(6), journal)) == ["Heat"] * 6


def test_a_router_can_be_declared_without_asking_again(server, model, journal):
    numbers = count()
    server.version = lambda model: f"model-{next(numbers)}"
    assert ask(model, users(9), journal).missing
    router = model.model_copy(update={"mixed_versions": True})
    assert texts(ask(router, users(9), journal)) == right_answers(users(9)) and len(server.calls) == 9
