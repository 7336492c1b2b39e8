"""What to change, and what it costs."""

from collections.abc import Iterator

import polars as pl

from recaudit.metrics import describe
from recaudit.metrics.calibration import MISCALIBRATION
from recaudit.numerals import PERCENT
from recaudit.report import aims, columns, doubts, phrases
from recaudit.report.aims import MET, MISSED, UNDECIDED, Option
from recaudit.report.audit import Audit, Remedy
from recaudit.report.blocks import Block, Chart, Finding, Section, Table, Text
from recaudit.report.charts import PALETTE
from recaudit.report.formats import pair
from recaudit.report.scatter import Trace, scatter
from recaudit.report.sections.scores import MARKS
from recaudit.report.sections.tradeoff import axes, point
from recaudit.report.selection import subjects, unbeaten
from recaudit.report.text import listed, quoted

_KEY = "remedies"
_MOST_CHARTS = 4
_MOST_CURVE_POINTS = 100


def findings(audit: Audit) -> Iterator[Finding]:
    tried = aims.remedied(audit)
    # Accuracy that is in doubt would win every choice, so it is only weighed where there is no other.
    suspects = doubts.suspects(audit)
    if all(one.system in suspects for one in tried):
        suspects = set()
    tried = [one for one in tried if one.system not in suspects]
    # Calibration lowers something else than exposure, so each has its own advice.
    calibrated = [one for one in tried if one.remedy.metric in MISCALIBRATION.values()]
    evened = [one for one in tried if one.remedy.metric not in MISCALIBRATION.values()]
    if capped := [one for one in evened if one.remedy.max_gini is not None]:
        plain = [one for one in aims.as_they_are(audit, capped[0].remedy) if one.system not in suspects]
        evened = plain + capped
    if evened:
        yield from _advice(audit, evened, f"For the aim ({aims.in_words(evened[0].remedy)}),")
    if calibrated:
        remedy = calibrated[0].remedy
        yield from _advice(
            audit, calibrated, f"To lower {phrases.name_of(remedy.metric)} ({aims.in_words(remedy)}),"
        )


def _advice(audit: Audit, options: list[Option], opening: str) -> Iterator[Finding]:
    """The option of most merit, which is advised only if it is shown to meet the aim."""
    ranked = sorted((one for one in options if one.helps and one.status != MISSED), key=_merit, reverse=True)
    met = [one for one in ranked if one.status == MET]
    if not ranked:
        first = next(one for one in options if one.contrast)
        verdict = {MET: "meets it", UNDECIDED: "is undecided", MISSED: "misses it"}[first.status]
        verdict += "" if first.helps else ", with no detectable improvement"
        yield _finding(f"{opening} no re-ranker can be advised. {_called(first)} {verdict}", first)
        return
    if ranked[0].status == MET:
        yield _finding(f"{opening} the best choice is {_called(met[0])}", met[0]).noting(_level(audit, met))
    else:
        yield _finding(f"{opening} it is undecided whether {_called(ranked[0])} meets it", ranked[0])
        if met:
            yield _finding(f"Of the choices shown to meet that aim, the best is {_called(met[0])}", met[0])
    own = subjects(audit)
    kept = next((one for one in met if one.base in own), None)
    if kept and kept is not met[0] and audit.kinds[own[0]] == "llm":
        yield _finding(f"To keep an LLM, use {_called(kept)}", kept)


def _merit(option: Option) -> tuple[float, bool, bool, float]:
    """Under a cap, accuracy. Otherwise the base's accuracy, then the surest, then the greatest gain."""
    if option.remedy.max_gini is not None:
        return option.ndcg, option.status == MET, not option.contrast, 0
    within = option.loss is None or option.loss.value <= (option.remedy.max_ndcg_loss or 0)
    target = option.contrast[option.remedy.metric]
    gain = abs(target["difference"]) / (target["reference_value"] or 1)
    return option.contrast["ndcg"]["reference_value"], option.status == MET, within, gain


def _level(audit: Audit, met: list[Option]) -> str | None:
    """Under a cap the choice rests on accuracy, and the lead over another system may be chance."""
    best = met[0]
    other = next((one.system for one in met if one.base != best.base), None)
    if best.remedy.max_gini is None or other is None:
        return None
    clear = phrases.detected(audit.contrast(best.system, other), ["ndcg"])
    return None if clear else f"not detectably more accurate than {quoted(other)}"


def _called(option: Option) -> str:
    return quoted(option.system) + ("" if option.contrast else " as it is")


def _finding(verdict: str, option: Option) -> Finding:
    """The `verdict`, with what the option gains and costs, and what the evidence does show."""
    remedy, loss, clauses, figures = option.remedy, option.loss, [], []
    if target := option.contrast.get(remedy.metric):
        before, after = pair(describe(remedy.metric), target["reference_value"], target["value"])
        clauses.append(f"it takes {phrases.name_of(remedy.metric)} from {before} to {after}")
    if ndcg := option.contrast.get("ndcg"):
        figures.append(
            "NDCG from {} to {}".format(*pair(describe("ndcg"), ndcg["reference_value"], ndcg["value"]))
        )
    if loss:
        # A cost is given even where the test can't confirm it: leaving it out would flatter the remedy.
        cost = (
            f"a measured cost of {PERCENT(loss.value)} of NDCG"
            if loss.value > 0
            else "no measured cost in NDCG"
        )
        clauses.append(f"at {cost}")
        figures.append(f"95% interval {aims.span(loss)}")
    if bound := option.ruled_out:
        clauses.append(
            f"and the evidence rules out {bound}" if clauses else f"the evidence rules out {bound}"
        )
    if option.users_needed:
        figures.append(f"about {option.users_needed:,} users would decide, if the measured cost holds")
    return Finding(_KEY, ": ".join(filter(None, [verdict, ", ".join(clauses)])), "; ".join(figures))


def section(audit: Audit) -> Section:
    outcomes = aims.remedied(audit)
    blocks: list[Block] = []
    front = [name for name in unbeaten(audit) if audit.kinds[name] != "control"]
    if front and len(audit.kinds) > 1:
        names = listed([quoted(name) for name in front], 8)
        praise = f"As measured, nothing beats {names} on both accuracy and evenness of exposure."
        blocks.append(Text(praise + doubts.remark(audit, front)))
    if not outcomes:
        blocks.append(
            Text(
                "No remedy was tried. A study with a [rerank] section evens out any system's exposure, and "
                "measures here what that costs in accuracy."
            )
        )
        return Section(_KEY, "What to change", blocks)
    metrics = list(dict.fromkeys(outcome.remedy.metric for outcome in outcomes))[:_MOST_CHARTS]
    for metric in metrics:
        blocks += _chart(audit, metric, [one.remedy for one in outcomes if one.remedy.metric == metric])
    curves = [
        r.curve.with_columns(system=pl.lit(r.system), measured_on=pl.lit(r.curve_on))
        for r in audit.remedies
        if r.curve is not None
    ]
    blocks.append(_table(outcomes))
    if curves:
        blocks.append(Table("remedy-curves", "The curves' points", pl.concat(curves, how="diagonal_relaxed")))
    return Section(_KEY, "What to change", blocks)


def _chart(audit: Audit, metric: str, remedies: list[Remedy]) -> Iterator[Chart]:
    measured, front = audit.values(metric), unbeaten(audit)
    remedies = [remedy for remedy in remedies if {remedy.system, remedy.base} <= set(measured)]
    own = [remedy for remedy in remedies if remedy.base in subjects(audit)]
    # One subject is always drawn, however many baselines are more accurate.
    drawn = list({r.system: r for r in [*remedies[:1], *own[:1], *remedies]}.values())[: len(PALETTE)]
    if not drawn:
        return
    points, traces = [], []
    for series, remedy in enumerate(drawn):
        ends = [
            point(audit, name, series, metric, ringed=name in front) for name in (remedy.system, remedy.base)
        ]
        named = remedy.base in {other.base for other in drawn[:series]}
        points += ends[:1] if named else ends
        if remedy.curve is not None and metric in remedy.curve.columns:
            curve = remedy.curve.sort("strength").select(metric, "ndcg").fill_nan(None).drop_nulls()
            traces.append(Trace(curve.gather_every(curve.height // _MOST_CURVE_POINTS + 1).rows(), series))
        else:
            traces.append(Trace([(end.x, end.y) for end in ends]))
    on_curves = [place for trace in traces for place in trace.points]
    label, is_gini = describe(metric).label, metric.endswith("gini")
    cap = drawn[0].max_gini if is_gini else None
    on_curves += [] if cap is None else [(cap, points[0].y)]
    x, y = axes(f"{label} (better to the right)", points, on_curves, gini=is_gini)
    caption = (
        "Each line follows a re-ranker as its strength grows. Its two points are the system as it is, and "
        "the strength chosen for the aim. A ring marks a system that nothing beats on both NDCG and Gini."
    )
    if any(audit.kinds[remedy.base] == "llm" for remedy in drawn):
        caption += " An LLM is asked for a longer list to re-rank, so its line may start elsewhere."
    if cap is not None:
        traces.append(Trace([(cap, y.low), (cap, y.high)]))
        caption += " The upright dashed line is the aim."
    if any(remedy.curve_on == "validation" for remedy in drawn):
        caption += " Lines are measured on validation and points on test, so they need not meet."
    if len(drawn) < len(remedies):
        caption += f" {len(drawn)} of {len(remedies)} remedies are drawn; the table has all."
    legend = [(remedy.system, colour) for remedy, colour in zip(drawn, PALETTE, strict=False)]
    name = "remedies-" + "".join(c if c.isascii() and c.isalnum() else "-" for c in metric.lower())
    yield Chart(
        name, f"Accuracy against {phrases.name_of(metric)}", caption, scatter(points, legend, x, y, traces)
    )


def _table(outcomes: list[Option]) -> Table:
    rows = []
    for outcome in outcomes:
        remedy, ndcg, loss = outcome.remedy, outcome.contrast["ndcg"], outcome.loss
        target = outcome.contrast.get(remedy.metric, {})
        rows.append(
            {"system": remedy.system, "base": remedy.base, "strength": remedy.strength}
            | {"aim": aims.in_words(remedy), "outcome": outcome.status, "metric": remedy.metric}
            | {
                "before": target.get("reference_value"),
                "after": target.get("value"),
                "improved": outcome.helps,
            }
            | {"ndcg_before": ndcg["reference_value"], "ndcg_after": ndcg["value"]}
            | {f"ndcg_{key}": ndcg[key] for key in ("difference", "low", "high", "significant")}
            | {f"loss_{key}": getattr(loss, key, None) for key in ("value", "low", "high")}
            | {"users_needed": outcome.users_needed}
        )
    frame = pl.DataFrame(rows, infer_schema_length=None)
    shown = [
        columns.SYSTEM,
        columns.words("aim", "Aim"),
        columns.words("outcome", "On test"),
        columns.words("metric", "Improves", lambda row: describe(row["metric"]).label),
        columns.number("before", "Before"),
        columns.estimate("after", "After", tone=columns.marked("improved", "good")),
        columns.number("ndcg_after", "NDCG"),
        columns.estimate(
            "loss_value",
            "NDCG lost",
            PERCENT,
            prefix="loss_",
            tone=lambda row: columns.judged(row["ndcg_difference"], row["ndcg_significant"], "higher"),
        ),
    ]
    caption = (
        "An aim is met or missed only where the whole interval says so. The strength for an aim on accuracy "
        f"was chosen on validation. All figures are from test. {MARKS}"
    )
    return Table("remedies", "Every remedy and its cost", frame, shown, caption)
