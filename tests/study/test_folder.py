"""A folder is one run's, whole, or is incomplete; and nothing of the user's is overwritten."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import recaudit

SCORE = ["score", "--catalog=movies.csv", "--train=train.csv", "--test=test.csv"]
LISTS = [*SCORE, "--lists=ours=lists.csv"]
CHECK = ["check", "out", "--study=gates.toml"]


@pytest.fixture
def earlier(files, cli):
    """A folder `out` whose run passes its gate."""
    Path("gates.toml").write_text('[[check]]\nmetric = "ndcg"\nmin = 0\n')
    assert (cli(*LISTS, "--out=out").code, cli(*CHECK).code) == (0, 0)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def command(*arguments, setup="", **options):
    script = f"{setup}\nfrom recaudit.cli import main\nmain()"
    return subprocess.run([sys.executable, "-c", script, *arguments], stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize("step", ["recaudit.data.ready_split", "recaudit.audits.assemble.write_report"])
def test_a_killed_score_leaves_nothing_to_pass_and_the_next_removes_its_draft(earlier, cli, step):
    die = f"import os, {step.rpartition('.')[0]}\n{step} = lambda *_, **__: os.kill(os.getpid(), 9)"
    assert (
        command(*SCORE, "--answers=ours=answers.jsonl", "--out=out", setup=die).returncode == -signal.SIGKILL
    )
    assert not Path("out/check.md").exists()
    assert cli(*CHECK).code == 3
    assert cli("export", "out", "--out=kept").code == 3
    assert list(Path("out").glob(".draft-*"))
    Path("out/.draft-thoughts").mkdir()
    assert (cli(*LISTS, "--out=out").code, cli(*CHECK).code) == (0, 0)
    assert [path.name for path in Path("out").glob(".draft-*")] == [".draft-thoughts"]


@pytest.mark.parametrize("room", [0, 4_000, 60_000])
def test_a_full_disk_exits_3_and_leaves_nothing_to_pass(earlier, cli, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    assert command(*LISTS, "--out=out", preexec_fn=limit).returncode == 3
    assert cli(*CHECK).code == 3


def test_output_that_cannot_be_written_is_no_verdict(earlier):
    with Path("/dev/full").open("w") as full:
        assert command(*CHECK, stdout=full).returncode == 3


@pytest.mark.parametrize(
    "fault", [ZeroDivisionError(), EOFError(), SystemExit(1), SystemExit("no"), GeneratorExit()]
)
def test_a_crash_is_no_breach_and_leaves_no_pass(earlier, cli, monkeypatch, fault):
    def crash(*_, **__):
        raise fault

    monkeypatch.setattr("polars.read_parquet", crash)
    assert cli(*CHECK).code == 4
    assert "passed" not in Path("out/check.md").read_text()


def test_bad_input_leaves_the_earlier_run_as_it_was_and_makes_no_folder(earlier, cli):
    before = contents()
    for out in ("out", "new"):
        assert cli(*SCORE, "--lists=ours=absent.csv", f"--out={out}").code == 2
    assert contents() == before
    assert not Path("new").exists()


@pytest.mark.parametrize("out", ["out", "new"])
@pytest.mark.parametrize("name", ["tables/accuracy.csv", "metrics.csv", "evidence/test.parquet"])
def test_an_input_among_the_results_is_not_replaced(earlier, cli, out, name):
    mine = Path(out, name)
    mine.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy("lists.csv", mine)
    refused = cli(*SCORE, f"--lists=ours={mine}", f"--out={out}")
    assert (refused.code, "is an input" in refused.err) == (2, True)
    assert mine.read_bytes() == Path("lists.csv").read_bytes()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("new/tables/accuracy.tex", [*LISTS, "--out=new"]),
        ("new/report.html", [*LISTS, "--out=new"]),
        ("new/INCOMPLETE", [*LISTS, "--out=new"]),
        ("out/answers.jsonl", [*SCORE, "--answers=a=answers.jsonl", "--out=out"]),
        ("notes.md", [*CHECK, "--markdown=notes.md"]),
        ("notes.md", [*CHECK, "--junit=notes.md"]),
        ("notes.md", ["check", "out", "--markdown=notes.md"]),
        ("notes.md", ["check", "absent", "--junit=notes.md"]),
        ("new/compare.html", ["compare", "out", "out", "--out=new"]),
        ("new/tables/compare-all.csv", ["compare", "out", "out", "--out=new"]),
        ("new/metrics.csv", ["export", "out", "--out=new"]),
        ("new/study.schema.json", ["init", "movies.csv", "ratings.csv", "--out=new/study.toml"]),
    ],
)
def test_a_file_that_recaudit_did_not_write_is_not_replaced(earlier, cli, name, arguments):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("mine")
    refused = cli(*arguments)
    assert (refused.code, name in refused.err, Path(name).read_text()) == (2, True, "mine")


def test_no_command_replaces_a_runs_own_files(earlier, cli):
    cli(*LISTS, "--out=other")
    before = contents("other")
    assert cli(*CHECK, "--markdown=other/metrics.csv").code == 2
    assert cli("export", "out", "--out=other").code == cli("export", "other", "--out=other").code == 2
    assert contents("other") == before


def test_new_results_remove_what_was_drawn_from_the_old_and_nothing_else(earlier, cli):
    assert cli("compare", "out", "out").code == cli("compare", "out", "out").code == 0
    mine = [Path("out", name) for name in ("answers.jsonl", "tables/mine.csv", "check.md", "../secret.csv")]
    for path in mine:
        path.write_text("mine")
    manifest = json.loads(Path("out/manifest.json").read_text())
    manifest["files"].append("../secret.csv")
    Path("out/manifest.json").write_text(json.dumps(manifest))
    Path("out/report.html").unlink()

    assert cli(*LISTS, "--out=out").code == 0
    assert not [*Path("out").rglob("compare*"), *Path("out").glob("check.xml")]
    assert {path.read_text() for path in mine} == {"mine"}
    assert recaudit.open_run("out").report.exists()


def test_a_gates_file_may_be_empty_beforehand_as_ci_servers_make_it(earlier, cli):
    Path("summary").touch()
    assert cli(*CHECK, "--markdown=summary").code == cli(*CHECK, "--markdown=summary").code == 0
    assert "1 check passed" in Path("summary").read_text()


def test_an_export_and_notes_added_to_a_verdict_are_not_replaced(earlier, cli):
    cli("export", "out", "--out=kept")
    Path("notes.md").write_text(Path("out/check.md").read_text() + "\nMy release notes\n")
    before = contents("kept"), Path("notes.md").read_text()
    assert cli(*LISTS, "--out=kept").code == cli(*CHECK, "--markdown=notes.md").code == 2
    assert (contents("kept"), Path("notes.md").read_text()) == before


def test_a_full_disk_leaves_no_earlier_verdict(earlier):
    assert (
        command(*CHECK, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))).returncode == 3
    )
    assert not Path("out/check.md").read_text() + Path("out/check.xml").read_text()
