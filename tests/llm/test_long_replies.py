"""A reply of any size is one bad answer."""

import json
import subprocess
import sys

import pytest
from calls import AMPLE, PRICE, right_answers, served, texts, users
from standin import FLOOD, echo, in_turn

from recaudit.llm import Answer, ModelConfig, ask, plan

# The cap is set after a first call, so that imports and threads are not counted.
CAPPED = """
import json, resource, sys
import psutil
from recaudit.llm import BudgetConfig, Journal, ModelConfig, Request, ask
requests = [Request(({"role": "user", "content": f"user {number}"},)) for number in range(4)]
model, budget = ModelConfig.model_validate_json(sys.argv[2]), BudgetConfig(usd=1)
with Journal(sys.argv[1]) as journal:
    ask(model, requests[:1], journal, budget=budget)
    cap = psutil.Process().memory_info().data + 100 * 2**20
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    answers = ask(model, requests, journal, budget=budget)
    print(json.dumps([[[answer.text, answer.finish] for answer in answers], journal.spent()]))
"""
GOOD = [[text, "stop"] for text in right_answers(users(4))]


def capped(model, tmp_path):
    if sys.platform != "linux":
        pytest.skip("needs Linux's cap on memory")
    command = [sys.executable, "-c", CAPPED, tmp_path / "journal.sqlite", model.model_dump_json()]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60).stdout)


def for_user_2(text):
    return lambda messages: text if messages[-1]["content"] == "user 2" else echo(messages)


@pytest.mark.parametrize("way", ["openai", "anthropic gzip", "openai batch gzip", "anthropic batch"])
def test_300_megabytes_are_one_cut_answer_within_100(server, tmp_path, way):
    server.answer, server.gzip = for_user_2(FLOOD), "gzip" in way
    model = served(server, way.split()[0], price=PRICE, batch="batch" in way)
    answers, spent = capped(model, tmp_path)
    assert answers == [*GOOD[:2], ["", "length"], GOOD[3]] and len(server.calls) == 4
    assert spent >= max(server.bill(2, 10), plan(model, users(1)).highest_cost)


@pytest.mark.parametrize("way", ["openai gzip", "anthropic", "openai batch"])
def test_an_error_of_300_megabytes_is_one_failed_call(server, tmp_path, way):
    server.fault, server.gzip = in_turn(None, (500, {}, {"error": {"message": FLOOD}})), "gzip" in way
    answers, spent = capped(served(server, way.split()[0], price=PRICE, batch="batch" in way), tmp_path)
    assert answers == GOOD and len(server.calls) == 5
    assert "batch" in way or spent == pytest.approx(server.bill(2, 10))  # read as a 500, which is free


@pytest.mark.parametrize("way", ["openai", "anthropic", "ollama", "openai batch", "text", "Answer"])
@pytest.mark.parametrize("size", [3, 5])
def test_a_few_megabytes_are_one_cut_answer_and_are_not_asked_again(server, journal, way, size):
    server.answer = reply = for_user_2("x" * size * 10**6)
    if way in ("text", "Answer"):
        function = reply if way == "text" else lambda messages: Answer(reply(messages), "stop", 1, 1, 0, "1")
        model = ModelConfig.from_callable(function, "m", revision="1", price=PRICE)
    else:
        model = served(server, way.split()[0], price=PRICE, batch="batch" in way)
    answers = ask(model, users(4), journal, budget=AMPLE)
    assert [[answer.text, answer.finish] for answer in answers] == [*GOOD[:2], ["", "length"], GOOD[3]]
    assert plan(model, users(4), journal).calls == 0 and journal.spent() >= server.bill(2, 10) - 1e-12


@pytest.mark.parametrize("batch", [False, True])
def test_the_longest_answer_is_kept_whole_and_a_long_label_is_not(server, journal, batch):
    server.answer, server.version, server.gzip = lambda messages: "x" * 10**6, lambda model: "v" * 10**6, True
    answers = ask(served(server, batch=batch), users(2), journal)
    assert texts(answers) == ["x" * 10**6] * 2 and len(answers[0].model_version) == 300


def test_a_long_results_id_is_found_after_its_text(server, journal):
    class IdLast(dict):
        def get(self, name):
            return [dict(reversed(line.items())) for line in self[name]]

    server.answer, server.flood_megabytes, server.files = for_user_2(FLOOD), 9, IdLast()
    assert ask(served(server, batch=True), users(4), journal)[2].finish == "length" and len(server.calls) == 4
