"""An audit may ask as often as it likes, through the journal and under the budget."""

from dataclasses import replace

import pytest
from standin import StandIn

import recaudit
from recaudit import IncompleteError
from recaudit.audits import Audit
from recaudit.report import Finding


def in_rounds(run):
    """It announces nothing, and each question depends on the last answer."""
    k = 2
    while k < 8 and (given := run.ask("gpt/simple", replace(run.question, k=k))):
        k = 2 * given.lists["rank"].max()
    return k


ROUNDS = Audit(
    name="rounds", measure=in_rounds, findings=lambda _, k: [Finding("", f"It reached {k}")], priority=0
)


def study(server, usd):
    model = {"name": "gpt", "provider": "openai", "model": "m", "base_url": server.url, "max_tokens": 200}
    return {
        "data": {"catalog": "movies.csv", "interactions": "ratings.csv", "sample_users": 10},
        "models": [model | {"price": {"input": 0, "output": 100}}],
        "baselines": {"models": []},
        "budget": {"usd": usd},
        "audits": {f"{__name__}:ROUNDS": {}},
    }


def test_unannounced_questions_are_journalled_and_stop_at_the_budget(files, recommender):
    with StandIn(recommender) as server:
        recaudit.run(study(server, 1) | {"audits": {}}, "out")
        spent = server.bill(0, 100)
        with pytest.raises(IncompleteError, match=r"budget.*gpt/simple \(rounds\)"):
            recaudit.run(study(server, spent + 0.03), "out")
        assert spent < server.bill(0, 100) <= spent + 0.03
        for _ in range(2):
            assert "It reached 8." in recaudit.run(study(server, 1), "out").findings
            assert len(server.calls) == 30
