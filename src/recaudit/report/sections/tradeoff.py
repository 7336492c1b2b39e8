"""Accuracy against exposure, for all systems."""

from collections.abc import Iterator, Sequence

from recaudit.metrics import describe
from recaudit.numerals import DECIMAL, counted
from recaudit.report import columns, doubts, phrases
from recaudit.report.audit import Audit, Kind
from recaudit.report.blocks import Block, Chart, Finding, Section, Table, Text
from recaudit.report.charts import BLUE, GREEN, PLUM, RUST, SOFT
from recaudit.report.formats import format_of, pair
from recaudit.report.scatter import Axis, Point, Trace, scatter
from recaudit.report.selection import by_interest, rivals, subjects, unbeaten
from recaudit.report.text import line, listed, quoted, sentence

KINDS: dict[Kind, tuple[str, str]] = {
    "llm": ("LLM", RUST),
    "baseline": ("Baseline", BLUE),
    "imported": ("Imported lists", PLUM),
    "reranked": ("Re-ranked", GREEN),
    "control": ("Control", SOFT),
}
_KEY = "tradeoff"
_HEADLINE = ("ndcg", "hit_rate", "gini", "coverage", "mean_popularity", "long_tail_share", "list_length")
_MOST_POINTS = 600
_SHORTER = 0.9


def findings(audit: Audit) -> Iterator[Finding]:
    own, others = subjects(audit), rivals(audit)
    if others:
        yield _duel(audit, (own[0], others[0]), (_leader(audit, own), _leader(audit, others)))
    elif len(own) == 1:
        yield _alone(audit, own[0])
    # Prompt variants are compared factor by factor, which is the stronger test.
    if len(own) < 2 or (others and audit.factors and audit.factors.effects.height):
        return
    if len(own) == 2:
        yield _duel(audit, (own[0], own[1]), (quoted(own[0]), quoted(own[1])))
    else:
        yield from _among(audit, own, f"the {len(own)} {_noun(audit, own[0]) if others else 'system'}s")


def _noun(audit: Audit, name: str) -> str:
    return {"llm": "LLM system", "baseline": "baseline"}.get(audit.kinds[name], "imported system")


def _leader(audit: Audit, names: Sequence[str]) -> str:
    return f"the {'top ' * (len(names) > 1)}{_noun(audit, names[0])} {quoted(names[0])}"


def _duel(audit: Audit, names: tuple[str, str], called: tuple[str, str]) -> Finding:
    contrast = audit.contrast(*names)
    tested = phrases.tested(contrast)
    if not tested:
        return Finding(_KEY, f"There is too little to test {' against '.join(called)}")
    found = phrases.compared(_KEY, *called, contrast)
    if not found:
        text = f"No detectable difference in {' or '.join(tested)} between {' and '.join(called)}"
        figures = [phrases.figures(contrast[metric]) for metric in ("ndcg", "coverage") if metric in contrast]
        return Finding(_KEY, text, "; ".join(figures))
    return found.noting(_lengths(audit, names))


def _lengths(audit: Audit, names: tuple[str, str]) -> str | None:
    """Short lists lower accuracy and coverage by themselves, which a reader has to know."""
    first, second = (audit.values("list_length").get(name, 0) for name in names)
    uneven = min(first, second) < _SHORTER * max(first, second)
    return f"lists of {first:.1f} items against {second:.1f}" if uneven else None


def _alone(audit: Audit, name: str) -> Finding:
    parts = [
        f"{phrases.name_of(metric)} {format_of(describe(metric))(audit.estimates[name, metric]['value'])}"
        for metric in ("ndcg", "gini", "coverage")
        if (name, metric) in audit.estimates
    ]
    return Finding(_KEY, f"{quoted(name)} has no baseline to be compared with", "; ".join(parts))


def _among(audit: Audit, own: Sequence[str], among: str) -> Iterator[Finding]:
    pairs = audit.evaluation.comparisons.drop_nulls("p_adjusted")
    pairs = pairs.filter(pairs["system"].is_in(own) & pairs["other"].is_in(own))
    if pairs.is_empty():
        yield Finding(_KEY, f"There is too little to test {among} against each other")
    same = []
    for aspect, metrics in phrases.ASPECTS.items():
        tested = pairs.filter(pairs["metric"].is_in(metrics))
        differing = set(tested.filter("significant")["metric"])
        if metric := next((name for name in metrics if name in differing), None):
            yield _ranking(audit, own, aspect, metric, among)
        elif tested.height:
            same.append(aspect)
    if same:
        yield Finding(_KEY, f"No detectable difference in {' or '.join(same)} among {among}")


def _ranking(audit: Audit, own: Sequence[str], aspect: str, metric: str, among: str) -> Finding:
    """Who leads on a metric in which some pair differs, and whether that lead is clear."""
    values, sign = audit.values(metric), 1 if describe(metric).better == "higher" else -1
    ranked = sorted((name for name in own if name in values), key=lambda name: -sign * values[name])
    best, worst = ranked[0], ranked[-1]
    behind = set(audit.against(best).filter("significant", metric=metric)["system"])
    high, low = pair(describe(metric), values[best], values[worst])
    figures = f"{phrases.name_of(metric)} {high} against {low} for the last, {quoted(worst)}"
    if level := [quoted(name) for name in ranked[1:] if name not in behind]:
        text = f"{sentence(among)} differ in {aspect}: {quoted(best)} scored best"
        text += f", though not detectably ahead of {listed(level, 3)}"
    else:
        merit = "was the most accurate" if aspect == "accuracy" else "spread exposure the most evenly"
        merit = "showed the most of the catalogue" if metric == "coverage" else merit
        text = f"Of {among}, {quoted(best)} {merit}"
    return Finding(_KEY, text, figures).noting(_lengths(audit, (best, worst)))


def point(audit: Audit, name: str, series: int, metric: str = "gini", *, ringed: bool = False) -> Point:
    """A system by its NDCG and `metric`."""
    ndcg, other = audit.estimates[name, "ndcg"], audit.estimates[name, metric]
    measures = [
        f"{label} {DECIMAL.with_interval(row['value'], row['low'], row['high'])}"
        for label, row in (("NDCG", ndcg), (describe(metric).label, other))
    ]
    return Point(
        other["value"],
        ndcg["value"],
        series,
        tip=f"{line(name, 100)}: {', '.join(measures)}",
        label=name,
        ringed=ringed,
        x_span=(other["low"], other["high"]),
        y_span=(ndcg["low"], ndcg["high"]),
    )


def axes(
    title: str, points: Sequence[Point], more: Sequence[tuple[float, float]] = (), *, gini: bool
) -> tuple[Axis, Axis]:
    """Room for the points with their intervals, and for `more` places."""
    xs = [x for p in points for x in (p.x, *p.x_span) if x is not None and (x < 1 or x == p.x or not gini)]
    ys = [y for p in points for y in (p.y, *p.y_span) if y is not None]
    return (
        Axis.over(title, [*xs, *(x for x, _ in more)], falling=True, gini=gini),
        Axis.over("NDCG (more accurate upwards)", [*ys, *(y for _, y in more)]),
    )


def headline_table(audit: Audit) -> Table:
    metrics = audit.evaluation.metrics
    names = columns.defined(metrics, _HEADLINE)
    wide = columns.widened(metrics, ["system"], names, "value")
    if "ndcg" in names:
        wide = wide.sort("ndcg", descending=True, nulls_last=True, maintain_order=True)
    return Table(
        "overview",
        "The main metrics, by NDCG",
        wide,
        [columns.SYSTEM, *(columns.metric_column(wide, name) for name in names)],
        "Under each value is its 95% interval. Click a heading to sort." + doubts.remark(audit, audit.kinds),
    )


def section(audit: Audit) -> Section:
    reading = Text(
        "Accuracy is whether the lists hold what users chose in the held-out data: NDCG is 1 for ideal "
        "lists. Exposure is how the places in the lists are shared out: the Gini is 0 if every item is shown "
        "equally often, and near 1 if a few items get them all."
    )
    return Section(_KEY, "Accuracy and exposure", [reading, *_chart(audit), headline_table(audit)])


def _chart(audit: Audit) -> Iterator[Block]:
    placed, front = set(audit.evaluation.frontier["system"]), unbeaten(audit)
    names = [name for name in by_interest(audit) if name in placed][:_MOST_POINTS]
    if not names:
        return
    kinds = [kind for kind in KINDS if kind in {audit.kinds[name] for name in names}]
    points = [
        point(audit, name, kinds.index(audit.kinds[name]), ringed=name in front and len(names) > 1)
        for name in names
    ]
    edge = Trace(sorted((p.x, p.y) for p in points if p.ringed))
    absent = len(audit.kinds) - len(names)
    yield Chart(
        "accuracy-exposure",
        "Accuracy against exposure",
        "Up and to the right is better for users and for items alike. No other system beats a ringed one on "
        "both, as measured."
        + f" Not drawn, for want of lists or of room: {counted(absent, 'system')}." * (absent > 0)
        + doubts.remark(audit, names),
        scatter(
            points,
            [KINDS[kind] for kind in kinds],
            *axes("Gini of exposure (more even to the right)", points, gini=True),
            [edge],
        ),
    )
