"""How often `recaudit check` gives each verdict, on simulated releases whose truth is known.

python benchmarks/gate.py [--trials 400]
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from simulated_releases import AT_THE_LIMIT, GAIN, independent, outcomes

USERS = (60, 200, 1000)
DROP = [{"metric": "ndcg", "max_drop": 0.05}]
CLEAR = {
    "As good as before": (DROP, independent(0.4, 0.4)),
    "NDCG lower by 0.1": (DROP, independent(0.4 - 0.1 / GAIN, 0.4)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    print("| Passed / breached, % |", " | ".join(f"{users:,} users" for users in USERS), "|")
    print("|---" * (len(USERS) + 1) + "|")
    for name, (rules, release) in (AT_THE_LIMIT | CLEAR).items():
        cells = []
        for users in USERS:
            groups = min(users // 30, 6) if name == "No gap" else 2
            found = outcomes(trials, users, rules, release, groups, seed=users)
            cells.append(" / ".join(f"{100 * found[each] / trials:.1f}" for each in ("holds", "breached")))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
