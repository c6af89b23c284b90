"""Long tables: one score to a row."""

import contextlib
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.errors import CellError, InputError
from surescore._base.files import File, Sheet, UnknownContentError, parse_numbers
from surescore.io._headers import how_to_map, is_usual_header, match_headers, quote_headers
from surescore.io._run import warn
from surescore.io._summaries import without_summaries
from surescore.io._units import check_percentages
from surescore.results import Metric, Results
from surescore.results._columns import LABELS, REQUIRED
from surescore.results._known import metric_named
from surescore.results._metadata import METADATA_KEY
from surescore.results._metric import DEFAULT_METRIC

# Where a melted table keeps its scores as they were written, under a name that no header has.
AS_WRITTEN = "\0score"
_UNNAMED = "(no label)"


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
    sheet: Sheet,
    columns: Mapping[str, str],
    metrics: Mapping[str, Metric],
    *,
    file: File | None,
    sheet_name: str | None,
) -> Results:
    with naming_rows(sheet):
        return _read(sheet, columns, metrics, file, sheet_name)


def _read(
    sheet: Sheet,
    columns: Mapping[str, str],
    metrics: Mapping[str, Metric],
    file: File | None,
    sheet_name: str | None,
) -> Results:
    stored = (sheet.table.schema.metadata or {}).get(METADATA_KEY.encode())
    if stored and file is not None and not columns:
        return Results(sheet.table, metrics=metrics)
    if not sheet.table.num_rows:
        raise UnknownContentError("there are no rows of scores")

    headers = sheet.table.column_names
    found = match_headers(headers, columns)
    cells = {name: clean(name, sheet.table.column(index)) for name, index in found.items()}
    if file is not None and "model" not in cells and "item" in cells and "score" in cells:
        model = sheet_name or _name_of(file)
        cells = {"model": pa.repeat(model, sheet.table.num_rows)} | cells
        warn(f"{sheet.source} has no model column, so its model is named {model!r}")
    for name in reversed(REQUIRED):
        if name not in cells:
            raise UnknownContentError(
                f"no {name} column among {quote_headers(headers)}. {how_to_map(name)}"
            )
    for index, header in enumerate(headers):
        if index not in found.values() and header != AS_WRITTEN:
            while header in cells:
                header += "_"
            cells[header] = sheet.table.column(index)

    defined, header = metrics, headers[found["score"]]
    if not (metrics or stored or "metric" in cells or header == DEFAULT_METRIC):
        if header not in columns.values() and not is_usual_header(header):
            defined = {header: metric_named(header)}
        elif (
            not (meaning := metric_named(header)).direction_assumed or not meaning.higher_is_better
        ):
            defined = {DEFAULT_METRIC: meaning}
    # A row of totals often has no label. Any other row needs one.
    is_unnamed = cells["item"].is_null().to_numpy() & (cells["item"].type == pa.string())
    named = {"item": cells["item"].fill_null(_UNNAMED)} if is_unnamed.any() and not stored else {}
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
    is_blank = is_unnamed & table["score"].is_null().to_numpy()
    if not (is_data := without_summaries(table, sheet.source) & ~is_blank).all():
        results = Results(table.filter(is_data))
    if (is_unnamed & is_data).any():
        raise CellError(int((is_unnamed & is_data).argmax()), "the item is missing")
    check_percentages(texts, table, is_data, sheet)
    _note_marks(results.to_arrow(), sheet.source)
    return results


def _note_marks(table: pa.Table, source: str) -> None:
    """-1 beside 0 and 1 may be a loss, a tie and a win. Beside ratings, it is hardly a score."""
    scores = table["score"]
    least = pc.min(scores).as_py()
    if least not in (-1, -99, -100, -999, -9999):
        return
    rest = scores.filter(pc.not_equal(scores, least))
    n_marks = len(scores) - scores.null_count - len(rest)
    is_verdict = least == -1 and pc.all(pc.is_in(rest, pa.array([0.0, 1.0]))).as_py()
    if len(rest) and pc.min(rest).as_py() >= 0 and not (is_verdict and 4 * n_marks > len(rest)):
        warn(
            f"{source}: {least:g} counts as a score ({n_marks:,} times), though no other is "
            "negative. If it means 'not scored', leave those cells empty"
        )


def _name_of(file: File) -> str:
    """Runs are often kept as MODEL/results.csv, where the file's name tells nothing apart."""
    is_generic = file.stem.lower() in (
        "results",
        "result",
        "scores",
        "predictions",
        "output",
        "eval",
    )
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
