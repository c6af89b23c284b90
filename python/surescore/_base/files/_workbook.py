"""Excel workbooks. Each sheet becomes delimited text, so titles and blank rows read as there."""

import csv
import datetime
import io
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from xlfmt import format_value

from surescore._base.errors import InputError
from surescore._base.files._delimited import parse_delimited
from surescore._base.files._limits import check_cells, check_shape, check_size
from surescore._base.files._sheet import Sheet
from surescore._base.files._sources import unpack

WORKBOOK_MEMBER = "xl/workbook.xml"
_MAX_ROWS = 2**20  # Excel's own limit.
# openpyxl lists merged cells only if it loads every cell at once.
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]{1,3})(\d+):[A-Z]+(\d+)""")


def parse_workbook(
    data: bytes, path: Path, size_on_disk: int, expected: Collection[str], as_shown: bool
) -> dict[str, Sheet]:
    """Read each visible sheet that has cells. A formula gives the value that was saved with it."""
    import openpyxl

    source, members = str(path), unpack(data, path)
    if any(b"<!ENTITY" in member for member in members.values()):
        raise InputError(f"{source} declares XML entities, which no workbook needs")
    check_cells(sum(member.count(b"<") for member in members.values()), size_on_disk, source)
    texts = {}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            n_cells = n_letters = 0
            for sheet in (one for one in book.worksheets if one.sheet_state == "visible"):
                text = io.StringIO()
                writer = csv.writer(text, lineterminator="\n")
                rows = _rows(sheet, members[sheet._worksheet_path], as_shown)
                for count, row in enumerate(rows, 1):
                    if count > _MAX_ROWS:
                        raise InputError(f"{source} has more than the limit of {_MAX_ROWS:,} rows")
                    check_shape(count, len(row), source)
                    # A far cell stands for a whole row, and all cells can refer to one long text.
                    check_cells(n_cells := n_cells + len(row), size_on_disk, source)
                    check_size(n_letters := n_letters + sum(map(len, row)), source)
                    writer.writerow(row)
                if text.getvalue().strip('," \n'):
                    texts[sheet.title] = text.getvalue()
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file.
        raise InputError(f"{source}: the workbook is damaged ({error!r})") from None
    if not texts:
        raise InputError(f"{source} is empty")
    return {
        name: parse_delimited(text.encode(), f"{source}, sheet {name!r}", expected)
        for name, text in texts.items()
    }


def _rows(sheet: Any, xml: bytes, as_shown: bool) -> Iterator[list[str]]:
    """A cell that is merged down several rows stands in each of them that has other cells."""
    from openpyxl.utils import column_index_from_string

    merges = defaultdict(list)
    for letters, top, bottom in _MERGED.findall(xml):
        merges[int(top)].append((column_index_from_string(letters.decode()) - 1, int(bottom)))
    spanning: dict[int, tuple[str, int]] = {}
    sheet.reset_dimensions()  # Some programs write wrong ones.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = [
            "" if one.value is None else _text(one.value, one.number_format, as_shown)
            for one in cells
        ]
        spanning = {column: span for column, span in spanning.items() if span[1] >= number}
        for column, (text, _) in spanning.items() if any(row) else ():
            row += [""] * (column + 1 - len(row))
            row[column] = text
        spanning |= {
            at: (row[at], bottom) for at, bottom in merges.get(number, ()) if at < len(row)
        }
        yield row


def _text(value: object, pattern: str, as_shown: bool) -> str:
    if not as_shown:  # Every digit, and the percent sign, which tells the scale.
        is_percent = type(value) in (int, float) and pattern.endswith("%")
        return f"{Decimal(repr(value)).scaleb(2):f}%" if is_percent else str(value)
    if pattern == "General" and type(value) in (int, float):  # As in a column wide enough.
        return f"{value:.15g}"
    is_formatted = isinstance(value, int | float | datetime.date | datetime.time)
    return str(format_value(value, pattern)).strip() if is_formatted else str(value)
