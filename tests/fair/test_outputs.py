"""What the commands may write over, and what they leave when they can't write."""

import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from formats.disks import full_disk

from recaudit import fair
from recaudit.errors import InputError

TRAIN = [
    "fair",
    "train",
    "--catalog",
    "movies.csv",
    "--interactions",
    "ratings.csv",
    "--epochs",
    1,
    "--width",
    8,
]


@pytest.fixture
def model(files, protected):
    return shutil.copytree(protected, Path("model"))


@pytest.fixture
def no_work(monkeypatch):
    """Fails a command that gets as far as its work."""
    for name in ("recommend", "probe", "assess"):
        monkeypatch.setattr(fair, name, lambda *_, **__: pytest.fail("the work began"))


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != ".lock"}


def assert_refused(cli, *arguments, message="--out"):
    before = everything()
    outcome = cli(*arguments)
    assert everything() == before
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.parametrize("option", ["--choices", "--histories", "--candidates"])
def test_lists_never_replace_an_input(cli, model, option):
    """The input is an earlier output, under another spelling of its path."""
    assert cli("fair", "recommend", model, "--out", "served.csv").code == 0
    arguments = [option, "served.csv", "--out", "model/../served.csv"]
    assert_refused(cli, "fair", "recommend", model, *arguments, message="is an input")


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize("command", ["recommend", "probe"])
@pytest.mark.parametrize(
    "out",
    [
        "ratings.csv",
        "answers.jsonl",
        "production.parquet",
        "binary.csv",
        "model/weights.safetensors",
        "model/checkpoint.safetensors",
        "model",
    ],
)
def test_a_table_replaces_no_other_file(cli, model, command, out):
    lists = {"system": "production", "run": 1, "user_id": "0001", "rank": 1, "item_id": "1"}
    pl.DataFrame([lists]).write_parquet("production.parquet")
    shutil.copy("production.parquet", "binary.csv")
    assert_refused(cli, "fair", command, model, "--out", out)


@pytest.mark.parametrize("out", ["new/served.csv", "served.parquet"])
def test_lists_replace_earlier_lists(cli, model, out):
    for options in (["--hide", "gender,age", "-k", 3], [], ["-k", 2]):
        assert cli("fair", "recommend", model, *options, "--out", out).code == 0
    assert (pl.read_csv if out.endswith("csv") else pl.read_parquet)(out).height == 2 * 900
    assert_refused(cli, "fair", "probe", model, "--out", out)


@pytest.mark.parametrize("name", ["attributes.json", "model.json", "histories.safetensors"])
def test_training_replaces_no_file_of_the_users(cli, files, name):
    shutil.copy("users.csv", name)
    assert_refused(cli, *TRAIN, "--out", ".", message=name)


def test_training_replaces_no_input(cli, files):
    pl.read_csv("users.csv").write_json("attributes.json")
    assert_refused(cli, *TRAIN, "--users", "attributes.json", "--out", ".", message="attributes.json")


def test_a_killed_runs_drafts_are_removed_and_no_others(cli, files):
    Path("model").mkdir()
    for name in (".draft-1-attributes.json", ".draft-1-checkpoint.safetensors", ".draft-2-served.csv"):
        Path("model", name).write_text("half")
    assert cli(*TRAIN, "--out", "model").code == 0
    assert [path.name for path in Path("model").glob(".draft-*")] == [".draft-2-served.csv"]


def test_a_folder_in_use_is_refused(plant, tmp_path):
    def train_again(*_):
        with pytest.raises(InputError, match="another run"):
            fair.train(data, tmp_path, config)

    data, config = plant(users=20), fair.TrainConfig(epochs=1, width=8)
    fair.train(data, tmp_path, config, train_again)


@pytest.mark.usefixtures("no_work")
def test_the_report_leaves_a_runs_folder_alone(cli, model):
    data = ["--catalog", "movies.csv", "--train", "train.csv", "--test", "test.csv"]
    assert cli("score", *data, "--lists", "own=lists.csv", "--out", "audit").code == 0
    assert_refused(cli, "fair", "report", model, "--out", "audit", message="report.html")


@pytest.mark.parametrize(
    ("command", "room"),
    [
        ([*TRAIN, "--out", "new"], 200),
        ([*TRAIN, "--out", "new"], 9000),
        (["fair", "export", "model", "--out", "new"], 200),
        (["fair", "export", "model", "--out", "new"], 200_000),
        (["fair", "recommend", "model", "--out", "new.csv"], 200),
        (["fair", "recommend", "model", "--out", "new.parquet"], 200),
    ],
)
def test_a_full_disk_exits_3_and_the_same_command_then_works(cli, model, command, room):
    before = everything()
    with full_disk(room):
        outcome = cli(*command)
    assert outcome.code == 3, outcome
    assert "space" in outcome.err
    assert before.items() <= everything().items()
    assert not [path for path in everything() if ".draft" in path.name or ".part" in path.name]
    assert cli(*command).code == 0


def test_nothing_that_is_shown_names_a_user_or_a_rare_value(cli, files, plant):
    data = plant(users=120)
    user = pl.format("person-{}", "user_id")
    rare = pl.when(pl.int_range(pl.len()) < 9).then(pl.lit("agender")).otherwise("gender")
    people = data.users.select(user_id=user, gender=rare, email=pl.format("{}@example.org", "user_id"))
    data = replace(data, interactions=data.interactions.with_columns(user_id=user), users=people)
    fair.train(data, "model", fair.TrainConfig(epochs=1, width=8))
    outcomes = [
        cli("fair", "probe", "model", "--attributes", "email"),
        cli("fair", "protect", "model", "--attributes", "gender", "--lambda", 2, "--steps", 1),
        cli("fair", "probe", "model", "--out", "model/report/probe.csv"),
        cli("fair", "report", "model"),
    ]
    assert [outcome.code for outcome in outcomes] == [2, 0, 0, 0]
    pages = [path.read_text("utf-8") for path in Path("model/report").rglob("*.*")]
    for text in [*pages, *(outcome.out + outcome.err for outcome in outcomes)]:
        assert not [word for word in ("person-", "agender", "example.org") if word in text]
    figures = pl.read_csv("model/report/probe.csv").drop_nulls("auc")
    assert figures["users"].min() >= 2 * 10
    assert_refused(cli, "fair", "probe", "model", "--out", "model/report/tables/probes.csv")
