"""Real Ray clusters on loopback, with nodes, workers and drivers that die."""

import json
import os
import secrets
import socket
import sqlite3
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil
import pytest
import tiny_models

import recaudit
from recaudit.cluster import connect
from recaudit.errors import InputError

STUDY = """
k = 2
[data]
catalog = "movies.csv"
interactions = "ratings.csv"
[[models]]
name = "tiny"
provider = "local"
model = "{model}"
dtype = "float32"
batch_size = 4
temperature = 1.0
[prompts]
scenarios = ["simple", "genre", "surprise", "cot"]
history = 2
[baselines]
models = ["itemknn"]
tune = "grid"
"""
PROMPTS = 120 * 4
COMMANDS = Path(sys.executable).parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


def titled(process, title):
    """The descendants of a process that Ray has named after what they run."""
    found = []
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * " ".join(child.cmdline()).startswith(title)
    return found


def until(condition, alive):
    deadline = time.monotonic() + 600
    while not condition():
        assert alive.poll() is None, f"{alive.args} ended early"
        assert time.monotonic() < deadline
        time.sleep(0.05)


def journalled(out):
    """Each stored answer's key and time of arrival."""
    address = f"file:{out}/journal.sqlite?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(address, uri=True)) as journal:
        return journal.execute("SELECT key, time FROM answers").fetchall()
    return []


@pytest.fixture
def start():
    """Starts processes with a home folder of their own, and ends them after the test."""
    with ExitStack() as stack:
        # Ray's sockets need a shorter path than pytest's folders have.
        home = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        environment = {
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "RECAUDIT_CACHE": str(home / "cache"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "300",
        }

        def run(program, *arguments):
            command = [COMMANDS / program, *map(str, arguments)]
            process = psutil.Popen(command, env=os.environ | environment, cwd=home)
            stack.callback(process.wait)
            stack.callback(kill_tree, process)
            return process

        yield run


def test_a_study_survives_a_node_and_its_driver_with_the_results_of_one_machine(files, tmp_path, start):
    cluster = start("python", Path(__file__).with_name("two_nodes.py"), tmp_path / "cluster.json")
    study, out = tmp_path / "study.toml", tmp_path / "spread"
    study.write_text(STUDY.format(model=tiny_models.save(tmp_path / "model")))
    until((tmp_path / "cluster.json").exists, cluster)
    address, raylet = json.loads((tmp_path / "cluster.json").read_text())
    second = psutil.Process(raylet)
    command = ["recaudit", "run", study, "--out", out, "--ray", address]

    driver = start(*command)
    until(lambda: titled(second, "ray::_Worker.generate") and journalled(out), driver)
    kill_tree(second)
    # The dead node held a quarter of the prompts or more, so getting this far takes a retry.
    until(lambda: len(journalled(out)) > PROMPTS - 60, driver)
    kill_tree(driver)
    driver.wait()
    before = journalled(out)
    assert len(before) < PROMPTS

    resumed = start(*command)
    alone = recaudit.run(study, tmp_path / "alone")
    assert resumed.wait(600) == 0
    after = journalled(out)
    assert set(before) < set(after)
    assert sorted(key for key, _ in after) == sorted(key for key, _ in journalled(alone.folder))
    assert pl.read_ndjson(out / "answers.jsonl").height == PROMPTS
    assert pl.read_parquet(out / "lists.parquet").equals(pl.read_parquet(alone.folder / "lists.parquet"))


def test_a_local_cluster_stays_on_loopback_and_gives_up_on_work_that_keeps_dying(tmp_path, start):
    script = tmp_path / "driver.py"
    script.write_text(f"""
import ipaddress, os, sys, threading, time
sys.path += {[str(Path(__file__).parent), str(Path(tiny_models.__file__).parent)]}
del os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
import psutil, pytest
from test_cluster import titled
from recaudit.baselines.trials import Job
from recaudit.errors import IncompleteError
from recaudit.llm import ModelConfig, Request
from recaudit.llm.local import LocalModel
from recaudit.cluster import connect

def crash(job):
    with open({str(tmp_path / "attempts")!r}, "a") as file:
        file.write("x")
    os._exit(1)

def kill_workers():
    while True:
        for worker in titled(psutil.Process(), "ray::_Worker.load"):
            worker.kill()
        time.sleep(0.1)

with connect("local") as cluster:
    for child in psutil.Process().children(recursive=True):
        assert "UsageStatsHead" not in " ".join(child.cmdline())
        for connection in child.net_connections():
            assert ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:")).is_loopback
    with pytest.raises(IncompleteError, match="lost 3 times"):
        list(cluster.spread(crash, [Job("ease", None, (), 0, 10, "cpu")]))
    threading.Thread(target=kill_workers, daemon=True).start()
    config = ModelConfig(name="m", provider="local", model={tiny_models.save(tmp_path / "model")!r})
    with pytest.raises(IncompleteError, match="died 3 times"):
        list(cluster.generate(LocalModel(config, ["Up"]), [Request(({{"role": "user", "content": "Hi"}},))]))
""")
    assert start("python", script).wait(600) == 0
    assert (tmp_path / "attempts").read_text() == "xxx"


@pytest.mark.parametrize("address", ["nonsense", "127.0.0.1:port", "ray://127.0.0.1:10001", "127.0.0.1:{}"])
def test_a_wrong_address_is_refused_at_once(address):
    with pytest.raises(InputError, match="--ray"), connect(address.format(free_port())):
        pass
