"""What a report is made of. Every string is plain text: each format escapes it in its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

from numpy.typing import NDArray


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
class Bold:
    value: Interval


@dataclass(frozen=True)
class PValue:
    value: float


@dataclass(frozen=True)
class Rounded:
    """A number with decimals of its own."""

    value: float
    decimals: int | None


Cell = str | int | float | Interval | Signed | Bold | PValue | Rounded | None


@dataclass(frozen=True)
class Table:
    """Cells are values, not text, so that CSV keeps every digit.

    Attributes:
        brief: How many of the first rows are enough for a reader. CSV has them all.
        note: What its terms mean.
        bold: What its bold cells are, to follow "Bold marks".
        digits: The decimals of every number. By default, each column's follow its uncertainty.
        is_mixed: Whether its rows are unlike quantities, which cannot share their decimals.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    brief: int | None = None
    _: KW_ONLY
    note: str = ""
    bold: str = ""
    digits: int | None = None
    is_mixed: bool = False


@dataclass(frozen=True)
class Axis:
    """With `names`, position i stands for the i-th of them, counted from the top or the left."""

    title: str = ""
    is_log: bool = False
    names: Sequence[str] = ()
    reference: float | None = None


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
    """A dot, with a whisker from `low` to `high`. That runs sideways if the y axis has names."""

    label: str
    x: float
    y: float
    low: float | None = None
    high: float | None = None
    is_marked: bool = False


@dataclass(frozen=True)
class Tiles:
    """A heat map's cells, shaded from -1 (orange) through 0 to 1 (blue). NaN is blank.

    Attributes:
        legend: What some of the shades mean.
        hints: The text to show on pointing at each cell.
        texts: The text to write in each.
    """

    shades: Sequence[Sequence[float]]
    legend: Sequence[tuple[float, str]]
    hints: Sequence[Sequence[str]] | None = None
    texts: Sequence[Sequence[str]] | None = None


@dataclass(frozen=True)
class Figure:
    """`name` is a word or two, which ends the name of its file. `marked` explains such points."""

    name: str
    title: str
    x: Axis
    y: Axis
    curves: Sequence[Curve] = ()
    points: Sequence[Point] = ()
    tiles: Tiles | None = None
    marked: str = ""


@dataclass(frozen=True)
class ItemScores:
    """Scores as ``[models, items]``, with NaN for a gap, in which a page's reader compares two."""

    title: str
    models: Sequence[str]
    items: Sequence[str]
    scores: NDArray[Any]


@dataclass(frozen=True)
class SideBySide:
    """For a page: each row is an item, and then each of the two models' score and response."""

    title: str
    models: tuple[str, str]
    rows: Sequence[tuple[str, float, str, float, str]]


Block = str | Table | Figure | ItemScores | SideBySide


@dataclass(frozen=True)
class Section:
    """`answer` is the finding in a plain sentence. A string among the blocks is a paragraph.

    A page shows the first table and the first figure, and folds the others, unless it `shows_all`.
    """

    title: str
    answer: str
    blocks: Sequence[Block] = ()
    shows_all: bool = False


@dataclass(frozen=True)
class Layout:
    title: str
    sections: Sequence[Section]
    methods: str
    warnings: Sequence[str] = ()
    folds_details: bool = False  # Whether the first section is all that a pull request should show.


def prose_and_tables(section: Section) -> Iterator[str | Table]:
    return (block for block in section.blocks if isinstance(block, str | Table))


def table_of(
    title: str, header: Sequence[str], rows: Sequence[Sequence[Cell]], **options: Any
) -> Table:
    """Make a table without the columns that are empty."""
    kept = [i for i in range(len(header)) if any(row[i] is not None for row in rows)]
    cells = [[row[i] for i in kept] for row in rows]
    return Table(title, [header[i] for i in kept], cells, **options)


def interval_plot(
    name: str,
    title: str,
    x: Axis,
    labels: Sequence[str],
    cells: Sequence[Interval | Bold],
    marked: str = "",
) -> Figure:
    """A dot and a whisker for each label. If some of the cells are bold, the others are grey."""
    has_bold, points = any(isinstance(cell, Bold) for cell in cells), []
    for row, (label, cell) in enumerate(zip(labels, cells, strict=True)):
        one = cell.value if isinstance(cell, Bold) else cell
        is_marked = isinstance(cell, Bold) or not has_bold
        points.append(Point(label, one.estimate, row, one.low, one.high, is_marked))
    return Figure(name, title, x, Axis(names=labels), points=points, marked=marked)
