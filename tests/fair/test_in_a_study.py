from pathlib import Path

import polars as pl
import pytest

from recaudit import fair
from recaudit.data import write_csv


@pytest.fixture
def study(planted, protected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in (("items", planted.catalog.select("item_id", "title")), ("users", planted.users)):
        write_csv(table, Path(f"{name}.csv"))
    write_csv(planted.interactions.with_columns(pl.col("timestamp") + 1e9), Path("events.csv"))

    def write(split, model=protected, **hidden):
        Path("study.toml").write_text(
            f'k = 3\n[data]\ncatalog = "items.csv"\ninteractions = "events.csv"\nusers = "users.csv"\n'
            f'split = "{split}"\n[baselines]\nmodels = ["toppop"]\n'
            + "".join(
                f'[recommenders.{name}]\nuse = "up5"\nsettings = {{ model = "{model}", hide = "{hide}" }}\n'
                for name, hide in hidden.items()
            )
        )
        return "study.toml"

    return write


def test_one_report_has_the_served_lists_and_the_cost_of_protection(cli, study, protected, planted):
    assert cli("run", study("leave-last-out", open="", private="gender"), "--out", "run").code == 0
    last, costs = planted.interactions.group_by("user_id").last(), pl.read_csv("run/tables/protection.csv")
    rates = [
        fair.recommend(protected, hide, split="test", k=3).join(last, ["user_id", "item_id"]).height
        / last.height
        for hide in ("", "gender")
    ]
    (row,) = costs.filter(metric="hit_rate").to_dicts()
    assert (row["system"], row["hides"], row["against"]) == ("private", "gender", "open")
    assert [row["against_value"], row["level_value"], row["value"]] == pytest.approx(
        [*rates, rates[1] - rates[0]]
    )
    assert {"ndcg", "gini"} < set(costs["metric"])
    leakage = dict(
        pl.read_csv("run/metrics.csv").filter(metric="leakage:gender").select("system", "value").rows()
    )
    assert leakage["private"] < leakage["open"] - 0.08
    page = Path("run/report.html").read_text("utf-8")
    assert "hiding gender" in page and f"AUC for gender from {leakage['open']:.2f} to" in page


def test_a_model_that_learned_the_test_items_is_refused_and_one_trained_on_the_study_is_not(cli, study):
    outcome = cli("run", study("random", open=""), "--out", "run")
    assert outcome.code == 2
    assert "test items" in outcome.err and "--study" in outcome.err
    assert (
        cli(
            "fair",
            "train",
            "--study",
            study("random", "own", open=""),
            "--epochs",
            1,
            "--width",
            8,
            "--out",
            "own",
        ).code
        == 0
    )
    assert cli("run", "study.toml", "--out", "run").code == 0
    lists = pl.read_parquet("run/lists.parquet").filter(pl.col("system").cast(pl.String) == "open")
    assert lists["item_id"].count() == 3 * 900
