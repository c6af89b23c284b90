"""The rows of a table that a scaling study uses."""

import copy
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from surescore._base import files
from surescore._base.arrays import Floats
from surescore._base.errors import InputError
from surescore._inference import is_missing

Columns: TypeAlias = dict[str, Floats]

MOST_POINTS = 100_000


class RunTable:
    """Some rows of a file or frame. `names` tell a file's header from a title above it."""

    def __init__(self, source: Any, names: Collection[str] = ()) -> None:
        if isinstance(source, Mapping):
            source = _broadcast(source)
        self._all = source if isinstance(source, files.Columns) else files.Columns(source, names)
        if (count := self._all.n_rows) > MOST_POINTS:
            raise InputError(f"the table needs from 1 to {MOST_POINTS:,} rows, got {count:,}")
        self._rows: NDArray[Any] = np.arange(count)
        # Shared with every subset, since all of a column's cells decide what "1,000" means.
        self._numbers: Columns = {}

    @classmethod
    def of(cls, source: Any, *names: str) -> "RunTable":
        return source if isinstance(source, RunTable) else cls(source, names)

    @property
    def n_rows(self) -> int:
        return len(self._rows)

    def __contains__(self, name: str) -> bool:
        return name in self._all

    def take(self, rows: NDArray[Any]) -> Self:
        part = copy.copy(self)
        part._rows = self._rows[rows]
        if not part.n_rows:
            raise InputError("the table has no rows to fit")
        return part

    def refuse(self, bad: NDArray[np.bool_] | np.bool_, problem: str) -> None:
        if bad.any():
            raise InputError(f"{self._all.where(self._rows[bad.argmax()])}: {problem}")

    def labels(self, name: str) -> NDArray[Any]:
        # A frame's labels keep their type, because their order decides a seeded resample.
        cells = self._all.labels(name, gaps=True) if self._all.is_file else self._all.cells(name)
        labels: NDArray[Any] = np.fromiter(cells, object)[self._rows]
        self.refuse(is_missing(labels), f"{name} is missing")
        return labels

    def numbers(self, name: str, *, positive: bool = True, gaps: bool = False) -> Floats:
        """Read a column, sizes such as ``1.4B`` included. With `gaps`, a missing cell is NaN."""
        if name not in self._numbers:
            self._numbers[name] = self._all.numbers(name, gaps=True, sizes=True)
        values: Floats = self._numbers[name][self._rows]
        self.refuse(np.isnan(values) & (not gaps), f"{name} is missing")
        self.refuse((values <= 0) & positive, f"{name} must be a positive number")
        return values


def one_row(values: Mapping[str, Any]) -> dict[str, float]:
    """Read arguments as a table's cells are read."""
    if not isinstance(values, Mapping):
        raise InputError(f"expected numbers by name, got {values!r}")
    return {
        name: float(RunTable({name: value}).numbers(name, positive=False)[0])
        for name, value in values.items()
    }


def _broadcast(source: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Let one value stand for a whole column."""
    columns = {name: np.atleast_1d(np.asarray(source[name], object)) for name in source}
    count = max(map(len, columns.values()), default=0)
    if any(column.shape not in ((1,), (count,)) for column in columns.values()):
        raise InputError(f"columns must be equally long, got {[c.shape for c in columns.values()]}")
    return {name: list(map(_plain, np.broadcast_to(c, count))) for name, c in columns.items()}


def _plain(cell: Any) -> Any:
    """Arrow knows neither fractions nor the tensors that a training loop logs."""
    is_real = hasattr(cell, "__float__") and not getattr(cell, "ndim", 0)
    return float(cell) if is_real and not isinstance(cell, Integral | str) else cell
