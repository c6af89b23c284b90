"""A spreadsheet's row of units, and cells on another scale than the rest."""

import dataclasses
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from surescore._base.errors import CellError
from surescore._base.files import Sheet, is_number_text
from surescore.io._run import warn

_UNIT = re.compile(
    r"[(\[].*[)\]]|-+|(in )?(%|percent(age)?|[$\u20ac\u00a3]|usd|points?|pts|units?|m?s|nats"
    r"|seconds|bits|tokens|fraction|share)"
    r"|\d+ ?(-|\u2013|/|to|or|\.\.) ?\d+|out of \d+|pass/fail",
    re.IGNORECASE,
)
_SAMPLE_ROWS = 20


def without_units(sheet: Sheet) -> Sheet:
    """Skip a first row that has words where the others have numbers, and that names no item."""
    if sheet.separator is None or sheet.lines is None or sheet.table.num_rows < 2:
        return sheet
    units, labels = [], []
    for column in sheet.table.slice(0, _SAMPLE_ROWS).columns:
        first, *rest = column.to_pylist()
        rest, first = [cell for cell in rest if cell is not None], (first or "").strip()
        if rest and all(map(is_number_text, rest)):
            units += [first] if first.strip("-") else []
        elif rest:
            labels.append(first)
    if not units or any(is_number_text(one) and one not in "$\u20ac\u00a3" for one in units):
        return sheet
    if not all(map(_UNIT.fullmatch, units)) and not (
        labels and all(not one or _UNIT.fullmatch(one) for one in labels)
    ):
        return sheet
    warn(f"{sheet.where(0)}: skipped a row of units ({units[0][:40]!r}); no number was rescaled")
    return dataclasses.replace(sheet, table=sheet.table.slice(1), lines=sheet.lines[1:])


def check_percentages(
    texts: pa.ChunkedArray, table: pa.Table, is_data: NDArray[np.bool_], sheet: Sheet
) -> None:
    """Beside 85%, which is 0.85, a plain 90 has most likely lost its sign."""
    if not pa.types.is_string(texts.type) or not pc.any(pc.match_substring(texts, "%")).as_py():
        return
    is_percent = pc.match_substring(texts, "%").fill_null(False)
    largest = max(pc.max(table["score"].filter(is_percent)).as_py() or 0, 1)
    is_large = pc.and_(pc.invert(is_percent), pc.greater(table["score"], largest)).fill_null(False)
    keys = [name for name in ("model", "benchmark", "metric") if name in table.column_names]
    rows = pa.array(np.arange(len(table)), mask=~is_data)
    marks = table.select(["item", *keys])
    for name, chosen in (("percent", is_percent), ("large", is_large)):
        marks = marks.append_column(name, pc.if_else(chosen, rows, None))

    def mixed(keys: list[str]) -> list[tuple[int, int]]:
        found = marks.group_by(keys).aggregate([("large", "min"), ("percent", "min")])
        both = found.select(["large_min", "percent_min"]).drop_null().to_pydict()
        return sorted(zip(*both.values(), strict=True))

    if found := mixed(keys):
        large, percent = found[0]
        problem = (
            f"the score {texts[large].as_py()[:40]!r} has no percent sign, but "
            f"{texts[percent].as_py()[:40]!r} has. Write them on one scale"
        )
        # On a leaderboard, each item is a benchmark and may have a scale of its own.
        if len(found) < 2 or mixed(["item", *keys[1:]]):
            raise CellError(large, problem)
        warn(f"{sheet.where(large)}: {problem}")
