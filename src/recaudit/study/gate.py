"""`recaudit check`: a study's thresholds, applied to a run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import polars as pl

from recaudit import report
from recaudit.errors import IncompleteError, InputError
from recaudit.report import Gate
from recaudit.study.changes import paired
from recaudit.study.config import Threshold
from recaudit.study.folder import JUNIT, MARKDOWN, Result, open_run
from recaudit.study.names import select
from recaudit.study.studyfile import load_thresholds

Figures = tuple[float | None, float | None, float | None]
"""A value, and the ends of its interval."""

_UNDEFINED: Figures = (None, None, None)


@dataclass(frozen=True)
class Verdict:
    """The outcome of every rule for every system that it covers."""

    gates: Sequence[Gate]
    complete: bool

    @property
    def passed(self) -> bool:
        return self.complete and all(gate.passed for gate in self.gates)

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
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
) -> Verdict:
    """Apply the `[[check]]` rules that the run was made with, or those in the file `study`.

    `against` is the earlier run for `max_drop` and `max_rise`, and `pairs` is as for `compare`. The outcome
    is written as JUnit XML and as Markdown, by default to `check.xml` and `check.md` in the run's folder.
    """
    files = Path(junit or Path(run) / JUNIT), Path(markdown or Path(run) / MARKDOWN)
    try:
        result = open_run(run)
        if result.missing:
            raise IncompleteError("; ".join(result.missing))
        verdict = Verdict(list(_gates(result, study, against, pairs)), complete=True)
    except IncompleteError as error:
        verdict = Verdict(
            [Gate("run", "complete", "every call answered", False, detail=str(error))], complete=False
        )
    except InputError as error:
        if any(file.is_file() for file in files):  # an earlier pass must not stand
            _write([Gate("run", "thresholds", "can be applied", False, detail=str(error))], *files)
        raise
    _write(verdict.gates, *files)
    return verdict


def _write(gates: Sequence[Gate], junit: Path, markdown: Path) -> None:
    for path, text in ((junit, report.junit_xml(gates)), (markdown, report.markdown_summary(gates))):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def _gates(
    result: Result, study: str | Path | None, against: str | Path | None, pairs: Mapping[str, str] | None
) -> Iterator[Gate]:
    if study is None:
        rules = [Threshold.model_validate(rule) for rule in result.manifest.get("study", {}).get("check", ())]
        base = Path(result.manifest.get("study_folder", ""))
    else:
        rules, base = load_thresholds(Path(study)), Path(study).parent
    if not rules:
        raise InputError(
            f"{study or result.folder} has no thresholds: add a [[check]] to the study, or give --study"
        )
    now = _figures(result.metrics, "value")
    changes_since = cache(lambda folder: _changes(open_run(folder), result, pairs))
    for rule in rules:
        systems = []
        for system in _systems(rule, result):
            if [system, rule.metric] in result.manifest["untested"]:
                yield Gate(system, rule.metric, "was tested", False, detail="too few answers were usable")
                continue
            systems.append(system)
            figures = now.get((system, rule.metric), _UNDEFINED)
            if rule.min is not None:
                yield _gate(system, rule, f"at least {rule.min:g}", figures, rule.min, None)
            if rule.max is not None:
                yield _gate(system, rule, f"at most {rule.max:g}", figures, None, rule.max)
        if rule.max_drop is None and rule.max_rise is None:
            continue
        if against is None and rule.against is None:
            raise InputError(
                f"the check on {rule.metric} needs an earlier run: give --against, or set against"
            )
        earlier = Path(against) if against is not None else base / str(rule.against)
        for system in systems:
            if not any(name == system for name, _ in changes_since(earlier)):
                detail = "the earlier run has no such system: name its partner, with --pair NEW=OLD"
                yield Gate(system, rule.metric, f"is compared with {earlier}", False, detail=detail)
                continue
            figures = changes_since(earlier).get((system, rule.metric), _UNDEFINED)
            if rule.max_drop is not None:
                yield _gate(
                    system,
                    rule,
                    f"falls by at most {rule.max_drop:g} from {earlier}",
                    figures,
                    -rule.max_drop,
                    None,
                )
            if rule.max_rise is not None:
                yield _gate(
                    system,
                    rule,
                    f"rises by at most {rule.max_rise:g} from {earlier}",
                    figures,
                    None,
                    rule.max_rise,
                )


def _systems(rule: Threshold, result: Result) -> list[str]:
    measured = result.metrics.filter(metric=rule.metric)["system"].to_list()
    if not measured:
        raise InputError(
            f"{result.folder} did not measure {rule.metric}: check a metric that is in its metrics.csv"
        )
    # Only some systems are asked the counterfactual prompts. Any other metric that one lacks is a breach.
    names = measured if rule.metric.startswith("counterfactual_gap") else list(result.manifest["systems"])
    if rule.system is not None:
        return select(names, [rule.system], f"the check on {rule.metric}")
    return [name for name in names if name in result.audited] or names


def _figures(table: pl.DataFrame, column: str) -> dict[tuple[str, str], Figures]:
    rows = table.select("system", "metric", column, "low", "high").iter_rows()
    return {(system, metric): (value, low, high) for system, metric, value, low, high in rows}


def _changes(old: Result, new: Result, pairs: Mapping[str, str] | None) -> dict[tuple[str, str], Figures]:
    """Paired changes; and, where the users are the same, plain ones for metrics with no paired test."""
    changes = paired(old, new, pairs)
    plain: dict[tuple[str, str], Figures] = {}
    if changes.users == old.manifest["users"] == new.manifest["users"]:
        partners = changes.changes.select("system", "old_system").unique()
        before = old.metrics.select("metric", old_system="system", old="value")
        both = new.metrics.join(partners, on="system").join(before, on=["old_system", "metric"])
        plain = _figures(both.with_columns(pl.col("value") - pl.col("old"), low=None, high=None), "value")
    return plain | _figures(changes.changes, "difference")


def _gate(
    system: str, rule: Threshold, words: str, figures: Figures, lowest: float | None, highest: float | None
) -> Gate:
    value, low, high = figures
    judged = (low if lowest is not None else high) if rule.interval else value
    words += ", over its whole interval" * rule.interval
    if judged is None:
        return Gate(system, rule.metric, words, False, *figures, detail="there is no figure to judge")
    passed = (lowest is None or judged >= lowest) and (highest is None or judged <= highest)
    return Gate(system, rule.metric, words, passed, *figures)
