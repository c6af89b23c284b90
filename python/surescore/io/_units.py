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


def check_percentages(texts: pa.ChunkedArray, table: pa.Table, is_data: NDArray[np.bool_]) -> None:
    """Beside 85%, which is 0.85, a plain 90 has most likely lost its sign."""
    if not pa.types.is_string(texts.type) or not pc.any(pc.match_substring(texts, "%")).as_py():
        return
    is_percent, scores = pc.match_substring(texts, "%").fill_null(False), table["score"]
    is_large = pc.greater(scores, max(pc.max(scores.filter(is_percent)).as_py() or 0, 1))
    rows = pa.array(np.arange(len(table)), mask=~is_data)
    marks = {"a": pc.if_else(is_large, rows, None), "b": pc.if_else(is_percent, rows, None)}
    keys = {name: table[name] for name in ("benchmark", "metric") if name in table.column_names}

    def mixed(axis: str) -> list[tuple[int, int]]:
        groups = pa.table(marks | keys | {axis: table[axis]}).group_by([axis, *keys])
        both = groups.aggregate([("a", "min"), ("b", "min")]).select(["a_min", "b_min"])
        return sorted(zip(*both.drop_null().to_pydict().values(), strict=True))

    # On a leaderboard, each item is a benchmark and may have a scale of its own.
    if (found := mixed("model")) and (len(found) < 2 or mixed("item")):
        large, percent = (f"{texts[row].as_py()!r:.40}" for row in found[0])
        problem = f"the score {large} has no percent sign, but {percent} has"
        raise CellError(found[0][0], f"{problem}. Write them on one scale")
