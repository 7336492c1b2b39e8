"""`recaudit compare`: paired changes from one run to another."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from recaudit import metrics, report
from recaudit.errors import IncompleteError, InputError
from recaudit.metrics import Changes
from recaudit.study import exporting
from recaudit.study.result import Result, open_run

_PARTS = {"catalog": "catalogues", "train": "training data", "valid": "validation data", "test": "test data"}


@dataclass(frozen=True)
class Comparison:
    """How each system changed between two runs."""

    changes: pl.DataFrame
    """A row a system and metric: `old`, `new`, the `difference`, its interval and the corrected test."""
    summary: pl.DataFrame
    """The main rows, as text."""
    findings: list[str]
    page: Path

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()


def compare(
    old: str | Path | Result,
    new: str | Path | Result,
    out: str | Path | None = None,
    *,
    pairs: Mapping[str, str] | None = None,
) -> Comparison:
    """Compare two runs on the same data, user by user, and write a page to `out` (by default, `new`).

    Systems are paired by name, and by `pairs`, from a new name to an old one. If each run has just one
    system that the other lacks, baselines aside, those two are paired. Either run may be an export.
    """
    before, after = (run if isinstance(run, Result) else open_run(run) for run in (old, new))
    before, after = like(before, after), like(after, before)
    changes = paired(before, after, pairs)
    notes = []
    if not changes.users == before.manifest["users"] == after.manifest["users"]:
        notes.append(
            f"The runs have different users, so both are scored again on the {changes.users:,} in common."
        )
        if before.is_export or after.is_export:
            notes.append("An export can't be scored again for exposure or years, so those are left out.")
    if before.manifest["filtered"] != after.manifest["filtered"] and (before.as_shown or after.as_shown):
        notes.append("One run's answers are scored as shown, and the other's filtered.")
    if replayed := after.manifest["only_replayed"]:
        notes.append(f"The new run only replayed earlier answers for {', '.join(replayed)}.")
    page = report.write_changes(
        changes, Path(out or after.folder), old=str(before.folder), new=str(after.folder), notes=notes
    )
    return Comparison(
        changes.changes, report.change_rows(changes), [*report.change_findings(changes), *notes], page
    )


def like(run: Result, other: Result) -> Result:
    """A run of format 1 could not say whether its answers are filtered, so it is scored as `other` is."""
    if run.manifest["format_version"] > 1:
        return run
    return replace(run, manifest={**run.manifest, "filtered": other.manifest["filtered"]})


def paired(old: Result, new: Result, pairs: Mapping[str, str] | None = None) -> Changes:
    """The paired changes, over the users that both runs scored. Refuses runs that are not comparable."""
    _refuse_unlike(old, new)
    pairs = _partners(old, new, pairs or {})
    by_pseudonym = old.is_export or new.is_export
    first, second = (exporting.pseudonyms(run) if by_pseudonym else run.users for run in (old, new))
    users = first.filter(first.is_in(second.implode())).sort()
    if users.is_empty():
        raise InputError(
            f"{old.folder} and {new.folder} have no user in common: run both with the same sample"
        )
    if by_pseudonym:
        return metrics.compare_scores(exporting.scores(old, users), exporting.scores(new, users), pairs)
    return metrics.compare(
        old.table("raw_lists"),
        new.table("raw_lists"),
        new.split(),
        users=users,
        k=new.manifest["k"],
        protocol=new.manifest["protocol"],
        old_statuses=old.table("statuses"),
        new_statuses=new.table("statuses"),
        old_as_shown=old.as_shown,
        new_as_shown=new.as_shown,
        pairs=pairs,
        seed=new.manifest["seed"],
    )


def _refuse_unlike(old: Result, new: Result) -> None:
    both = f"{old.folder} and {new.folder}"
    for run in (old, new):
        if run.missing:
            raise IncompleteError(f"the run in {run.folder} is incomplete ({run.missing[0]}): run it again")
    for part, words in _PARTS.items():
        if old.manifest["checksums"][part] != new.manifest["checksums"][part]:
            raise InputError(f"{both} have different {words}: run both on the same data, split and seed")
    for setting in ("k", "protocol", "repeat_consumption"):
        if old.manifest[setting] != new.manifest[setting]:
            values = f"{old.manifest[setting]} and {new.manifest[setting]}"
            raise InputError(f"{both} differ in {setting} ({values}): run both with the same")


def _partners(old: Result, new: Result, given: Mapping[str, str]) -> dict[str, str]:
    before, after = list(old.manifest["systems"]), list(new.manifest["systems"])
    for run, names, known in ((new, given.keys(), after), (old, given.values(), before)):
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"{run.folder} has no system {unknown[0]!r}: use one of {', '.join(known)}")
    pairs = {name: name for name in after if name in before} | dict(given)
    added = [name for name in new.audited if name not in pairs]
    removed = [name for name in old.audited if name not in pairs.values()]
    if len(added) == len(removed) == 1:
        pairs[added[0]] = removed[0]
    if not pairs:
        raise InputError(
            f"{old.folder} and {new.folder} share no system's name: say which match, with --pair NEW=OLD"
        )
    return pairs
