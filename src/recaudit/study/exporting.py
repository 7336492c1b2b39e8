"""`recaudit export`: what `check` and `compare` need of a run, with no personal data."""

from hashlib import blake2b
from pathlib import Path

import polars as pl

from recaudit import data, metrics
from recaudit.errors import IncompleteError, InputError
from recaudit.study import folder
from recaudit.study.result import Result, open_run, read_manifest

_SHARED = (
    "created",
    "command",
    "k",
    "seed",
    "protocol",
    "filtered",
    "users",
    "repeat_consumption",
    "systems",
    "missing",
    "only_replayed",
    "untested",
    "findings",
    "checksums",
    "versions",
)


def export(run: str | Path | Result, out: str | Path) -> Result:
    """Write to the folder `out` the run's figures and rules, and each user's scores under a pseudonym.

    It has no user id, attribute, history, list or answer, and stands for the run in `check` and `compare`.
    """
    result, out = run if isinstance(run, Result) else open_run(run), Path(out)
    if result.missing:
        raise IncompleteError(f"the run in {result.folder} is incomplete: run it again, then export it")
    if (there := read_manifest(out)) and not there.get("exported"):
        raise InputError(f"{out} holds a run, which the export would replace: choose another --out")
    if (out / folder.JOURNAL).exists():
        raise InputError(f"{out} holds a journal, which has users' answers: choose another --out")
    inputs = [result.folder / name for name in result.manifest["files"]]
    with folder.holding(out, inputs, ["metrics.csv"]) as held:
        users = pseudonyms(result).sort()
        held.write_table("users", users.to_frame())
        held.write_table("scores", scores(result, users))
        for name in ("metrics", "summary"):
            held.write_table(name, result.table(name))
        data.write_csv(result.metrics, held.draft / "metrics.csv")
        rules = result.manifest.get("study", {}).get("check", [])
        shared = {key: result.manifest[key] for key in _SHARED}
        return held.publish(shared | {"exported": True, "notes": [], "study": {"check": rules}})


def pseudonyms(run: Result) -> pl.Series:
    """A name for each of the run's users, which any run on the same data gives them too.

    Its key is drawn from the held-out interactions, so no id can be tried against it without those.
    """
    if run.is_export:
        return run.table("users")["pseudonym"]
    key = blake2b(run.table("test").sort("user_id", "item_id").write_csv().encode()).digest()
    names = [blake2b(user.encode(), key=key, digest_size=12).hexdigest() for user in run.users]
    return pl.Series("pseudonym", names)


def scores(run: Result, wanted: pl.Series) -> pl.DataFrame:
    """`metrics.user_scores` for the users with the `wanted` pseudonyms, in that order."""
    own = pseudonyms(run)
    if run.is_export:
        return metrics.of_users(run.table("scores"), data.codes(wanted, own), len(wanted) == len(own))
    chosen = own.is_in(wanted.implode())
    found = metrics.user_scores(
        run.table("raw_lists"),
        run.split(),
        users=run.users.filter(chosen),
        k=run.manifest["k"],
        protocol=run.manifest["protocol"],
        statuses=run.table("statuses"),
        as_shown=run.as_shown,
    )
    return metrics.of_users(found, data.codes(wanted, own.filter(chosen)), everyone=True)
