"""An outside audit's figures are never taken for more than they show."""

from pathlib import Path

import polars as pl
import pytest

import recaudit
from recaudit import InputError
from recaudit.audits import Audit
from recaudit.metrics import METRICS, Estimate, Metric
from recaudit.report import Section, Table
from recaudit.settings import Settings

MINE = Metric("mine", "Mine", "A made-up figure.", better="lower")
LOW, HIGH = Estimate(0.1, 0.05, 0.15), Estimate(0.8, 0.75, 0.85)


class Genre(Settings):
    genre: str = "Horror"


def score(rows=(), out="out", settings=None, **parts):
    audit = Audit(name="mine", settings=Genre, metrics=lambda _: rows, **parts)
    files = {"catalog": "movies.csv", "train": "train.csv", "test": "test.csv"}
    return recaudit.score(
        **files, lists=dict.fromkeys("ab", "lists.csv"), audits={audit: settings or {}}, out=out
    )


def outcomes(rule, **options):
    Path("gates.toml").write_text(f'[[check]]\nmetric = "mine"\n{rule}')
    return {gate.system: gate.result for gate in recaudit.check("out", study="gates.toml", **options).gates}


@pytest.mark.parametrize("of_b", [[], [("b", MINE, Estimate(float("nan")))]])
def test_a_system_with_no_figure_is_undecided(files, of_b):
    effects = pl.DataFrame(
        {"system": ["a", "b"], "factor": "f", "metric": "mine", "value": [0.1, None], "low": 0.0, "high": 0.2}
    )
    score([("a", MINE, LOW), *of_b], effects=lambda *_: [effects])
    assert outcomes("max = 0.4") == outcomes('factor = "f"\nmax = 0.4') == {"a": "pass", "b": "UNDECIDED"}


def test_its_metrics_are_compared_unless_they_mean_something_else(files):
    score([("a", MINE, LOW), ("b", MINE, LOW)], "old")
    score([("a", MINE, HIGH), ("b", MINE, LOW)])
    assert recaudit.compare("old", "out").findings[0].startswith("“a” changed in mine")
    assert outcomes("max_rise = 0.3", against="old") == {"a": "FAIL", "b": "pass"}

    score([("a", MINE, HIGH), ("b", MINE, LOW)], settings={"genre": "Comedy"})
    assert "settings differ: mine" in recaudit.compare("old", "out").findings[-1]
    assert set(outcomes("max_rise = 0.3", against="old").values()) == {"UNDECIDED"}


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"rows": [("a", MINE, LOW), ("a", MINE, HIGH)]}, "has that metric already"),
        ({"rows": [("a", METRICS["ndcg"], LOW)]}, "has that metric already"),
        ({"rows": [("c", MINE, LOW)]}, "no system"),
        ({"rows": [("a", MINE, Estimate(0.5, 0.6, 0.4))]}, "outside"),
        ({"rows": [("a", MINE, Estimate(7))]}, "outside"),
        (
            {"sections": lambda *_: [Section("s", "S", [Table("accuracy", "T", pl.DataFrame({"a": [1]}))])]},
            "own name",
        ),
        (
            {"sections": lambda *_: [Section("s", "S", [Table("../x", "T", pl.DataFrame({"a": [1]}))])]},
            "own name",
        ),
    ],
)
def test_what_cannot_be_right_is_refused(files, parts, cause):
    with pytest.raises(InputError, match=cause):
        score(**parts)
