"""The items' attributes: how they are read, and what is found between groups and over time."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import simulate

from recaudit import data

NEITHER = {"jump": 0, "ios_lean": 0}


def attribute(header, cells):
    ids = [f"i{n}" for n in range(len(cells))]
    found, account = data.read_item_attributes(pl.DataFrame({"item_id": ids, "title": ids, header: cells}))
    return found.table[header].to_list() if found.names else account.unused[header]


@pytest.mark.parametrize(
    ("header", "cells", "read"),
    [
        ("price", ["$1,299.00", "$5", "", "Free"], [1299, 5, None, 0]),
        ("Preis", ["1.299,00 €", "19,90 €", "7,- €"], [1299, 19.9, 7]),
        ("price", ["USD 12.50", "$ 3", "14"], [12.5, 3, 14]),
        ("salary", ["£45k", "£40,000 - £50,000", "£45–55k"], [45_000, 45_000, 50_000]),
        ("salary", ["45,000", "120,000"], [45_000, 120_000]),
        ("discount", ["15%", "-2.5%"], [15, -2.5]),
        ("rating", [4.5, None, 3.0], [4.5, None, 3]),
        ("weight", [f"{n} kg" for n in range(6)], list(range(6))),
        ("storage", ["64GB", "128GB", "1TB"], ["64GB", "128GB", "1TB"]),
        ("ages", ["3-5", "6-8", "3-5"], ["3-5", "6-8", "3-5"]),
        ("sponsored", [1, 0, 1], ["1", "0", "1"]),
        ("seller_code", [17, 17, 23, 23], ["17", "17", "23", "23"]),
        ("colour", ["Red", "red", "Red", "Blue"], ["Red", "Red", "Red", "Blue"]),
        ("tags", ["eco, sale", "eco"], [["eco", "sale"], ["eco"]]),
        ("category", ["Home, Garden", "Toys"], ["Home, Garden", "Toys"]),
        ("price", ["$10", "€10", "£10"], "its amounts differ in their currency: convert them to one"),
        ("pay", ["$20/hour", "$50,000/year"], "its amounts differ in their unit: convert them to one"),
        ("views", ["1.234", "2.345"], "1.234 could be read two ways: state the decimal mark"),
        ("ean", ["4006381333931", "4006381333948"], "ids or addresses"),
        ("ref", [f"X{n}" for n in range(30)], "ids or addresses"),
        ("blurb", [f"Item {n} is good" for n in range(30)], "free text"),
        ("added", ["2026-01-02", "2026-03-04"], "dates"),
    ],
)
def test_a_column_is_read_as_amounts_or_labels_or_set_aside_with_the_reason(header, cells, read):
    assert attribute(header, cells) == read


def test_a_jump_and_a_price_gap_are_told_in_the_shops_words(audit):
    catalog = simulate.products()
    log = simulate.log(catalog, seed=3)
    result = audit(log, by="device")
    places = log.explode("items").join(catalog, left_on="items", right_on="sku")
    later = places["timestamp"] >= "2026-11-19"
    after, before = ((places.filter(side)["brand"] == "Homeline").mean() for side in (later, ~later))
    assert (
        f"From 19 November, Homeline has {after:.0%} of the places, up from {before:.0%}." in result.findings
    )
    found = result.effects.filter("significant")
    step = found.filter(factor="timestamp", metric="share:brand=Homeline").row(0, named=True)
    assert step["level"] == "2026-11-19" and step["low"] < after - before < step["high"]
    gap = found.filter(level="ios", metric="mean:price").row(0, named=True)
    assert gap["value"] > 0 and gap["level_value"] == pytest.approx(
        places.filter(device="ios")["price"].mean()
    )


@pytest.mark.parametrize("known", ["query", "topic", "category", "the lists alone"])
def test_a_group_that_asks_for_dearer_things_is_not_called_steered(known, audit):
    catalog = simulate.products()
    log = simulate.log(catalog, seed=1, **NEITHER)
    kind = pl.col("query").str.extract(f"({'|'.join(simulate.PRICES)})")
    if known != "query":
        log = log.with_columns(kind.alias(known), query=pl.format("{} {}", "query", pl.int_range(pl.len())))
    result = audit(log, by="device")
    assert not result.effects["significant"].any()
    desktop = pl.read_csv("out/tables/attributes-by-group.csv").filter(level="desktop", metric="mean:price")
    assert desktop["unadjusted"].item() > 40 and desktop["low"].item() < 0 < desktop["high"].item()


def test_with_nothing_to_adjust_for_an_effect_is_the_plain_difference_from_both_sides(audit):
    catalog = simulate.products().drop("category")
    log = (
        simulate.log(simulate.products(), 600).drop("query", "user_id").filter(pl.col("device") != "desktop")
    )
    prices = log.explode("items").join(catalog, left_on="items", right_on="sku")
    ios, android = (prices.filter(device=name)["price"].mean() for name in ("ios", "android"))
    effects = audit(log, catalog=catalog, by="device").effects.filter(factor="device", metric="mean:price")
    found = effects.sort("level").select("value", "level_value", "against_value").to_numpy()
    assert found == pytest.approx(np.array([[android - ios, android, ios], [ios - android, ios, android]]))


def test_a_promotion_of_a_few_days_has_a_start_and_an_end(audit):
    catalog = simulate.products()
    usual, promoted = (simulate.log(catalog, days=21, jump_day=0, jump=jump, ios_lean=0) for jump in (0, 1.9))
    start, end = (f"{simulate.START + timedelta(day):%F}" for day in (8, 12))
    during = pl.col("timestamp").is_between(pl.lit(start), pl.lit(end))
    effects = audit(pl.concat([usual.filter(~during), promoted.filter(during)])).effects
    steps = effects.filter("significant", metric="share:brand=Homeline").sort("level")
    assert steps.select("level", pl.col("value") > 0).rows() == [(start, True), (end, False)]


def test_one_heavy_user_makes_no_finding(audit):
    catalog = simulate.products()
    log = simulate.log(catalog, 1500, seed=2, **NEITHER)
    robot = simulate.log(catalog, 1500, jump_day=0, jump=3).filter(pl.col("timestamp") > "2026-11-20")
    robot = robot.with_columns(user_id=pl.lit("robot"), device=pl.lit("ios"))
    assert not audit(pl.concat([log, robot]), by="device").effects["significant"].any()


def test_answers_that_stop_matching_are_a_change_too(audit):
    log = simulate.log(simulate.products(), 1500, **NEITHER)
    broken = pl.col("items").list.eval(pl.element().str.replace("[0-3]$", "x"))
    log = log.with_columns(pl.when(pl.col("timestamp") > "2026-11-17").then(broken).otherwise("items"))
    assert any(
        one.startswith("From 17 November, 4") and "match no item" in one for one in audit(log).findings
    )


def test_groups_can_come_from_the_users_file_and_from_numbers(audit):
    log = simulate.log(simulate.products(), 2000, jump=0)
    users = log.unique("user_id").select("user_id", Device="device")
    effects = audit(log.drop("device"), users=users, by=["Device", "latency_ms"]).effects
    assert effects.filter("significant", level="ios", metric="mean:price").height == 1
    assert effects.filter(factor="latency_ms")["level"].n_unique() == 4
