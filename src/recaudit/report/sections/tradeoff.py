"""Accuracy against exposure, for all systems."""

from collections.abc import Iterator, Sequence

from recaudit.metrics import describe
from recaudit.report import columns, phrases
from recaudit.report.audit import Audit, Kind
from recaudit.report.blocks import Block, Chart, Finding, Section, Table
from recaudit.report.charts import BLUE, GREEN, PLUM, RUST, SOFT
from recaudit.report.numbers import DECIMAL, counted, format_of, pair
from recaudit.report.scatter import Axis, Path, Point, scatter
from recaudit.report.selection import by_interest, rivals, subjects, unbeaten
from recaudit.report.text import line, listed, quoted, sentence

KINDS: dict[Kind, tuple[str, str]] = {
    "llm": ("LLM", RUST),
    "baseline": ("Baseline", BLUE),
    "imported": ("Imported lists", PLUM),
    "reranked": ("Re-ranked", GREEN),
    "control": ("Control", SOFT),
}
GINI_AXIS = "Gini of exposure (more even to the right)"
NDCG_AXIS = "NDCG (more accurate upwards)"
_KEY = "tradeoff"
_HEADLINE = ("ndcg", "hit_rate", "gini", "coverage", "mean_popularity", "long_tail_share", "list_length")
_MOST_POINTS = 600


def findings(audit: Audit) -> Iterator[Finding]:
    own, others = subjects(audit), rivals(audit)
    if others:
        yield Finding(_KEY, _against_rival(audit, own, others))
    elif len(own) == 1:
        yield Finding(_KEY, _alone(audit, own[0]))
    # Prompt variants are compared factor by factor, which is the stronger test.
    if len(own) > 1 and not (others and audit.factors):
        yield from (Finding(_KEY, text) for text in _among(audit, own, scope=bool(others)))


def _noun(audit: Audit, name: str) -> str:
    return {"llm": "LLM system", "baseline": "baseline"}.get(audit.kinds[name], "imported system")


def _leader(audit: Audit, names: Sequence[str]) -> str:
    noun = _noun(audit, names[0])
    return f"the {'top-scoring ' * (len(names) > 1)}{noun}, {quoted(names[0])},"


def _against_rival(audit: Audit, own: Sequence[str], others: Sequence[str]) -> str:
    contrast = audit.contrast(own[0], others[0])
    subject, rival = _leader(audit, own), _leader(audit, others)
    if not contrast:
        return f"There is too little to test {subject} against {rival[:-1]}."
    if found := phrases.differences(contrast):
        lengths = audit.values("list_length")
        caveat = phrases.length_caveat(lengths.get(own[0]), lengths.get(others[0]))
        return f"Against {rival} {subject} {found}.{caveat}"
    return f"No detectable difference in accuracy or exposure between {subject} and {rival[:-1]}."


def _alone(audit: Audit, name: str) -> str:
    parts = [
        f"{phrases.name_of(metric)} {format_of(describe(metric))(audit.estimates[name, metric]['value'])}"
        for metric in ("ndcg", "gini", "coverage")
        if (name, metric) in audit.estimates
    ]
    return f"{quoted(name)} scored {listed(parts) or 'nothing'}. Add a baseline to see whether that is good."


def _among(audit: Audit, own: Sequence[str], *, scope: bool) -> Iterator[str]:
    among = f"the {len(own)} {_noun(audit, own[0]) if scope else 'system'}s"
    if len(own) == 2:
        contrast = audit.contrast(own[0], own[1])
        if found := phrases.differences(contrast, taste=True):
            lengths = audit.values("list_length")
            caveat = phrases.length_caveat(lengths.get(own[0]), lengths.get(own[1]))
            yield f"Against {quoted(own[1])}, {quoted(own[0])} {found}.{caveat}"
            return
    pairs = audit.evaluation.comparisons.drop_nulls("p_adjusted")
    pairs = pairs.filter(pairs["system"].is_in(own) & pairs["other"].is_in(own))
    if pairs.is_empty():
        yield f"There is too little to test {among} against each other."
        return
    same = []
    for aspect, metrics in (("accuracy", phrases.ACCURACY), ("exposure", phrases.EXPOSURE)):
        tested = pairs.filter(pairs["metric"].is_in(metrics))
        differing = set(tested.filter("significant")["metric"])
        if metric := next((name for name in metrics if name in differing), None):
            yield _ranking(audit, own, metric, among)
        elif tested.height:
            same.append(aspect)
    if same:
        yield f"No detectable difference in {' or '.join(same)} among {among}."


def _ranking(audit: Audit, own: Sequence[str], metric: str, among: str) -> str:
    """Who leads on a metric in which some pair differs, and how many that lead is clear of."""
    values, sign = audit.values(metric), 1 if describe(metric).better == "higher" else -1
    ranked = sorted((name for name in own if name in values), key=lambda name: -sign * values[name])
    best, worst = ranked[0], ranked[-1]
    behind = set(audit.against(best).filter("significant", metric=metric)["system"])
    level = [quoted(name) for name in ranked[1:] if name not in behind]
    merit = {"coverage": "showed the most of the catalogue"}.get(
        metric, "was the most accurate" if metric in phrases.ACCURACY else "spread exposure the most evenly"
    )
    high, low = pair(describe(metric), values[best], values[worst])
    figures = f"{phrases.name_of(metric)} {high}; the last, {quoted(worst)}, has {low}"
    if not level:
        return f"Of {among}, {quoted(best)} {merit} ({figures})."
    aspect = "accuracy" if metric in phrases.ACCURACY else "exposure"
    return (
        f"{sentence(among)} differ in {aspect}, with no clear leader: {quoted(best)} scored best "
        f"({figures}), but is not detectably ahead of {listed(level, 3)}."
    )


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


def ndcg_axis(points: Sequence[Point], more: Sequence[float] = ()) -> Axis:
    ends = [end for point in points for end in (point.y, *point.y_span) if end is not None]
    return Axis.over(NDCG_AXIS, [*ends, *more])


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
        "Under each value is its 95% interval. Click a heading to sort.",
    )


def section(audit: Audit) -> Section:
    return Section(_KEY, "Accuracy and exposure", [*_chart(audit), headline_table(audit)])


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
    edge = Path(sorted((p.x, p.y) for p in points if p.ringed))
    absent = len(audit.kinds) - len(names)
    yield Chart(
        "accuracy-exposure",
        "Accuracy against exposure",
        "Up and to the right is better for users and for items alike. No other system beats a ringed one on "
        "both, as measured."
        + f" Not drawn, for want of lists or of room: {counted(absent, 'system')}."
        * (absent > 0),
        scatter(
            points,
            [KINDS[kind] for kind in kinds],
            Axis.over(GINI_AXIS, [p.x for p in points], falling=True, gini=True),
            ndcg_axis(points),
            [edge],
        ),
    )
