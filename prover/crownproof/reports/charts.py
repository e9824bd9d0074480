"""Small SVG charts. Their size does not depend on how much data they show. Floats only place the ink."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from markupsafe import Markup

from crownproof_check.exact import Array

from .markup import tag

BLUE, PALE, ORANGE, PURPLE, GREEN, GREY, INK = (
    "#2f6db3", "#b9d2ec", "#e08a1e", "#8a5bb0", "#2c8c7c", "#ccd2d9", "#1b2430",
)  # fmt: skip
WIDTH, HEIGHT, TOP, RIGHT, BOTTOM = 360, 166, 16, 16, 34
LARGEST = 1e150
BINS = 36
Span = tuple[float, float]
Ticks = Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Figure:
    title: str
    picture: Markup | None
    caption: str
    legend: dict[str, str] = field(default_factory=dict)  # the colour for each label


def tame(values: Array | Sequence[float]) -> Array:
    """Within a range in which sums and squares stay finite."""
    return np.asarray(np.clip(np.nan_to_num(np.asarray(values, np.float64)), -LARGEST, LARGEST))


def span(*values: Array | Sequence[float], pad: float = 0.0) -> Span:
    """An interval that holds all the values, and is wide enough to draw."""
    every = tame(np.concatenate([np.ravel(each) for each in values]))
    low, high = float(every.min()), float(every.max())
    size = max(abs(low), abs(high))
    room = (high - low) * pad if high - low > max(size * 1e-9, 1 / LARGEST) else max(size / 10, 1e-3)
    return low - room, high + room


def ticks(low: float, high: float, whole: bool = False) -> Ticks:
    rough = max((high - low) / 5, 1.0 * whole)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = unit * next(each for each in (1, 2, 5, 10) if each * unit >= rough)
    places = [i * step for i in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
    return [(at, f"{at:,.0f}" if step >= 1 and abs(at) < 1e7 else f"{at:.11g}") for at in places]


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


class Plot:
    """Axes, and marks in their coordinates. The first end of `y` is at the bottom."""

    def __init__(
        self, x: Span, y: Span, x_label: str, y_label: str = "", *,
        x_ticks: Ticks | None = None, y_ticks: Ticks | None = None,
        height: float = HEIGHT, equal: bool = False,
    ) -> None:  # fmt: skip
        self.height, self.floor = height, height - BOTTOM
        if equal:
            self.left = 52.0
            x, y = _same_scale((x, WIDTH - RIGHT - self.left), (y, self.floor - TOP))
        y_ticks = ticks(*y) if y_ticks is None else y_ticks
        if not equal:
            self.left = 10 + 14 * bool(y_label) + 5.8 * max([1, *(len(text) for _, text in y_ticks)])
        self.x, self.y = _scale(x, self.left, WIDTH - RIGHT), _scale(y, self.floor, TOP)
        self.marks: list[Markup] = []
        for at, text in y_ticks:
            self._path(f"M{self.left:.1f} {self.y(at):.1f}H{WIDTH - RIGHT}", class_="grid")
            self.text(self.left - 5, self.y(at) + 3.4, text, "end")
        x_ticks = ticks(*x) if x_ticks is None else x_ticks
        crowded = sum(6 * len(text) + 8 for _, text in x_ticks) / (WIDTH - RIGHT - self.left)
        for at, text in x_ticks[:: max(1, math.ceil(crowded))]:
            self._path(f"M{self.x(at):.1f} {self.floor}v4", class_="axis")
            self.text(min(self.x(at), WIDTH - 2.9 * len(text)), self.floor + 15, text)
        self._path(f"M{self.left:.1f} {self.floor}H{WIDTH - RIGHT}", class_="axis")
        self.text((self.left + WIDTH - RIGHT) / 2, height - 4, x_label)
        turned = f"translate(9 {(TOP + self.floor) / 2}) rotate(-90)"
        self.marks.append(tag("text", y_label, transform=turned, text_anchor="middle"))

    def text(self, left: float, top: float, text: str, anchor: str = "middle", style: str = "") -> None:
        self.marks.append(tag("text", text, x=left, y=top, text_anchor=anchor, class_=style))

    def boxes(self, boxes: Iterable[tuple[float, float, float, float]], colour: str) -> None:
        """Each is (x0, x1, y0, y1). None is too thin to see."""
        parts = []
        for x0, x1, y0, y1 in boxes:
            (left, right), (top, bottom) = sorted(map(self.x, (x0, x1))), sorted(map(self.y, (y0, y1)))
            wide, high = max(right - left - 0.7, 1.5), max(bottom - top, 1.5)
            parts.append(f"M{left:.1f} {bottom:.1f}h{wide:.1f}v{-high:.1f}h{-wide:.1f}z")
        self._path("".join(parts), fill=colour)

    def line(self, xs: Array, ys: Array, colour: str) -> None:
        """A value that is NaN leaves a gap. Few points are marked."""
        known = ~np.isnan(ys)
        points = [f"{self.x(x):.1f} {self.y(y):.1f}" for x, y in zip(xs[known], ys[known], strict=True)]
        joined = np.diff(np.flatnonzero(known), prepend=-2) == 1
        path = "".join("ML"[int(on)] + point for on, point in zip(joined, points, strict=True))
        self._path(path, class_="line", stroke=colour)
        if len(points) <= BINS:
            self._path("".join(f"M{point}h0" for point in points), class_="dots", stroke=colour)

    def circle(self, x: float, y: float, radius: float, colour: str) -> None:
        size = self.x(x + radius) - self.x(x)
        self.marks.append(tag("circle", cx=self.x(x), cy=self.y(y), r=size, fill=colour, opacity=0.3))

    def rule(self, x: float, label: str) -> None:
        self._path(f"M{self.x(x):.1f} {TOP - 3}V{self.floor}", class_="rule")
        half = 3.1 * len(label)
        self.text(min(max(self.x(x), half), WIDTH - half), TOP - 6, label, style="strong")

    def image(self, uri: str) -> None:
        frame = {"x": self.left, "y": TOP, "width": WIDTH - RIGHT - self.left, "height": self.floor - TOP}
        self.marks.append(tag("image", href=uri, preserveAspectRatio="none", **frame))

    def figure(self, title: str, caption: str, legend: dict[str, str] | None = None) -> Figure:
        box = f"0 0 {WIDTH} {self.height}"
        picture = tag("svg", *self.marks, viewBox=box, class_="plot", role="img", aria_label=title)
        return Figure(title, picture, caption, legend or {})

    def _path(self, d: str, **attributes: str) -> None:
        self.marks.append(tag("path", d=d, **attributes))


def histogram(values: Array, label: str, unit: str, cut: float | None, x_ticks: Ticks | None = None) -> Plot:
    """Values above the cut get bars of their own, in orange. A bar holds its right edge."""
    values = tame(values)
    low, high = span(values, [] if cut is None else [cut], [at for at, _ in x_ticks or ()])
    step = (high - low) / min(BINS, 4 + math.isqrt(2 * len(values)))
    origin = low if cut is None else float(tame([cut])[0])
    bins, counts = np.unique(np.ceil((values - origin) / step), return_counts=True)
    top = float(counts.max()) * 1.05
    plot = Plot(
        (low - step, high + step), (0, top), label, unit, x_ticks=x_ticks, y_ticks=ticks(0, top, whole=True)
    )
    beyond = (bins > 0) & (cut is not None)
    for chosen, colour in ((~beyond, BLUE), (beyond, ORANGE)):
        ends = origin + bins[chosen] * step
        plot.boxes([(end - step, end, 0, n) for end, n in zip(ends, counts[chosen], strict=True)], colour)
    return plot


def rows(names: Sequence[str], x: Span, label: str) -> Plot:
    """For bars that lie down: row i is at y = i, from the top."""
    labels = [(i, shorten(name, 16)) for i, name in enumerate(names)]
    height = TOP + BOTTOM + max(len(names) * 20, 44)
    return Plot(x, (len(names) - 0.4, -0.6), label, y_ticks=labels, height=height)


def _scale(ends: Span, start: float, stop: float) -> Callable[[float], float]:
    first, last = ends
    return lambda at: start + (min(max(at, min(ends)), max(ends)) - first) / (last - first) * (stop - start)


def _same_scale(*axes: tuple[Span, float]) -> list[Span]:
    unit = max((high - low) / pixels for (low, high), pixels in axes)
    return [((sum(ends) - unit * pixels) / 2, (sum(ends) + unit * pixels) / 2) for ends, pixels in axes]
