"""Named columns of a plain table, for studies whose input is not a table of scores."""

import copy
import dataclasses
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from surescore._base.checks import expand_suffix
from surescore._base.errors import CellError, InputError
from surescore._base.files._frames import frame_to_table
from surescore._base.files._numbers import VERDICTS, parse_numbers
from surescore._base.files._read import read_table
from surescore._base.files._sheet import Sheet, normalise_name
from surescore._base.notes import listed


class Columns:
    """A file's or a frame's table. `headers` says which header stands for each of `names`."""

    def __init__(
        self, source: Any, names: Collection[str] = (), headers: Mapping[str, str] | None = None
    ) -> None:
        self._headers = dict(headers or {})
        if unknown := set(self._headers) - set(names):
            raise InputError(
                f"there is no column {min(unknown)!r} to map; they are {', '.join(names)}"
            )
        self.is_file = isinstance(source, str | os.PathLike)
        if self.is_file:
            self._sheet = read_table(source, expected=[*names, *self._headers.values()])
        else:
            self._sheet = Sheet(frame_to_table(source), "the table")
        self.n_rows: int = self._sheet.table.num_rows
        if not self.n_rows:
            raise InputError(f"{self._sheet.source} has a header but no rows")
        self._rows: Sequence[int] = range(self.n_rows)
        for name in self._headers:
            self._column(name)

    def where(self, row: int) -> str:
        return self._sheet.where(self._rows[row])

    def only(self, name: str, value: str) -> "Columns":
        """Keep the rows that have this label. Messages still name their lines in the file."""
        labels = self.labels(name, gaps=True)
        if not (rows := [row for row, label in enumerate(labels) if label == value]):
            seen = listed(sorted(filter(None, set(labels))))
            raise InputError(f"{self._sheet.source}: no {name} is {value!r}; there are {seen}")
        kept = copy.copy(self)
        kept._sheet = dataclasses.replace(self._sheet, table=self._sheet.table.take(rows))
        kept._rows, kept.n_rows = [self._rows[row] for row in rows], len(rows)
        return kept

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def numbers(self, name: str, *, gaps: bool = False, sizes: bool = False) -> NDArray[np.float64]:
        """With `gaps`, an empty cell is NaN; otherwise it is an error. With `sizes`, 7B is 7e9."""
        column = self._column(name)
        try:
            is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
            if is_text and sizes:
                self._refuse_units()
                column = pa.chunked_array(
                    [[cell and expand_suffix(cell) for cell in column.to_pylist()]], pa.string()
                )
            parsed = (
                parse_numbers(column, name) if is_text else column.cast(pa.float64(), safe=False)
            )
        except CellError as error:
            raise InputError(f"{self.where(error.row)}: {error.problem}") from None
        except pa.ArrowException:
            raise InputError(f"{self._sheet.source}: the column {name} must hold numbers") from None
        values: NDArray[np.float64] = parsed.to_numpy(zero_copy_only=False)
        self._refuse(name, np.isinf(values) if gaps else ~np.isfinite(values))
        return values

    def preferences(self, name: str) -> NDArray[np.float64]:
        """Return the first answer's share of each win, from numbers or words such as A, B, tie."""
        words = [normalise_name(cell or "") for cell in self.labels(name)]
        if not any(word in VERDICTS for word in words):
            return self.numbers(name)
        for row, word in enumerate(words):
            if word not in VERDICTS:
                problem = f"the {name} {word[:60]!r} is not A, B or tie"
                raise InputError(f"{self.where(row)}: {problem}")
        return np.array([VERDICTS[word] for word in words])

    def cells(self, name: str) -> list[Any]:
        return self._sheet.to_python(self._column(name))

    def labels(self, name: str, *, gaps: bool = False) -> list[str | None]:
        """Return each cell as text, so that 1 in one file is 1 in another."""
        cells = [_label(cell) for cell in self.cells(name)]
        self._refuse(name, np.array([cell is None and not gaps for cell in cells], bool))
        return cells

    def texts(self, name: str) -> list[Any]:
        """Return text as it stands, or lists. An empty cell is empty text."""
        cells = ("" if cell is None else cell for cell in self.cells(name))
        return [
            cell if isinstance(cell, str | list) else json.dumps(cell, default=str)
            for cell in cells
        ]

    def _matches(self, name: str) -> list[int]:
        wanted, headers = str(self._headers.get(name, name)), self._sheet.table.column_names
        # A law of the caller's own may have both N and n.
        spell = str if wanted in headers and not self.is_file else normalise_name
        return [number for number, header in enumerate(headers) if spell(header) == spell(wanted)]

    def _column(self, name: str) -> pa.ChunkedArray:
        if len(matches := self._matches(name)) != 1:
            raise InputError(
                f"{self._sheet.source} needs one column {self._headers.get(name, name)!r}, but has "
                f"{self._sheet.table.column_names[:30]}"
                + (f". Name it with --column {name}=HEADER" if self.is_file else "")
            )
        column = self._sheet.table.column(matches[0])
        return (
            column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        )

    def _refuse_units(self) -> None:
        """A row of units is not skipped, since "billions" changes what the numbers mean."""
        rows = self._sheet.to_python(self._sheet.table.slice(0, 2))
        has_number = [
            any(re.match(r"\s*[-+.]*\d", str(cell)) for cell in row.values()) for row in rows
        ]
        if self.is_file and has_number == [False, True]:
            raise InputError(
                f"{self.where(0)}: this row has no numbers. If it gives units, delete it, "
                "and write sizes in full or with a suffix, such as 7B"
            )

    def _refuse(self, name: str, bad: NDArray[np.bool_]) -> None:
        if bad.any():
            place = self.where(int(bad.argmax()))
            others = f" ({bad.sum():,} rows in all)" if bad.sum() > 1 else ""
            raise InputError(f"{place}: the {name} is missing or infinite{others}")


def _label(cell: object) -> str | None:
    if isinstance(cell, float) and (cell != cell or cell.is_integer()):
        cell = None if cell != cell else int(cell)
    return None if cell is None else str(cell).strip() or None
