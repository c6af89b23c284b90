"""Numbers as text, with as many digits as their uncertainty warrants."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from surescore._base.notes import printable
from surescore.report._blocks import Bold, Cell, PValue, Rounded, Signed

_SUFFIXES = {6: "M", 9: "B", 12: "T"}
_MOST_DECIMALS = 6


class Text(NamedTuple):
    """A cell as it is written. `ends` are those of its interval, if that has a width."""

    main: str
    ends: tuple[str, str] | None = None
    is_bold: bool = False

    @property
    def interval(self) -> str:
        return f"[{self.ends[0]}, {self.ends[1]}]" if self.ends else ""

    def __str__(self) -> str:
        return f"{self.main} {self.interval}" if self.ends else self.main


def decimals_for(column: Sequence[Cell]) -> int:
    """Give two digits of the usual interval's half-width, or else three of the largest number.

    Up to two more are added for a much narrower interval or a much smaller number.
    """
    values = [cell.value if isinstance(cell, Signed | Bold) else cell for cell in column]
    spans = [
        one for one in values if not isinstance(one, str | int | float | PValue | Rounded | None)
    ]
    widths = [(one.high - one.low) / 2 for one in spans if not math.isclose(one.low, one.high)]
    if powers := _powers_of_ten(widths):
        usual, finest = 1 - powers[len(powers) // 2], -powers[0]
    else:
        numbers = [one for one in values if isinstance(one, float)]
        powers = _powers_of_ten([*numbers, *(one.estimate for one in spans)]) or [0]
        usual, finest = 2 - powers[-1], 1 - powers[0]
    return max(usual, min(finest, max(usual, 0) + 2))


def _powers_of_ten(values: Sequence[float]) -> list[int]:
    return sorted(math.floor(math.log10(abs(one))) for one in values if 0 < abs(one) < math.inf)


def format_number(value: float, decimals: int, sign: str = "") -> str:
    """A very large or small number gets a suffix or an exponent, as in 29.8B and 5.76e23."""
    if math.isnan(value):
        return "n/a"
    if math.isinf(value) or not value:
        return f"{value:{sign}z.{max(decimals, 0) * (decimals <= _MOST_DECIMALS)}f}"
    (power,) = _powers_of_ten([value])
    if power < min(_SUFFIXES) and (decimals <= _MOST_DECIMALS or power >= -3):
        return f"{value:{sign}z.{min(max(decimals, 0), 15)}f}"
    digits = min(max(power + decimals + 1, 3), 12)
    unit = power - power % 3 if power - power % 3 in _SUFFIXES else power
    scaled = value / 10.0 ** max(unit, -307)
    return f"{scaled:{sign}.{digits - 1 - power + unit}f}{_SUFFIXES.get(unit, f'e{unit}')}"


def format_cell(cell: Cell, decimals: int | None = None) -> Text:
    if cell is None or isinstance(cell, str):
        return Text(printable(cell or ""))
    if isinstance(cell, int):
        return Text(f"{cell:,}")
    if isinstance(cell, PValue):
        return Text("<0.0001" if cell.value < 1e-4 else f"{cell.value:#.2g}")
    if isinstance(cell, Rounded):
        return format_cell(cell.value, cell.decimals)
    decimals = decimals_for([cell]) if decimals is None else decimals
    if isinstance(cell, float):
        return Text(format_number(cell, decimals if abs(cell) < 1e6 else -999))
    one = cell.value if isinstance(cell, Signed | Bold) else cell
    main, low, high = (
        format_number(value, decimals, "+" * isinstance(cell, Signed))
        for value in (one.estimate, one.low, one.high)
    )
    has_width = one.low < one.high and not math.isclose(one.low, one.high)
    return Text(main, (low, high) if has_width else None, isinstance(cell, Bold))


def format_level(confidence_level: float) -> str:
    return f"{100 * confidence_level:g}%"
