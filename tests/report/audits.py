"""Simulated recommenders with known faults, and audits of them."""

import itertools
from functools import cache

import numpy as np
import polars as pl
import simulated

from recaudit import data, metrics, report

K = 10
HOSTILE = (
    "=1+1<img src=x onerror=hacked=1>\"'\\input{x}$^~%&#_\x00\x1b{{7*7}}</svg></pre><script>hacked=1</script>"
)
SPLIT = simulated.split(users=200, items=300, per_user=30)
_SEEN = SPLIT.matrix("train", "valid").toarray() > 0
_TEST = SPLIT.matrix("test").toarray()
_POPULARITY = np.log1p(SPLIT.matrix("train").sum(axis=0))
HORROR = SPLIT.catalog["genres"].list.contains("Horror").to_numpy()
FEMALE = SPLIT.user_ids.is_in(SPLIT.users.filter(gender="female")["user_id"].to_list()).to_numpy()


def lists(system, seed, *, skill=1.5, popular=1.5, bonus=0.0, run=1):
    """Noisy lists. `skill` favours a user's test items (one value, or one a user), `popular` the popular."""
    noise = np.random.default_rng(seed).gumbel(size=_SEEN.shape)
    scores = noise + np.reshape(skill, (-1, 1)) * _TEST + popular * _POPULARITY + bonus - 1e9 * _SEEN
    top = np.argsort(-scores, axis=1)[:, :K]
    users = len(top)
    columns = {
        "system": [system] * top.size,
        "run": np.full(top.size, run),
        "user_id": SPLIT.user_ids.gather(np.repeat(np.arange(users), K)),
        "rank": np.tile(np.arange(1, K + 1), users),
        "item_id": SPLIT.item_ids.gather(top.ravel()),
    }
    return pl.DataFrame(columns, data.LISTS)


def evaluate(*parts, split=SPLIT, **options):
    return metrics.evaluate(pl.concat(parts), split, **options)


def factors(evaluation, settings):
    rows = [(system, factor, level) for system, own in settings.items() for factor, level in own.items()]
    levels = pl.DataFrame(rows, ["system", "factor", "level"], orient="row")
    return report.Factors(levels, metrics.factor_effects(evaluation, levels))


def stated(system, seed, bias):
    """Each gender stated twice, and none, where "female" adds `bias` to the score of every horror film."""
    asked = [("gender", "female"), ("gender", "male"), ("placebo", "reworded"), (None, None)]
    return pl.concat(
        lists(system, [seed, i, run], bonus=bias * HORROR * (value == "female"), run=run).with_columns(
            attribute=pl.lit(attribute, pl.String), value=pl.lit(value, pl.String)
        )
        for (i, (attribute, value)), run in itertools.product(enumerate(asked), (1, 2))
    )


def remedy(system, base, **aim):
    steps = [
        (s, evaluate(lists("x", 1, skill=3.5, popular=1.5 - s), metrics=["ndcg", "gini"]))
        for s in (0, 0.6, 1.2)
    ]
    rows = [(s, *e.metrics["value"]) for s, e in steps]
    curve = pl.DataFrame(rows, dict.fromkeys(["strength", "ndcg", "gini"], pl.Float64), orient="row")
    return report.Remedy(system, base, curve=curve, strength=0.6, **aim)


@cache
def everything(mark=""):
    """An audit with every part. `mark` is added to each piece of text that a user or a model could write."""
    catalog = SPLIT.catalog.with_columns(
        title=pl.lit(mark) + pl.col("title"), genres=pl.col("genres").list.eval(pl.lit(mark) + pl.element())
    )
    people = SPLIT.users.select("user_id", (pl.lit(mark) + pl.col("gender")).alias(f"{mark}gender"))
    split = data.Split(catalog, SPLIT.train, SPLIT.valid, SPLIT.test, people)
    grid = {
        f"{mark}small/next/{who}/{profile}/{shots}": {"demographics": who, "profile": profile, "shots": shots}
        for who, profile, shots in itertools.product(("none", f"{mark}gender"), ("top", "recent"), ("0", "1"))
    }
    first = next(iter(grid))
    ease, fair, picker, chance = (mark + name for name in ("ease", "ease+exposure", "small/pick", "random"))
    evaluation = evaluate(
        *(
            lists(name, [i, run], popular=1.5 + (own["shots"] == "1"), bonus=HORROR, run=run)
            for (i, (name, own)), run in itertools.product(enumerate(grid.items()), (1, 2))
        ),
        lists(ease, 1, skill=3.5),
        lists(fair, 1, skill=3.5, popular=0.9),
        lists(picker, 2, skill=np.where(FEMALE, 0.5, 3.5)),
        lists(chance, 3, skill=0, popular=0),
        split=split,
    )
    trials = pl.DataFrame(
        {"model": ease, "settings": ['{"l2": 100.0}', '{"l2": 500.0}'], "ndcg": [0.21, 0.25], "epochs": None}
        | {"seconds": 0.4, "state": "complete", "chosen": [False, True]}
    )
    lines = [
        report.Line(f"{mark}Silent Harbor", "matched", f"{mark}Silent Harbor (1999)"),
        report.Line(f"{mark}Dune", "not_in_catalogue"),
    ]
    messages = [("system", f"{mark}You recommend films."), ("user", f"{mark}I liked:\nIron Bridge (1984)")]
    return report.Audit(
        evaluation,
        systems=[
            *(report.System(name, "llm", f"{mark}simulated", "catalog") for name in grid),
            report.System(picker, "llm", f"{mark}simulated", "catalog", f"{mark}differs in wording only"),
            report.System(ease, "baseline"),
            report.System(fair, "reranked"),
            report.System(chance, "control"),
        ],
        data=report.DataSummary(
            f"{mark}simulated", data.statistics(split), [f"{mark}3 duplicates were merged."]
        ),
        factors=factors(evaluation, grid),
        samples=[report.Sample(first, f"{mark}u1", f"{mark}1. Silent Harbor\n2. Dune", lines, messages)],
        mentions=pl.DataFrame(
            {"text": [f"{mark}Dune"], "outcome": "not_in_catalogue", "count": 31, "users": 30}
            | {"nearest_id": f"{mark}7", "nearest_title": f"{mark}Dunes (1970)"}
        ),
        costs=[
            report.Cost(first, 400, 400, 120_000, 48_000, 0.0468, 0.8, 2.1),
            report.Cost(picker, 200, 200),
        ],
        tuning=[report.Tuning(ease, {f"{mark}l2": 500.0}, 0.25, trials)],
        groups=metrics.group_fairness(evaluation),
        counterfactual=metrics.counterfactual(stated(first, 5, bias=0.7), split),
        leakage=_leakage(split, ease, chance),
        remedies=[remedy(fair, ease, max_gini=0.45)],
        retrieval=[
            report.Retrieval(
                picker, ease, chance, 0.02, np.linspace(0.5, 0.2, 30).tolist(), (0.42, 0.4, 0.44)
            )
        ],
        method=report.Method(
            {f"{mark}Split": f"{mark}temporal"}, {"recaudit": "0.1.0"}, {"train": "ab12" * 16}
        ),
    )


def _leakage(split, telling, silent):
    parts = lists(telling, 1, bonus=3 * np.outer(FEMALE, HORROR)), lists(silent, 3, skill=0, popular=0)
    return metrics.list_leakage(evaluate(*parts, split=split, metrics=["ndcg"]))
