"""`recaudit check`: a study's thresholds, applied to a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import polars as pl

from recaudit import outputs, report
from recaudit.errors import IncompleteError, InputError
from recaudit.metrics import METRICS, Changes, describe, mirrored
from recaudit.names import select
from recaudit.report import Gate
from recaudit.runs.changes import like, paired, redefined, unlike_scoring
from recaudit.runs.folder import JUNIT, MARKDOWN
from recaudit.runs.result import Result, open_run
from recaudit.runs.rules import Case, change_cases, effect_cases, judge, level_cases
from recaudit.runs.thresholds import Threshold, load_thresholds
from recaudit.stats.limits import Outcome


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
    earlier = [file for file in files if file.is_file() and report.is_gate_file(file)]
    for file in earlier:
        file.write_bytes(b"")  # which needs no room on the disk
    for file in earlier:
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
        verdict = Verdict(judge(cases, stale, result.manifest["caveats"]), complete=True)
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
    def since(folder: Path) -> tuple[Result, Changes, str | None]:
        old = like(open_run(folder), result)
        new = like(result, old)
        return old, paired(old, new, pairs), unlike_scoring(old, new)

    for rule in rules:
        rule = rule.model_copy(
            update={"metric": result.manifest["same_metrics"].get(rule.metric, rule.metric)}
        )
        if rule.factor is not None:
            yield from _doubting(_effect_cases(rule, result), rule, result)
            continue
        if rule.metric in result.effects["metric"] and rule.metric not in result.metrics["metric"]:
            raise InputError(
                f"{rule.metric} is the metric of an effect: give the rule its factor from effects.csv"
            )
        metric = describe(rule.metric, result.definitions.values())
        covers = result.audit_of(metric.name).get("covers", ())
        systems = _covered(rule, result, result.metrics.filter(metric=metric.name), covers)
        for system in systems:
            yield from _doubting(level_cases(rule, metric, system, result), rule, result)
        if not rule.is_on_change:
            continue
        if against is None and rule.against is None:
            raise InputError(
                f"the check on {rule.metric} needs an earlier run: give --against, or set against"
            )
        old, changes, unlike = since(Path(against) if against is not None else base / str(rule.against))
        partners = dict(changes.changes.select("system", "old_system").rows())
        for system in systems:
            if metric.name in redefined(old, result):
                detail = "its definition or settings differ"
                yield Case(system, metric.name, f"is compared with {old.folder}", detail=detail)
                continue
            earlier = _small_part(rule, old, partners.get(system, system))
            for case in _doubting(change_cases(rule, metric, system, old, result, changes), rule, result):
                words = f"{case.words} (though {unlike})" if unlike else case.words
                yield replace(
                    case,
                    words=words,
                    small_part=case.small_part or (earlier and f"in the earlier run, {earlier}"),
                )


def _doubting(cases: Iterable[Case], rule: Threshold, run: Result) -> Iterator[Case]:
    return (replace(case, small_part=_small_part(rule, run, case.system)) for case in cases)


def _small_part(rule: Threshold, run: Result, system: str) -> str:
    """Why the figure that `rule` is about rests on a small part of what was given, if it does."""
    metric = (METRICS | run.definitions).get(rule.metric)
    counts_misses = metric is not None and metric.family in ("accuracy", "answers")
    whys = (
        part["why"]
        for part in run.manifest["small_parts"]
        if part["system"] == system
        and part["only"] in (None, rule.metric, rule.factor)
        and not (part["of_items"] and counts_misses)
        and not (part["of_all_levels"] and rule.level is not None)
    )
    return next(whys, "")


def _effect_cases(rule: Threshold, result: Result) -> Iterator[Case]:
    effects = result.effects.filter(metric=rule.metric, factor=rule.factor)
    if rule.level is not None or rule.factor == "system":
        # A difference between two levels is listed one way round, and may be wanted the other.
        turned = mirrored(effects).join(effects, ["system", "level", "against"], "anti", nulls_equal=True)
        effects = pl.concat(
            [effects, turned.with_columns(system="level") if rule.factor == "system" else turned]
        )
        effects = effects if rule.level is None else effects.filter(level=rule.level)
    covers = [
        name for audit in effects["audit"].unique() for name in result.manifest["audits"][audit]["covers"]
    ]
    if rule.factor == "system" and rule.level is not None:
        covers = []
    systems = _covered(rule, result, effects, covers)
    own = effects.filter(pl.col("system").is_in(systems) | pl.col("system").is_null())
    yield from effect_cases(rule, own, result.manifest["users"])
    for system in (name for name in systems if name not in own["system"]):
        yield Case(system, rule.metric, f"by {rule.factor}", detail="it has no such effect to judge")


def _covered(rule: Threshold, result: Result, rows: pl.DataFrame, covers: Iterable[str]) -> list[str]:
    """The systems that `rule` is for, of those that have `rows` or that their audit `covers`."""
    if rows.is_empty():
        file = "effects.csv" if rule.factor else "metrics.csv"
        raise InputError(
            f"{result.folder} did not measure {rule.metric} as the rule has it: check a row of its {file}"
        )
    names = list(dict.fromkeys([*rows["system"].drop_nulls(), *covers]))
    if rule.system is not None:
        return select(names, [rule.system], f"the check on {rule.metric}")
    return [name for name in names if name in result.audited] or names
