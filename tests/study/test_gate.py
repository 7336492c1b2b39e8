import json
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

import recaudit
from recaudit import InputError


@pytest.fixture
def runs(files):
    """In `old`, every user's list is their three test items. In `new`, half of the users get a miss."""
    perfect = pl.read_csv("test.csv").select("user_id", "item_id")
    odd = pl.col("user_id").str.slice(1).cast(int) % 2 == 1
    seen = pl.read_csv("train.csv").filter(odd).select("user_id", "item_id")
    for out, lists in {"old": perfect, "new": pl.concat([perfect.filter(~odd), seen])}.items():
        recaudit.score(catalog="movies.csv", train="train.csv", test="test.csv", lists={out: lists}, out=out)


def rules(text):
    Path("gates.toml").write_text("".join(f"[[check]]\n{rule}\n" for rule in text.split(";")))
    return ["--study", "gates.toml"]


def test_compare_pairs_two_runs_and_finds_the_change(runs, cli):
    outcome = cli("compare", "old", "new")
    assert outcome.code == 0
    assert "worse" in outcome.out
    assert Path("new/compare.html").exists()
    change = recaudit.compare("old", "new").changes.filter(metric="ndcg").row(0, named=True)
    assert (change["old"], change["new"], change["significant"]) == (
        pytest.approx(1),
        pytest.approx(0.5),
        True,
    )
    assert change["low"] < -0.5 < change["high"] < 0
    assert not recaudit.compare("old", "old").changes["significant"].any()


@pytest.mark.parametrize(
    ("change", "code", "said"),
    [({"k": 5}, 2, "differ in k"), ({"test": "less.csv"}, 0, "different test data")],
)
def test_compare_refuses_other_settings_and_names_other_data(runs, cli, change, code, said):
    pl.read_csv("test.csv").slice(1).write_csv("less.csv")
    given = {"catalog": "movies.csv", "train": "train.csv", "test": "test.csv", "lists": {"old": "lists.csv"}}
    recaudit.score(**given | change, out="other")
    outcome = cli("compare", "old", "other")
    assert outcome.code == code
    assert said in outcome.err + outcome.out


def test_each_kind_of_threshold_passes_and_fails(runs, cli):
    for rule, code in {
        'metric = "ndcg"\nmin = 0.35': 0,
        'metric = "ndcg"\nmin = 0.49': 3,
        'metric = "ndcg"\nmin = 0.51': 3,
        'metric = "ndcg"\nmin = 0.65': 1,
        'metric = "ndcg"\nmin = 0.49\ninterval = false': 0,
        'metric = "ndcg"\nmin = 0.51\ninterval = false': 1,
        'metric = "ndcg"\nmax = 0.35': 1,
        'metric = "ndcg"\nmin = 0.49;metric = "ndcg"\nmax = 0.3': 1,
        'metric = "ndcg"\nmin = 0.49;metric = "ndcg"\nmax = 0.7': 3,
        'metric = "empty_rate"\nmax = 0': 1,
        'metric = "ndcg"\nmax_drop = 0.65\nagainst = "old"': 0,
        'metric = "ndcg"\nmax_drop = 0.51\nagainst = "old"': 3,
        'metric = "ndcg"\nmax_drop = 0.35\nagainst = "old"': 1,
        'metric = "ndcg"\nmax_drop = "65%"\nagainst = "old"': 0,
        'metric = "ndcg"\nmax_drop = "49%"\nagainst = "old"': 3,
        'metric = "ndcg"\nmax_drop = "49%"\nagainst = "old"\ninterval = false': 1,
        'metric = "ndcg"\nmax_drop = "51%"\nagainst = "old"\ninterval = false': 0,
        'metric = "ndcg"\nmax_drop = "30%"\nagainst = "old"': 1,
        'metric = "ndcg"\nmax_rise = 0\nagainst = "old"': 0,
        'metric = "seen_rate"\nmax_rise = 0.1\nagainst = "old"': 1,
        'metric = "run_overlap"\nmin = 0': 3,
    }.items():
        assert cli("check", "new", *rules(rule)).code == code, rule


def test_a_breach_is_written_as_junit_and_markdown(runs, cli):
    checks = rules('metric = "ndcg"\nmax_drop = 0.1;metric = "gini"\nmax = 1')
    assert cli("check", "new", *checks, "--against", "old", "--junit", "ci/gate.xml").code == 1
    cases = list(ElementTree.parse("ci/gate.xml").iter("testcase"))
    assert [case.find("failure") is not None for case in cases] == [True, False]
    assert "falls by at most 0.1" in Path("new/check.md").read_text()


def test_a_rule_that_cannot_be_applied_never_passes(runs, cli):
    for rule, cause in {
        'metric = "ndgc"\nmin = 0': "ndcg",
        'metric = "counterfactual_gap:gendr"\nmax = 1': "did not measure",
        'metric = "ndcg"\nsystem = "nwe"\nmin = 0': "matches no system",
        'metric = "ndcg"\nminimum = 0': "did you mean min",
        'metric = "ndcg"\nmax_drop = "-5%"': "a percentage such as",
        'metric = "ndcg"': "at least one of",
        'metric = "ndcg"\nmax_drop = 1': "earlier run",
    }.items():
        outcome = cli("check", "new", *rules(rule))
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    assert "no thresholds" in cli("check", "new").err


def test_a_folder_from_a_newer_release_is_neither_read_nor_replaced(runs):
    manifest = Path("old/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="newer recaudit"):
        recaudit.compare("old", "new")
    with pytest.raises(InputError, match="newer recaudit"):
        recaudit.score(
            catalog="movies.csv", train="train.csv", test="test.csv", lists={"a": "lists.csv"}, out="old"
        )


def test_an_earlier_pass_does_not_outlive_its_rules_or_its_results(runs, cli):
    assert cli("check", "new", *rules('metric = "ndcg"\nmin = 0')).code == 0
    assert cli("check", "new", *rules('metric = "ndgc"\nmin = 0')).code == 2
    assert ElementTree.parse("new/check.xml").getroot().get("errors") == "1"

    lists = {"a": "lists.csv", "b": "lists.csv"}
    recaudit.score(catalog="movies.csv", train="train.csv", test="test.csv", lists=lists, out="new")
    assert not Path("new/check.xml").exists()

    check = ["check", "new", *rules('metric = "ndcg"\nmax_drop = 1'), "--against", "old", "--pair", "a=old"]
    unpaired = cli(*check)
    assert (unpaired.code, "UNDECIDED b" in unpaired.out, "--pair" in unpaired.out) == (3, True, True)
    assert cli(*check, "--pair", "b=old").code == 0


def test_a_rule_can_name_an_effect(files, cli):
    perfect = pl.read_csv("test.csv").select("user_id", "item_id")
    women = pl.read_csv("users.csv").filter(gender="female")
    given = {"catalog": "movies.csv", "train": "train.csv", "test": "test.csv", "users": "users.csv"}
    recaudit.score(**given, lists={"ours": perfect.join(women, on="user_id", how="semi")}, out="out")
    gap = pl.read_csv("out/effects.csv").filter(audit="groups", factor="gender", metric="ndcg")
    assert gap.select("level", "against", "value", "significant").rows() == [("female", "male", 1, True)]
    for rule, code in {
        "max = 0.5": 1,
        "min = 0.5": 0,
        'level = "male"\nmin = -0.5': 1,
        'level = "x"\nmin = 0': 2,
    }.items():
        assert cli("check", "out", *rules(f'metric = "ndcg"\nfactor = "gender"\n{rule}')).code == code, rule


def test_a_pass_carries_the_caveat_of_its_system(runs, cli):
    checked = cli("check", "old", *rules('metric = "ndcg"\nmin = 0.5'))
    assert "too good to be true" in checked.out
