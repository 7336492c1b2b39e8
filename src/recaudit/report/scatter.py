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
_GINI_TICKS = [step / 10**power for power in range(7) for step in (1, 0.5, 0.2)]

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

    def channel(self, field: str) -> Spec:
        ticks = [tick for tick in self._ticks() if self.low <= tick <= self.high]
        names = [f"{tick:.10g}" for tick in ticks]
        places = [self.place(tick) for tick in ticks]
        guide = {"title": self.title, "values": places, "labelFlush": False, "labelOverlap": False}
        guide["labelExpr"] = f"{names}[indexof({places}, datum.value)]"
        return quantity(field, scale={"domain": [0, 1]}, axis=guide)

    def _ticks(self) -> list[float]:
        if self.stretched:
            return [1 - tick for tick in _GINI_TICKS]
        rough = (self.high - self.low) / 8
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
        return [i * step for i in range(max(0, math.ceil(self.low / step)), int(self.high / step) + 1)]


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
    rows = [{"x": x.place(p.x), "y": y.place(p.y), "series": p.series} for p in points]
    colour = series_colours(colours, orient="top", columns=4, columnPadding=18, symbolSize=80)
    shape = colour | {"scale": colour["scale"] | {"range": list(_SHAPES[: len(legend)])}}
    ends = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    spans = list(_spans(points, x, y, colours)) if len(points) <= _MOST_INTERVALS else []

    names = list(_labels(points, x, y))

    def trace_layer(trace: Trace) -> Spec:
        steps = [{"x": x.place(a), "y": y.place(b), "step": i} for i, (a, b) in enumerate(trace.points)]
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
                [n for n in names if "x2" in n],
                {"type": "rule", "color": SOFT, "strokeWidth": 0.5},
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
                {"type": "text", "fontSize": 11, "color": INK, "dx": {"expr": "2 * datum.side"}}
                | {"align": {"expr": "datum.side > 0 ? 'left' : 'right'"}},
                **place,
                text={"field": "text"},
            ),
        ],
    }


def _spans(points: Sequence[Point], x: Axis, y: Axis, colours: Sequence[str]) -> Iterator[Spec]:
    for p in points:
        for x1, x2, y1, y2 in ((*p.x_span, p.y, p.y), (p.x, p.x, *p.y_span)):
            if x1 is not None and x2 is not None and y1 is not None and y2 is not None:
                ends = {"x": x.place(x1), "x2": x.place(x2), "y": y.place(y1), "y2": y.place(y2)}
                yield ends | {"colour": colours[p.series]}


def _labels(points: Sequence[Point], x: Axis, y: Axis) -> Iterator[Spec]:
    """Each label goes to the first free place around its point, or is left to the tooltip.

    In a crowd it stands further off, and a line from (x2, y2) says whose it is.
    """
    centres = [(x.place(point.x) * _WIDTH, y.place(point.y) * _HEIGHT) for point in points]
    taken: list[Box] = [(a - 5, b - 5, a + 5, b + 5) for a, b in centres]
    named = list(dict.fromkeys((p.label, at) for p, at in zip(points, centres, strict=True) if p.label))
    for name, (a, b) in named[: _MOST_LABELS if len(named) <= _MOST_LABELS else _LABELS_IN_A_CROWD]:
        text = line(name, 40)
        width = len(text) * _LETTER_WIDTH
        crowded = sum(math.dist((a, b), other) < 22 for other in centres) > 1
        for dx, dy in _FAR if crowded else _NEAR + _FAR:
            left = a + dx - width * (dx < 0)
            box = (left - 2, b + dy - _LINE_HEIGHT / 2, left + width + 2, b + dy + _LINE_HEIGHT / 2)
            inside = box[0] >= 0 and box[1] >= 0 and box[2] <= _WIDTH + 10 and box[3] <= _HEIGHT
            if inside and not any(_overlap(box, other) for other in taken):
                taken.append(box)
                label = {
                    "x": (a + dx) / _WIDTH,
                    "y": (b + dy) / _HEIGHT,
                    "text": text,
                    "side": 1 if dx > 0 else -1,
                }
                yield label | ({"x2": a / _WIDTH, "y2": b / _HEIGHT} if (dx, dy) in _FAR else {})
                break


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
