from pathlib import Path

import pooch
import psutil
import pytest

from recaudit import machine


def test_a_container_has_its_limit_less_what_the_process_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CONTAINER_LIMIT", tmp_path / "memory.max")
    machine.CONTAINER_LIMIT.write_text(f"{psutil.Process().memory_info().rss + 2**26}\n")
    assert machine.free_memory() == pytest.approx(2**26, rel=0.2)
    machine.CONTAINER_LIMIT.write_text("1\n")
    assert machine.free_memory() == 0


@pytest.mark.parametrize("limit", ["max\n", None])
def test_without_a_limit_the_hosts_memory_counts(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CONTAINER_LIMIT", tmp_path / "memory.max")
    if limit:
        machine.CONTAINER_LIMIT.write_text(limit)
    assert machine.free_memory() == pytest.approx(psutil.virtual_memory().available, rel=0.5)


def test_the_cache_is_the_platforms_unless_one_is_set(monkeypatch):
    monkeypatch.setenv("RECAUDIT_CACHE", "~/elsewhere")
    assert machine.cache_folder() == Path.home() / "elsewhere"
    monkeypatch.delenv("RECAUDIT_CACHE")
    assert machine.cache_folder() == pooch.os_cache("recaudit")
