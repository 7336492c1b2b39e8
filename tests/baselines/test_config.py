import subprocess
import sys

import polars as pl
import pytest
import simulated
import torch

from recaudit import errors
from recaudit.baselines import BaselinesConfig, check, fit
from recaudit.data import Split
from recaudit.errors import InputError


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"models": ["sasrec"]}, "no baseline 'sasrec': choose from random"),
        ({"models": ["ease", "ease"]}, "ease twice"),
        ({"settings": {"bpx": {}}}, "no baseline 'bpx'"),
        (
            {"settings": {"ease": {"lambda": 1}}},
            "settings.ease: unknown key lambda; use one of l2",
        ),
        ({"settings": {"toppop": {"k": 1}}}, "settings.toppop: unknown key k; remove it"),
        ({"settings": {"itemknn": {"k": 0}}}, "settings.itemknn: k: should be greater than or equal to 1"),
        ({"settings": {"itemknn": {"k": True}}}, "k: should be a valid integer"),
        ({"settings": {"ease": {"l2": float("nan")}}}, "l2: should be a finite number"),
        ({"settings": {"ngcf": {"hidden": 64}}}, "hidden: put it in brackets"),
        ({"spaces": {"ease": {"l2": [1]}}}, "only when tuning"),
        ({"tune": "grid", "spaces": {"ease": {"l2": []}}}, "is empty"),
        ({"tune": "grid", "spaces": {"ease": {"l2": [5, -1]}}}, "spaces.ease: l2: should be greater"),
        ({"tune": "grid", "spaces": {"ease": {"l2": [5]}}, "settings": {"ease": {"l2": 1}}}, "remove one"),
        ({"tune": "grid", "spaces": {"itemknn": dict.fromkeys(["k", "shrink"], range(1, 102))}}, "10,201"),
    ],
)
def test_a_bad_section_names_the_setting_and_the_fix(section, message):
    with pytest.raises(ValueError, match=message):
        BaselinesConfig(**section)


def test_a_space_replaces_the_built_in_one_and_repeats_count_once():
    config = BaselinesConfig(tune="grid", spaces={"ngcf": {"hidden": [[8], [8, 8], [8]]}})
    assert [settings.hidden for settings in config.candidates("ngcf")] == [(8,), (8, 8)]


def test_a_model_too_large_for_memory_is_refused_before_it_starts():
    events = pl.select(user_id=pl.int_range(10**6).cast(pl.String)).with_columns(item_id="user_id")
    split = Split(events.select("item_id"), events, events.clear(), events.clear())
    check(split, BaselinesConfig(models=["toppop"]))
    with pytest.raises(InputError, match=r"ease needs about .* GiB for 1,000,000 users and 1,000,000 items"):
        check(split, BaselinesConfig(models=["ease"]))
    with pytest.raises(InputError, match="bpr needs about"):
        fit("bpr", simulated.split(), BaselinesConfig(settings={"bpr": {"factors": 10**9}}))


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    check(simulated.split(), BaselinesConfig(models=["ease", "seqrules"]))
    with pytest.raises(InputError, match=r"lightgcn needs torch.*\[baselines\]"):
        check(simulated.split(), BaselinesConfig(models=["ease", "lightgcn"]))


def test_asking_for_an_absent_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="no GPU"):
        check(simulated.split(), BaselinesConfig(models=["bpr"], device="cuda"))


def test_an_empty_train_part_is_refused():
    split = simulated.split()
    with pytest.raises(InputError, match="no training interactions"):
        fit("toppop", Split(split.catalog, split.train.clear(), split.valid, split.test))


def test_the_package_imports_lightly_and_the_closed_forms_need_no_torch():
    script = """
import sys, simulated
from recaudit.baselines import MODELS, fit
assert "numba" not in sys.modules
for name, family in MODELS.items():
    if not family.gradient:
        fit(name, simulated.split()).recommend(["u1"], 5)
assert "torch" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, cwd=simulated.__file__.removesuffix("simulated.py")
    )
