"""A real OpenAI-compatible server. docs/hosted-models.md says how to get it and a model file."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import httpx2
import pytest
from calls import asking

from recaudit.llm import ModelConfig, ask, plan


@pytest.fixture(scope="module")
def llama_url():
    program, weights = shutil.which("llama-server"), os.environ.get("RECAUDIT_TEST_GGUF")
    if not (program and weights):
        pytest.skip("needs llama-server on PATH, and a model file named in RECAUDIT_TEST_GGUF")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        program,
        "-m",
        weights,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "1024",
        "-np",
        "2",
        "-t",
        "1",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not is_ready(port):
                time.sleep(0.1)
            assert server.poll() is None
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_ready(port):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def llama(url, **settings):
    return ModelConfig(name="llama", provider="openai", model="smollm2", base_url=url, **settings)


def test_answers_are_journalled_and_a_prompt_past_the_window_is_missing(llama_url, journal):
    requests = asking("What is the capital of France?", "film " * 2000)
    model = llama(llama_url, max_tokens=12)
    france, too_long = answers = ask(model, requests, journal)
    assert "Paris" in france.text and too_long is None
    assert "context" in next(iter(answers.missing))
    assert france.input_tokens > 5 and france.output_tokens <= 12 and not france.estimated
    assert france.model_version and france.fingerprint and france.cost is None
    assert plan(model, requests, journal).journalled == 1


def test_it_takes_the_schema_and_the_sampling_settings(llama_url, journal):
    model = llama(llama_url, max_tokens=20, structured=True, temperature=0.1, seed=0)
    (answer,) = ask(model, asking("Recommend a film."), journal)
    assert answer.settings["top_k"] == 0
    assert "".join(answer.text.split()).startswith('{"recommendations":')
