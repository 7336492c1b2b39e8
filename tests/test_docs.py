"""The manual's examples run, its links lead somewhere, and its reference is current."""

import re
import runpy
import shlex
import socket
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

import recaudit

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r'^(<!-- not run: .+ -->\n)?```(\w+)(?: title="(.+)")?\n((?s:.*?))^```', re.MULTILINE)
DATA = {"data": {"catalog": "movies.csv", "interactions": "ratings.csv"}}


def commands(script):
    lines = script.replace("\\\n", " ").splitlines()
    wanted = (line for line in lines if line.startswith(("recaudit ", "python examples/")))
    return [(shlex.split(line, comments=True), int(line.endswith("# exits 1"))) for line in wanted]


@pytest.fixture
def example():
    """Runs a script of the examples. One that ends in & is a server, and this gives its port."""
    with ExitStack() as servers:

        def run(script, *arguments):
            if arguments != ("&",):
                subprocess.run([sys.executable, ROOT / script, *arguments], check=True)
                return None
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            command = [sys.executable, "-u", ROOT / script, str(port)]
            server = servers.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            servers.callback(server.terminate)
            assert b"Running on" in server.stdout.readline()
            return port

        yield run


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.stem
)
def test_examples_run(page, files, cli, example):
    names, port = {"__name__": "example"}, None
    for skipped, language, title, code in BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).write_text(
                code.replace("localhost:8000", f"127.0.0.1:{port or 8000}"), encoding="utf-8"
            )
        if skipped:
            continue
        if language == "toml":
            recaudit.load_study(DATA | tomllib.loads(code))
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            for (program, *arguments), expected in commands(code):
                if program == "python":
                    port = example(*arguments)
                    continue
                target = arguments[-1] if arguments[-2:-1] == [">"] else None
                outcome = cli(*(arguments[:-2] if target else arguments))
                assert outcome.code == expected, (arguments, outcome.err)
                if target:
                    Path(target).write_text(outcome.out, encoding="utf-8")


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_generated_reference_is_current():
    pages = runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]()
    assert {name: (ROOT / "docs" / name).read_text("utf-8") for name in pages} == pages, "run make docs"
