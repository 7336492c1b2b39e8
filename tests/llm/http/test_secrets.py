"""A service's secrets go to the service, and nowhere else."""

import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from calls import queries, shop, texts
from standin import StandIn, in_turn

from recaudit.errors import InputError
from recaudit.llm import Journal, ModelConfig, ask, pace, plan
from recaudit.settings import validated

SECRET = 'hunter2 "b\\/+&=hunter3'
EVERYWHERE = {"path": "?key=${SHOP}", "api_key_env": "SHOP", "body": {"q": "{query}", "token": "${SHOP}"}}


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("SHOP", f"{SECRET}\n")
    monkeypatch.setattr(pace, "backoff", lambda attempt: 0.001)


def read(**settings):
    given = {"name": "shop", "provider": "http", "url": "https://shop.example/a", "items": "ids"}
    return validated(ModelConfig, given | settings, "study")


def test_a_rotated_secret_is_sent_but_asks_nothing_again(server, journal, monkeypatch):
    ask(shop(server, **EVERYWHERE), queries("a"), journal)
    monkeypatch.setenv("SHOP", "rotated")
    ask(shop(server, **EVERYWHERE), queries("a", "b"), journal).require()
    assert [call.headers["Authorization"] for call in server.calls] == [f"Bearer {SECRET}", "Bearer rotated"]


@pytest.mark.parametrize("value", ["", "two\nlines"])
def test_a_missing_secret_stops_the_first_call_but_no_plan_or_replay(server, journal, monkeypatch, value):
    model = shop(server, **EVERYWHERE)
    ask(model, queries("a"), journal)
    monkeypatch.setenv("SHOP", value)
    assert plan(model, queries("b")).calls == 1 and texts(ask(model, queries("a"), journal)) == ['["a"]']
    with pytest.raises(InputError, match="set the environment variable SHOP"):
        ask(model, queries("b"), journal)
    assert len(server.calls) == 1


def echoed(call):
    return f"{call.target} {call.headers['Authorization']} {json.dumps(call.body)}"


@pytest.mark.parametrize(
    "fault",
    [
        lambda call: (401, {}, {"error": echoed(call)}),
        lambda call: (422, {}, {"detail": [{"input": call.body, "url": call.target}]}),
        lambda call: (500, {}, {"error": "x" * 270 + call.body["token"]}),
        lambda call: (400, {}, web.Response(status=400, text=echoed(call))),
        lambda call: (200, {}, {"errors": [echoed(call)]}),
        lambda call: (200, {}, {call.body["token"]: []}),
        lambda call: (200, {}, {"results": [{"sku": call.body["token"]}]}),
        lambda call: (200, {}, {"results": [{"sku": call.target}]}),
        lambda call: (200, {}, web.Response(body=b"not packed", headers={"Content-Encoding": "gzip"})),
    ],
)
def test_a_secret_that_the_service_repeats_is_neither_shown_nor_stored(server, tmp_path, fault):
    server.fault, model = fault, shop(server, **EVERYWHERE)
    with Journal(tmp_path / "journal.sqlite") as journal:
        answers = ask(model, queries("kettle"), journal)
        assert texts(answers) == [None]
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"hunter" not in stored and "hunter" not in f"{answers.missing} {model.model_dump_json()}"


def test_a_redirect_takes_no_secret_elsewhere(server, journal):
    with StandIn() as other:
        server.fault = in_turn((307, {"Location": f"{other.root}/shop"}, {}))
        assert ask(shop(server, **EVERYWHERE), queries("a"), journal).missing and not other.calls


def test_a_proxy_is_used_for_other_machines_only(server, journal, monkeypatch):
    with StandIn() as proxy:
        monkeypatch.setenv("http_proxy", proxy.root)
        monkeypatch.setenv("no_proxy", "nothing.test")
        ask(shop(server), queries("here"), journal).require()
        ask(shop(SimpleNamespace(root="http://shop.test")), queries("there"), journal).require()
    assert [call.body["q"] for call in proxy.calls] == ["there"]


def test_a_proxys_login_is_not_shown(server, journal, monkeypatch):
    monkeypatch.setitem(pace._PATIENCE, pace.FailureKind.UNREACHABLE, (0, 0))
    monkeypatch.setenv("https_proxy", server.root.replace("//", "//me:hunter2@"))
    monkeypatch.setenv("no_proxy", "nothing.test")
    answers = ask(shop(SimpleNamespace(root="https://shop.test")), queries("a"), journal)
    assert "cannot be reached" in answers.stopped and "hunter2" not in answers.stopped


@pytest.mark.parametrize(
    "pasted",
    [
        *(
            {"headers": {name: "hunter2"}}
            for name in ("Authorization", "X-Api-Key", "X-Shop-Token", "apikey")
        ),
        {"headers": {"Authorization": "Bearer $hunter2"}},
        {"headers": {"Authorization": "Bearer ${hunter2}"}},
        {"headers": {"X-Pass": "Bearer hunter2hunter2"}},
        {"headers": {"Cookie": "device={device}; sessionid=hunter2"}},
        *(
            {"url": f"https://shop.example/a?q=1&{name}=hunter2"}
            for name in ("key", "token", "apiKey", "sig")
        ),
        {"url": "https://me:hunter2@shop.example/a"},
        {"url": "https://shop.example/sk-hunter2hunter2hunter2/a"},
        {"body": {"login": {"password": "hunter2"}}},
        {"body": {"api_key": "hunter2"}},
    ],
)
def test_a_pasted_secret_is_refused_and_not_repeated(pasted):
    with pytest.raises(InputError, match="set that environment variable") as raised:
        read(**pasted)
    assert "hunter2" not in str(raised.value)


def test_what_only_sounds_like_a_secret_is_taken():
    model = read(
        url="https://shop.example/a?sort_key=price&keyword=tea&author=me&page_token=1",
        headers={
            "Idempotency-Key": "a",
            "Cookie": "arm=b; session=${SHOP}",
            "Authorization": "Bearer {login}",
        },
        body={"filters": [{"key": "brand"}], "max_tokens": "100", "sku": "sk-123456", "plan": "basic plan"},
    )
    assert model.placeholders == ["login"]


@pytest.mark.parametrize(
    "host", ["localhost:8000", "[::1]", "10.1.2.3", "recs", "recs.staging.svc.cluster.local", "recs.internal"]
)
def test_a_secret_may_travel_in_the_clear_on_a_private_network(host):
    assert read(url=f"http://{host}/a?q={{query}}&key=${{SHOP}}").placeholders == ["query"]


@pytest.mark.parametrize("host", ["shop.example", "8.8.8.8", "134744072", "localhost.shop.example"])
def test_a_secret_needs_https_anywhere_else(host):
    assert read(url=f"http://{host}/a").url
    with pytest.raises(InputError, match="in the clear: use https"):
        read(url=f"http://{host}/a", api_key_env="SHOP")
