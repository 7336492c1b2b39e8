"""What counts as a service's answer, and what a failure does to the run."""

import json
import socket
import tracemalloc
from types import SimpleNamespace

import pytest
from aiohttp import web
from calls import queries, shop, texts
from standin import FLOOD, at_random, echo_sku, in_turn

from recaudit.llm import BudgetConfig, ask, pace, plan

RESULTS = [{"sku": "a", "price": 2.5, "tags": [{}]}, {"sku": 7, "price": None}]


def numbered(count):
    return queries(*(f"q{number}" for number in range(count)))


def right(count):
    return [f'["q{number}"]' for number in range(count)]


def replying(reply):
    """A tuple is a body and its type."""
    if isinstance(reply, tuple):
        return lambda call: web.Response(body=reply[0], headers={"Content-Type": reply[1]})
    return lambda call: reply


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(pace, "backoff", lambda attempt: 0.001)


@pytest.mark.parametrize(
    ("path", "reply", "items"),
    [
        ("results[].sku", {"results": RESULTS}, ["a", 7]),
        ("results", {"results": RESULTS}, RESULTS),
        ("results[:1].{id: sku, tags: tags[].name}", {"results": RESULTS}, [{"id": "a", "tags": []}]),
        ("results[?!contains(not_null(tags[].name, `[]`), 'ad')].sku", {"results": RESULTS}, ["a", 7]),
        ("results[?sku].sku", {"results": [{"banner": 1}, *RESULTS]}, ["a", 7]),
        (
            "rows[].cells[].id",
            {"rows": [{"cells": [{"id": 0}]}, {"cells": []}, {"cells": [{"id": 1}]}]},
            [0, 1],
        ),
        ("@", ["007", 2**63 + 1], ["007", 2**63 + 1]),
        ("results[].sku", {"results": [], "error": None}, []),
        ("results[].sku", {"results": RESULTS, "errors": ["No reviews."]}, ["a", 7]),
        ("not_null(results, `[]`)[].sku", {"results": None}, []),
        ("@", (b'[{"sku": "a", "price": NaN}]', "text/plain"), [{"sku": "a", "price": None}]),
        ("@", ('\ufeff["é"]'.encode(), "application/json"), ["é"]),
        ("@", ('["é"]'.encode("latin-1"), "application/json; charset=latin-1"), ["é"]),
    ],
)
def test_items_are_the_selected_values_as_they_are(server, journal, path, reply, items):
    server.shop = replying(reply)
    (answer,) = ask(shop(server, items=path), queries("q"), journal)
    assert json.loads(answer.text) == items


@pytest.mark.parametrize(
    ("path", "reply", "text"),
    [
        ("answer", {"answer": "1. Amélie"}, "1. Amélie"),
        ("answer", {"answer": ""}, ""),
        ("hits[].title", {"hits": [{"title": "Heat"}, {"title": "Up"}]}, "Heat\nUp"),
        ("@", "1. Heat", "1. Heat"),
        ("@", ("1. Amélie".encode(), "text/plain"), "1. Amélie"),
        ("@", (b"1984", "text/plain"), "1984"),
        ("@", (b"Try <b>Heat</b>", "text/html"), "Try <b>Heat</b>"),
    ],
)
def test_text_is_the_selected_string_or_lines(server, journal, path, reply, text):
    server.shop = replying(reply)
    assert texts(ask(shop(server, text=path), queries("q"), journal)) == [text]


@pytest.mark.parametrize(
    ("path", "reply", "causes"),
    [
        ({}, {"hits": [], "took": 3}, ['items = "results[].sku" selects nothing', "keys hits, took"]),
        ({}, {"results": None}, ["selects nothing"]),
        ({}, RESULTS, ["an array that starts with an object with the keys sku, price"]),
        (
            {},
            {"results": [{"id": 1, "name": "a"}]},
            ["finds nothing in a result", "keys id, name", "key results"],
        ),
        ({}, {"results": [*RESULTS, {"banner": 1}]}, ["key banner", "results[?sku].sku"]),
        ({"items": "results[*].id | [:5]"}, {"results": RESULTS}, ["finds nothing in a result"]),
        ({"items": "results[?price].id"}, {"results": RESULTS}, ["finds nothing in a result"]),
        ({"items": "results[].{id: id}"}, {"results": RESULTS}, ["an object with no values"]),
        ({"items": "results"}, {"results": ["a", None]}, ["null among its items"]),
        ({"items": "results"}, {"results": [["a"]]}, ["an array among its items"]),
        ({"items": "results"}, {"results": [True]}, ["true or false among its items"]),
        ({"items": "answer"}, {"answer": "Heat"}, ["not an array: use text"]),
        ({"items": "sort(results)"}, {"results": RESULTS}, ["the wrong type"]),
        ({"text": "results[].sku"}, {"results": RESULTS}, ["a number, not text"]),
        ({"text": "@"}, {"answer": "Heat"}, ["not text", "key answer"]),
        ({"text": "answer"}, (b"1. Heat", "text/plain"), ["not JSON", 'text = "@"']),
        ({"text": "@"}, (b"<!DOCTYPE html><p>Sign in", "text/html"), ["not JSON", "text/html"]),
        ({"text": "@"}, (b"data: Heat\n\n", "text/event-stream"), ["not JSON", "text/event-stream"]),
        ({"text": "@"}, (b'{"answer": "He', "application/json"), ["not JSON"]),
        ({"text": "@"}, (b"", "text/plain"), ["no body"]),
        ({}, (b"\xff\xfe\xfd", "application/json"), ["not JSON"]),
        ({}, (b"[" * 10**5, "application/json"), ["not JSON"]),
        ({}, {"results": [], "error": "Index down."}, ["inside HTTP 200: Index down."]),
        ({}, {"data": None, "errors": [{"message": "No such field."}]}, ["inside HTTP 200: No such field."]),
        ({}, {"results": [], "error": True, "message": "Index down."}, ["Index down."]),
        ({}, {"results": [{f"a_long_key_{n}": 1 for n in range(50)}], "took": 1}, ["keys results, took"]),
        ({}, {"error": {"code": 404, "message": "Gone."}}, ["check url"]),
    ],
)
def test_a_reply_with_no_answer_at_the_path_is_no_empty_list_and_stops_the_run_early(
    server, journal, path, reply, causes
):
    server.shop = replying(reply)
    answers = ask(shop(server, **path), numbered(60), journal)
    assert texts(answers) == [None] * 60 and len(server.calls) <= 13
    assert [cause for cause in causes if cause not in answers.stopped] == []


def test_empty_lists_do_not_vouch_for_a_path(server, journal):
    server.shop = lambda call: {"results": [{"id": 1}] * (int(call.body["q"][1:]) % 2)}
    answers = ask(shop(server, concurrency=1), numbered(200), journal)
    assert "finds nothing" in answers.stopped and len(server.calls) == 10


@pytest.mark.parametrize(
    ("status", "calls", "advice"),
    [
        (401, 1, "check headers"),
        (405, 1, "check method and url"),
        (403, 5, "check headers"),
        (404, 5, "check url"),
        (422, 5, "check body"),
        (307, 5, "redirect is not followed"),
    ],
)
def test_a_service_that_refuses_everything_is_asked_little(server, journal, status, calls, advice):
    server.fault = lambda call: (status, {"Location": "/shop/elsewhere"}, {"detail": "No."})
    answers = ask(shop(server), numbered(100), journal)
    assert [call.target for call in server.calls] == ["/shop"] * calls
    assert advice in answers.stopped and answers.missing == {answers.stopped: 100}


@pytest.mark.parametrize("status", [302, 400, 403, 404])
def test_refused_ids_fail_alone_in_this_run_and_the_next_and_are_not_named(server, journal, status):
    def unknown(call):
        return (
            None if call.body["q"].endswith("1") else (status, {}, {"error": f"No user '{call.body['q']}'."})
        )

    server.fault = unknown
    for calls in (40, 76):
        answers = ask(shop(server), numbered(40), journal)
        assert answers.stopped is None and len(server.calls) == calls
        ((reason, count),) = answers.missing.items()
        assert count == 36 and reason.endswith(f"(HTTP {status}: No user '{{query}}'.)")


def test_quick_refusals_do_not_stop_the_run_while_lists_are_on_their_way(server, journal):
    server.latency = 0.2
    server.fault = in_turn((200, {}, {"results": []}), None, *["404"] * 10)
    answers = ask(shop(server), numbered(60), journal)
    assert answers.stopped is None and sum(answers.missing.values()) == 10


def test_a_wrong_path_stops_the_run_with_many_calls_in_flight(server, journal):
    server.shop, server.fault = replying({"hits": []}), in_turn((200, {}, {"results": []}))
    assert ask(shop(server, concurrency=8), numbered(200), journal).stopped and len(server.calls) < 30


def test_earlier_answers_vouch_neither_for_other_settings_nor_for_a_fresh_round(server, journal):
    ask(shop(server), numbered(1), journal).require()
    assert ask(shop(server, items="hits"), numbered(50), journal).stopped
    journal.start_afresh()
    server.shop = replying({})
    assert ask(shop(server), numbered(50), journal).stopped and len(server.calls) == 11


def test_every_passing_fault_is_outlived_at_no_cost(server, journal):
    faults = ["408", "429", "500", "503", "drop", "cut", "garbage", "error_in_200"]
    server.fault = at_random(dict.fromkeys(faults, 0.015))
    answers = ask(shop(server), numbered(500), journal, budget=BudgetConfig(usd=0))
    assert texts(answers) == right(500) and set(server.faults) >= set(faults)
    assert journal.db.execute("SELECT count(*), total(cost) FROM calls").fetchone() == (len(server.calls), 0)


def test_a_service_needs_no_budget_or_consent(server):
    planned = plan(shop(SimpleNamespace(root="https://shop.example")), numbered(3))
    assert (planned.calls, planned.paid, planned.highest_cost, planned.input_tokens) == (3, False, 0, 0)


def test_a_stopped_run_resumes(server, journal):
    server.fault = in_turn(None, None, "401")
    assert ask(shop(server, concurrency=1), numbered(6), journal).stopped
    assert texts(ask(shop(server), numbered(6), journal)) == right(6) and len(server.calls) == 7


def test_a_hung_call_is_sent_again_and_retry_after_is_obeyed(server, journal):
    server.fault = in_turn("hang", (429, {"Retry-After": "0.2"}, {}))
    assert texts(ask(shop(server, timeout=0.3), numbered(1), journal)) == right(1)
    assert server.times[-1] - server.times[1] >= 0.2


def test_concurrency_is_reached_and_never_passed(server, journal):
    server.latency = 0.15
    ask(shop(server, concurrency=4), numbered(10), journal)
    assert server.peak == 4


def test_the_rate_holds_for_retries_too_and_idle_time_buys_no_burst(server, journal):
    server.fault = in_turn(None, "500", "500")
    server.latency = 0.1
    ask(shop(server, rate=50), numbered(10), journal).require()
    sent = [time for (time,) in journal.db.execute("SELECT time FROM calls ORDER BY id")]
    assert len(sent) == 12 and sent[-1] - sent[1] >= 10 / 50 - 0.01


@pytest.mark.parametrize("gzip", [False, True])
@pytest.mark.parametrize(("status", "cause"), [(200, "over 4 MiB"), (400, "rejected")])
def test_a_huge_reply_is_one_failed_call_and_is_never_held(server, journal, gzip, status, cause):
    ask(shop(server), numbered(1), journal)
    server.gzip, server.flood_megabytes, server.fault = gzip, 100, in_turn((status, {}, {"results": FLOOD}))
    tracemalloc.start()
    try:
        answers = ask(shop(server), numbered(3), journal)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert texts(answers) == ['["q0"]', None, '["q2"]'] and cause in next(iter(answers.missing))
    assert peak < 50 * 2**20


def test_an_answer_too_long_to_keep_is_a_failed_call(server, journal):
    server.shop = lambda call: echo_sku(call._replace(body={"q": "x" * 10**6}))
    assert "over 1,000,000 characters" in next(iter(ask(shop(server), numbered(1), journal).missing))


def test_a_service_that_is_not_there_is_named(journal, monkeypatch):
    monkeypatch.setitem(pace._PATIENCE, pace.FailureKind.UNREACHABLE, (0.1, 0.1))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        root = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        answers = ask(shop(SimpleNamespace(root=root)), numbered(100), journal)
    assert f"{root} cannot be reached: check url" in answers.stopped
