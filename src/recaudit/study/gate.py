"""`recaudit check`: a study's thresholds, applied to a run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import polars as pl

from recaudit import metrics, outputs, report
from recaudit.errors import IncompleteError, InputError
from recaudit.metrics import Changes, Outcome
from recaudit.report import Gate
from recaudit.study.changes import like, paired
from recaudit.study.config import Threshold
from recaudit.study.folder import JUNIT, MARKDOWN
from recaudit.study.names import select
from recaudit.study.result import Result, open_run
from recaudit.study.rules import Case, change_cases, judge, level_cases
from recaudit.study.studyfile import load_thresholds


@dataclass(frozen=True)
class Verdict:
    """The outcome of every rule for every system that it covers."""

    gates: Sequence[Gate]
    complete: bool

    @property
    def outcome(self) -> Outcome:
        """Breached if any rule is, and otherwise undecided unless all hold."""
        if any(gate.decided and not gate.passed for gate in self.gates):
            return "breached"
        return "holds" if all(gate.passed for gate in self.gates) else "undecided"

    @property
    def passed(self) -> bool:
        return self.complete and self.outcome == "holds"

    @property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame([asdict(gate) for gate in self.gates], infer_schema_length=None)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def check(
    run: str | Path,
    *,
    study: str | Path | None = None,
    against: str | Path | None = None,
    pairs: Mapping[str, str] | None = None,
    allow_replay: bool = False,
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
) -> Verdict:
    """Apply the `[[check]]` rules that the run was made with, or those in the file `study`.

    `against` is the earlier run for `max_drop` and `max_rise`, and `pairs` is as for `compare`. A system
    whose answers were all replayed is undecided, unless `allow_replay`. The outcome is written as JUnit XML
    and as Markdown, by default to `check.xml` and `check.md` in the run's folder.
    """
    files = Path(junit or Path(run) / JUNIT), Path(markdown or Path(run) / MARKDOWN)
    if files[0].resolve() == files[1].resolve():
        raise InputError(f"--junit and --markdown are both {files[0]}: give each its own file")
    # An earlier pass must not stand, whatever becomes of this check.
    for file in files:
        if file.is_file() and report.is_gate_file(file):
            _write([_unapplied("thresholds", "can be applied", "the check did not finish")], files, only=file)
    for file, option in zip(files, ("--junit", "--markdown"), strict=True):
        outputs.guard([file], report.is_gate_file, inputs=[study], option=option)
    try:
        result = open_run(run)
        if result.missing:
            raise IncompleteError
        cases = list(_cases(result, study, against, pairs))
        if result.missing:  # a run began meanwhile
            raise IncompleteError
        stale = () if allow_replay else result.manifest["only_replayed"]
        verdict = Verdict(judge(cases, stale), complete=True)
    except IncompleteError:
        detail = "this run, or the earlier one, is incomplete"
        verdict = Verdict([_unapplied("complete", "every call answered", detail)], complete=False)
    except InputError as error:
        for file in filter(Path.is_file, files):
            _write([_unapplied("thresholds", "can be applied", str(error))], files, only=file)
        raise
    _write(verdict.gates, files)
    return verdict


def _unapplied(what: str, rule: str, detail: str) -> Gate:
    return Gate("run", what, rule, passed=False, detail=detail, decided=False)


def _write(gates: Sequence[Gate], files: tuple[Path, Path], only: Path | None = None) -> None:
    for file, render in zip(files, (report.junit_xml, report.markdown_summary), strict=True):
        if only in (None, file):
            outputs.write_text(file, render(gates))


def _cases(
    result: Result, study: str | Path | None, against: str | Path | None, pairs: Mapping[str, str] | None
) -> Iterator[Case]:
    if study is None:
        rules = [Threshold.model_validate(rule) for rule in result.manifest.get("study", {}).get("check", ())]
        base = Path(result.manifest.get("study_folder", ""))
    else:
        rules, base = load_thresholds(Path(study)), Path(study).parent
    if not rules:
        raise InputError(
            f"{study or result.folder} has no thresholds: add a [[check]] to the study, or give --study"
        )

    @cache
    def since(folder: Path) -> tuple[Result, Changes]:
        old = like(open_run(folder), result)
        return old, paired(old, like(result, old), pairs)

    for rule in rules:
        systems = _systems(rule, result)
        for system in systems:
            yield from level_cases(rule, system, result)
        if rule.max_drop is None and rule.max_rise is None:
            continue
        if against is None and rule.against is None:
            raise InputError(
                f"the check on {rule.metric} needs an earlier run: give --against, or set against"
            )
        old, changes = since(Path(against) if against is not None else base / str(rule.against))
        for system in systems:
            yield from change_cases(rule, system, old, result, changes)


def _systems(rule: Threshold, result: Result) -> list[str]:
    measured = result.metrics.filter(metric=rule.metric)["system"].to_list()
    if not measured:
        raise InputError(
            f"{result.folder} did not measure {rule.metric}: check a metric that is in its metrics.csv"
        )
    # Only some systems are asked the counterfactual prompts. Lacking any other metric is never a pass.
    asked_of_some = metrics.describe(rule.metric).family == "counterfactual"
    names = measured if asked_of_some else list(result.manifest["systems"])
    if rule.system is not None:
        return select(names, [rule.system], f"the check on {rule.metric}")
    return [name for name in names if name in result.audited] or names
