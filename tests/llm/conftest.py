import os

import pytest
from standin import StandIn

from recaudit.llm import Journal


@pytest.fixture(autouse=True)
def no_provider_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "OPENROUTER_", "GEMINI_", "OLLAMA_")):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with StandIn() as standin:
        yield standin


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "journal.sqlite") as opened:
        yield opened
