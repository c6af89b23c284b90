"""What a report is made of. Every string is plain text: each format escapes it in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

_LABELS_UP_TO = 8


class Interval(Protocol):
    @property
    def estimate(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


@dataclass(frozen=True)
class Signed:
    """A difference, written with its sign."""

    value: Interval


@dataclass(frozen=True)
class PValue:
    value: float


Cell = str | int | float | Interval | Signed | PValue | None


@dataclass(frozen=True)
class Table:
    """Cells are values, not text, so that CSV keeps every digit.

    Attributes:
        brief: How many of the first rows are enough for a reader. CSV has them all.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    brief: int | None = None


@dataclass(frozen=True)
class IntervalPlot:
    """A dot and a whisker for each label. `reference` draws a line, such as zero."""

    title: str
    axis: str
    labels: Sequence[str]
    values: Sequence[Interval]
    reference: float | None = None


@dataclass(frozen=True)
class HeatMap:
    """Cells shaded from -1 (orange) through 0 to 1 (blue). NaN is blank.

    Attributes:
        legend: What some of the shades mean.
        notes: The text to show on pointing at each cell.
    """

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    shades: Sequence[Sequence[float]]
    legend: Sequence[tuple[float, str]]
    notes: Sequence[Sequence[str]] | None = None


@dataclass(frozen=True)
class Curve:
    """A line, with a band if it has `low` and `high`."""

    label: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()


@dataclass(frozen=True)
class Point:
    """A dot, with a whisker from `low` to `high`. Among many, only marked ones show labels."""

    label: str
    x: float
    y: float
    low: float | None = None
    high: float | None = None
    is_marked: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    x_axis: str
    y_axis: str
    curves: Sequence[Curve] = ()
    points: Sequence[Point] = ()
    log_x: bool = False
    log_y: bool = False

    def shows_label(self, point: Point) -> bool:
        return point.is_marked or len(self.points) <= _LABELS_UP_TO


Figure = IntervalPlot | HeatMap | Chart
Block = str | Table | Figure


@dataclass(frozen=True)
class Section:
    """`answer` is the finding in a plain sentence. A string among the blocks is a paragraph."""

    title: str
    answer: str
    blocks: Sequence[Block] = ()


@dataclass(frozen=True)
class Layout:
    title: str
    sections: Sequence[Section]
    methods: str
    warnings: Sequence[str] = ()


def table_of(
    title: str, header: Sequence[str], rows: Sequence[Sequence[Cell]], *, brief: int | None = None
) -> Table:
    """Make a table without the columns that are empty."""
    kept = [i for i in range(len(header)) if any(row[i] is not None for row in rows)]
    return Table(title, [header[i] for i in kept], [[row[i] for i in kept] for row in rows], brief)
