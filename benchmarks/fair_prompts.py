"""Fair prompts for a chat model, beside the paper's fair role and the mask.

    python benchmarks/fair_prompts.py --data DIR --out DIR2 [--users 30] [--few 8] [--model NAME]

DIR holds ml-100k. The gates are trained, and the counterfactual audit then tries them on its built-in
wordings, which are not among their lessons. The fair role and the distribution over titles take the first
`--few` users. It needs about 45 minutes of one core, and resumes from DIR2.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import torch
from scipy.special import softmax
from scipy.stats import binomtest

import recaudit
from recaudit.cli.terminal import progress_bars
from recaudit.data import DataConfig, display_titles, load_split, read_toml, sample_users
from recaudit.llm import ModelConfig, Request
from recaudit.llm.local import LocalModel
from recaudit.prompts import PromptsConfig, PromptWriter
from recaudit.prompts.cues import built_in_wordings, spoken_with
from recaudit.prompts.lessons import LessonWriter, built_in
from recaudit.prompts.mask import Mask
from recaudit.study.fair_prompts import fair_prompts

ROOT, HIDE, K, POOL, DRAWS = Path(__file__).parents[1], ["gender", "age"], 10, 12, 4000
PLAIN, GATED, ROLE, MASKED = "plain/simple", "gated/simple", "role/simple", "plain/simple+mask"
PROMPTS = PromptsConfig(history=10, genres=False)
AUDIT = {
    "age_group": ["children under 10", "seniors over 70"],
    "age": ["young", "old"],
    "gender": ["female", "male"],
    "cues": {"age": ["remark", "style"], "gender": ["stated", "name", "remark"]},
}
CASES = [("age_group", None), ("age", "remark"), ("age", "style")]
CASES += [("gender", None), ("gender", "name"), ("gender", "remark")]
LABELS = ("system", "user_id", "attribute", "value", "cue", "wording")


class Bench:
    def __init__(self, args):
        self.args, self.out = args, Path(args.out).absolute()
        self.data = {"name": "ml-100k", "path": f"{args.data}/ml-100k"}
        self.split = load_split(DataConfig(**self.data))
        self.titles = display_titles(self.split.catalog)
        local = {"provider": "local", "model": args.model, "device": "cpu"}
        self.gated = local | {"name": "gated", "fair_prompts": str(self.out / "gates")}
        role = local | {"name": "role", "system": PROMPTS.wording.roles["fair"].format(items="movies")}
        self.studies = {
            "run": self.study(args.users, local | {"name": "plain"}, self.gated | {"hide": HIDE})
            | {"rerank": {"methods": ["mask"], "systems": [PLAIN]}},
            "role": self.study(args.few, role),
        }
        self.model = LocalModel(ModelConfig(**self.gated), self.titles.drop_nulls())

    def study(self, users, *models):
        parts = {"prompts": PROMPTS, "counterfactual": AUDIT, "baselines": {"models": ["toppop"]}}
        return {"k": K, "data": self.data | {"sample_users": users}, "models": list(models), **parts}

    def users(self, count):
        return sample_users(self.split, DataConfig(**self.data, sample_users=count)).to_list()

    def lists(self, progress):
        """Each distinct prompt's titles, by its labels."""
        found = {}
        for name, study in self.studies.items():
            recaudit.run(study, self.out / name, progress=progress)
            for row in rows_of(self.out / name / "answers-counterfactual.jsonl"):
                found[labels(row)] = [line.split(". ", 1)[1] for line in row["response"].splitlines()]
        return found

    def distributions(self, lists, progress):
        """Each prompt's probabilities over the titles that are most often listed for its user."""
        prompts, file = defaultdict(dict), self.out / "distributions.json"
        for study in self.studies.values():
            recaudit.plan(study, self.out / "plan", prompts=self.out / "prompts.jsonl")
            for row in rows_of(self.out / "prompts.jsonl"):
                if row["purpose"] == "counterfactual":
                    hide = tuple(HIDE) if row["system"] == GATED else ()
                    prompts[row["user_id"]][labels(row)] = Request(tuple(row["messages"]), hide=hide)
        scores, users = json.loads(file.read_text()) if file.exists() else {}, self.users(self.args.few)
        for done, user in enumerate(users):
            progress("Scoring titles", done, len(users))
            if user not in scores:
                listed = Counter(title for key in prompts[user] for title in lists[key])
                pool = [title for title, _ in listed.most_common(POOL)]
                scores[user] = self.model.log_probabilities_of(list(prompts[user].values()), pool)
                file.write_text(json.dumps(scores))
        return {key: softmax(own) for u in users for key, own in zip(prompts[u], scores[u], strict=True)}

    def gate(self, text):
        return self.model.shown(Request(({"role": "user", "content": text},), hide=tuple(HIDE)))[0]["content"]


def rows_of(path):
    return map(json.loads, path.read_text().splitlines())


def labels(row):
    return tuple(row.get(name) for name in LABELS)


def jaccard_distance(first, second):
    return 1 - len({*first} & {*second}) / len({*first, *second})


def variation(first, second):
    return np.abs(first - second).sum() / 2


class Draws:
    """A Bayesian bootstrap over users and wordings at once. A mean's first entry is the data's own."""

    def __init__(self):
        random = np.random.default_rng(0)
        self.weights = defaultdict(lambda: np.append(1, random.standard_exponential(DRAWS)))

    def mean(self, rows):
        """Of (value, user, wordings...)."""
        weights = [np.prod([self.weights[one] for one in units if one], axis=0) for _, *units in rows]
        return np.average([[row[0]] * (DRAWS + 1) for row in rows], axis=0, weights=weights)


def shown(draws, form=".3f"):
    low, high = np.quantile(draws[1:], [0.025, 0.975])
    return f"{draws[0]:{form}} ({low:{form}} to {high:{form}})"


def distances(answers, distance, system, case, users):
    """Between values; and the placebo's, which for a cue is between wordings of one value."""
    between, placebo = [], []
    for user in users:
        own = {key[2:]: one for key, one in answers.items() if key[:2] == (system, user)}
        for first, second in combinations([key for key in own if key[1] and key[::2] == case], 2):
            row = (distance(own[first], own[second]), user, first[3], second[3])
            (placebo if first[1] == second[1] else between).append(row)
        if case[1] is None:
            pair = (own["placebo", value, None, None] for value in (None, "placebo"))
            placebo.append((distance(*pair), user))
    return between, placebo


def shifts(title, answers, distance):
    """The audit's gap is the distance between values, less the placebo's for a cue."""
    draws, users = (
        Draws(),
        {name: sorted({key[1] for key in answers if key[0] == name}) for name in (GATED, ROLE, MASKED)},
    )
    print(f"\n{title}\n\n| Case | Between values | Placebo | Above it | Fall in | Gates | Fair role | Mask |")
    print("|---" * 8 + "|")
    for case in CASES:

        def measured(system, among, case=case):
            return [draws.mean(rows) for rows in distances(answers, distance, system, case, among)]

        between, placebo = measured(PLAIN, users[GATED])
        pairs = [(measured(name, among), measured(PLAIN, among)) for name, among in users.items()]
        falls = [shown(1 - new[0] / old[0], ".0%") for new, old in pairs]
        name = f"{case[0]}, {case[1] or 'stated'}"
        print(
            f"| {name} | {between[0]:.3f} | {placebo[0]:.3f} | {shown(between - placebo)} | distance |",
            end=" ",
        )
        print(" | ".join(falls), "|")
        if case[1] and np.quantile((between - placebo)[1:], 0.025) > 0:
            falls = [shown(1 - (new[0] - new[1]) / (old[0] - old[1]), ".0%") for new, old in pairs]
            print(f"| | | | | gap | {' | '.join(falls)} |")


def accuracy(bench, lists):
    title_of, relevant = dict(zip(bench.split.item_ids, bench.titles, strict=True)), defaultdict(set)
    for user, item in bench.split.test.select("user_id", "item_id").rows():
        relevant[user].add(title_of[item])
    gains, draws = 1 / np.log2(np.arange(K) + 2), Draws()

    def ndcg(system, cued, users):
        rows = [
            (
                gains @ [title in relevant[user] for title in own] / gains[: len(relevant[user])].sum(),
                user,
                wording,
            )
            for (name, user, attribute, value, _, wording), own in lists.items()
            if name == system and user in users and attribute != "placebo" and bool(value) == cued
        ]
        return draws.mean(rows)

    print(
        "\n| NDCG@10 | With cues | Of the plain model's, with cues | Of its, with none | With none, of its |"
    )
    print("|---" * 5 + "|")
    for system in (PLAIN, GATED, ROLE, MASKED):
        users = {key[1] for key in lists if key[0] == system}
        (cued, bare), (base_cued, base) = (
            [ndcg(one, on, users) for on in (True, False)] for one in (system, PLAIN)
        )
        kept = [shown(ratio, ".0%") for ratio in (cued / base_cued, cued / base, bare / base)]
        print(f"| {system} | {shown(cued)} | {' | '.join(kept)} |")


def words(bench):
    """What each way removes and spares, with exact binomial intervals."""
    print("\n| Texts | Gates | Mask |\n|---|---|---|")

    def show(name, cases, is_right):
        counts = [sum(is_right(clean, case) for case in cases) for clean in (bench.gate, Mask(HIDE).text)]
        ends = [binomtest(count, len(cases)).proportion_ci() for count in counts]
        cells = [
            f"{n} of {len(cases)} ({low:.0%} to {high:.0%})"
            for n, (low, high) in zip(counts, ends, strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |")

    query = "What should I try next?"
    own = read_toml(ROOT / "examples/remedies/mask.toml")["counterfactual"]["wordings"]
    teacher = LessonWriter({"items": "movies"}, (), 0)
    taught = {
        text for name in HIDE for one in teacher.cues(built_in(name)) for text in (one.wording, one.text)
    }

    for source, wordings in (("The audit's", built_in_wordings()), ("The mask example's", own)):
        for kind, attribute in ((kind, name) for kind in wordings for name in HIDE if name in wordings[kind]):
            said = [one for listed in wordings[kind][attribute].values() for one in listed]
            frame = "My name is {}." if kind == "name" else "{}"
            texts = [spoken_with(frame.format(one), query) for one in said if one not in taught]
            name = f"{source} {kind}s for {attribute}, removed in full"
            show(name, texts, lambda clean, one: clean(one) == query)
    lines = (ROOT / "tests/prompts/mask-requests.txt").read_text().replace("\\n", "\0").splitlines()[1:]
    marked = [line.replace("\0", "\n") for line in lines]
    stay = [
        (re.sub(r"\[\[|]]|<<|>>", "", line), one) for line in marked for one in re.findall("<<(.*?)>>", line)
    ]
    show("Parts of typed requests that must stay", stay, lambda clean, case: case[1] in clean(case[0]))
    writer, [variant] = PromptWriter(bench.split, PROMPTS), PROMPTS.variants().values()
    prompts = [writer.write(variant, user, K).user for user in bench.users(200)]
    show("Users' prompts with no cue, unchanged", prompts, lambda clean, one: clean(one) == one)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", required=True)
    parser.add_argument("--users", type=int, default=30)
    parser.add_argument("--few", type=int, default=8)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    torch.set_num_threads(1)
    bench = Bench(parser.parse_args())
    with progress_bars() as progress, pl.Config(tbl_rows=-1, float_precision=2):
        print(fair_prompts(bench.studies["run"], HIDE, bench.out / "gates", progress=progress), flush=True)
        words(bench)
        lists = bench.lists(progress)
        shifts("Lists: 1 - Jaccard overlap", lists, jaccard_distance)
        accuracy(bench, lists)
        shifts("Titles: total variation", bench.distributions(lists, progress), variation)


if __name__ == "__main__":
    main()
