"""Long tables: one score to a row."""

import contextlib
import re
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.errors import CellError, InputError
from surescore._base.files import File, Sheet, UnknownContentError, parse_numbers
from surescore.io._headers import how_to_map, is_usual_header, match_headers, quote_headers
from surescore.io._run import Reading, warn
from surescore.io._summaries import UNNAMED, without_summaries
from surescore.io._units import check_percentages
from surescore.results import Results
from surescore.results._columns import LABELS, REQUIRED, WHOLE_BENCHMARK, refuse, typed
from surescore.results._known import metric_named
from surescore.results._metadata import METADATA_KEY
from surescore.results._metric import DEFAULT_METRIC

# Where a melted table keeps its scores as they were written, under a name that no header has.
AS_WRITTEN = "\0score"


def is_stored(sheet: Sheet) -> bool:
    return METADATA_KEY.encode() in (sheet.table.schema.metadata or {})


@contextlib.contextmanager
def naming_rows(sheet: Sheet) -> Iterator[None]:
    """Put the file, and the line of a faulty row, in front of an error."""
    try:
        yield
    except CellError as error:
        raise InputError(f"{sheet.where(error.row)}: {error.problem}") from None
    except InputError as error:
        raise type(error)(f"{sheet.source}: {error}") from None


def read_long(
    sheet: Sheet, columns: Mapping[str, str], reading: Reading, file: File | None, name: str | None
) -> Results:
    """`name` is that of a workbook's sheet, if it has several."""
    metrics = reading.metrics
    stored = (sheet.table.schema.metadata or {}).get(METADATA_KEY.encode())
    if stored and file is not None and not columns:
        return Results(sheet.table, metrics=metrics)
    if not sheet.table.num_rows:
        raise UnknownContentError("there are no rows of scores")

    headers = sheet.table.column_names
    found = match_headers(headers, columns)
    cells = {key: clean(key, sheet.table.column(index)) for key, index in found.items()}
    if "item" not in cells and _are_totals(cells):
        cells["item"] = pa.chunked_array([pa.repeat(WHOLE_BENCHMARK, sheet.table.num_rows)])
    if file is not None and "model" not in cells and "item" in cells and "score" in cells:
        model = name or _name_of(file)
        cells = {"model": pa.chunked_array([pa.repeat(model, sheet.table.num_rows)])} | cells
        warn(f"{sheet.source} has no model column, so its model is named {model!r}")
    for key in (key for key in reversed(REQUIRED) if key not in cells):
        raise UnknownContentError(
            f"no {key} column among {quote_headers(headers)}. {how_to_map(key)}"
        )
    for index, header in enumerate(headers):
        if index not in found.values() and header != AS_WRITTEN:
            while header in cells:
                header += "_"
            column = sheet.table.column(index)
            is_of_total = header in ("stderr", "n_items")
            cells[header] = clean(header, column) if is_of_total else column

    defined, meaning = metrics, metric_named(header := headers[found["score"]])
    if not (metrics or stored or "metric" in cells or header == DEFAULT_METRIC):
        if header not in columns.values() and not is_usual_header(header):
            defined = {header: meaning}
        elif not (meaning.direction_assumed and meaning.higher_is_better):
            defined = {DEFAULT_METRIC: meaning}
    # A row of totals often has no label. Any other row needs one.
    keys = [key for key in ("model", "item") if cells[key].null_count and not stored]
    named = {key: typed(key, cells[key], pa.string()).fill_null(UNNAMED) for key in keys}
    results = Results(
        pa.table(cells | named, metadata={METADATA_KEY: stored} if stored else None),
        metrics=defined,
        provenance=None if stored or file is None else {"file": file.path.name},
    )
    is_weighted = "weight" in found and cells["weight"].null_count < len(results)
    if is_weighted and not stored and not set(results.metrics) <= set(metrics):
        warn(
            f"{sheet.source} has weights, so its scores are averaged by weight. If they are totals "
            "to divide by the weights (bits over bytes), pass --aggregate ratio, or metrics="
            "{NAME: Metric(aggregate='ratio')}"
        )
    if stored:
        return results
    texts = sheet.table.column(AS_WRITTEN if AS_WRITTEN in headers else found["score"])
    table = results.to_arrow()
    is_data = without_summaries(table, sheet.source, reading, is_file=file is not None)
    if "item" in keys:
        is_data &= ~pc.and_(cells["item"].is_null(), table["score"].is_null()).to_numpy()
    for key in keys:
        refuse(pc.and_(cells[key].is_null(), pa.array(is_data)), f"the {key} is missing")
    check_percentages(texts, table, is_data)
    return results if is_data.all() else Results(table.filter(is_data))


def _are_totals(cells: Mapping[str, pa.ChunkedArray]) -> bool:
    """Whether each model has one score on each benchmark. More would be items without ids."""
    keys = [key for key in cells if key in (*LABELS, "step")]
    if not {"model", "benchmark", "score"} <= set(cells):
        return False
    labels = pa.table({key: typed(key, cells[key], pa.string()) for key in keys})
    return bool(labels.group_by(keys).aggregate([]).num_rows == labels.num_rows)


def _name_of(file: File) -> str:
    """Runs are often kept as MODEL/results.csv, where the file's name tells nothing apart."""
    is_generic = re.fullmatch("results?|scores|predictions|output|eval", file.stem.lower())
    return file.folder.name if is_generic else file.stem


def clean(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    column = column.cast(pa.string())
    if name not in LABELS:
        return parse_numbers(column, name)
    # Labels that look the same must pair up.
    column = pc.utf8_trim_whitespace(column)
    if not pc.all(pc.string_is_ascii(column)).as_py():
        column = pc.utf8_normalize(pc.utf8_trim(column, "\u200b\ufeff"), "NFC")
    # A spreadsheet or a data frame writes the id 1 as 1.0. Beside 1.1, though, that is its name.
    if name in ("item", "run", "cluster") and pc.any(pc.ends_with(column, ".0")).as_py():
        whole = pc.replace_substring_regex(column, r"^(-?\d+)\.0$", r"\1")
        column = column if pc.any(pc.match_substring_regex(whole, r"^\d+\.\d+$")).as_py() else whole
    return pc.if_else(pc.equal(column, ""), None, column)
