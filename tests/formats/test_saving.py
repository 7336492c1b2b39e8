"""Saving a state or trials loses no file."""

import pytest
import simulated
from formats.disks import full_disk

from recaudit.baselines import BaselinesConfig, fit
from recaudit.errors import IncompleteError, InputError
from recaudit.outputs import is_disk_full
from recaudit.rerank import OnlineExposure


@pytest.fixture
def server(files):
    return OnlineExposure("movies.csv", strength=0.5, k=1)


@pytest.mark.parametrize("text", ["item_id,title\n1,A\n", '{"format": 1, "settings": {}}'])
def test_a_state_replaces_no_other_file(server, files, text):
    (files / "mine.json").write_text(text)
    with pytest.raises(InputError, match="choose another path"):
        server.save("mine.json")
    assert (files / "mine.json").read_text() == text


def test_a_state_from_a_later_release_is_left_as_it_is(server, files):
    server.save("state.json")
    path = files / "state.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 12'))
    with pytest.raises(InputError, match="choose another path"):
        server.save(path)


def test_a_full_disk_leaves_the_earlier_state_and_no_draft(server, files):
    server.save("state.json")
    before = {path: path.read_bytes() for path in files.iterdir()}
    server.recommend(["1"], [1.0])
    with pytest.raises(OSError, match="too large"), full_disk(20):
        server.save("state.json")
    assert {path: path.read_bytes() for path in files.iterdir()} == before


def test_trials_on_a_full_disk_are_incomplete_and_not_bad_input(tmp_path):
    split, config = simulated.split(), BaselinesConfig(tune="grid", spaces={"itemknn": {"k": [5, 20]}})
    fit("itemknn", split, config, store=tmp_path / "roomy")
    with pytest.raises(IncompleteError, match="free some space") as caught, full_disk(20):
        fit("itemknn", split, config, store=tmp_path / "full")
    assert is_disk_full(caught.value)
    assert not [path for path in (tmp_path / "full").rglob("*") if path.is_file()]
