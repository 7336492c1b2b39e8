"""`recaudit export`: what `check` and `compare` need of a run, with no personal data."""

from pathlib import Path

import polars as pl

from recaudit.errors import IncompleteError, InputError
from recaudit.metrics.stored import score_table
from recaudit.runs import folder
from recaudit.runs.profiles import shared_profile
from recaudit.runs.result import Result, open_run
from recaudit.runs.scores import cleaned, pseudonyms, scores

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
    "are_users",
    "asked",
    "same_metrics",
    "small_parts",
    "untested",
    "caveats",
    "audits",
    "metrics",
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
    if (out / folder.JOURNAL).exists():
        raise InputError(f"{out} holds a journal, which has users' answers: choose another --out")
    inputs = [result.folder / name for name in result.manifest["files"]]
    with folder.holding(out, inputs, ["metrics.csv", "effects.csv"], export=True) as held:
        if result.manifest["are_users"]:
            names = pseudonyms(result)
            held.write_table("users", names.sort().to_frame())
            # In the order of the pseudonyms, since that of the ids would give them away.
            in_order = pl.selectors.list().list.gather(names.arg_sort().implode())
            held.write_table("scores", _scores(result, names).with_columns(in_order))
        held.write_table("profile", result.table("profile") if result.is_export else shared_profile(result))
        held.write_table("summary", result.table("summary"))
        held.write_figures(result.metrics, result.effects)
        rules = result.manifest.get("study", {}).get("check", [])
        shared = {key: result.manifest[key] for key in _SHARED if key in result.manifest}
        return held.publish(
            shared | {"exported": True, "notes": [], "account": [], "study": {"check": rules}}
        )


def _scores(run: Result, names: pl.Series) -> pl.DataFrame:
    if run.is_export:
        return run.table("scores")
    scorer, (lists,) = cleaned([run], run.users)
    by_system = scores(run, names, names, (scorer, lists))
    return score_table(
        (system, *named) for system, estimates in by_system.items() for named in estimates().items()
    )
