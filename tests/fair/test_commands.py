import polars as pl
import pytest

OWN_FILES = ["--catalog", "movies.csv", "--interactions", "ratings.csv"]
TINY = ["--epochs", 1, "--width", 16, "--out", "model"]


def test_own_files_go_through_to_an_audit_and_a_report(cli, files):
    pl.read_csv("users.csv").drop("age").write_csv("users.csv")
    assert "hit@10" in cli("fair", "train", *OWN_FILES, "--users", "users.csv", *TINY).out
    assert cli("fair", "protect", "model", "--attributes", "gender", "--lambda", 2, "--steps", 2).code == 0
    serving = ["fair", "recommend", "model", "--hide", "gender", "--split", "test", "--out", "l.parquet"]
    # Two steps of training can't hide what these lists reveal.
    assert cli(*serving).code == 2
    assert cli(*serving, "--mode", "paper").code == 0
    scoring = ["--catalog", "movies.csv", "--train", "train.csv", "--test", "test.csv", "--out", "audit"]
    assert cli("score", *scoring, "--lists", "hidden=l.parquet").code == 0
    assert "hidden" in pl.read_csv("audit/metrics.csv")["system"]

    (files / "choices.csv").write_text("user_id,private\nu1,gender\nu2,\n")
    choosing = [
        "--choices",
        "choices.csv",
        "--column",
        "private",
        "--mode",
        "paper",
        "-k",
        3,
        "--out",
        "l.csv",
    ]
    assert "still reveal" in cli("fair", "recommend", "model", *choosing).err
    assert pl.read_csv("l.csv").height == 3 * 120

    assert cli("fair", "report", "model").code == 0
    page = (files / "model/report/report.html").read_text()
    assert "LEACE" in page
    assert "guarantee" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--out", "model"], "no data to train on"),
        (["train", *OWN_FILES, "--out", "model", "--epochs", 0], "epochs"),
        (["train", *OWN_FILES, "--out", "movies.csv"], "a folder is needed"),
        (["train", *OWN_FILES, "--out", "model", "--checkpoint", "."], "name a T5"),
        (["probe", "nowhere"], "holds no model"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(cli, files, arguments, message):
    outcome = cli("fair", *arguments)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
