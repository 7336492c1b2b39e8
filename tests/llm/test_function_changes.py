"""A function's answers are replayed only while all that it reaches is unchanged."""

import json
import os
import subprocess
import sys
import threading
from importlib import metadata

import pytest
from calls import texts, users

from recaudit.llm import Journal, ModelConfig, ask, plan, preflight

# Each is a user's module whose `model` answers TITLE, as do the module `shop.helpers`, a file and a variable.
PLAIN = {
    "helper": "def pick(): return 'TITLE'\ndef model(m): return pick()",
    "recursive helper": "def pick(n): return pick(n - 1) if n else 'TITLE'\ndef model(m): return pick(2)",
    "global": "BEST = 'TITLE'\ndef model(m): return BEST",
    "global in a comprehension": "BEST = 'TITLE'\ndef model(m): return [BEST for _ in m][0]",
    "keyword default": "B = 'TITLE'\ndef model(m, *, best=B): return best",
    "list default": "B = ['TITLE']\ndef model(m, best=B): return best[0]",
    "decorated": "def d(f): return lambda m: f(m)\n@d\ndef model(m): return 'TITLE'",
    "wraps": "def d(f): return wraps(f)(lambda m: 'TITLE')\n@d\ndef model(m): return ''",
    "lru_cache": "@lru_cache\ndef pick(): return 'TITLE'\ndef model(m): return pick()",
    "library decorator": "@contextmanager\ndef c(): yield 'TITLE'\ndef model(m):\n with c() as t: return t",
    "attribute": "class M:\n def __call__(s, m): return s.best\nmodel = M()\nmodel.best = 'TITLE'",
    "slot": "class M:\n __slots__ = 'b',\n def __call__(s, m): return s.b\nmodel = M()\nmodel.b = 'TITLE'",
    "unpickled attribute": "class M:\n def __getstate__(s): return {}\n def __call__(s, m): return s.b\n"
    "model = M()\nmodel.b = 'TITLE'",
    "function's attribute": "def model(m): return model.best\nmodel.best = 'TITLE'",
    "bound method": "@dataclass\nclass M:\n b: list\n def go(s, m): return s.b[0]\nmodel = M(['TITLE']).go",
    "inherited": "class A(ABC): b = 'TITLE'\nclass M(A):\n def __call__(s, m): return s.b\nmodel = M()",
    "property": "class M:\n @property\n def b(s): return 'TITLE'\ndef model(m): return M().b",
    "cached_property": "class M:\n @cached_property\n def b(s): return 'TITLE'\ndef model(m): return M().b",
    "classmethod": "class M:\n @classmethod\n def go(c, m): return 'TITLE'\nmodel = M.go",
    "partial": "C = {'best': ['TITLE']}\nmodel = partial(lambda c, m: c['best'][0], C)",
    "closure": "def make(c): return lambda m: c['best']\nmodel = make({'best': 'TITLE'})",
    "assigned closure": "def make(t):\n def f(m):\n  nonlocal t\n  t += ''\n  return t\n return f\n"
    "model = make('TITLE')",
    "counter": "n = 0\ndef model(m):\n global n\n n += 1\n return 'TITLE'",
    "set": "S = {'TITLE', 'x', 'y', ('z',)}\n"
    "def model(m): return min(t for t in S if t not in {('z',), 'w'})",
    "enum": "class E(Enum):\n A = 'TITLE'\n B = 'x'\nS = {E.A, E.B}\n"
    "def model(m): return min(e.value for e in S)",
    "named tuple": "class C(NamedTuple): b: str\nc = C('TITLE')\ndef model(m): return c.b",
    "pydantic": "from pydantic import BaseModel\nclass C(BaseModel): b: str = 'TITLE'\n"
    "def model(m): return C().b",
    "array": "A = np.array(['TITLE'] * 5000)\ndef model(m): return str(np.sort(A)[0])",
    "frame": "F = pl.DataFrame({'t': ['TITLE']})\ndef model(m): return F['t'][0]",
    "libraries": "R, log = re.compile('TITLE'), logging.getLogger('x')\n"
    "def model(m):\n import json\n log.debug(random.random())\n return json.loads(json.dumps(R.pattern))",
    "Answer": "from recaudit.llm import Answer\ndef model(m): return Answer('TITLE', 'stop', 1, 1, 0, '')",
    "async": "def pick(): return 'TITLE'\nasync def model(m): return pick()",
    "other module": "import shop.helpers\ndef model(m): return shop.helpers.pick()",
    "other module's function": "from shop.helpers import pick\ndef model(m): return pick()",
    "other module by getattr": "from shop import helpers\ndef model(m): return getattr(helpers, 'pick')()",
    "import inside": "def model(m):\n from shop.helpers import pick\n return pick()",
    "module imported inside": "def model(m):\n import shop.helpers\n return shop.helpers.pick()",
    "environment": "def model(m): return os.environ['SHOP_BEST']",
    "environment by parts": "def model(m, p='SHOP'):\n from os import getenv\n return getenv(f'{p}_BEST')",
    "logs to a file": "def model(m):\n with open('log', 'a') as f: f.write('.')\n return 'TITLE'",
}
DOUBTFUL = {
    "lock": "L = threading.Lock()\ndef model(m):\n with L: return 'TITLE'",
    "generator": "G = ('TITLE' for _ in range(9))\ndef model(m): return next(G)",
    "computed name": "BEST = 'TITLE'\ndef model(m): return globals()['BEST']",
    "file": "def model(m):\n with open('best.txt') as f: return f.read()",
    "reader by another name": "from io import open as o\ndef model(m): return o('best.txt').read()",
    "file beside a mode": "def model(m): return open('best.txt').read().strip('x')",
    "program": "import subprocess as s\ndef model(m): return s.getoutput('echo TITLE')",
    "path": "def model(m): return Path('best.txt').read_text()",
}
IMPORTS = """
import logging, os, random, re, threading
from abc import ABC
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import *
from pathlib import Path
from typing import NamedTuple
import numpy as np, polars as pl
"""
RUN = """
import importlib, json, sys
from recaudit.llm import Journal, ModelConfig, Request, ask
found = []
for number in range(int(sys.argv[1])):
    model = ModelConfig.from_callable(importlib.import_module(f"case{number}").model, str(number))
    with Journal("journal.sqlite") as journal:
        before = journal.db.execute("SELECT count(*) FROM calls").fetchone()
        (answer,) = ask(model, [Request(({"role": "user", "content": "Hi"},))], journal)
        found.append([answer.text, before == journal.db.execute("SELECT count(*) FROM calls").fetchone()])
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each case's answer, and whether it was replayed: at first, in a new process, and once edited."""
    folder, cases, found = tmp_path_factory.mktemp("functions"), PLAIN | DOUBTFUL, []
    (folder / "shop").mkdir()
    for seed, title in enumerate(["Heat", "Heat", "Casino"]):
        for number, source in enumerate(cases.values()):
            (folder / f"case{number}.py").write_text(
                "# moved\n" * seed + IMPORTS + source.replace("TITLE", title)
            )
        (folder / "shop" / "helpers.py").write_text(f"BEST = {title!r}\ndef pick(): return BEST")
        (folder / "best.txt").write_text(title)
        variables = {**os.environ, "PYTHONHASHSEED": str(seed), "SHOP_BEST": title}
        command = [sys.executable, "-B", "-c", RUN, str(len(cases))]
        found.append(json.loads(subprocess.check_output(command, cwd=folder, env=variables)))
    return dict(zip(cases, zip(*found, strict=True), strict=True))


@pytest.mark.parametrize("case", PLAIN)
def test_it_is_replayed_in_a_new_process_until_it_changes(runs, case):
    assert runs[case] == (["Heat", False], ["Heat", True], ["Casino", False])


@pytest.mark.parametrize("case", DOUBTFUL)
def test_what_cannot_be_described_is_never_replayed(runs, case):
    assert runs[case] == (["Heat", False], ["Heat", False], ["Casino", False])


@pytest.mark.parametrize("held", [None, threading.Lock()])
def test_the_version_stands_for_the_whole_run(journal, held):
    calls = []
    model = ModelConfig.from_callable(lambda messages: calls.append(held) or "Heat", "m")
    preflight([(model, users(3))], journal)
    ask(model, users(2), journal)
    assert plan(model, users(3), journal).calls == 1
    assert texts(ask(model, users(3), journal)) == ["Heat"] * 3 and len(calls) == 3


def test_a_new_release_of_a_library_is_asked_again(tmp_path, monkeypatch):
    from recaudit.llm.providers import installed

    def calls():
        installed._versions.cache_clear()
        with Journal(tmp_path / "journal.sqlite") as journal:
            planned = plan(model, users(1), journal).calls
            ask(model, users(1), journal)
        return planned

    model = ModelConfig.from_callable(lambda messages: str(pytest.approx(1)), "m")
    assert [calls(), calls()] == [1, 0]
    with monkeypatch.context() as patch:
        patch.setattr(metadata.Distribution, "version", "99")
        assert calls() == 1
    assert calls() == 0


def test_no_value_that_it_holds_is_written_down(journal, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter2-variable")

    def function(messages, key="hunter2-default"):
        return str(key == os.environ["SHOP_KEY"])

    ask(ModelConfig.from_callable(function, "m"), users(1), journal)
    assert not any(b"hunter2" in file.read_bytes() for file in journal.path.parent.iterdir())
