"""What a comparison needs of a run: its estimates for some of its users, scored again or as stored."""

from collections.abc import Sequence
from functools import partial
from hashlib import blake2b

import polars as pl

from recaudit import data
from recaudit.metrics import METRICS, Estimate
from recaudit.metrics.changes import Scores, score_runs
from recaudit.metrics.cleaning import Run, as_tables
from recaudit.metrics.scoring import Scorer
from recaudit.metrics.stored import stored_estimates
from recaudit.runs.result import Result


def pseudonyms(run: Result) -> pl.Series:
    """A name for each of the run's users, which any run on the same data gives them too.

    Its key is drawn from the held-out interactions, so no id can be tried against it without those.
    """
    if run.is_export:
        return run.table("users")["pseudonym"]
    key = blake2b(run.table("test").sort("user_id", "item_id").write_csv().encode()).digest()
    names = [blake2b(user.encode(), key=key, digest_size=12).hexdigest() for user in run.users]
    return pl.Series("pseudonym", names)


def cleaned(runs: Sequence[Result], users: pl.Series) -> tuple[Scorer, list[dict[str, list[Run]]]]:
    """One scorer for `users`, and each system's lists in each of `runs`, which share their data."""
    tables = [as_tables(run.table("raw_lists"), run.table("statuses")) for run in runs]
    last = runs[-1]
    scorer = Scorer(tables, last.split(), users, *(last.manifest[key] for key in ("k", "protocol", "seed")))
    return scorer, [scorer.runs(own, run.as_shown) for run, own in zip(runs, tables, strict=True)]


def scores(
    run: Result, names: pl.Series, wanted: pl.Series, lists: tuple[Scorer, dict[str, list[Run]]] | None
) -> Scores:
    """For the `wanted` among the `names` of the run's users. Built-in metrics come from any `lists`.

    An export has stored every metric, and a run those from outside the package.
    """
    stored = run.table("scores") if "evidence/scores.parquet" in run.manifest["files"] else None

    def estimates(system: str) -> dict[str, Estimate]:
        found = score_runs(lists[0], lists[1][system]) if lists else {}
        if stored is not None:
            places, everyone = data.codes(wanted, names), len(wanted) == len(names)
            found |= stored_estimates(
                stored.filter(system=system), METRICS | run.definitions, places, everyone
            )
        return found

    return {system: partial(estimates, system) for system in run.manifest["systems"]}
