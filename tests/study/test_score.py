import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import recaudit

FILES = ["--catalog", "movies.csv", "--train", "train.csv", "--test", "test.csv", "--out", "out"]


@pytest.mark.parametrize(("protocol", "prefix"), [("paper", "published_"), ("standard", "standard_")])
def test_every_figure_for_the_papers_own_lists_is_reproduced(shared_data, tmp_path, cli, protocol, prefix):
    folder = shared_data / "deldjoo-topk"
    expected = pl.read_csv(folder / "expected.csv")
    arguments = ["--catalog", shared_data / "ml-latest-small/movies.csv", "--test", folder / "split/test.csv"]
    arguments += [f"--train={folder}/split/{part}.csv" for part in ("train", "valid")]
    arguments += [f"--lists={file}={folder / file}" for file in expected["file"]]
    assert cli("score", *arguments, "--protocol", protocol, "--out", tmp_path).code == 0

    got = pl.read_csv(tmp_path / "metrics.csv")
    want = expected.unpivot(pl.selectors.starts_with(prefix), index="file").drop_nulls()
    assert len(want) == {"paper": 84, "standard": 180}[protocol]
    for file, column, figure in want.rows():
        value = got.filter(system=file, metric=column.removeprefix(prefix))["value"].item()
        # The paper's catalogue had 9,726 items, not 9,742.
        assert value == pytest.approx(figure, abs=2e-4 if column == "published_gini" else 6e-6), (
            file,
            column,
        )


def test_recorded_answers_of_three_models_are_audited(shared_data, tmp_path):
    folder = shared_data / "llm-answers/movies"
    result = recaudit.score(
        catalog=shared_data / "ml-latest-small/movies.csv",
        train=folder / "train.tsv",
        test=folder / "test.tsv",
        answers={file.stem: file for file in folder.glob("*.jsonl")},
        out=tmp_path,
    )
    unmatched = result.metrics.filter(metric="unmatched_rate")
    assert len(unmatched) == 3
    assert unmatched["value"].max() < 0.1
    assert result.metrics.filter(metric="ndcg")["low"].min() > 0.05


def test_frames_give_the_same_numbers_as_files(files, cli):
    assert cli("score", *FILES, "--lists", "ours=lists.csv", "--answers", "gpt=answers.jsonl").code == 0
    result = recaudit.score(
        catalog=pd.read_csv("movies.csv"),
        train=pl.read_csv("train.csv"),
        test=pd.read_csv("test.csv"),
        lists={"ours": pd.read_csv("lists.csv")},
        answers={"gpt": pl.read_ndjson("answers.jsonl")},
        out="frames",
    )
    assert result.metrics.equals(recaudit.open_run("out").metrics)


def test_a_user_missing_from_a_file_scores_zero_and_is_counted(files, cli):
    test = pl.read_csv("test.csv")
    test.filter(pl.col("user_id").is_in([f"u{n}" for n in range(30)])).select("user_id", "item_id").write_csv(
        "some.csv"
    )
    outcome = cli("score", *FILES, "--lists", "@perfect=some.csv")
    assert "90 for @perfect" in outcome.err
    assert recaudit.open_run("out").metrics.filter(metric="ndcg")["value"].item() == pytest.approx(30 / 120)
    assert "\n@" not in Path("out/metrics.csv").read_text()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["bad.csv", "empty"]),
        ("user_id,rank\nu1,1\n", ["bad.csv", "item"]),
        ("user_id,item_id\nu1,tt01\nu2,tt02\n", ["bad.csv", "catalogue"]),
        (None, ["bad.csv"]),
    ],
)
def test_bad_input_is_one_line_and_leaves_earlier_results(files, cli, content, words):
    cli("score", *FILES, "--lists", "ours=lists.csv")
    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    if content is not None:
        Path("bad.csv").write_text(content)
    outcome = cli("score", *FILES, "--lists", "ours=bad.csv")
    assert outcome.code == 2
    assert outcome.err.count("\n") == 1
    assert all(word in outcome.err for word in words)
    assert {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()} == before


def test_match_prints_each_row_again_with_its_items(files, cli):
    title = pl.read_csv("movies.csv")["title"][1]
    rows = [
        {
            "id": "007",
            "response": f"1. {title}\n2. Nothing Like It (1901)\n3. {title}",
            "meta": [1, {"a": None}],
        },
        {"response": ""},
    ]
    Path("raw.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    first, second = map(json.loads, cli("match", "raw.jsonl", "--catalog", "movies.csv").out.splitlines())
    assert {key: first[key] for key in rows[0]} == rows[0]
    assert first["item_ids"] == ["2"]
    assert [mention["outcome"] for mention in first["mentions"]] == ["matched", "not_in_catalogue", "matched"]
    assert (second["item_ids"], second["mentions"]) == ([], [])
    assert recaudit.match(pd.DataFrame({"response": [rows[0]["response"]]}), "movies.csv")[
        "item_ids"
    ].to_list() == [["2"]]


def test_scoring_needs_no_torch_and_help_needs_nothing_heavy(files):
    def imported(*arguments):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "recaudit", *arguments],
            capture_output=True,
            text=True,
            check=True,
        )
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert not imported("--help") & {"polars", "numpy", "pydantic", "torch", "rich"}
    assert not imported("score", *FILES, "--answers", "gpt=answers.jsonl") & {
        "torch",
        "transformers",
        "ray",
        "openai",
    }
