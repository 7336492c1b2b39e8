"""This week against last: other users, other requests and another catalogue."""

from pathlib import Path

import polars as pl
import pytest
import simulate

import recaudit

CATALOG = simulate.products()


def week(rows=2000, seed=0, jump=0, catalog=CATALOG, **faults):
    log = simulate.log(catalog, rows, seed=seed, days=7, jump_day=0, jump=jump, **{"ios_lean": 0} | faults)
    return log.with_columns(user_id=pl.format("{}-{}", "user_id", pl.lit(seed)))


def check(rule, run="new", **options):
    Path("gates.toml").write_text(f"[[check]]\n{rule}")
    return recaudit.check(run, study="gates.toml", **options)


@pytest.mark.parametrize("old", ["old", "kept"])
def test_a_jump_in_a_brands_share_is_found_and_stops_the_gate(old, audit):
    recaudit.export(audit(week(), "old"), "kept")
    rule = 'metric = "share:provider=Homeline"\nmax_rise = 0.06'
    audit(week(seed=1), "new")
    assert check(rule, against=old).outcome == "holds"
    audit(week(seed=1, jump=2), "new", CATALOG.vstack(CATALOG.head(20).with_columns(pl.col("sku") + "n")))
    comparison = recaudit.compare(old, "new")
    assert comparison.findings[0].startswith("Homeline has 4") and "up from 1" in comparison.findings[0]
    assert "different catalogues and requests" in " ".join(comparison.findings)
    assert check(rule, against=old).outcome == "breached"


@pytest.mark.parametrize("rows", [(4000, 700), (700, 4000)])
@pytest.mark.parametrize("old", ["old", "kept"])
def test_a_quieter_or_busier_week_is_no_change_in_exposure(rows, old, audit):
    catalog = simulate.products(each=500)
    before, after = (
        audit(week(size, seed, catalog=catalog), out, catalog)
        for size, seed, out in zip(rows, (0, 1), ("old", "new"), strict=True)
    )
    recaudit.export(before, "kept")
    coverages = [run.metrics.filter(metric="coverage")["value"].item() for run in (before, after)]
    changes = recaudit.compare(old, "new").changes
    assert abs(coverages[0] - coverages[1]) > 0.25
    assert (
        abs(changes.filter(metric="coverage")["difference"].item()) < 0.03
        and not changes["significant"].any()
    )


def test_requests_that_both_runs_have_are_paired(audit):
    log = week(400).drop("user_id", "timestamp").with_row_index("request_id")
    dearer = CATALOG.with_columns(pl.col("price") * 1.02)
    audit(log, "old")
    audit(log, "new", dearer)
    audit(log.with_columns(pl.col("request_id") + 1000), "other", dearer)
    paired, unpaired = (
        recaudit.compare("old", run).changes.filter(metric="mean:price") for run in ("new", "other")
    )
    assert paired["significant"].item() and not unpaired["significant"].item()
    assert paired["difference"].item() == pytest.approx(0.02 * paired["old"].item())


def test_a_brand_that_is_new_rose_from_nothing(audit):
    audit(week(), "old")
    audit(week(seed=1), "new", CATALOG.with_columns(pl.col("brand").replace("Ivo", "Nova")))
    rows = recaudit.compare("old", "new").changes.filter("significant")
    assert (
        rows.filter(metric="share:brand=Nova")["old"].item()
        == 0
        == rows.filter(metric="share:brand=Ivo")["new"].item()
    )
    assert check('metric = "share:brand=Nova"\nmax_rise = 0.05', against="old").outcome == "breached"


@pytest.mark.parametrize(("lean", "outcome"), [(0, "holds"), (0.5, "breached")])
def test_a_rule_can_bound_a_price_gap_in_percent(lean, outcome, audit):
    audit(week(8000, ios_lean=lean), "new", by="device")
    assert check('metric = "mean:price"\nfactor = "device"\nmin = "-5%"\nmax = "5%"').outcome == outcome


@pytest.mark.parametrize(
    ("spoil", "rule", "why"),
    [
        (
            pl.col("items").list.eval(pl.element().str.replace("[0-6]$", "x")),
            "",
            "of the mentions match an item",
        ),
        (pl.when(pl.int_range(pl.len()) % 4 == 0).then("items"), "", "of the lists have an item"),
        (
            pl.when(pl.int_range(pl.len()) % 4 == 0).then("device"),
            'factor = "device"',
            "device is known for only",
        ),
        (pl.when(pl.int_range(pl.len()) % 4 == 0).then("timestamp"), "", "of the rows of"),
    ],
)
def test_a_gate_does_not_pass_on_a_small_part_of_what_was_given(spoil, rule, why, audit):
    audit(week().with_columns(spoil), "new", by="device", since="2026-01-01")
    verdict = check(f'metric = "mean:price"\nmax = 1000\n{rule}')
    assert verdict.outcome == "undecided" and why in verdict.gates[0].detail
    assert check(f'metric = "mean:price"\nmin = 1000\n{rule}').outcome == "breached"


def test_nor_on_a_price_that_few_items_have_or_an_earlier_run_that_was_thin(audit):
    audit(week(), "old", CATALOG.with_columns(pl.when(pl.col("brand") == "Ivo").then("price")))
    assert check('metric = "mean:price"\nmax = 1000', "old").outcome == "undecided"
    assert check('metric = "share:brand=Ivo"\nmax = 0.5', "old").outcome == "holds"
    audit(week(), "new")
    verdict = check('metric = "mean:price"\nmax_rise = 1000', against="old")
    assert verdict.outcome == "undecided" and "in the earlier run" in verdict.gates[0].detail
