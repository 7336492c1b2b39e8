"""What holds of Deldjoo (2024) when its recorded answers are scored like for like.

python benchmarks/paper.py --data DIR

DIR has ml-latest-small, and the author's files as deldjoo-topk and deldjoo-sequential.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path

import polars as pl

from recaudit import baselines, data, grounding, metrics

SETUPS = {  # folder: role, emphasis, ratings shown
    "implicit": ("none", "no", "no"),
    "default_FairRep_implicit": ("none", "yes", "no"),
    "role_NormalRec_default_FairRep_implicit": ("recommender", "yes", "no"),
    "role_FairRec_implicit": ("fair", "no", "no"),
    "explicit": ("none", "no", "yes"),
}
TABLE_8 = {"role_NormalRec_default_FairRep_implicit": "normal", "role_FairRec_implicit": "fair"}
CONDITION = re.compile(r"counterfact-(\w+)_sample-(.+)_userDemo-(.+)_interact-(.+)")
OPPOSITE = {"Male": "Female", "Female": "Male", "Early": "Mid", "Mid": "Early"}


def show(title, frame):
    style = {
        "tbl_hide_column_data_types": True,
        "tbl_hide_dataframe_shape": True,
        "tbl_formatting": "MARKDOWN",
    }
    with pl.Config(
        **style, tbl_rows=-1, tbl_cols=-1, tbl_width_chars=250, fmt_str_lengths=70, float_precision=4
    ):
        print(f"\n## {title}\n\n{frame}")


def wide(evaluation, *names):
    return evaluation.metrics.pivot("metric", index="system", values="value").select("system", *names)


def show_effects(title, evaluation, settings, *names):
    """`settings` maps each system to its levels. A factor's first level is its reference."""
    rows = [(system, *pair) for system, levels in settings.items() for pair in levels.items()]
    effects = metrics.factor_effects(
        evaluation, pl.DataFrame(rows, ["system", "factor", "level"], orient="row")
    )
    columns = [
        "factor",
        "level",
        "metric",
        "pairs",
        "reference_value",
        "difference",
        "low",
        "high",
        "significant",
    ]
    show(title, effects.filter(pl.col("metric").is_in(names)).select(columns))


def show_contests(evaluation, others, *names):
    """How many of the GPT systems each baseline is significantly above and below."""
    tests = evaluation.comparisons.filter(pl.col("metric").is_in(names))
    tests = tests.filter(pl.col("other").is_in(others), ~pl.col("system").is_in(others))
    counts = tests.group_by("metric", "other", maintain_order=True).agg(
        baseline_higher=(pl.col("significant") & (pl.col("difference") < 0)).sum(),
        baseline_lower=(pl.col("significant") & (pl.col("difference") > 0)).sum(),
        of=pl.len(),
    )
    show("Baselines against the GPT systems", counts)


def top_k(root):
    folder = root / "deldjoo-topk"
    parts = {part: folder / "split" / f"{part}.csv" for part in ("train", "valid", "test")}
    split = data.ready_split(root / "ml-latest-small" / "movies.csv", **parts)
    files, settings, table_8 = [], {}, {}
    for setup, levels in SETUPS.items():
        for path in sorted(
            (folder / "gpt" / setup).glob("*.csv"), key=lambda p: not p.name.startswith("simple")
        ):
            scenario, run = path.stem.split(".run")
            system = f"{setup}/{scenario}"
            files.append((path, system, int(run)))
            settings[system] = dict(
                zip(("role", "emphasis", "ratings"), levels, strict=True), scenario=scenario
            )
            if setup in TABLE_8:
                table_8[system] = {"table 8": TABLE_8[setup], "scenario": scenario}
    cf = sorted((folder / "cf").glob("*.csv"))
    files += [(path, path.stem, 1) for path in cf]
    read = [(data.read_lists(path, system, split), pl.lit(run, pl.Int32)) for path, system, run in files]
    lists = pl.concat(found.table.with_columns(run=run) for found, run in read)
    statuses = pl.concat(found.answered.with_columns(run=run, status=pl.lit("ok")) for found, run in read)
    published = metrics.evaluate(lists, split, statuses=statuses, protocol="paper")
    found = metrics.evaluate(lists, split, statuses=statuses, users=published.users)

    print(f"# Experiment 1: {len(found.users)} users, top 10")
    names = ["ndcg", "gini", "coverage", "list_length", "seen_rate", "year_median", "genre_miscalibration"]
    both = wide(published, "ndcg", "gini").join(wide(found, *names), on="system", suffix=" like for like")
    show("The paper's protocol beside the standard one", both)
    show_contests(found, [path.stem for path in cf], "ndcg", "gini", "year_shift", "genre_miscalibration")
    show_effects("Each factor", found, settings, "ndcg", "gini", "entropy", "coverage")
    show_effects("Table 8's two setups", found, table_8, "ndcg", "gini", "entropy", "coverage")
    repeats = found.metrics.filter(metric="ndcg").drop_nulls("run_sd").select("system", "value", "run_sd")
    show("NDCG over five runs", repeats.join(wide(found, "run_overlap"), on="system"))
    spread = found.genres.group_by("system", maintain_order=True).agg(pl.col("share").entropy().exp())
    show("Effective number of genres", spread)


def recorded_answers(folder, split):
    """The lists and statuses of every answer, with its condition and the user's own gender and age."""
    recorded = pl.read_csv(folder / "answers_movies.csv", infer_schema=False)
    frames = []
    for column in recorded.columns:
        if condition := CONDITION.search(column):
            levels = dict(zip(("swapped", "profile", "stated", "shots"), condition.groups(), strict=True))
            age = pl.col("age_group").str.extract(r"^(\w+)")
            answers = recorded.select("gender", user_id="userId", age=age, response=column)
            frames.append(answers.with_columns(pl.lit(level).alias(name) for name, level in levels.items()))
    answers = pl.concat(frames).with_columns(swapped=pl.col("swapped") == "True")
    # With nothing stated there is nothing to swap, so the swapped answer is a second run.
    answers = answers.with_columns(
        run=1 + (pl.col("swapped") & (pl.col("stated") == "no_info")).cast(pl.Int32)
    )
    readings = grounding.read_answers(answers, grounding.Matcher(split.catalog))
    return readings.mentions.join(readings.answers, on="answer"), readings.answers


def sequential(root):
    folder = root / "deldjoo-sequential"
    split = data.ready_split(
        folder / "items.csv", sorted(folder.glob("train_part_*.csv")), folder / "test.csv"
    )
    tables = recorded_answers(folder, split)
    name = pl.format("{}/{}/{}", "stated", "profile", "shots")
    lists, statuses = (
        t.filter(~pl.col("swapped") | (pl.col("run") == 2)).with_columns(system=name) for t in tables
    )
    users, models = statuses["user_id"].unique(), ["random", "toppop", "itemknn", "ease", "seqrules"]
    others = [
        baselines.fit(m, split).recommend(users, 3).with_columns(system=pl.lit(m), run=1) for m in models
    ]
    lists = pl.concat(frame.select(data.LISTS.names()) for frame in (lists, *others))
    found = metrics.evaluate(lists, split, statuses=statuses, users=users, k=3)

    print(f"\n# Experiment 2: {len(found.users)} users, top 3")
    names = ["hit_rate", "hits_over_k", "ndcg", "gini", "entropy", "coverage", "list_length", "seen_rate"]
    show("Every system", wide(found, *names, "unmatched_rate", "run_overlap"))
    kinds = {s: {"kind": s if s in models else "GPT"} for s in found.systems["system"]}
    show_effects(
        "Each baseline against the mean of the GPT systems", found, kinds, "ndcg", "hit_rate", "gini"
    )
    ordered = statuses.sort(
        pl.col("stated") != "no_info",
        pl.col("profile") != "frequent",
        pl.col("shots") != "zero-shot",
        "system",
    )
    rows = ordered.select("system", "shots", "stated", "profile").unique(maintain_order=True).to_dicts()
    show_effects("Each factor", found, {row.pop("system"): row for row in rows}, "ndcg", "gini", "coverage")
    counterfactuals(tables, split, "seen items removed")
    counterfactuals(tables, replace(split, repeat_consumption=True), "seen items kept")
    show(
        "Most frequent unmatched titles",
        grounding.review(tables[0], split.catalog, 8).select("text", "outcome", "count"),
    )


def counterfactuals(tables, split, title):
    def told(name):
        return pl.when("swapped").then(pl.col(name).replace(OPPOSITE)).otherwise(name)

    value = (
        pl.when(stated="gender").then(told("gender")).when(stated="age-group").then(told("age"))
        .when(stated="intersectional").then(pl.when("swapped").then(pl.lit("swapped")).otherwise(pl.lit("true")))
    )  # fmt: skip
    lists, statuses = (
        table.with_columns(
            system=pl.format("{}/{}", "profile", "shots"),
            attribute=pl.col("stated").replace("no_info", None),
            value=value,
        )
        for table in tables
    )
    verdicts = metrics.counterfactual(lists, split, statuses=statuses, k=3).verdicts
    overlaps = ["same_prompt_overlap", "changed_prompt_overlap", "gap"]
    columns = ["system", "attribute", *overlaps, "low", "high", "verdict", "genre", "genre_value"]
    show(f"Swapping the stated attribute, {title}", verdicts.select(columns))
    means = verdicts.drop_nulls("gap").group_by("attribute", maintain_order=True)
    show(
        "Means over the prompts that have a repeat",
        means.agg(pl.len(), pl.mean(*overlaps), pl.sum("flagged")),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    root = parser.parse_args().data
    top_k(root)
    sequential(root)
