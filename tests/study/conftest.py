import pytest

import recaudit
from recaudit.llm import ModelConfig


@pytest.fixture
def run_study(files):
    """Runs a study on the simulated files, with `function` as the model named sim."""

    def run(function=None, out="out", data=None, **sections):
        study = {
            "data": {
                "catalog": "movies.csv",
                "interactions": "ratings.csv",
                "sample_users": 40,
                **(data or {}),
            },
            "baselines": {"models": ["toppop"]},
            **sections,
        }
        models = [ModelConfig.from_callable(function, "sim", revision="1")] if function else []
        return recaudit.run(study, out, models=models)

    return run
