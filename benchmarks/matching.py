"""Quality and speed of reading answers.

    python benchmarks/matching.py --data DIR [quality] [speed] [scale]

DIR holds `matching/`, `llm-answers/`, `ml-latest-small/` and `hetrec2011-lastfm-2k/`.
"""

import argparse
import difflib
import json
import multiprocessing
import random
import re
import resource
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl
from rapidfuzz import fuzz, process, utils

from recaudit.data import DataConfig, load_dataset, read_catalog, split_title
from recaudit.grounding import Matcher, match, read_answers


def catalogs(data: Path) -> dict[str, pl.DataFrame]:
    artists = DataConfig(name="hetrec-lastfm-2k", path=str(data / "hetrec2011-lastfm-2k"))
    return {
        "movies": read_catalog(data / "ml-latest-small/movies.csv"),
        "artists": load_dataset(artists).catalog,
    }


def json_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def quality(data: Path) -> None:
    """Precision and recall of the matched ids, with the third that development never saw apart."""
    items = catalogs(data)
    counts: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for name in ("movies", "artists", "answers"):
        rows = json_lines(data / "matching" / f"{name}.jsonl")
        held_out = set(random.Random(0).sample(range(len(rows)), len(rows) // 3))
        responses = pl.DataFrame({"response": [row.get("line") or row["response"] for row in rows]})
        found = match(responses, items.get(name, items["movies"]))["item_ids"].to_list()
        for place, (row, ids) in enumerate(zip(rows, found, strict=True)):
            if name == "answers":
                tally = Counter(right=len(set(ids) & set(row["expected"])), wanted=len(row["expected"]))
                groups = [("whole answers", "films")]
            else:
                matched = row["outcome"] == "matched"
                tally = Counter(right=matched and bool(set(ids) & set(row["item_ids"])), wanted=matched)
                groups = [(f"{row['stratum']} lines", part) for part in (name, "both")]
            for group in groups:
                for part in ("held out" if place in held_out else "development", "all"):
                    counts[*group, part].update(tally + Counter(given=len(ids)))
    print("| Set | Catalogue | Part | Precision | Recall |\n|---|---|---|---|---|")
    for group, tally in sorted(counts.items()):
        shares = [
            f"{tally['right'] / tally[of]:.3f} ({tally['right']}/{tally[of]})" for of in ("given", "wanted")
        ]
        print("|", " | ".join([*group, *shares]), "|")


def microseconds(work: Callable[[str], object], lines: Sequence[str]) -> float:
    start = time.process_time()
    for line in lines:
        work(line)
    return 1e6 * (time.process_time() - start) / len(lines)


def peers(titles: list[str], lines: list[str]) -> dict[str, float]:
    """The peers get their titles prepared beforehand, and lines without their numbers."""
    prepared = [utils.default_process(title) for title in titles]
    return {
        "rapidfuzz extractOne": microseconds(
            lambda line: process.extractOne(utils.default_process(line), prepared), lines[:500]
        ),
        "rapidfuzz extractOne, plain ratio": microseconds(
            lambda line: process.extractOne(utils.default_process(line), prepared, scorer=fuzz.ratio),
            lines[:500],
        ),
        "difflib, as in the paper": microseconds(
            lambda line: max(titles, key=lambda title: difflib.SequenceMatcher(None, line, title).ratio()),
            lines[:10],
        ),
    }


def speed(data: Path) -> None:
    """Each distinct line of the real answers is read once, as an answer of its own, so no cache helps."""
    print("| Catalogue | Matcher | Time a line | Ours is faster by |\n|---|---|---|---|")
    for name, catalog in catalogs(data).items():
        files = sorted((data / "llm-answers" / name).glob("*.jsonl"))
        answers = [row["response"] for path in files for row in json_lines(path)]
        lines = sorted(
            {line.strip() for answer in answers for line in re.findall(r"^\d+\. (.+)", answer, re.M)}
        )
        random.Random(0).shuffle(lines)
        ours = microseconds(Matcher(catalog).read, [f"1. {line}" for line in lines])
        print(f"| {name} | recaudit, {len(lines):,} distinct lines | {ours:.0f} µs | |")
        for peer, theirs in peers(catalog["title"].drop_nulls().to_list(), lines).items():
            print(f"| {name} | {peer} | {theirs:,.0f} µs | {theirs / ours:,.1f}× |")
        matcher, start = Matcher(catalog), time.process_time()
        mentions = len(read_answers(pl.DataFrame({"response": answers}), matcher).mentions)
        seconds = time.process_time() - start
        print(f"| {name} | recaudit, {len(answers):,} whole answers | {1e6 * seconds / mentions:.0f} µs | |")


def at_size(data: Path, size: int) -> tuple[float, float, float]:
    """Build seconds, peak GiB and microseconds a line, for simulated titles made of real titles' words."""
    rng = random.Random(0)
    names = read_catalog(data / "ml-latest-small/movies.csv")["title"]
    words = [word for title in names for word in re.findall(r"[A-Za-z]+", split_title(title).name)]

    def invent() -> tuple[str, int]:
        name = " ".join(rng.choices(words, k=rng.randint(2, 4))).title()
        subtitle = f": {' '.join(rng.choices(words, k=2)).title()}" if rng.random() < 0.1 else ""
        return name + subtitle, rng.randint(1930, 2020)

    works = [invent() for _ in range(size)]
    titles = [f"{name}{', The' * (row % 5 == 0)} ({year})" for row, (name, year) in enumerate(works)]
    catalog = read_catalog(pl.DataFrame({"item_id": list(map(str, range(size))), "title": titles}))
    listed = rng.sample(works, 6000)
    lines = [f"1. **{name}** ({year}) - a fine choice" for name, year in listed[:3000]]
    lines += [f"- {name}" for name, _ in listed[3000:4500]]
    lines += [f"1. {name[:4]}{name[5:]} ({year})" for name, year in listed[4500:]]
    lines += ["1. {} ({})".format(*invent()) for _ in range(2000)]
    del works, titles
    start = time.process_time()
    matcher = Matcher(catalog)
    seconds = time.process_time() - start
    each = microseconds(matcher.read, sorted(set(lines), key=lambda _: rng.random()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak / 2**30, each


def scale(data: Path) -> None:
    """Listed, undated, misspelt and absent titles, against each size in a process of its own."""
    print("| Items | Index built in | Peak memory | Time a line |\n|---|---|---|---|")
    for size in (10_000, 1_000_000):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, peak, each = pool.apply(at_size, (data, size))
        print(f"| {size:,} | {seconds:.1f} s | {peak:.2f} GiB | {each:.0f} µs |")
    matcher = Matcher(data / "ml-latest-small/movies.csv")
    print("\n| Answer | 256 KiB | 1 MiB |\n|---|---|---|")
    for unit in ("*", "[", "(", "*a ", "1. Heat (1995)\n", "You might like *Heat* (1995). "):
        times = [microseconds(matcher.read, [unit * (size // len(unit))]) / 1e6 for size in (2**18, 2**20)]
        print(f"| `{unit.strip()}`, repeated | {times[0]:.2f} s | {times[1]:.2f} s |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, speed, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("parts", nargs="*", metavar="PART", help="quality, speed or scale; by default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    for chosen in arguments.parts or parts:
        parts[chosen](arguments.data)
        print()
