"""Tables of pairwise battles, and AlpacaEval's annotations."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.errors import CellError, InputError
from surescore._base.files import VERDICTS, Sheet, UnknownContentError, normalise_name
from surescore.io._headers import find_header, how_to_map
from surescore.io._long import clean, naming_rows
from surescore.results import Battles

_SIDES = (
    ("model_a", "model_b"),
    ("left", "right"),
    ("generator_1", "generator_2"),
    ("model_1", "model_2"),
    ("model_x", "model_y"),
)
_ITEMS = ("item", "item_id", "question_id", "prompt_id", "prompt", "instruction", "question")
_ONE_HOT = ("winner_model_a", "winner_model_b")
BATTLE_HEADERS = (*(name for pair in _SIDES for name in pair), "winner", "outcome", "preference")


def read_battles(sheet: Sheet, columns: Mapping[str, str]) -> Battles | None:
    """Read a table of battles, or return None if it is not one."""
    table = sheet.table

    def find(column: str, *names: str) -> int | None:
        return find_header(table.column_names, columns, column, names)

    with naming_rows(sheet):
        sides = ((find("model_a", a), find("model_b", b)) for a, b in _SIDES)
        first, second = next((pair for pair in sides if None not in pair), (None, None))
        if first is None or second is None:
            return None
        cells = {"model_a": _labels(table, first), "model_b": _labels(table, second)}
        used = [first, second]
        if "winner" not in columns and (index := find("outcome", "outcome")) is not None:
            try:
                outcome = clean("outcome", table.column(index))
            except CellError:
                outcome = _from_winners(_labels(table, index), cells)
        elif (index := find("winner", "winner")) is not None:
            outcome = _from_winners(_labels(table, index), cells)
        elif (index := find("preference", "preference")) is not None:
            # From 1 (the first is better) to 2. Older versions wrote 0 for a draw, and -1
            # where the judge's reply could not be parsed.
            preference = _numbers(table, index)
            preference = pc.if_else(pc.equal(preference, -1), None, preference)
            outcome = pc.if_else(pc.equal(preference, 0), 0.5, pc.subtract(2.0, preference))
        elif None not in (flags := [find(name, name) for name in _ONE_HOT]):
            lead = pc.subtract(*(_numbers(table, flag) for flag in flags))
            outcome = pc.divide(pc.add(lead, 1), 2)
        elif find("score", "score") is not None or _holds_numbers(table, first):
            return None  # A wide table can have models named "model 1" and "model 2".
        else:
            raise UnknownContentError(
                f"these battles have no winner column. {how_to_map('winner')}"
            )
        cells["outcome"] = outcome
        used += [index] if index is not None else []
        for name, names in (("item", _ITEMS), ("benchmark", ("benchmark",))):
            index = find(name, *names)
            if index is not None and not pa.types.is_nested(table.field(index).type):
                cells[name] = _labels(table, index)
                used.append(index)
            elif name in columns:
                raise InputError(f"there is no column {columns[name]!r} of ids")
        for index, header in enumerate(table.column_names):
            if index not in used and header != "winner":
                while header in cells:
                    header += "_"
                cells[header] = table.column(index)
        return Battles(cells)


def _labels(table: pa.Table, index: int) -> pa.ChunkedArray:
    try:
        return clean("item", table.column(index).cast(pa.string()))
    except pa.ArrowException:
        raise InputError(f"the column {table.column_names[index]!r} must hold text") from None


def _numbers(table: pa.Table, index: int | None) -> pa.ChunkedArray:
    assert index is not None
    return clean(table.column_names[index], _labels(table, index))


def _holds_numbers(table: pa.Table, index: int) -> bool:
    try:
        _numbers(table, index)
    except CellError:
        return False
    return True


def _from_winners(winner: pa.ChunkedArray, sides: Mapping[str, pa.ChunkedArray]) -> pa.ChunkedArray:
    """A winner is a side, a tie, or a model's name. Names come first, as a model may be "b"."""
    words = winner.unique().drop_null()
    shares = [VERDICTS.get(normalise_name(word)) for word in words.to_pylist()]
    outcome = pa.array(shares, pa.float64()).take(pc.index_in(winner, words))
    for side, share in (("model_a", 1.0), ("model_b", 0.0)):
        outcome = pc.if_else(pc.equal(winner, sides[side]).fill_null(False), share, outcome)
    if (row := pc.index(pc.and_(outcome.is_null(), winner.is_valid()), True).as_py()) >= 0:
        word = f"{winner[row].as_py()!r:.60}"
        raise CellError(row, f"the winner {word} is not model_a, model_b, tie or either model")
    return outcome
