"""Simulated releases whose truth is known, put through the gate without writing a folder."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from recaudit import metrics
from recaudit.data import CATALOG, Split
from recaudit.runs.gate import Verdict
from recaudit.runs.result import Result
from recaudit.runs.rules import change_cases, judge, level_cases
from recaudit.runs.thresholds import Threshold

ITEMS, K = 300, 10
GAIN = sum(1 / math.log2(rank + 1) for rank in range(1, K + 1)) / K
"""The mean NDCG of a list that has the one held-out item, at a random rank."""


def world(users, groups=2):
    """Everyone holds out item 0. Users are dealt into the groups in turn."""
    catalog = pl.DataFrame({"item_id": np.arange(ITEMS)}).cast(pl.String)
    people = pl.DataFrame({"user_id": np.arange(users), "group": np.arange(users) % groups}).cast(pl.String)
    test = people.select("user_id", item_id=pl.lit("0"))
    return Split(
        pl.concat([CATALOG.to_frame(), catalog], how="diagonal"), test.clear(), test.clear(), test, people
    )


def lists(rng, users, hit_rate):
    """Ten items each, from a long tail, with the held-out one among them at `hit_rate`."""
    weights = rng.exponential(size=(users, ITEMS - 3)) * np.arange(5, ITEMS + 2)
    top = 3 + np.argpartition(weights, K, axis=1)[:, :K]
    hit = np.flatnonzero(rng.random(users) < hit_rate)
    top[hit, rng.integers(K, size=len(hit))] = 0
    return top


def ruined(rng, top, share):
    """`top`, with a `share` of the users shown only items that don't exist."""
    return np.where(rng.random((len(top), 1)) < share, -1, top)


def revealing(rng, top, strength):
    """`top`, with a telling item for a share of group 1. The best possible AUC is (1 + strength) / 2."""
    told = (np.arange(len(top)) % 2 == 1) & (rng.random(len(top)) < strength)
    top[told, 0] = 1
    return top


@dataclass(frozen=True)
class _Run(Result):
    figures: pl.DataFrame

    def table(self, name):
        return self.figures


def _table(top):
    frame = pl.DataFrame({"user_id": np.repeat(np.arange(len(top)), K), "item_id": top.ravel()})
    return frame.cast(pl.String).with_columns(system=pl.lit("s"))


def _run(top, split, rules):
    asked = {rule.metric for rule in rules}
    evaluation = metrics.evaluate(
        _table(top), split, metrics=[*asked & set(metrics.METRICS), "ndcg", "hit_rate"]
    )
    parts = [evaluation]
    parts += [metrics.group_fairness(evaluation)] if any("_gap:" in name for name in asked) else []
    parts += [metrics.list_leakage(evaluation)] if "leakage:group" in asked else []
    manifest = {"users": len(top), "k": K, "protocol": "standard"}
    return _Run(Path("old"), manifest, pl.concat([part.metrics for part in parts]))


def verdict(split, rules, new, old=None):
    rules = [Threshold(**rule) for rule in rules]
    after = _run(new, split, rules)
    cases = [case for rule in rules for case in level_cases(rule, metrics.describe(rule.metric), "s", after)]
    if old is not None:
        before, changes = _run(old, split, rules), metrics.compare(_table(old), _table(new), split)
        cases += [
            case
            for rule in rules
            for case in change_cases(rule, metrics.describe(rule.metric), "s", before, after, changes)
        ]
    return Verdict(judge(cases), complete=True)


def outcomes(trials, users, rules, release, groups=2, seed=0):
    """How often each outcome comes, where `release(rng, users)` gives the new lists and maybe the old."""
    rng, split = np.random.default_rng(seed), world(users, groups)
    return Counter(verdict(split, rules, *release(rng, users)).outcome for _ in range(trials))


def independent(new, old=None):
    return lambda rng, users: [lists(rng, users, rate) for rate in (new, old) if rate is not None]


def partly_ruined(share):
    def release(rng, users):
        old = lists(rng, users, 0.8)
        return ruined(rng, old, share), old

    return release


def by_group(*rates):
    """A release for each of `rates`, which has a hit rate for each group."""
    return lambda rng, users: [lists(rng, users, np.resize(each, users)) for each in rates]


def leaking(*strengths):
    return lambda rng, users: [revealing(rng, lists(rng, users, 0), each) for each in strengths]


AT_THE_LIMIT = {
    "NDCG, rare hits": ([{"metric": "ndcg", "min": 0.03 * GAIN}], independent(0.03)),
    "Unmatched, a few lists ruined": ([{"metric": "unmatched_rate", "max": 0.03}], partly_ruined(0.03)),
    "NDCG's drop, all lists differ": ([{"metric": "ndcg", "max_drop": 0.05 * GAIN}], independent(0.35, 0.4)),
    "NDCG's drop, a few lists ruined": ([{"metric": "ndcg", "max_drop": 0.04 * GAIN}], partly_ruined(0.05)),
    "A relative drop": ([{"metric": "ndcg", "max_drop": "25%"}], independent(0.3, 0.4)),
    "Gini's rise": ([{"metric": "gini", "max_rise": 0}], independent(0.4, 0.4)),
    "Eight rules": (
        [
            {"metric": metric, "min": truth, "max": truth}
            for metric, truth in {"ndcg": 0.4 * GAIN, "hit_rate": 0.4}.items()
        ]
        + [{"metric": metric, "max_drop": 0, "max_rise": 0} for metric in ("ndcg", "coverage")],
        independent(0.4, 0.4),
    ),
    "A gap": ([{"metric": "hit_rate_gap:group", "max": 0.1}], by_group([0.3, 0.4])),
    "A gap, rare hits": ([{"metric": "hit_rate_gap:group", "max": 0.03}], by_group([0, 0.03])),
    "No gap": ([{"metric": "ndcg_gap:group", "max": 0}], by_group([0.4])),
    "A gap's rise": ([{"metric": "hit_rate_gap:group", "max_rise": 0.1}], by_group([0.3, 0.4], [0.4])),
    "Leakage": ([{"metric": "leakage:group", "max": 0.75}], leaking(0.5)),
    "No leakage": ([{"metric": "leakage:group", "max": 0.5}], leaking(0)),
}
"""Rules, and a release whose truth lies exactly on their limits: a hair either way makes a verdict wrong."""
