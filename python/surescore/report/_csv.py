"""A report's tables as one CSV file. The first two columns say which table a row is from."""

import csv
import io

from surescore._base.notes import printable
from surescore.report._blocks import Bold, Cell, Layout, PValue, Rounded, Signed, Table


def render(layout: Layout) -> str:
    return _written(
        [
            _fields("section", section.title) | _fields("table", block.title) | record
            for section in layout.sections
            for block in section.blocks
            if isinstance(block, Table)
            for record in _records(block)
        ]
    )


def table(block: Table) -> str:
    return _written(_records(block))


def _records(block: Table) -> list[dict[str, object]]:
    fields = (map(_fields, block.header, row) for row in block.rows)
    return [{name: value for one in row for name, value in one.items()} for row in fields]


def _written(records: list[dict[str, object]]) -> str:
    names = list(dict.fromkeys(name for record in records for name in record))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_guard, names))
    writer.writerows([record.get(name) for name in names] for record in records)
    return text.getvalue()


def _fields(name: str, cell: Cell) -> dict[str, object]:
    if isinstance(cell, Signed | Bold | PValue | Rounded):
        cell = cell.value
    if isinstance(cell, str):
        return {name: _guard(cell)}
    if cell is None or isinstance(cell, int | float):
        return {name: cell}
    return {name: cell.estimate, f"{name} low": cell.low, f"{name} high": cell.high}


def _guard(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
