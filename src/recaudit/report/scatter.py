"""Accuracy against something that it is traded for, with labels that keep clear of each other."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from recaudit.report.charts import FAINT, INK, SOFT, Spec, labels, layer, literal, quantity, series_colours
from recaudit.report.text import line

_WIDTH, _HEIGHT = 780, 400
_MOST_LABELS, _LABELS_IN_A_CROWD = 24, 16
_NEAR = [(7, 10), (-7, 10), (7, -11), (-7, -11), (10, 0), (-10, 0)]
_FAR = [(dx, side * dy) for dy in range(20, 100, 14) for side in (1, -1) for dx in (14, -14)]
_MOST_INTERVALS = 24
_LETTER_WIDTH, _LINE_HEIGHT = 5.7, 13
_SHAPES = ("circle", "square", "diamond", "triangle-up", "cross", "triangle-down")

Box = tuple[float, float, float, float]
Span = tuple[float | None, float | None]


@dataclass(frozen=True)
class Point:
    """`series` numbers its entry in the legend. Points are labelled in order, while there is room."""

    x: float
    y: float
    series: int
    tip: str
    label: str = ""
    ringed: bool = False
    x_span: Span = (None, None)
    y_span: Span = (None, None)


@dataclass(frozen=True)
class Trace:
    """A line through (x, y) points, in the colour of a series, or dashed grey without one."""

    points: Sequence[tuple[float, float]]
    series: int | None = None


@dataclass(frozen=True)
class Axis:
    """An axis over `low` to `high`. Where `stretched`, it is logarithmic in 1 − x, and falls to the right."""

    title: str
    low: float
    high: float
    falling: bool = False
    stretched: bool = False

    @classmethod
    def over(
        cls, title: str, values: Sequence[float], *, falling: bool = False, gini: bool = False
    ) -> "Axis":
        """Ginis crowd just under 1, so their axis is stretched where that spreads them out."""
        low, high = min(values), max(values)
        if gini and 1 - low > 4 * (1 - high) > 0:
            margin = ((1 - low) / (1 - high)) ** 0.06
            return cls(f"{title}; log scale", 1 - (1 - low) * margin, 1 - (1 - high) / margin, True, True)
        margin = 0.07 * (high - low or abs(high) / 10 or 1)
        return cls(title, low - margin, high + margin, falling)

    def place(self, value: float) -> float:
        """From 0 at the axis's start to 1 at its end."""
        low, high, value = self.low, self.high, min(max(value, self.low), self.high)
        if self.stretched:
            low, high, value = (-math.log(1 - number) for number in (low, high, value))
        share = (value - low) / (high - low)
        return 1 - share if self.falling else share

    def drawn(self, value: float) -> float:
        """`value` on the scale of `channel`."""
        return 1 - value if self.stretched else value

    def channel(self, field: str) -> Spec:
        scale = {"domain": sorted(map(self.drawn, (self.low, self.high))), "clamp": True, "nice": False}
        guide = {
            "title": self.title,
            "tickCount": 8,
            "labelFlush": False,
            "labelOverlap": True,
            "labelSeparation": 8,
        }
        if self.stretched:
            return quantity(
                field,
                scale=scale | {"type": "log"},
                axis=guide | {"labelExpr": "format(1 - datum.value, '~f')"},
            )
        return quantity(
            field, scale=scale | {"zero": False, "reverse": self.falling}, axis=guide | {"format": "~f"}
        )


def scatter(
    points: Sequence[Point],
    legend: Sequence[tuple[str, str]],
    x: Axis,
    y: Axis,
    traces: Sequence[Trace] = (),
) -> Spec:
    """`legend` has each series's name and colour."""
    place = {"x": x.channel("x"), "y": y.channel("y")}
    colours = [colour for _, colour in legend]
    rows = [{"x": x.drawn(p.x), "y": p.y, "series": p.series} for p in points]
    colour = series_colours(colours, orient="top", columns=4, columnPadding=18, symbolSize=80)
    shape = colour | {"scale": colour["scale"] | {"range": list(_SHAPES[: len(legend)])}}
    ends = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    spans = list(_spans(points, x, colours)) if len(points) <= _MOST_INTERVALS else []

    names = list(_labels(points, x, y))
    across, down = {"expr": "datum.dx"}, {"expr": "-datum.dy"}

    def trace_layer(trace: Trace) -> Spec:
        steps = [{"x": x.drawn(a), "y": b, "step": i} for i, (a, b) in enumerate(trace.points)]
        look = (
            {"color": FAINT, "strokeDash": [4, 3]}
            if trace.series is None
            else {"color": colours[trace.series]}
        )
        return layer(steps, {"type": "line", "strokeWidth": 1.5} | look, **place, order={"field": "step"})

    return labels(names=[name for name, _ in legend]) | {
        "width": _WIDTH,
        "height": _HEIGHT,
        "layer": [
            *map(trace_layer, traces),
            layer(
                [name for name in names if name["far"]],
                {"type": "rule", "color": SOFT, "strokeWidth": 0.5, "x2Offset": across, "y2Offset": down},
                **place,
                **ends,
            ),
            layer(spans, {"type": "rule", "opacity": 0.4}, **place, **ends, stroke=literal("colour")),
            layer(
                [row for row, point in zip(rows, points, strict=True) if point.ringed],
                {"type": "point", "size": 250, "stroke": SOFT, "strokeWidth": 1, "opacity": 1},
                **place,
            ),
            layer(
                [row | {"tip": point.tip} for row, point in zip(rows, points, strict=True)][::-1],
                {"type": "point", "filled": True, "size": 70, "opacity": 0.85},
                **place,
                color=colour,
                shape=shape,
            ),
            layer(
                names,
                {"type": "text", "fontSize": 11, "color": INK, "dx": across, "dy": down}
                | {"align": {"expr": "datum.dx > 0 ? 'left' : 'right'"}},
                **place,
                text={"field": "text"},
            ),
        ],
    }


def _spans(points: Sequence[Point], x: Axis, colours: Sequence[str]) -> Iterator[Spec]:
    for p in points:
        for x1, x2, y1, y2 in ((*p.x_span, p.y, p.y), (p.x, p.x, *p.y_span)):
            if x1 is not None and x2 is not None and y1 is not None and y2 is not None:
                ends = {"x": x.drawn(min(x1, x.high)), "x2": x.drawn(min(x2, x.high)), "y": y1, "y2": y2}
                yield ends | {"colour": colours[p.series]}


def _labels(points: Sequence[Point], x: Axis, y: Axis) -> Iterator[Spec]:
    """Each label goes to the first free place around its point, or is left to the tooltip.

    In a crowd it stands further off, and a line says whose it is.
    """
    centres = [(x.place(point.x) * _WIDTH, y.place(point.y) * _HEIGHT) for point in points]
    taken: list[Box] = [(a - 5, b - 5, a + 5, b + 5) for a, b in centres]
    named = list(
        dict.fromkeys((p.label, p.x, p.y, *at) for p, at in zip(points, centres, strict=True) if p.label)
    )
    for name, own_x, own_y, a, b in named[
        : _MOST_LABELS if len(named) <= _MOST_LABELS else _LABELS_IN_A_CROWD
    ]:
        text = line(name, 40)
        width = len(text) * _LETTER_WIDTH
        crowded = sum(math.dist((a, b), other) < 22 for other in centres) > 1
        for dx, dy in _FAR if crowded else _NEAR + _FAR:
            left = a + dx - width * (dx < 0)
            box = (left - 2, b + dy - _LINE_HEIGHT / 2, left + width + 2, b + dy + _LINE_HEIGHT / 2)
            inside = box[0] >= 0 and box[1] >= 0 and box[2] <= _WIDTH + 10 and box[3] <= _HEIGHT
            if inside and not any(_overlap(box, other) for other in taken):
                taken.append(box)
                at = {"x": x.drawn(own_x), "x2": x.drawn(own_x), "y": own_y, "y2": own_y}
                yield at | {"text": text, "dx": dx, "dy": dy, "far": (dx, dy) in _FAR}
                break


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
