"""The one place that decides how a figure looks. `_svg` and `_matplotlib` only ink its marks."""

import functools
import itertools
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from surescore._base.records import Estimate
from surescore.report._blocks import Axis, Figure, Point, Tiles
from surescore.report._numbers import format_cell

PALETTE = ("#0b62a4", "#d55e00", "#00875f", "#a8508a", "#b88400", "#3aa0d8", "#555555", "#6a4fc8")
_NEUTRAL, _POSITIVE, _NEGATIVE = (236, 238, 241), (11, 98, 164), (213, 94, 0)
_INK, _GREY = "#1c2330", "#8a93a3"
_LABELS_UP_TO, _TILE_NAMES_UP_TO = 8, 60


class Shape(NamedTuple):
    """A line through some points, or the area that they enclose."""

    x: Sequence[float]
    y: Sequence[float]
    colour: str
    hint: str = ""


class Mark(NamedTuple):
    """A dot or a text. A text with a `side` of -1 or 1 stands above its point, on that side."""

    x: float
    y: float
    colour: str
    text: str
    side: int = 0


@dataclass(frozen=True)
class AxisRange:
    """An axis from the left or the bottom. On a logarithmic one, the ends are powers of ten."""

    axis: Axis
    start: float
    stop: float

    @classmethod
    def around(cls, axis: Axis, values: Iterable[float | None]) -> "AxisRange":
        values = [*values, axis.reference]
        usable = [value for value in values if value is not None and abs(value) < 1e300]
        if axis.is_log:
            usable = [math.log10(value) for value in usable if value > 0]
        low, high = min(usable, default=0.0), max(usable, default=1.0)
        room = 0.04 * (high - low) if high - low > 1e-12 * abs(high) else 0.1 * abs(high) or 0.5
        return cls(axis, low - room, high + room)

    @property
    def ends(self) -> tuple[float, float]:
        return (10**self.start, 10**self.stop) if self.axis.is_log else (self.start, self.stop)

    def share(self, value: float) -> float:
        """How far along the axis a value is. What lies beyond an end is drawn at that end."""
        if self.axis.is_log:
            value = math.log10(value) if value > 0 else -math.inf
        return min(1, max(0, (value - self.start) / (self.stop - self.start)))

    def ticks(self, every: int = 1) -> dict[float, str]:
        """Return its names, or a few round values."""
        if self.axis.names:
            return dict(list(enumerate(self.axis.names))[::every])
        values = []
        if self.axis.is_log:
            powers = range(math.floor(self.start), math.ceil(self.stop))
            multiples = (1, 3) if len(powers) < 4 else (1,)
            values = [multiple * 10.0**power for power in powers for multiple in multiples]
            values = [value for value in values if self.start <= math.log10(value) <= self.stop]
            values = values[:: math.ceil(len(values) / 5) or 1]
        if len(values) < 2:
            values = [one for one in _round_values(*self.ends) if one > 0 or not self.axis.is_log]
        return {value: f"{value:g}".replace("e+0", "e").replace("e+", "e") for value in values}


class Drawing:
    """A figure's scales, and its marks from the back to the front, in the data's own units."""

    def __init__(self, figure: Figure) -> None:
        self.tiles: list[Shape] = []
        self.bands: list[Shape] = []
        self.lines: list[Shape] = []
        self.dots: list[Mark] = []
        self.texts: list[Mark] = []
        self.legend: list[tuple[str, str]] = []
        self.every = 1  # Small tiles leave no room for every name.
        self.x, self.y = _scales(figure)
        if (x := figure.x.reference) is not None:
            self.lines.append(Shape((x, x), self.y.ends, _INK))
        if (y := figure.y.reference) is not None:
            self.lines.append(Shape(self.x.ends, (y, y), _INK))
        if figure.tiles:
            self._add_tiles(figure.tiles)
        for colour, curve in zip(itertools.cycle(PALETTE), figure.curves, strict=False):
            self.lines.append(Shape(curve.x, curve.y, colour, curve.label))
            self.legend.append((colour, curve.label))
            if len(curve.low):
                outline = [*curve.x, *curve.x[::-1]], [*curve.low, *curve.high[::-1]]
                self.bands.append(Shape(*outline, colour))
        if figure.marked and not all(point.is_marked for point in figure.points):
            self.legend.append((PALETTE[0], figure.marked))
        for point in figure.points:
            self._add_point(point, is_sideways=bool(figure.y.names))
        if not figure.y.names:
            self._add_labels(figure.points)

    def _add_tiles(self, tiles: Tiles) -> None:
        if not tiles.texts:
            self.every = math.ceil(len(tiles.shades) / _TILE_NAMES_UP_TO) or 1
        self.legend += [(_shade(value), label) for value, label in tiles.legend]
        for row, values in enumerate(tiles.shades):
            colours = [None if math.isnan(value) else _shade(value) for value in values]
            left, gap = -0.5, 0.02 * bool(tiles.hints)
            # One shape for each stretch of a colour keeps a large map small.
            cells = zip(
                colours, tiles.hints[row] if tiles.hints else [""] * len(colours), strict=True
            )
            for (colour, hint), run in itertools.groupby(cells):
                right = left + len(list(run))
                if colour:
                    x, y = (left + gap, right - gap), (row - 0.5 + gap, row + 0.5 - gap)
                    self.tiles.append(Shape((*x, *x[::-1]), (y[0], y[0], y[1], y[1]), colour, hint))
                left = right
            for column, text in enumerate(tiles.texts[row] if tiles.texts else ()):
                ink = "#ffffff" if abs(values[column]) > 0.65 else _INK
                self.texts.append(Mark(column, row, ink, text))

    def _add_point(self, point: Point, *, is_sideways: bool) -> None:
        colour, hint = PALETTE[0] if point.is_marked else _GREY, point.label
        if point.low is not None and point.high is not None and point.low <= point.high:
            least, most = (self.x if is_sideways else self.y).ends
            ends = max(point.low, least), min(point.high, most)
            whisker = (ends, (point.y,) * 2) if is_sideways else ((point.x,) * 2, ends)
            self.lines.append(Shape(*whisker, colour))
            value = Estimate(point.x if is_sideways else point.y, point.low, point.high)
            hint += f": {format_cell(value)}"
        self.dots.append(Mark(point.x, point.y, colour, hint))

    def _add_labels(self, points: Sequence[Point]) -> None:
        """Among many points, only the marked ones get a label, and never on top of another."""
        taken: list[float] = []
        short = shortened([point.label for point in points], 22)
        for point in sorted(points, key=lambda point: not point.is_marked):
            height = self.y.share(point.y)
            is_wanted = point.label and (point.is_marked or len(points) <= _LABELS_UP_TO)
            if is_wanted and all(abs(height - other) > 0.06 for other in taken):
                taken.append(height)
                side = -1 if self.x.share(point.x) > 0.5 else 1
                self.texts.append(Mark(point.x, point.y, _INK, short[point.label], side))


def _scales(figure: Figure) -> tuple[AxisRange, AxisRange]:
    xs: list[float | None] = [x for curve in figure.curves for x in curve.x]
    ys: list[float | None] = [y for one in figure.curves for y in (*one.y, *one.low, *one.high)]
    for point in figure.points:
        xs.append(point.x)
        ys.append(point.y)
        (xs if figure.y.names else ys).extend((point.low, point.high))
    x, y = figure.x, figure.y
    return (
        AxisRange(x, -0.5, len(x.names) - 0.5) if x.names else AxisRange.around(x, xs),
        AxisRange(y, len(y.names) - 0.5, -0.5) if y.names else AxisRange.around(y, ys),
    )


@functools.lru_cache(maxsize=256)
def _shade(value: float) -> str:
    share, end = min(abs(value), 1), _POSITIVE if value > 0 else _NEGATIVE
    mixed = (round(a + share * (b - a)) for a, b in zip(_NEUTRAL, end, strict=True))
    return "#" + bytes(mixed).hex()


def shortened(labels: Iterable[str], length: int = 32) -> dict[str, str]:
    """Cut each label in the middle. Those that would then look alike lose what they share."""
    half, kept = (length - 1) // 2, {label: label for label in labels}
    while True:
        alike: dict[str, list[str]] = {}
        for label, text in kept.items():
            cut = text if len(text) <= length else f"{text[:half]}\u2026{text[-half:]}"
            alike.setdefault(cut, []).append(label)
        clashes = [group for group in alike.values() if len({*map(kept.get, group)}) > 1]
        if not clashes:
            return {label: cut for cut, group in alike.items() for label in group}
        for group in clashes:
            shared = len(os.path.commonprefix([kept[label] for label in group]))  # noqa: RUF071
            start = shared - min(4, half - 6)  # Where they differ must come before the cut.
            kept |= {one: f"{kept[one][:3]}\u2026{kept[one][start:]}" for one in group}


def _round_values(start: float, stop: float) -> list[float]:
    unit = 10.0 ** math.floor(math.log10((stop - start) / 5))
    step = next(unit * size for size in (1, 2, 5, 10, 20) if (stop - start) / (unit * size) < 6)
    return [index * step for index in range(math.ceil(start / step), math.floor(stop / step) + 1)]
