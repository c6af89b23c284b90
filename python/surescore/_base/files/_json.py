"""JSON and JSON Lines."""

import codecs
import io
import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
from numpy.typing import NDArray

from surescore._base.errors import InputError
from surescore._base.files._limits import MAX_NESTING, check_shape
from surescore._base.files._records import to_table
from surescore._base.files._sheet import Sheet, UnknownContentError, count_expected

_SAMPLE_LINES = 1000
_USUAL = json.JSONDecoder()


class Numeral(str):
    """A number with a point or an exponent, as the file spells it."""


# For text that a model will read, where 1.50 is not 1.5.
AS_WRITTEN = json.JSONDecoder(
    parse_float=Numeral, parse_constant=lambda word: None if word == "NaN" else word
)


def lines_to_sheet(data: bytes, source: str) -> Sheet:
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    starts, ends = np.append(0, ends + 1), np.append(ends, len(data))
    filled = np.flatnonzero(ends > starts)
    table = _parse_regular(data, starts[filled], ends[filled], source)
    if table is not None:
        return Sheet(table, source, filled + 1)
    numbers, records = zip(*parse_lines(io.BytesIO(data), source), strict=True)
    return Sheet(to_table(records, source), source, np.array(numbers))


def parse_lines(
    lines: Iterable[bytes], source: str, decoder: json.JSONDecoder = _USUAL
) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, _parse_line(line.rstrip(), source, number, decoder)


def is_json_lines(data: bytes) -> bool:
    first, _, rest = data.removeprefix(codecs.BOM_UTF8).strip().partition(b"\n")
    return first[:1] == b"{" and first.rstrip()[-1:] == b"}" and rest.lstrip()[:1] not in b"},"


def _parse_regular(
    data: bytes, starts: NDArray[np.intp], ends: NDArray[np.intp], source: str
) -> pa.Table | None:
    """Parse at full speed, if all lines fit the types of a sample.

    Left to infer types, Arrow would turn ids that look like dates into timestamps, round long
    integers, and follow nesting without limit.
    """
    picks = np.unique(np.linspace(0, len(starts) - 1, _SAMPLE_LINES).astype(np.intp))
    try:
        sample = [_parse_line(data[starts[pick] : ends[pick]], source, 0) for pick in picks]
        schema = to_table(sample, source).schema
        check_shape(len(starts), len(schema), source)
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(block_size=max(2**20, int((ends - starts).max()) + 1)),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (InputError, pa.ArrowException):
        return None
    return table if table.num_rows == len(starts) else None


def _parse_line(
    line: bytes, source: str, number: int, decoder: json.JSONDecoder = _USUAL
) -> dict[str, Any]:
    record = loads(line, source, number, decoder)
    if not isinstance(record, dict):
        raise InputError(f"{source}, line {number}: each line must be a JSON object")
    return record


def loads(data: bytes, source: str, first_line: int = 1, decoder: json.JSONDecoder = _USUAL) -> Any:
    try:
        return decoder.decode(data.decode().lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        place = f"{source}, line {first_line + error.lineno - 1}"
        raise InputError(f"{place}: invalid JSON at column {error.colno}: {error.msg}") from None
    except UnicodeDecodeError:
        problem = "the text is not valid UTF-8"
    except RecursionError:
        problem = f"values are nested deeper than the limit of {MAX_NESTING} levels"
    except ValueError:
        problem = "a number has too many digits"
    raise InputError(f"{source}, line {first_line}: {problem}")


def find_records(document: Any, source: str, expected: Collection[str]) -> list[dict[str, Any]]:
    """Accept a list of records, an object around one, an object of columns, or a lone record."""
    if isinstance(document, list):
        for index, record in enumerate(document, 1):
            if not isinstance(record, dict):
                raise UnknownContentError(f"{source}, row {index}: each row must be a JSON object")
        return document
    values = list(document.values())
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):  # As pandas writes with orient="split".
        rows_fit = all(isinstance(row, list) and len(row) == len(names) for row in data)
        if rows_fit:
            return [dict(zip(map(str, names), row, strict=True)) for row in data]
    # Of several lists, such as one of scores and one of models, the best match holds the table.
    lists = [(count_expected(one[0], expected), one) for one in values if _is_record_list(one)]
    most = max([count_expected(document, expected), *(count for count, _ in lists)])
    if len(best := [one for count, one in lists if count == most]) == 1:
        # What the wrapper says once, such as the model's name, holds for each record.
        texts = {name: value for name, value in document.items() if isinstance(value, str)}
        shared = {name: text for name, text in texts.items() if count_expected([name], expected)}
        return [shared | record for record in best[0]]
    if values and all(isinstance(value, dict) for value in values):  # As pandas writes by default.
        if not count_expected(document, expected):  # Keyed by names, not by columns.
            if count_expected(values[0], expected):
                return [{"id": key} | record for key, record in document.items()]
            keys = dict.fromkeys(key for column in values for key in column)
            check_shape(len(keys), len(values), source)
            return [{"index": key} | {n: c.get(key) for n, c in document.items()} for key in keys]
        rows: dict[str, dict[str, Any]] = {}
        for name, column in document.items():
            for key, cell in column.items():
                rows.setdefault(key, {})[name] = cell
        return list(rows.values())
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _is_record_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(one, dict) for one in value)
