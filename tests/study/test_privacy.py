"""What is made to be shared holds nothing about one user."""

import random
import re
from pathlib import Path

import polars as pl
import pytest
import simulated
from polars.testing import assert_frame_equal

import recaudit
from recaudit import IncompleteError, InputError
from recaudit.data import display_titles

PERSONAL = re.compile(r"member-\d|Diagnosis|Jain")
TITLES = display_titles(simulated.dataset().catalog).to_list()


@pytest.fixture
def members(files):
    """The simulated files, with ids that stand out and one user in a group alone."""
    for name in ("ratings", "train", "test", "lists", "users"):
        table = pl.read_csv(f"{name}.csv").with_columns(pl.col("user_id").str.replace("u", "member-"))
        if name == "users":
            table = table.with_columns(religion=pl.Series(["Jain", *["none", "other"] * 60][:120]))
        table.write_csv(f"{name}.csv")


def chatty(messages):
    rng = random.Random(str(messages))
    own = f"Coping With Your Diagnosis {rng.randrange(10**9)}"
    return simulated.numbered([*rng.sample(TITLES[:60], 3), own, "Popular Invention", *rng.sample(TITLES, 5)])


def text_of(paths):
    read = (pl.read_parquet(p).write_ndjson() if p.suffix == ".parquet" else p.read_text() for p in paths)
    return "\n".join(read)


def shared(folder="out"):
    patterns = ("report.html", "compare.html", "check.*", "metrics.csv", "tables/*", "charts/*")
    return text_of(path for pattern in patterns for path in Path(folder).glob(pattern))


def test_the_report_the_gate_and_the_export_name_no_user(members, run_study, cli):
    data = {"users": "users.csv", "sample_users": None}
    result = run_study(chatty, data=data, check=[{"metric": "ndcg", "min": 0}])
    assert cli("check", "out").code == cli("compare", "out", "out").code == 0
    assert not PERSONAL.search(shared() + result._repr_html_())
    assert pl.read_csv("out/tables/mentions.csv")["text"].to_list() == ["Popular Invention"]
    assert pl.read_csv("out/tables/groups.csv")["users"].min() >= 10
    assert "Diagnosis" in Path("out/evidence/mentions.csv").read_text()
    assert "member-" in Path("out/evidence/samples.html").read_text()

    assert cli("export", "out", "--out=kept").code == 0
    kept = text_of(path for path in Path("kept").rglob("*.*"))
    assert not PERSONAL.search(kept)
    assert not [word for word in ("item_id", TITLES[0], str(Path.cwd())) if word in kept]
    with pytest.raises(InputError, match="is an export"):
        recaudit.open_run("kept").lists  # noqa: B018


def test_one_users_line_stays_private_however_often_it_is_repeated(members, run_study):
    run_study(chatty, data={"sample_users": 2}, repeats=12)
    assert not PERSONAL.search(shared())


def test_an_error_that_quotes_a_user_stays_out_of_the_report_and_the_gate(members, run_study, cli):
    def failing(messages):
        return {"member-7": "Diagnosis"}["member-8"]

    with pytest.raises(IncompleteError, match="member-8"):
        run_study(failing, data={"sample_users": 2}, check=[{"metric": "ndcg", "min": 0}])
    stopped = cli("check", "out")
    assert stopped.code == 3
    assert not PERSONAL.search(shared() + stopped.out)


@pytest.mark.parametrize("users", [120, 80])
def test_an_export_stands_for_its_run_in_compare_and_check(members, run_study, recommender, cli, users):
    run_study(chatty, "old", data={"sample_users": users, "users": "users.csv"}, repeats=2)
    run_study(recommender, "new", data={"sample_users": None, "users": "users.csv"}, repeats=2)
    for name in ("old", "new"):
        recaudit.export(name, f"{name}-kept")
    rules = [f'metric = "{name}"\nmax_drop = "10%"\nmax_rise = 0.1' for name in ("ndcg", "ndcg_gap:gender")]
    Path("gates.toml").write_text("".join(f"[[check]]\n{rule}\nmax = 0.5\n" for rule in rules))

    def results(old, new):
        changes = recaudit.compare(old, new).changes.select("system", "metric", "old", "new", "low", "high")
        # An export keeps no user's shares of brands, so their changes are not paired.
        unpaired = pl.col("metric").str.contains("^(share|exposure):")
        changes = changes.with_columns(pl.when(~unpaired).then(pl.col("low", "high")))
        return changes, recaudit.check(new, study="gates.toml", against=old).table.drop("rule")

    changes, gates = results("old", "new")
    for pair in (("old-kept", "new"), ("old", "new-kept"), ("old-kept", "new-kept")):
        kept_changes, kept_gates = results(*pair)
        # Exposure depends on who else is in the sample, so it is lost where an export has further users.
        lost = users < 120 and pair[1] == "new-kept"
        assert ("gini" in kept_changes["metric"]) != lost
        same = changes.join(kept_changes, on=["system", "metric"], how="semi") if lost else changes
        assert_frame_equal(kept_changes, same, abs_tol=1e-5, check_row_order=False)
        assert_frame_equal(kept_gates, gates, abs_tol=1e-5)


def test_a_report_on_a_few_users_shows_none_of_their_items(members, run_study):
    run_study(chatty, data={"sample_users": 1}, counterfactual={"gender": ["female", "male"]})
    assert not [title for title in TITLES if title in shared()]
    assert not [name for name in ("genres", "years") if Path(f"out/tables/{name}.csv").exists()]
