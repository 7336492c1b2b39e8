"""Both Batch APIs: half price, reconciled by id, and never submitted twice."""

import pytest
from calls import AMPLE, PRICE, right_answers, served, texts, users
from standin import at_random, in_turn

from recaudit.llm import ask, plan
from recaudit.llm.providers.openai import OpenAI


@pytest.fixture(params=["openai", "anthropic"])
def model(request, server):
    return served(server, request.param, batch=True, price=PRICE)


def leave_open(server, model, requests, journal):
    def interrupt(*_):
        if server.batches:
            raise KeyboardInterrupt

    server.batches_end = False
    with pytest.raises(KeyboardInterrupt):
        ask(model, requests, journal, budget=AMPLE, progress=interrupt)
    server.batches_end = True


def test_a_batch_costs_half(model, server, journal):
    answers = ask(model, users(5), journal, budget=AMPLE)
    assert [answer.cost for answer in answers] == pytest.approx([(4 * 2 + 3 * 10) / 2e6] * 5)
    assert journal.spent() == pytest.approx(server.bill(2, 10))
    assert answers[0].latency == pytest.approx(60, abs=1)


def test_every_request_is_reconciled_by_its_id(model, server, journal):
    server.fault = at_random(dict.fromkeys(["absent", "twice", "expired", "500", "null"], 0.02))
    assert texts(ask(model, users(200), journal, budget=AMPLE)) == right_answers(users(200))
    assert len(server.calls) == 200 + sum(
        server.faults[fault] for fault in ("absent", "500", "null", "expired")
    )
    assert journal.spent() >= server.bill(2, 10)


def test_a_rejected_request_is_missing_and_not_sent_again(model, server, journal):
    server.fault = lambda body: "400" if "user 1" in str(body) else None
    answers = ask(model, users(3), journal, budget=AMPLE)
    assert texts(answers) == ["For user 0", None, "For user 2"]
    assert len(server.calls) == 3 and "too long" in next(iter(answers.missing))


@pytest.mark.parametrize("still_in_batches", [True, False])
def test_a_later_run_collects_an_open_batch(model, server, journal, still_in_batches):
    leave_open(server, model, users(5), journal)
    planned = plan(model, users(7), journal)
    assert (planned.submitted, planned.calls) == (5, 2)
    model = model.model_copy(update={"batch": still_in_batches})
    assert texts(ask(model, users(7), journal, budget=AMPLE)) == right_answers(users(7))
    assert len(server.calls) == 7


@pytest.mark.parametrize("state", ["ended", "running", "hidden"])
def test_a_fresh_start_neither_uses_nor_waits_for_an_open_batch(model, server, journal, state):
    server.answer = lambda messages: "old"
    leave_open(server, model, users(5), journal)
    if state == "running":
        server.batches["batch-0"] |= {"status": "in_progress", "processing_status": "in_progress"}
    if state == "hidden":
        server.batches["batch-0"] = None
    server.answer = lambda messages: "new"
    journal.start_afresh()
    planned = plan(model, users(5), journal)
    assert (planned.submitted, planned.calls) == (0, 5)
    assert texts(ask(model, users(5), journal, budget=AMPLE)) == ["new"] * 5
    (kept,) = journal.db.execute("SELECT count(*) FROM answers WHERE text = 'old'").fetchone()
    assert kept == (5 if state == "ended" else 0)
    assert journal.spent() >= server.bill(2, 10) - 1e-12


@pytest.mark.parametrize("fault", ["lost", "500", "429"])
def test_a_failed_submission_makes_one_batch(model, server, journal, fault):
    server.batch_fault = in_turn(fault)
    assert texts(ask(model, users(5), journal, budget=AMPLE)) == right_answers(users(5))
    assert len(server.batches) == 1


def test_a_billing_stop_at_submission_frees_what_was_set_aside(model, server, journal):
    server.batch_fault = in_turn("low_credit")
    assert "billing" in ask(model, users(5), journal, budget=AMPLE).stopped
    assert journal.spent() == 0


def test_results_that_the_service_has_deleted_are_fetched_again(model, server, journal):
    leave_open(server, model, users(5), journal)
    server.files.update(dict.fromkeys(server.files))
    assert texts(ask(model, users(5), journal, budget=AMPLE)) == right_answers(users(5))
    assert journal.spent() >= server.bill(2, 10)


def test_a_batch_that_this_key_cannot_see_is_written_off_only_on_request(model, server, journal):
    leave_open(server, model, users(5), journal)
    server.batches.clear()
    assert "use the key that submitted it" in ask(model, users(5), journal, budget=AMPLE).stopped
    assert len(server.calls) == 5
    direct = model.model_copy(update={"batch": False})
    assert texts(ask(direct, users(5), journal, budget=AMPLE)) == right_answers(users(5))


@pytest.mark.parametrize(("limit", "value"), [("batch_requests", 4), ("batch_bytes", 900)])
def test_requests_are_split_at_the_services_limits(server, journal, monkeypatch, limit, value):
    monkeypatch.setattr(OpenAI, limit, value)
    assert texts(ask(served(server, batch=True), users(10), journal)) == right_answers(users(10))
    assert [len(lines) for name, lines in server.files.items() if name.startswith("file")] == [4, 4, 2]


def test_batches_shrink_to_the_accounts_queue(server, journal):
    server.batch_fault = lambda lines: "queue_full" if len(lines) > 6 else None
    assert texts(ask(served(server, batch=True), users(40), journal)) == right_answers(users(40))
    assert len(server.calls) == 40
