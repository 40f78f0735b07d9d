"""Lays out the report's charts as SVG elements, which the page's CSS classes style."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wattnap.html_page import SvgElement

Ticks = Sequence[tuple[float, str]]
_Box = tuple[float, float, float]
"""The left, the right and the baseline of a label."""

_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 18, 14, 28
_LETTER_PIXELS = 7
_LINE_PIXELS = 12


@dataclass(frozen=True)
class ChartPoint:
    """A labelled dot of a scatter chart, with its CSS class."""

    label: str
    x: float
    y: float
    style: str


def round_ticks(low: float, high: float, count: int = 4) -> list[tuple[float, str]]:
    """Return about `count` round values that enclose the range, each with its label."""
    rough = (high - low) / count or abs(high) / count or 1
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step)
    steps = range(first, max(math.ceil(high / step), first + 1) + 1)
    return [(n * step, f"{n * step:,.10g}") for n in steps]


class Chart:
    """Two axes and the elements drawn on them, which the template macro `svg` writes out."""

    def __init__(
        self, title: str, size: tuple[int, int], span: tuple[float, float], x: Ticks, y: Ticks
    ) -> None:
        self.title = title
        self.width, self.height = size
        self.x = _scale(*span, _LEFT, self.width - _RIGHT)
        self.y = _scale(y[0][0], y[-1][0], self.height - _BOTTOM, _TOP)
        self.elements: list[SvgElement] = []
        for value, label in y:
            self.rule(value, "grid")
            self.text(_LEFT - 8, self.y(value) + 4, label, "tick", "end")
        for value, label in x:
            self.text(self.x(value), self.height - 8, label, "tick", "middle")

    def name_axes(self, x: str, y: str) -> None:
        """Add a title to each axis, and room for it below the chart."""
        middle = (_TOP + self.height - _BOTTOM) / 2
        turned = {"class": "label", "text-anchor": "middle"}
        turned["transform"] = f"translate(11 {middle:.0f}) rotate(-90)"
        self.elements.append(SvgElement("text", turned, y))
        self.height += _LINE_PIXELS + 6
        self.text((_LEFT + self.width - _RIGHT) / 2, self.height - 6, x, "label", "middle")

    def shape(self, tag: str, style: str, **attributes: str) -> None:
        """Add an element with the CSS class `style`."""
        self.elements.append(SvgElement(tag, {"class": style, **attributes}))

    def rule(self, value: float, style: str) -> None:
        """Add a horizontal line at a value of the y axis."""
        self.shape("path", style, d=f"M{_LEFT} {self.y(value):.1f}H{self.width - _RIGHT}")

    def text(self, x: float, y: float, text: str, style: str, anchor: str = "start") -> None:
        """Add a label at a position in pixels."""
        attributes = {"class": style, "x": f"{x:.1f}", "y": f"{y:.1f}", "text-anchor": anchor}
        self.elements.append(SvgElement("text", attributes, text))


def over_time(
    title: str, span: tuple[float, float], ticks: Ticks, top: float, series: dict[str, list[float]]
) -> Chart:
    """Draw filled curves of evenly spaced values, keyed by CSS class, the hindmost first."""
    plot = Chart(title, (1000, 170), span, ticks, round_ticks(0, top, 6))
    plot.name_axes("Time", title)
    floor, width = f"{plot.y(0):.1f}", plot.width - _LEFT - _RIGHT
    for style, values in series.items():
        step = width / (len(values) - 1)
        points = " ".join(f"{_LEFT + n * step:.1f},{plot.y(v):.1f}" for n, v in enumerate(values))
        outline = f"{_LEFT},{floor} {points} {_LEFT + width},{floor}"
        plot.shape("polygon", style, points=outline)
    return plot


def trade_off(title: str, points: Sequence[ChartPoint], ideal: float) -> Chart:
    """Draw the policies as dots, a line through their Pareto front, and the ideal."""
    xs, ys = [point.x for point in points], [ideal, *(point.y for point in points)]
    x_ticks, margin = round_ticks(min(0, *xs), max(1, *xs), 7), (max(ys) - min(ys)) / 20
    y_ticks = round_ticks(min(ys) - margin, max(ys) + margin, 8)
    plot = Chart(title, (560, 340), (x_ticks[0][0], x_ticks[-1][0]), x_ticks, y_ticks)
    plot.name_axes("Added to a job's mean wait, s", "Energy, kWh")
    plot.rule(ideal, "ideal")
    plot.text(_LEFT + 4, plot.y(ideal) + 14, "ideal, with hindsight", "tick")

    front: list[ChartPoint] = []
    for point in sorted(points, key=lambda point: (point.x, point.y)):
        if not front or point.y < front[-1].y:
            front.append(point)
    line = " ".join(f"{plot.x(point.x):.1f},{plot.y(point.y):.1f}" for point in front)
    plot.shape("polyline", "front", points=line)

    taken = [(plot.x(p.x) - 5, plot.x(p.x) + 5, plot.y(p.y) + 4) for p in points]
    for point in sorted(points, key=lambda point: point.y):
        x, y, label = plot.x(point.x), plot.y(point.y), point.label[:32]
        plot.shape("circle", point.style, cx=f"{x:.1f}", cy=f"{y:.1f}", r="5")
        left, right, baseline = _label_box(x, y, len(label) * _LETTER_PIXELS, taken, plot.width)
        taken.append((left, right, baseline))
        end = right < x
        plot.text(right if end else left, baseline, label, "label", "end" if end else "start")
    return plot


def _label_box(x: float, y: float, length: float, taken: Sequence[_Box], width: float) -> _Box:
    """Return the nearest place beside a dot that is clear of the other dots and labels."""
    boxes = [
        (left, left + length, y + down)
        for down in (-6, 15, *range(-12, -120, -6))
        for left in (x + 8, x - 8 - length)
        if left > _LEFT and left + length < width
    ]
    clear = (
        (left, right, at)
        for left, right, at in boxes
        if not any(a < right and left < b and abs(at - c) < _LINE_PIXELS for a, b, c in taken)
    )
    return next(clear, boxes[0])


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (value - low) / (high - low) * (end - start)
