"""What is retried, what is waited for, and what ends a run."""

import socket
import time
from email.utils import formatdate

import pytest
from calls import right_answers, served, texts, users
from standin import in_turn

from recaudit.llm import ModelConfig, ask, pace

BILLING = ["402", "billing", "credit", "project_limit", "usage_limit", "low_credit", "own_limit", "enforced"]
GEMINI_BAD_KEY = (
    400,
    {},
    [{"error": {"code": 400, "message": "API key not valid.", "status": "INVALID_ARGUMENT"}}],
)


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr(pace, "backoff", lambda attempt: 0.001)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        *((fault, "billing") for fault in BILLING),
        ((200, {}, {"error": {"code": 402, "message": "No credits."}}), "billing"),
        ("401", "authentication"),
        (GEMINI_BAD_KEY, "authentication"),
        ("404", "not found"),
    ],
)
def test_billing_and_authentication_stop_the_run_at_once(server, journal, provider, fault, cause):
    server.fault = lambda body: fault
    answers = ask(served(server, provider), users(50), journal)
    assert len(server.calls) == 1
    assert cause in answers.stopped and answers.missing == {answers.stopped: 50}


def test_answers_in_flight_at_a_stop_are_kept(server, journal):
    server.latency, server.fault = 0.1, in_turn(*[None] * 6, "billing")
    answers = ask(served(server, concurrency=8), users(50), journal)
    assert sum(answer is not None for answer in answers) == len(server.calls) - 1 < 20
    assert texts(ask(served(server), users(50), journal)) == right_answers(users(50))
    assert len(server.calls) == 51


def test_a_rate_limit_that_mentions_billing_is_only_a_rate_limit(server, journal):
    message = "You exceeded your current quota, please check your plan and billing details."
    server.fault = in_turn((429, {}, [{"error": {"code": 429, "message": message}}]))
    assert not ask(served(server), users(1), journal).missing


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"retry-after": "0.3"},
        lambda: {"retry-after-ms": "300", "retry-after": "3000"},
        lambda: {"retry-after": formatdate(time.time() + 1.5, usegmt=True)},
    ],
)
def test_retry_after_is_obeyed(server, journal, headers):
    server.fault = lambda body: None if server.calls[1:] else (429, headers(), {})
    ask(served(server), users(1), journal).require()
    assert server.times[1] - server.times[0] >= 0.3


def test_a_wait_of_hours_ends_the_run(server, journal):
    server.fault = in_turn((429, {"retry-after": "7200"}, {"error": "Daily limit."}))
    assert "Daily limit" in ask(served(server), users(3), journal).stopped


@pytest.mark.parametrize(("status", "retry", "calls"), [(400, "true", 2), (500, "false", 1)])
def test_the_service_has_the_last_word_on_retrying(server, journal, status, retry, calls):
    server.fault = in_turn((status, {"x-should-retry": retry}, {}))
    ask(served(server), users(1), journal)
    assert len(server.calls) == calls


def test_concurrency_falls_to_what_the_service_allows(server, journal):
    server.latency, server.fault = 0.02, lambda body: "429" if server.in_flight > 8 else None
    assert texts(ask(served(server, concurrency=64), users(300), journal)) == right_answers(users(300))
    assert server.faults["429"] < 130


def test_the_default_timeout_follows_the_answers():
    quick, slow = pace.Pace(1), pace.Pace(1)
    assert quick.timeout() == 600
    for _ in range(289):
        quick.answered(0.2)
        slow.answered(40)
    assert (quick.timeout(), slow.timeout()) == (11, 400)


def test_requests_lost_to_an_outage_are_sent_again_in_the_same_run(server, journal, no_backoff):
    server.fault = in_turn(None, *["503"] * 25)
    assert texts(ask(served(server, concurrency=1), users(6), journal)) == right_answers(users(6))


def test_a_request_that_always_fails_is_given_up(server, journal, no_backoff):
    server.fault = lambda body: "null" if "user 1" in str(body) else "500" if "user 2" in str(body) else None
    answers = ask(served(server), users(4), journal)
    assert texts(answers) == ["For user 0", None, None, "For user 3"]
    assert sorted(answers.missing) == [
        "the reply had no content",
        "the service failed (HTTP 500: Internal error.)",
    ]


def test_a_service_that_rejects_everything_is_not_sent_everything(server, journal):
    server.fault = lambda body: "400"
    assert ask(served(server, concurrency=1), users(1000), journal).stopped
    first = {str(call) for call in server.calls}
    assert len(first) < 250
    server.calls.clear()
    server.fault = in_turn("401")
    ask(served(server), users(1000), journal)
    assert str(server.calls[0]) not in first


def test_a_server_that_is_not_there_is_named_and_costs_nothing(journal, monkeypatch):
    monkeypatch.setitem(pace._PATIENCE, pace.FailureKind.UNREACHABLE, (0.1, 0.1))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        model = ModelConfig(name="m", provider="openai", model="gpt-4o-mini", base_url=url)
        answers = ask(model, users(100), journal, confirm=lambda plans: True)
    assert f"{url} cannot be reached" in answers.stopped
    assert journal.spent() == 0


def test_an_interrupt_keeps_the_answers_in_flight(server, journal):
    def interrupt(task, done, total, detail=""):
        if done:
            raise KeyboardInterrupt

    server.latency = 0.2
    with pytest.raises(KeyboardInterrupt):
        ask(served(server, concurrency=4), users(400), journal, progress=interrupt)
    assert journal.db.execute("SELECT count(*) FROM answers").fetchone()[0] == len(server.calls) < 400
