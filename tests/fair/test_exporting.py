import json
import shutil
from dataclasses import replace

import polars as pl
import pytest
from safetensors import safe_open

from recaudit import fair
from recaudit.errors import InputError

QUICK = fair.TrainConfig(epochs=1, width=8)


@pytest.fixture(scope="module")
def exported(protected, tmp_path_factory):
    return fair.export(protected, tmp_path_factory.mktemp("export") / "copy")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.mark.parametrize("mode", ["strict", "paper"])
def test_the_copy_serves_the_same_lists(protected, exported, planted, mode):
    original, copy = fair.load(protected), fair.load(exported)
    choices = planted.users.select("user_id", hide=pl.Series(["", "gender", "age", "age,gender"] * 225))
    histories = pl.DataFrame({"user_id": ["new", "new", "0003"], "item_id": ["1", "2", "9"]})
    for options in ({"choices": choices}, {"choices": choices, "split": "test"}, {"histories": histories}):
        hide = "age" if "histories" in options else ""
        assert copy.recommend(hide, mode=mode, k=3, **options).equals(
            original.recommend(hide, mode=mode, k=3, **options)
        )


def test_the_copy_has_no_attribute_value_figure_or_other_file(protected, planted, tmp_path):
    folder = shutil.copytree(protected, tmp_path / "model")
    for name in ("attributes.json.part", "checkpoint.safetensors", "users.csv"):
        shutil.copy(folder / "attributes.json", folder / name)
    copy = contents(fair.export(folder, tmp_path / "copy"))
    assert set(copy) == {
        "model.json",
        "histories.safetensors",
        "weights.safetensors",
        "protection.safetensors",
    }
    checksum = json.loads((folder / "model.json").read_text())["origin"]["data"]
    for secret in (checksum, "female", "under", "18-24", "small", "large", "shoe", "hit_rate"):
        assert not any(secret.encode() in content for content in copy.values()), secret
    with safe_open(tmp_path / "copy/protection.safetensors", "pt") as file:
        assert not any(planted.users.height in file.get_tensor(name).shape for name in file.keys())  # noqa: SIM118


def test_an_unprotected_copy_is_the_same_whoever_has_which_attribute(plant, tmp_path):
    data = plant(users=30)
    data = replace(data, users=data.users.with_columns(email=pl.format("{}@example.org", "user_id")))
    others = replace(data, users=data.users.with_columns(pl.exclude("user_id").reverse()))
    for name, dataset in (("a", data), ("b", others)):
        fair.train(dataset, tmp_path / name, QUICK)
        fair.export(tmp_path / name, tmp_path / f"{name}-copy")
    assert contents(tmp_path / "a")["model.json"] != contents(tmp_path / "b")["model.json"]
    assert contents(tmp_path / "a-copy") == contents(tmp_path / "b-copy")


@pytest.mark.parametrize("command", [["probe"], ["protect", "--attributes", "age"], ["report"]])
def test_what_needs_attributes_refuses_the_copy(cli, exported, command):
    before = contents(exported)
    outcome = cli("fair", *command, exported)
    assert outcome.code == 2
    assert "is a copy for serving" in outcome.err
    assert contents(exported) == before


def test_the_copy_is_neither_trained_nor_protected_further(exported, planted):
    with pytest.raises(InputError, match="holds a copy for serving"):
        fair.train(planted, exported, QUICK)
    with pytest.raises(InputError, match="export it again"):
        fair.recommend(exported, "shoe")


def test_exporting_again_replaces_the_whole_copy(cli, trained, exported, tmp_path):
    out = shutil.copytree(exported, tmp_path / "copy")
    assert cli("fair", "export", trained, "--out", out).code == 0
    assert contents(out) == contents(fair.export(trained, tmp_path / "fresh"))
    assert fair.holds_model(out)
    assert not fair.holds_model(tmp_path)


def test_export_replaces_nothing_but_an_earlier_copy(trained, protected, exported, tmp_path):
    whole = shutil.copytree(trained, tmp_path / "whole")
    pruned = shutil.copytree(trained, tmp_path / "pruned", ignore=shutil.ignore_patterns("attributes.json"))
    mixed = shutil.copytree(exported, tmp_path / "mixed")
    shutil.copy(trained / "attributes.json", mixed)
    (tmp_path / "own").mkdir()
    (tmp_path / "own/model.json").write_text('{"mine": 1}')
    cases = [(whole, whole), (exported, exported), *((protected, out) for out in (whole, pruned, mixed))]
    for source, out in [*cases, (protected, tmp_path / "own")]:
        before = contents(out)
        with pytest.raises(InputError, match="choose another --out"):
            fair.export(source, out)
        assert contents(out) == before
