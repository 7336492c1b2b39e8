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
from recaudit.stats.arrays import Ints


def secret_of(run: Result) -> bytes:
    """A key that any run on the same data has too, and that can't be had without those data.

    It is drawn from the held-out interactions or the log. Written requests with no users need none.
    """
    if run.manifest["are_users"]:
        rows = run.table("test").sort("user_id", "item_id")
    elif run.manifest["has_users"] or run.manifest["are_logged"]:
        rows = run.table("requests").select(pl.selectors.string()).sort("request_id")
    else:
        return b""
    return blake2b(rows.write_csv().encode()).digest()


def pseudonyms(run: Result) -> pl.Series:
    """A name for each of the run's users, against which no id can be tried without the run's data."""
    if run.is_export:
        return run.table("users")["pseudonym"]
    key = secret_of(run)
    names = [blake2b(user.encode(), key=key, digest_size=12).hexdigest() for user in run.users]
    return pl.Series("pseudonym", names)


def cleaned(runs: Sequence[Result], users: pl.Series) -> tuple[Scorer, list[dict[str, list[Run]]]]:
    """One scorer, and each system's lists in each of `runs`, which share their data.

    Where the requests are users, it scores just the `users`.
    """
    tables = [as_tables(run.table("raw_lists"), run.table("statuses")) for run in runs]
    last = runs[-1]
    scorer = Scorer(
        tables, last.requests(users), None, *(last.manifest[key] for key in ("k", "protocol", "seed"))
    )
    return scorer, [scorer.runs(own, run.as_shown) for run, own in zip(runs, tables, strict=True)]


def stored(run: Result, system: str, places: Ints, *, everyone: bool) -> dict[str, Estimate]:
    """For the clusters at `places`. An export has stored every metric, and a run those not built in."""
    if "evidence/scores.parquet" not in run.manifest["files"]:
        return {}
    return stored_estimates(run.scores.filter(system=system), METRICS | run.definitions, places, everyone)


def scores(
    run: Result, names: pl.Series, wanted: pl.Series, lists: tuple[Scorer, dict[str, list[Run]]] | None
) -> Scores:
    """For the `wanted` among the `names` of the run's users. Built-in metrics come from any `lists`."""
    places, everyone = data.codes(wanted, names), len(wanted) == len(names)

    def estimates(system: str) -> dict[str, Estimate]:
        found = score_runs(lists[0], lists[1][system]) if lists else {}
        return found | stored(run, system, places, everyone=everyone)

    return {system: partial(estimates, system) for system in run.manifest["systems"]}
