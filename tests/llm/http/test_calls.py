"""What a service is sent: values as data, whatever they hold."""

import json
import tomllib
from urllib.parse import parse_qsl, unquote

import pytest
from aiohttp import web
from calls import queries, shop, texts
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recaudit.errors import InputError
from recaudit.llm import Journal, ModelConfig, Request, ask, plan
from recaudit.settings import validated

SYNTAX = [
    *"/?#&=%+;\\\"' {}$.",
    "..",
    "%2F",
    "%2e",
    "{query}",
    "{{k}}",
    "${SHOP_KEY}",
    '", "admin": "',
    "é",
    "千",
]
EXAMPLE = """
name = "shop"
provider = "http"
url = "http://localhost:8000/recommend"
body = { user = "{user_id}", q = "{query}" }
items = "results[].sku"
"""


def any_texts(characters):
    text = st.lists(st.sampled_from(SYNTAX) | characters, max_size=8).map("".join)
    return st.lists(text, min_size=10, max_size=20, unique=True)


def seeded(test):
    checks = [HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
    return settings(max_examples=10, derandomize=True, deadline=None, suppress_health_check=checks)(test)


def sent(server, folders, model, requests):
    server.calls.clear()
    server.shop = lambda call: {"results": []}
    with Journal(folders.mktemp("run") / "journal.sqlite") as journal:
        ask(model, requests, journal).require()
    return server.calls


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "{query}&the/secret")


@seeded
@given(any_texts(st.characters(codec="utf-8")))
def test_any_text_arrives_unchanged_in_the_address_and_the_body(server, tmp_path_factory, values):
    values = [value for value in values if value not in ("", ".", "..")]
    body = {"q": "{query}", "deep": [{"in": "<{query}>"}], "token": "${SHOP_KEY}"}
    model = shop(server, "/{query}/top?q={query}&key=${SHOP_KEY}&n=1", body=body)
    calls = sent(server, tmp_path_factory, model, queries(*values))
    assert sorted(call.body["q"] for call in calls) == sorted(values)
    for call in calls:
        value, (path, query) = call.body["q"], call.target.split("?")
        assert [unquote(segment) for segment in path.split("/")] == ["", "shop", value, "top"]
        assert parse_qsl(query) == [("q", value), ("key", "{query}&the/secret"), ("n", "1")]
        assert call.body == {"q": value, "deep": [{"in": f"<{value}>"}], "token": "{query}&the/secret"}


@seeded
@given(any_texts(st.characters(codec="utf-8", exclude_categories=["Cc"])))
def test_any_line_arrives_unchanged_in_a_header(server, tmp_path_factory, values):
    model = shop(server, headers={"X-Query": "<{query}>", "X-Key": "${SHOP_KEY}"})
    calls = sent(server, tmp_path_factory, model, queries(*values))
    assert [call.headers["X-Query"] for call in calls] == [f"<{call.body['q']}>" for call in calls]
    assert len(calls) == len(values) and len({tuple(call.headers) for call in calls}) == 1


@pytest.mark.parametrize(
    ("where", "value", "cause"),
    [
        *(({"path": "/{query}/top"}, value, "another address") for value in ("", ".", "..", None)),
        ({"path": "/.{query}"}, ".", "another address"),
        *(
            ({"headers": {"X-Q": "{query}"}}, value, "line break")
            for value in ("a\r\nX-Admin: 1", "\n", "\0")
        ),
        ({}, float("nan"), "not finite"),
    ],
)
def test_a_value_that_cannot_travel_as_data_fails_alone_and_unsent(server, journal, where, value, cause):
    answers = ask(shop(server, **where), queries(value, "kettle"), journal)
    assert texts(answers) == [None, '["kettle"]'] and len(server.calls) == 1
    assert cause in next(iter(answers.missing))


def test_a_lone_placeholder_keeps_its_type_and_is_left_out_when_it_has_no_value(server, journal):
    messages = [{"role": "user", "content": "{k}"}]
    fields = {"k": 5, "messages": messages, "seen": ["a", "b"], "device": None, "new": False, "blank": ""}
    model = shop(
        server,
        "?k={k}&device={device}&seen={seen}&blank={blank}&flag&note=on {device}é",
        headers={"X-Device": "{device}", "X-K": "{k}"},
        body={
            **{name: f"{{{name}}}" for name in fields},
            "q": "top {k} of {seen}{device} under ${k}, {{k}} ${{K}} { k }",
            "tags": ["{device}", "{k}", 1.5, True],
        },
    )
    assert model.placeholders == ["k", "device", "seen", "blank", "messages", "new"]
    ask(model, [Request((), fields=fields)], journal).require()
    (call,) = server.calls
    assert call.target == "/shop?k=5&seen=%5B%22a%22%2C%20%22b%22%5D&blank=&flag&note=on%20%C3%A9"
    assert call.headers["X-K"] == "5" and "X-Device" not in call.headers
    assert call.body == {
        **{"k": 5, "messages": messages, "seen": ["a", "b"], "new": False, "blank": ""},
        "q": 'top 5 of ["a", "b"] under $5, {k} ${K} { k }',
        "tags": [5, 1.5, True],
    }


@pytest.mark.parametrize(
    ("stated", "method", "kind"),
    [
        ({}, "POST", "application/json"),
        ({"body": {}}, "POST", "application/json"),
        ({"body": None}, "GET", None),
        ({"method": "GET"}, "GET", "application/json"),
        ({"method": "PUT", "headers": {"content-type": "application/x+json"}}, "PUT", "application/x+json"),
    ],
)
def test_the_method_follows_the_body_unless_it_is_stated(server, tmp_path_factory, stated, method, kind):
    (call,) = sent(server, tmp_path_factory, shop(server, **stated), queries("a"))
    assert (call.method, call.headers.getall("Content-Type", [None])) == (method, [kind])


def test_one_users_cookie_is_not_sent_for_the_next(server, journal):
    server.shop = lambda call: web.json_response({"results": []}, headers={"Set-Cookie": "visitor=1"})
    server.root = server.root.replace("127.0.0.1", "localhost")  # aiohttp keeps no cookies of a bare address
    ask(shop(server, concurrency=1), queries("a", "b"), journal).require()
    assert ["Cookie" in call.headers for call in server.calls] == [False, False]


@pytest.mark.parametrize(
    "change",
    [
        {"path": "?v=2"},
        {"method": "PUT"},
        {"body": {"q": "{query}", "n": 1}},
        {"headers": {"X-Arm": "b"}},
        {"headers": {"X-Key": "${SHOP_KEY}"}},
        {"items": "results[:1].sku"},
        {"text": "results[].sku"},
        {"version": "2"},
    ],
)
def test_whatever_changes_the_call_or_its_reading_is_asked_again(server, journal, change):
    answers = ask(shop(server), queries("a", "b"), journal)
    assert answers.can_change and plan(shop(server, **change), queries("a", "b"), journal).calls == 2


def test_what_is_not_sent_is_not_asked_again(server, journal):
    ask(shop(server), queries("a", "a", "b"), journal)
    same = shop(server, concurrency=2, rate=5, timeout=9, system="Be brief.")
    assert plan(same, queries("a", "b", "c", device="ios"), journal).calls == 1 and len(server.calls) == 2
    assert plan(same, [Request((), repeat=2, fields={"query": "a"})], journal).calls == 1


def test_an_answer_records_the_template_and_the_version_but_no_values(server, journal):
    (answer,) = ask(shop(server, version="2027-01"), queries("kettle"), journal)
    assert answer.model_version == "2027-01" and answer.settings["body"] == {"q": "{query}"}
    assert "kettle" not in json.dumps(answer.settings)


def test_a_request_that_lacks_a_field_is_refused(server, journal):
    with pytest.raises(InputError, match=r"no value for \{user_id\}"):
        ask(shop(server, "/{user_id}"), queries("a"), journal)


def test_a_service_needs_no_model_and_survives_the_manifest():
    model = validated(ModelConfig, tomllib.loads(EXAMPLE), "study")
    assert (model.model, model.placeholders) == ("shop", ["user_id", "query"])
    assert ModelConfig.model_validate(model.model_dump(mode="json")) == model
    assert ModelConfig(name="m", provider="openai", model="m", template="{query}").placeholders == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"url": None}, "url is missing"),
        *(
            ({"url": url}, "not a full address")
            for url in ("localhost:80/a", "http://a:b/", "http://[", "ftp://a")
        ),
        *(
            ({"url": url}, "only in its path and query")
            for url in (
                "http://{host}/",
                "http://a:{port}/",
                "http://a{path}",
                "{url}",
                "${BASE}/a",
                "{s}://a",
            )
        ),
        ({"url": "http://localhost/a#{query}"}, "never sent"),
        ({"url": "http://localhost/a?{query}"}, "url has a placeholder in a name"),
        ({"body": {"a": {"{query}": []}}}, "body has a placeholder in a name"),
        ({"headers": {"{query}": "a"}}, "on one line"),
        ({"headers": {"A": "a\nB: b"}}, "on one line"),
        ({"headers": {"A": "a", "a": "b"}}, "one name twice"),
        ({"headers": {"Host": "{query}"}}, "may not choose where"),
        ({"headers": {"Content-Length": "1"}}, "may not set Content-Length"),
        ({"headers": {"authorization": "${A}"}, "api_key_env": "B"}, "both set Authorization"),
        ({"items": None}, "one of items"),
        ({"text": "answer"}, "one of items"),
        *(({"items": path}, "not a JMESPath") for path in ("$.results[*].sku", "results[", "")),
        ({"items": "first(results)"}, r"first\(\), which JMESPath lacks"),
        ({"temperature": 1}, "does not take temperature"),
        ({"provider": "openai", "model": "m"}, "does not take body"),
        ({"provider": "openai", "url": None, "body": None, "items": None}, "model is missing"),
    ],
)
def test_settings_that_cannot_work_are_refused_when_the_study_is_read(change, message):
    with pytest.raises(InputError, match=message):
        validated(ModelConfig, tomllib.loads(EXAMPLE) | change, "study")
