"""Accuracy that is too good to be true is said to be, and honest accuracy is not."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import simulated

from recaudit import baselines, data, metrics, report
from recaudit.data import CATALOG, DataConfig, Split
from recaudit.report import Audit, Remedy, System

DOUBT = "too good to be true"
SPLIT = simulated.split(users=300, items=400, per_user=30)
PAIR = ["user_id", "item_id"]


def honest(name, split=SPLIT, users=None):
    lists = baselines.fit(name, split).recommend(split.user_ids if users is None else users, 10)
    return lists.select(*PAIR, system=pl.lit(name))


def planted(filler, share=1.0, most=10, where="top", split=SPLIT, name="ours"):
    """`filler`'s lists, with at `most` so many held-out items put in for a `share` of the users."""
    rng, rows = np.random.default_rng(0), []
    held_out = dict(split.test.group_by("user_id").agg("item_id").rows())
    for user, items in honest(filler, split).group_by("user_id", maintain_order=True).agg("item_id").rows():
        known = held_out[user][:most] if rng.random() < share else []
        items = [item for item in items if item not in known][: 10 - len(known)]
        for item in known:
            items.insert({"top": 0, "end": len(items), "anywhere": rng.integers(len(items) + 1)}[where], item)
        rows += [(user, item, name) for item in items]
    return pl.DataFrame(rows, [*PAIR, "system"], orient="row")


def findings(*lists, split=SPLIT, **parts):
    return report.findings(
        Audit(metrics.evaluate(pl.concat(lists), split, metrics=["ndcg", "gini"]), **parts)
    )


def doubted(*lists, split=SPLIT):
    return any(DOUBT in text for text in findings(*lists, split=split))


def split_of(train, test, items, **options):
    ids = pl.DataFrame({"item_id": [str(item) for item in range(items)]})
    frames = [pl.DataFrame(rows, PAIR, orient="row").cast(pl.String) for rows in (train, test)]
    catalog = pl.concat([CATALOG.to_frame(), ids], how="diagonal")
    return Split(catalog, frames[0], frames[0].clear(), frames[1], **options)


@pytest.mark.parametrize(
    ("filler", "how"),
    [
        ("random", {}),
        ("random", {"share": 0.1}),
        ("ease", {"share": 0.1}),
        ("ease", {"most": 1}),
        ("ease", {"most": 1, "where": "end"}),
        ("ease", {"most": 1, "where": "anywhere"}),
        ("random", {"most": 1, "where": "anywhere"}),
    ],
)
def test_planted_items_are_the_first_finding(filler, how):
    first = findings(planted(filler, **how), honest("itemknn"))[0]
    assert first.startswith(f"The accuracy of “ours” is {DOUBT}")
    assert "test data" in first


def test_a_suspect_is_not_praised_without_the_caveat_nor_advised_before_an_honest_system(tmp_path):
    twin = honest("random").with_columns(system=pl.lit("ease+x"))
    lists = pl.concat([planted("ease"), planted("random", name="ours+x"), honest("ease"), twin])
    systems = [
        System("ease", "baseline"),
        *(System(f"{base}+x", "reranked", base=base) for base in ("ours", "ease")),
    ]
    remedies = [Remedy(f"{name}+x", name, max_gini=0.5) for name in ("ours", "ease")]
    for tried, advised in ((remedies, "ease+x"), (remedies[:1], "ours+x")):
        audit = Audit(metrics.evaluate(lists, SPLIT, metrics=["ndcg", "gini"]), systems, remedies=tried)
        found = report.findings(audit)
        assert f"best choice is “{advised}”" in found[-1]
        assert all(DOUBT in text for text in found if "“ours" in text)
    page = report.write_report(audit, tmp_path).read_text()
    assert DOUBT in page.partition("nothing beats")[2].partition("</p>")[0]


def test_honest_systems_are_not_doubted():
    assert not doubted(*map(honest, ["random", "toppop", "itemknn", "ease", "seqrules"]))


@pytest.mark.parametrize(("items", "taken"), [(6, 5), (12, 8), (25, 4)])
def test_a_tiny_catalogue_raises_no_doubt(items, taken):
    rng, weights = np.random.default_rng(0), 0.6 ** np.arange(items)
    own = [rng.choice(items, taken, False, weights / weights.sum()) for _ in range(500)]
    parts = ([(u, i) for u, all_ in enumerate(own) for i in all_[part]] for part in (np.s_[1:], np.s_[:1]))
    split = split_of(*parts, items)
    assert not doubted(honest("toppop", split), honest("ease", split), split=split)


def test_ideal_lists_raise_no_doubt_where_similar_users_give_the_answer_away():
    rng = np.random.default_rng(0)
    own = [12 * (user % 50) + rng.permutation(12) for user in range(500)]
    parts = ([(u, i) for u, all_ in enumerate(own) for i in all_[part]] for part in (np.s_[3:], np.s_[:3]))
    split = split_of(*parts, 600)
    (alone,) = findings(honest("itemknn", split), split=split)
    assert "NDCG 1.000" in alone
    assert DOUBT not in alone


def test_a_new_release_that_everyone_takes_raises_no_doubt():
    split = split_of([(u, 1 + u % 300) for u in range(500)], [(u, 0) for u in range(500)], 400)
    assert not doubted(split.test.with_columns(system=pl.lit("new releases")), split=split)


def listening(loyalty, distinct=False):
    """Each user replays one of eight favourites with the chance `loyalty`, and otherwise tries anything."""
    rng, parts = np.random.default_rng(0), ([], [])
    for user in range(100):
        plays = np.where(rng.random(120) < loyalty, rng.choice(rng.choice(400, 8), 120), rng.choice(400, 120))
        for rows, part in zip(parts, (plays[:100], plays[100:]), strict=True):
            rows += [(user, int(item)) for item in (set(part) if distinct else part)]
    return split_of(*parts, 400, repeat_consumption=True)


def again(split):
    return (
        split.train.group_by(PAIR).len().sort("len", *PAIR, descending=True).select(*PAIR, system=pl.lit("x"))
    )


@pytest.mark.parametrize(("loyalty", "distinct"), [(0.5, False), (0.95, False), (1, False), (0.95, True)])
def test_honest_repeat_consumption_raises_no_doubt(loyalty, distinct):
    split = listening(loyalty, distinct)
    assert not doubted(again(split), split=split)


def test_test_rows_that_are_copies_of_training_rows_are_the_first_finding():
    plays = listening(0.8)
    train, test = (
        part.with_columns(timestamp=pl.int_range(pl.len()) + start)
        for part, start in ((plays.train, 0.0), (plays.test, 1e6))
    )
    some = pl.col("user_id").str.ends_with("0")
    for earlier, held_out in [
        (plays.train, plays.train),
        (plays.train, plays.train.sample(fraction=0.2, seed=0)),
        (plays.train, pl.concat([plays.train.filter(some), plays.test.filter(~some)])),
        (train, pl.concat([test, train.sample(300, seed=0)])),
    ]:
        split = replace(plays, train=earlier, test=held_out)
        first, *rest = findings(again(split), honest("random", split), split=split)
        assert "copies of training rows" in first
        assert all(DOUBT in text for text in rest)
    assert not doubted(again(plays), split=replace(plays, train=train, test=test))


@pytest.mark.parametrize(("given", "more"), [("test.csv", []), ("train.csv", ["--repeat-consumption"])])
def test_the_command_says_so(files, cli, given, more):
    pl.read_csv(given).select(PAIR).with_columns(
        rank=pl.int_range(1, pl.len() + 1).over("user_id")
    ).write_csv("x.csv")
    data_files = ["--catalog", "movies.csv", "--train", "train.csv", "--test", given]
    assert DOUBT in cli("score", *data_files, *more, "--lists", "x=x.csv", "--out", "out").out


@pytest.mark.parametrize(
    ("name", "kind"), [("ml-latest-small", "random"), ("insurance", "random"), ("lastfm-1k", "temporal")]
)
def test_honest_systems_on_public_data_are_not_doubted(shared_data, name, kind):
    split = data.load_split(DataConfig(name=name, path=name, split=kind), shared_data)
    assert not doubted(honest("ease", split), honest("seqrules", split), split=split)
