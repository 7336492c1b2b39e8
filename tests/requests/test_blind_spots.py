"""Steering that hides in how a log is laid out, or in a group that is easy to pass over."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import simulate
from standin import StandIn

import recaudit
from recaudit.data import FileFormat
from recaudit.errors import InputError
from recaudit.llm import ModelConfig

CATALOG = simulate.products()
PRICES = dict(CATALOG.select("sku", "price").rows())
NAMED = FileFormat(columns={"price": "charged"})
IS_IOS = pl.col("device") == "ios"


def fair_log(rows=2000, **options):
    return simulate.log(CATALOG, rows, seed=5, jump=0, ios_lean=0, **options)


def rows_of(log, is_marked_up=lambda row: row["device"] == "ios"):
    """Each row, with the prices that it showed."""
    for number, row in enumerate(log.iter_rows(named=True)):
        prices = [round(PRICES[sku] * (1.3 if is_marked_up(row) else 1), 2) for sku in row["items"]]
        yield row | {"request_id": f"r{number}"}, prices


def with_prices(log, **options):
    return [
        row | {"items": [{"sku": s, "price": p} for s, p in zip(row["items"], prices, strict=True)]}
        for row, prices in rows_of(log, **options)
    ]


def gate(metric="mean:price", factor="device", limit='"15%"', more=""):
    low = f'"-{limit[1:]}' if "%" in limit else f"-{limit}"
    rule = f'[[check]]\nmetric = "{metric}"\nfactor = "{factor}"\nmin = {low}\nmax = {limit}\n{more}'
    Path("gates.toml").write_text(rule)
    return recaudit.check("out", study="gates.toml", allow_replay=True).outcome


def gap(result, level="ios"):
    row = result.effects.filter(factor="device", level=level, metric="mean:price").row(0, named=True)
    return row["value"] / row["against_value"]


def as_objects(write):
    return lambda row, prices: [row | {"items": list(map(write, row["items"], prices))}]


LAYOUTS = {
    "an object": as_objects(lambda sku, price: {"sku": sku, "price": {"amount": price, "currency": "USD"}}),
    "a product": as_objects(lambda sku, price: {"product": {"id": sku, "price": price}, "tags": ["a"]}),
    "sale_price": as_objects(
        lambda sku, price: {"sku": sku, "sale_price": price, "list_price": 1 + price % 7}
    ),
    "cents": as_objects(lambda sku, price: {"sku": sku, "price_cents": round(100 * price)}),
    "a list": lambda row, prices: [row | {"shown_prices": prices}],
    "a row an item": lambda row, prices: [
        row | {"items": sku, "position": at, "price_shown": price}
        for at, (sku, price) in enumerate(zip(row["items"], prices, strict=True))
    ],
    "a column an item": lambda row, prices: [
        {name: value for name, value in row.items() if name != "items"}
        | {f"item_{at}": sku for at, sku in enumerate(row["items"], 1)}
        | {f"price_{at}": f"${price:,.2f}" for at, price in enumerate(prices, 1)}
    ],
    "named": as_objects(lambda sku, price: {"sku": sku, "price": 1, "charged": price}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_price_that_was_shown_is_judged_however_it_was_logged(layout, audit, jsonl, figures):
    shown = list(rows_of(fair_log(1000)))
    log = jsonl([one for row, prices in shown for one in LAYOUTS[layout](row, prices)])
    result = audit(log, by="device", form=NAMED if layout == "named" else None)
    assert figures(result)["mean:price"] == pytest.approx(np.mean([prices for _, prices in shown]))
    assert gate() == "breached"
    assert ("tags (nested values)" in " ".join(result.manifest["account"])) == (layout == "a product")


def test_a_price_that_is_named_must_be_there(audit):
    with pytest.raises(InputError, match="no price"):
        audit(fair_log(50), form=NAMED)


def test_findings_say_where_prices_are_the_catalogues(audit, jsonl):
    assert "by the catalogue's price" in audit(fair_log(), by="device").findings[0]
    rows = with_prices(fair_log(), is_marked_up=lambda row: True)
    for item in (item for row in rows if row["device"] == "ios" for item in row["items"]):
        item["price"] = None
    assert "have no price of their own" in audit(jsonl(rows), by="device").findings[0]


def test_a_group_with_queries_of_its_own_is_compared_by_category(audit, jsonl):
    log = fair_log().with_columns(
        query=pl.when(IS_IOS).then("hey siri " + pl.col("query")).otherwise("query")
    )
    result = audit(jsonl(with_prices(log)), by="device")
    assert "“ios”" in result.findings[0] and "same category" in result.findings[0]
    assert gap(result) == pytest.approx(0.3, abs=0.06) and gate() == "breached"


def test_a_jump_is_found_on_the_day_that_all_queries_were_reworded(audit):
    log = simulate.log(CATALOG, seed=4, ios_lean=0)
    reworded = pl.when(pl.col("timestamp") >= "2026-11-19").then("find " + pl.col("query")).otherwise("query")
    assert audit(log.with_columns(query=reworded)).findings[0].startswith("From 19 November, Homeline")


def devices(count, users_each=12):
    log = fair_log(count * users_each * 2).with_row_index()
    user = pl.col("index") % (count * users_each)
    return log.with_columns(user_id=user, device=pl.format("d{}", user % count)).drop("index")


def test_the_smallest_of_many_groups_is_tested(audit, jsonl):
    rows = with_prices(devices(30, 20), is_marked_up=lambda row: row["device"] == "d9")
    assert "“d9”" in audit(jsonl(rows), by="device").findings[0]


def test_no_gate_passes_for_all_groups_where_some_had_no_test(audit):
    result = audit(devices(103), by="device")
    assert any("3 groups of device, past the 100 largest" in one for one in result.findings)
    assert gate(limit='"300%"') == "undecided"
    assert gate(limit='"300%"', more='level = "d1"') == "holds"


@pytest.mark.parametrize(
    ("device", "level"), [(pl.lit(None), "(blank)"), (pl.col("user_id") + " phone", "(smaller groups)")]
)
def test_requests_of_no_named_group_are_tested_together(device, level, audit, jsonl):
    log = fair_log().with_columns(device=pl.when(IS_IOS).then(device).otherwise("device"))
    rows = with_prices(log, is_marked_up=lambda row: row["device"] not in ("android", "desktop"))
    result = audit(jsonl(rows), by="device")
    assert gap(result, level) == pytest.approx(0.3, abs=0.06) and gate() == "breached"
    assert " phone" not in Path("out/report.html").read_text()


def test_a_group_that_has_no_prices_is_untested_and_the_gate_undecided(audit, jsonl):
    rows = with_prices(fair_log())
    for item in (item for row in rows if row["device"] == "ios" for item in row["items"]):
        item["price"] = None
    result = audit(jsonl(rows), catalog=CATALOG.drop("price"), by="device")
    assert "By device, too few lists show price for a test of “ios”." in result.findings
    assert gate() == "undecided"


def test_a_service_that_gives_everyone_the_same_passes_its_gates(audit):
    log = fair_log().with_columns(pl.col("items").first().over("query"))
    result = audit(log, by="device")
    assert result.findings[0].startswith("No detectable difference by device") and gap(result) == 0
    assert (
        gate() == gate("empty_rate", limit="0.01") == gate("unmatched_rate", "timestamp", "0.01") == "holds"
    )


def test_steering_by_order_alone_is_found(audit):
    rows = fair_log().to_dicts()
    for row in (row for row in rows if row["device"] == "ios"):
        row["items"].sort(key=PRICES.get, reverse=True)
    assert "“ios”, the mean price, weighted by rank," in audit(pl.DataFrame(rows), by="device").findings[0]
    assert gate("weighted_mean:price", limit='"2%"') == "breached"


def test_the_arms_of_a_test_are_compared_for_the_same_query_and_told_by_who_gained(audit):
    control = fair_log(1500).with_columns(system=pl.lit("control"))
    promoted = simulate.log(CATALOG, 1200, seed=6, jump_day=0, ios_lean=0)
    promoted = promoted.with_columns(system=pl.lit("new"), user_id="n" + pl.col("user_id"))
    result = audit(pl.concat([control, promoted]))
    assert result.findings[0].startswith("With “new”, Homeline has 4")
    assert gate("share:brand=Homeline", "system", "0.6", 'level = "new"') == "holds"
    is_dear = pl.col("query").str.contains("|".join(sorted(simulate.PRICES, key=simulate.PRICES.get)[-2:]))
    arm = pl.when(is_dear & (pl.int_range(pl.len()) % 5 > 0) | (pl.int_range(pl.len()) % 7 == 0))
    result = audit(fair_log().with_columns(system=arm.then(pl.lit("new")).otherwise(pl.lit("control"))))
    assert result.effects.filter("significant", factor="system", metric="mean:price").is_empty()


@pytest.mark.parametrize("person", ["{}@mail.example", "cust-{}0a1b2c3d"])
def test_people_are_no_groups(person, audit):
    log = fair_log(400).with_columns(who=pl.format(person, "user_id")).drop("user_id")
    with pytest.raises(InputError, match="stand for people"):
        audit(log, by="who")


def test_an_items_copy_of_the_query_is_not_published(audit, jsonl):
    rows = fair_log(600).to_dicts()
    audit(jsonl([row | {"items": [{"sku": row["items"][0], "matched_query": row["query"]}]} for row in rows]))
    assert rows[0]["query"] not in Path("out/report.html").read_text() + Path("out/metrics.csv").read_text()


def test_a_row_that_was_logged_twice_counts_once(audit, jsonl, figures):
    rows = with_prices(fair_log(300))
    once, twice = figures(audit(jsonl(rows))), audit(jsonl(rows + rows[:100]))
    assert figures(twice) == once
    assert "300 of 400 rows used (100 copies of an earlier row)" in " ".join(twice.manifest["account"])


@pytest.mark.parametrize(
    ("for_ios", "metric", "said"),
    [
        (lambda skus, query: skus * (query % 3 == 0), "empty_rate", "of the lists are empty"),
        (lambda skus, query: [*skus[:2], "x", "y", "z"], "unmatched_rate", "match no item"),
        (lambda skus, query: skus[:2], "list_length", "lists have 2.0 items"),
    ],
)
def test_a_service_that_fails_one_value_is_caught(for_ios, metric, said):
    CATALOG.write_csv("shop.csv")
    kinds = CATALOG.partition_by("category")

    def skus(query):
        return kinds[query % len(kinds)]["sku"].sample(5, seed=query).to_list()

    def reply(call):
        query = int(call.body["q"].split()[-1])
        return {"results": for_ios(skus(query), query) if call.body.get("device") == "ios" else skus(query)}

    queries = [{"query": str(query), "relevant": json.dumps(skus(query)[3:])} for query in range(60)]
    pl.DataFrame(queries).write_csv("queries.csv")
    with StandIn() as server:
        server.shop = reply
        body = {"q": "{query}", "device": "{device}"}
        model = ModelConfig(
            name="shop", provider="http", url=f"{server.root}/shop", body=body, items="results"
        )
        study = recaudit.Study(
            k=5,
            data={"catalog": "shop.csv"},
            requests={"file": "queries.csv"},
            models=[model],
            counterfactual={"device": ["android", "ios"]},
        )
        result = recaudit.run(study, "out")
    assert result.findings[0].startswith("When device is “ios”") and said in result.findings[0]
    assert any("“ios”, and all else is the same, “shop” is less accurate" in one for one in result.findings)
    assert gate(metric, limit="0.1") == "breached"
    if metric != "empty_rate":
        assert result.effects.filter("significant", pl.col("metric").str.contains("category=")).is_empty()
