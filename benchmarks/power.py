"""How good the assumptions of `plan` are, and whether an effect of the size that it states is found.

python benchmarks/power.py --data DIR

DIR has the recorded answers. The assumptions were chosen on the first four studies; the others are held out.
"""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

import recaudit
from recaudit import metrics
from recaudit.metrics.comparisons import all_pairs
from recaudit.stats.auc import worst_class
from recaudit.stats.clusters import Clusters
from recaudit.stats.groups import group_means, widest_gap
from recaudit.stats.significance import holm

HELD_OUT = ("artists", "conversations")
KEYS = ["audit", "factor", "metric"]
TRIALS, PILOTS, PILOT_USERS = 1000, 5, 100


def studies(root, work):
    """Each recording as a study. What has to be reshaped is written to `work`."""

    def written(name, frame):
        frame.write_csv(work / name)
        return str(work / name)

    films = str(root / "ml-latest-small/movies.csv")
    top, turns, shop = root / "deldjoo-topk", root / "conversations", root / "shopping"
    lists = {name: top / f"gpt/implicit/{name}.run1.csv" for name in ("simple", "standard", "surprise")}
    asked = pl.read_csv(lists["simple"])["userId"].implode()
    parts = {part: str(top / f"split/{part}.csv") for part in ("train", "valid")}
    test = written("top.csv", pl.read_csv(top / "split/test.csv").filter(pl.col("user_id").is_in(asked)))
    lists = {name: str(path) for name, path in lists.items()}
    yield "deldjoo-topk", {"data": {"catalog": films, **parts, "test": test}, "lists": lists}

    def answered(name, catalog):
        folder = root / "llm-answers" / name
        parts = {part: str(folder / f"{part}.tsv") for part in ("train", "test")}
        answers = {path.stem: str(path) for path in sorted(folder.glob("*.jsonl"))}
        return name, {"data": {"catalog": catalog, **parts}, "answers": answers}

    yield answered("movies", films)

    folder = root / "deldjoo-sequential"
    recorded = pl.read_csv(folder / "answers_movies.csv", infer_schema=False)
    columns = [one for one in recorded.columns if re.search("False.*no_info.*shot-1", one)]
    answers = {
        f"prompt{place}": written(f"{place}.csv", recorded.select(user_id="userId", response=column))
        for place, column in enumerate(columns)
    }
    test = pl.read_csv(folder / "test.csv", infer_schema=False).select("userId", "itemId")
    files = {
        "catalog": str(folder / "items.csv"),
        "train": written("train.csv", pl.read_csv(folder / "train_part_*.csv")),
        "test": written("test.csv", test.filter(pl.col("userId").is_in(recorded["userId"].implode()))),
    }
    yield "deldjoo-sequential", {"k": 3, "data": files, "answers": answers}

    def to_requests(folder, file, **choice):
        answers = pl.read_ndjson(folder / "answers.jsonl").partition_by("system", as_dict=True)
        return {
            "data": {"catalog": str(folder / "catalog.csv")},
            "requests": {"file": str(folder / file), **choice},
            "answers": {name: written(f"{name}.csv", own.drop("system")) for (name,), own in answers.items()},
        }

    yield "shopping", to_requests(shop, "requests.csv", by=["style"])
    artists = pl.read_csv(root / "hetrec2011-lastfm-2k/artists.dat", separator="\t", quote_char=None)
    yield answered("artists", written("artists.csv", artists.select(item_id="id", title="name")))
    # The films' years stand for an amount and for a label, which this catalogue otherwise lacks.
    study, year = to_requests(turns, "requests.jsonl"), pl.col("year")
    dated = pl.read_csv(turns / "catalog.csv").with_columns(
        age=2023.5 - year, era=pl.format("the {}0s", year // 10)
    )
    yield "conversations", study | {"data": {"catalog": written("dated.csv", dated)}}


def assumptions(name, study, work):
    """Each assumed error over the one that the whole run then had."""
    assumed = recaudit.power(study, work / "none").table
    recaudit.run(study, work / name)
    measured = recaudit.power(study, work / name).table.filter(~pl.col("basis").str.contains("assum"))
    for row in assumed.drop_nulls("error").join(measured, KEYS, maintain_order="left").to_dicts():
        held = " (held out)" * name.startswith(HELD_OUT)
        ratio = row["error"] / row["error_right"]
        print(f"| {name}{held} | {' | '.join(row[key] for key in KEYS)} | {ratio:.2f} |", flush=True)


def trials(name, study, work):
    """Real users' scores are drawn again, with the stated effect added, and put to the audits' own tests.

    The groups are drawn by lot, and the attacker is simulated. The family's other tests have no effect.
    """
    rng = np.random.default_rng(0)
    ids = recaudit.open_run(work / name).users
    shares = {"gender": [0.3, 0.7], "age": [0.1, 0.2, 0.3, 0.4]}
    labels = {key: rng.choice(len(own), len(ids), p=own) for key, own in shares.items()}
    people = pl.DataFrame({key: [f"g{one}" for one in own] for key, own in labels.items()})
    people.insert_column(0, ids).write_csv(work / "people.csv")
    study = study | {"data": study["data"] | {"users": str(work / "people.csv")}}
    study["baselines"] = {"models": ["toppop", "itemknn"], "tune": "none"}
    plans = {"assumed": [recaudit.power(study, work / "none").table], "pilot": []}
    for seed in range(PILOTS):
        small = study | {"seed": seed, "data": study["data"] | {"sample_users": PILOT_USERS}}
        recaudit.run(small, work / "pilot")
        plans["pilot"].append(recaudit.power(study, work / "pilot").table)
    run = recaudit.run(study, work / "whole")
    plans["whole run"] = [recaudit.power(study, work / "whole").table]
    lists, split = run.table("raw_lists"), run.split()
    scored = metrics.evaluate(lists, split, users=run.users, as_shown=run.as_shown, metrics=["ndcg"])
    scores = {system: one.observed.astype(float) for system, one in scored.estimates["ndcg"].items()}
    own = max((scores[system] for system in run.audited), key=np.std)
    gaps = max((scores[one] - other for one in run.audited for other in scores.values()), key=np.std)
    users, everyone = len(own), Clusters.separate(len(own))

    def pair(_, effect):
        drawn = rng.choice(gaps, users) - gaps.mean() + effect
        influence = (drawn - drawn.mean()) / np.sqrt(users * (users - 1))
        both = {"a": (drawn.mean(), influence), "b": (0, 0 * influence)}
        estimates = {key: metrics.Estimate(v, influence=i, clusters=users) for key, (v, i) in both.items()}
        return all_pairs({"ndcg": estimates}, {}, [])["p_value"][0]

    def gap(factor, effect):
        group_of, count = labels[factor], len(shares[factor])
        values = rng.choice(own, users) - effect * (group_of == 0)
        return widest_gap(
            group_means(values, group_of, count, everyone, (None, None)), np.ones(count, bool)
        ).p_value

    def leak(factor, effect):
        classes, count = rng.permutation(labels[factor])[round(0.6 * users) :], len(shares[factor])
        noise = rng.standard_normal((len(classes), count))
        noise[:, -1] += (classes == count - 1) * special.ndtri(0.5 + effect) * np.sqrt(2)
        guesses = np.column_stack([-noise[:, 1], noise[:, 1]]) if count == 2 else noise
        return worst_class([guesses] * 3, classes).p_value

    questions = [("systems", "system", "ndcg", pair)]
    for factor in shares:
        questions += [("groups", factor, "ndcg", gap), ("leakage", factor, "leakage", leak)]
    for audit, factor, metric, test in questions:
        others = run.effects.filter(audit=audit)["p_adjusted"].count() - 1
        cells = []
        for tables in plans.values():
            sizes = [
                table.filter(audit=audit, factor=factor, metric=metric)["detectable"][0] for table in tables
            ]
            p = (test(factor, sizes[trial % len(sizes)]) for trial in range(TRIALS))
            found = np.mean([holm(np.append(one, rng.random(others)))[0] < 0.05 for one in p])
            cells.append(f"{found:.0%} of {np.mean(sizes):.3f}")
        print(f"| {name} | {audit} | {factor} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        found = dict(studies(parser.parse_args().data.resolve(), work))
        print("| Answers | Audit | Factor | Metric | Assumed error over measured |\n|---|---|---|---|---|")
        for name, study in found.items():
            assumptions(name, study, work)
        alone = found["artists"] | {"baselines": {"models": []}}
        assumptions("artists, with no baseline", alone, work)
        print(f"\n| Answers | Audit | Factor | Assumed | Pilot of {PILOT_USERS} | Whole run |\n{'|---' * 6}|")
        for name in ("movies", "artists"):
            trials(name, found[name], work)
