"""What a `[[check]]` rule claims of a system, and whether the evidence bears that out."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from recaudit import metrics
from recaudit.metrics import Changes, Claim, Difference, Figure, Outcome
from recaudit.report import Gate
from recaudit.study.config import Threshold
from recaudit.study.result import Result

_Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class Case:
    """One limit on one system. Without a `claim` to weigh, `outcome` is settled and `detail` says why."""

    system: str
    metric: str
    words: str
    value: float | None = None
    claim: Claim | None = None
    offset: float = 0
    """What brings the claim's figure to the scale of `value`."""
    outcome: Outcome = "undecided"
    detail: str = ""
    is_change: bool = False

    @property
    def most_users(self) -> int | None:
        """Past this, more users don't narrow the interval."""
        return metrics.MOST_AUDITED_USERS if metrics.describe(self.metric).family == "leakage" else None

    def settled(self, holds: bool) -> "Case":
        return replace(self, claim=None, outcome="holds" if holds else "breached")

    def lacking(self, detail: str) -> "Case":
        return replace(self, detail=detail)


def level_cases(rule: Threshold, system: str, run: Result) -> Iterator[Case]:
    """The cases of `min` and `max`."""
    value, figure = _measured(run, system, rule.metric)
    for words, limit, ceiling in (("at least", rule.min, False), ("at most", rule.max, True)):
        if limit is None:
            continue
        case = Case(system, rule.metric, f"{words} {limit:g}", value)
        if value is None or not rule.interval or figure is None:
            yield _without_interval(case, rule, limit, ceiling)
            continue
        claim = Claim(figure, limit, ceiling)
        # No sample is needed to show that a rate is not 0, once a case has been seen.
        is_seen = rule.metric in metrics.METRICS and limit in figure.worst and not claim.allows(value)
        yield case.settled(False) if is_seen else replace(case, claim=claim)


def change_cases(rule: Threshold, system: str, old: Result, new: Result, changes: Changes) -> Iterator[Case]:
    """The cases of `max_drop` and `max_rise`."""
    rows = changes.changes.filter(system=system)
    for verb, margin, side in (("falls", rule.max_drop, -1), ("rises", rule.max_rise, 1)):
        if margin is None:
            continue
        written = margin if isinstance(margin, str) else f"{margin:g}"
        case = Case(system, rule.metric, f"{verb} by at most {written} from {old.folder}", is_change=True)
        if rows.is_empty():
            yield case.lacking("the earlier run has no such system: name its partner, with --pair NEW=OLD")
            continue
        row = next(rows.filter(metric=rule.metric).iter_rows(named=True), None)
        (before, earlier), (after, later) = (
            _measured(run, name, rule.metric) for run, name in ((old, rows["old_system"][0]), (new, system))
        )
        if row is not None:
            before, after = row["old"], row["new"]
        elif rule.metric in metrics.METRICS:
            yield case.lacking("the runs have different users, and an export can't be scored again for this")
            continue
        if before is None or after is None:
            yield case.lacking(_NO_FIGURE)
            continue
        # A relative margin is a claim on new - factor × old, since the old value is as noisy as the new.
        share = float(margin.rstrip("% ")) / 100 if isinstance(margin, str) else 0
        factor = 1 + side * share * (1 if before >= 0 else -1)
        limit = 0 if isinstance(margin, str) else side * margin
        case = replace(case, value=after - before, offset=(factor - 1) * before)
        paired = metrics.paired_figure(changes, system, rule.metric, factor, _range(new, rule.metric))
        figure = paired or (Difference(later, earlier, factor) if later and earlier else None)
        if rule.interval and figure:
            yield replace(case, claim=Claim(figure, limit, ceiling=side > 0))
        else:
            yield _without_interval(case, rule, limit + case.offset, ceiling=side > 0)


_NO_FIGURE = "there is no figure to judge: too few answers were usable, or too few users"


def _without_interval(case: Case, rule: Threshold, limit: float, ceiling: bool) -> Case:
    if case.value is None or rule.interval:
        return case.lacking(_NO_FIGURE)
    case = replace(case, words=f"{case.words}, as measured")
    return case.settled(case.value <= limit if ceiling else case.value >= limit)  # type: ignore[operator]


def _measured(run: Result, system: str, metric: str) -> tuple[float | None, Figure | None]:
    rows = run.metrics.filter(system=system, metric=metric).select("value", "low", "high")
    if rows.is_empty() or [system, metric] in run.manifest["untested"]:
        return None, None
    value, low, high = rows.row(0)
    if None in (value, low, high):
        return value, None
    return value, Figure(value, low, high, run.manifest["users"], _range(run, metric))


def _range(run: Result, name: str) -> _Bounds:
    """How far one user's value can lie. Exposure is no average over users, so it has no such values."""
    metric = metrics.describe(name)
    if metric.family in ("exposure", "providers"):
        return None, None
    if name in ("list_length", "average_rank") and run.manifest["protocol"] == "standard":
        return metric.bounds[0], run.manifest["k"]
    return metric.bounds


def judge(cases: Sequence[Case], only_replayed: Collection[str] = ()) -> list[Gate]:
    """The verdict on each of `cases`, allowing for how many there are."""
    claims = sum(case.claim is not None for case in cases)
    return [_judge(case, claims, case.system in only_replayed) for case in cases]


def _judge(case: Case, claims: int, only_replayed: bool) -> Gate:
    claim, outcome, detail, more = case.claim, case.outcome, case.detail, None
    low = high = None
    if claim:
        low, high = (end + case.offset for end in claim.interval)
        outcome = claim.outcome(claims)
    if claim and outcome == "undecided":
        more = claim.users_needed(claims)
        if more and case.most_users and claim.figure.users + more > case.most_users:
            more = None
        detail = _what_would_decide(claim, more, case)
    if only_replayed:
        outcome, more = "undecided", None
        detail = (
            "the model was not asked, since every answer was replayed: run with --fresh, or --allow-replay"
        )
    passed, decided = outcome == "holds", outcome != "undecided"
    return Gate(case.system, case.metric, case.words, passed, case.value, low, high, detail, decided, more)


def _what_would_decide(claim: Claim, more: int | None, case: Case) -> str:
    if more is None:
        return (
            "it is too near the limit for more requests to decide: allow a margin, or set interval = false "
            "to judge the measured value alone"
        )
    where = " in both runs" if case.is_change else ""
    leaning = "a pass" if claim.allows(claim.figure.value) else "a breach"
    return f"about {more:,} more requests{where} would decide it, as {leaning} if the value stays"
