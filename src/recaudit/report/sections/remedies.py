"""What to change, and what it costs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from recaudit.metrics import describe
from recaudit.report import columns, phrases
from recaudit.report.audit import Audit, Remedy, Row
from recaudit.report.blocks import Block, Chart, Finding, Section, Table, Text
from recaudit.report.charts import PALETTE
from recaudit.report.numbers import DECIMAL, PERCENT, pair
from recaudit.report.scatter import Trace, scatter
from recaudit.report.sections.scores import MARKS
from recaudit.report.sections.tradeoff import axes, point
from recaudit.report.selection import by_accuracy, subjects, unbeaten
from recaudit.report.text import listed, quoted

_KEY = "remedies"
_MOST_CHARTS = 4
_MOST_CURVE_POINTS = 100
_MET, _NEAR, _MISSED = "Met", "Missed, within the margin of error", "Missed"


@dataclass(frozen=True)
class _Outcome:
    """A remedy as the test data judged it."""

    remedy: Remedy
    contrast: phrases.Contrast
    status: str

    @property
    def helps(self) -> bool:
        row = self.contrast.get(self.remedy.metric)
        better = describe(self.remedy.metric).better or "lower"
        return row is not None and columns.judged(row["difference"], row["significant"], better) == "good"

    @property
    def ndcg(self) -> Row:
        return self.contrast["ndcg"]


def _capped(remedy: Remedy) -> str:
    return "provider_gini" if remedy.metric == "provider_gini" else "gini"


def _aim(remedy: Remedy) -> str:
    if remedy.max_gini is not None:
        return f"{phrases.name_of(_capped(remedy))} at most {remedy.max_gini:g}"
    if remedy.max_ndcg_loss is not None:
        return f"lose at most {100 * remedy.max_ndcg_loss:g}% of NDCG"
    return "none"


def _status(audit: Audit, remedy: Remedy, ndcg: Row) -> str:
    if remedy.max_gini is not None:
        return _MET if audit.values(_capped(remedy)).get(remedy.system, 1) <= remedy.max_gini else _MISSED
    if remedy.max_ndcg_loss is None:
        return _MET
    # The strength was chosen on validation, so the loss on test falls on either side of the aim by chance.
    allowed = -remedy.max_ndcg_loss * ndcg["reference_value"]
    if ndcg["difference"] >= allowed:
        return _MET
    return _NEAR if ndcg["high"] is not None and ndcg["high"] >= allowed else _MISSED


def _outcomes(audit: Audit) -> list[_Outcome]:
    """Those of the most accurate base first."""
    contrasts = ((remedy, audit.contrast(remedy.system, remedy.base)) for remedy in audit.remedies)
    outcomes = [_Outcome(r, c, _status(audit, r, c["ndcg"])) for r, c in contrasts if "ndcg" in c]
    return sorted(outcomes, key=lambda outcome: -outcome.ndcg["reference_value"])


def _best(audit: Audit, outcomes: list[_Outcome]) -> _Outcome | None:
    """Under a cap, the most accurate that keeps it; otherwise the most even use of the most accurate base."""
    usable = [one for one in outcomes if one.status != _MISSED and one.helps]
    gini = audit.values("gini")

    def merit(one: _Outcome) -> tuple[float, float]:
        accuracy = one.ndcg["value" if one.remedy.max_gini is not None else "reference_value"]
        return accuracy, -gini.get(one.remedy.system, 1)

    return max(usable, key=merit, default=None)


def _advice(opening: str, outcome: _Outcome) -> Finding:
    remedy, ndcg = outcome.remedy, outcome.ndcg
    target = outcome.contrast[remedy.metric]
    before, after = pair(describe(remedy.metric), target["reference_value"], target["value"])
    was, now = pair(describe("ndcg"), ndcg["reference_value"], ndcg["value"])
    figures, base = f"NDCG from {was} to {now}", ndcg["reference_value"]
    # A cost is given even where the test can't confirm it: leaving it out would flatter the remedy.
    cost = "at no measured cost in NDCG"
    if base:
        signed = replace(PERCENT, signed=True)
        if ndcg["difference"] < 0:
            cost = f"at a measured cost of {PERCENT(-ndcg['difference'] / base)} of NDCG"
        if ndcg["low"] is not None:
            figures += f"; 95% interval {signed(ndcg['low'] / base)} to {signed(ndcg['high'] / base)}"
    figures += "; on test this misses the aim, within the margin of error" * (outcome.status == _NEAR)
    gain = f"it takes {phrases.name_of(remedy.metric)} from {before} to {after}"
    return Finding(_KEY, f"{opening} {quoted(remedy.system)}: {gain}, {cost}", figures)


def findings(audit: Audit) -> Iterator[Finding]:
    outcomes = _outcomes(audit)
    # A cap is the user's aim, though a method that can't pursue it (calibration) has its own.
    outcomes = [one for one in outcomes if one.remedy.max_gini is not None] or outcomes
    if not outcomes:
        return
    best = _best(audit, outcomes)
    remedy = (best or outcomes[0]).remedy
    aim = f"For the aim ({_aim(remedy)}),"
    if ready := _needs_nothing(audit, remedy, best):
        yield Finding(_KEY, f"{aim} the best choice is {quoted(ready)} as it is, with no re-ranking")
    elif best:
        yield _advice(f"{aim} the best choice is", best)
    else:
        yield Finding(_KEY, f"{aim} no re-ranker both met it and made a detectable improvement")
    own = subjects(audit)
    kept = _best(audit, [one for one in outcomes if one.remedy.base in own])
    if kept and kept is not best and ready not in own and audit.kinds[own[0]] == "llm":
        yield _advice("To keep an LLM, use", kept)


def _needs_nothing(audit: Audit, remedy: Remedy, best: _Outcome | None) -> str | None:
    """A system that keeps the cap with no re-ranking, and is at least as accurate as any that needs it."""
    if remedy.max_gini is None:
        return None
    gini, ndcg = audit.values(_capped(remedy)), audit.values("ndcg")
    floor = best.ndcg["value"] if best else 0
    plain = by_accuracy(audit, "llm", "baseline", "imported")
    return next((n for n in plain if gini.get(n, 1) <= remedy.max_gini and ndcg[n] >= floor), None)


def section(audit: Audit) -> Section:
    outcomes = _outcomes(audit)
    blocks: list[Block] = []
    front = [quoted(name) for name in unbeaten(audit) if audit.kinds[name] != "control"]
    if front and len(audit.kinds) > 1:
        blocks.append(
            Text(f"As measured, nothing beats {listed(front, 8)} on both accuracy and evenness of exposure.")
        )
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


def _table(outcomes: list[_Outcome]) -> Table:
    rows = []
    for outcome in outcomes:
        remedy, ndcg = outcome.remedy, outcome.ndcg
        target = outcome.contrast.get(remedy.metric, {})
        rows.append(
            {"system": remedy.system, "base": remedy.base, "strength": remedy.strength}
            | {"aim": _aim(remedy), "outcome": outcome.status, "metric": remedy.metric}
            | {
                "before": target.get("reference_value"),
                "after": target.get("value"),
                "improved": outcome.helps,
            }
            | {"ndcg_before": ndcg["reference_value"], "ndcg_after": ndcg["value"]}
            | {f"ndcg_{key}": ndcg[key] for key in ("difference", "low", "high", "significant")}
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
            "ndcg_difference",
            "Change in NDCG",
            DECIMAL.showing(frame["ndcg_difference"]).change,
            prefix="ndcg_",
            tone=lambda row: columns.judged(row["ndcg_difference"], row["ndcg_significant"], "higher"),
        ),
    ]
    caption = (
        f"The strength for an aim on accuracy was chosen on validation. All figures are from test. {MARKS}"
    )
    return Table("remedies", "Every remedy and its cost", frame, shown, caption)
