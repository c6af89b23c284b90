"""Parquet files."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from surescore._base.errors import InputError
from surescore._base.files import _limits
from surescore._base.files._sheet import Sheet

PARQUET_MAGIC = b"PAR1"


def parse_parquet(data: bytes, source: str) -> Sheet:
    with _opening(data, source) as file:
        _check_expansion(data, file.metadata, source)
        table = file.read()
        table.validate(full=True)  # Arrow's reader takes on trust that text is UTF-8.
    return Sheet(table, source)


def parquet_columns(data: Path | bytes, source: str) -> list[str]:
    with _opening(data, source) as file:
        return list(file.schema_arrow.names)


def parquet_records(
    data: Path | bytes, source: str, columns: Sequence[str] = ()
) -> Iterator[dict[str, Any]]:
    """Read a few rows at a time, of all columns, or of some, or of fields such as ``doc.id``."""
    with _opening(data, source, buffer_size=2**20, pre_buffer=False) as file:
        _check_expansion(data, file.metadata, source, columns)
        for batch in file.iter_batches(64, columns=columns or None):
            yield from Sheet(batch, source).to_python(batch)


@contextlib.contextmanager
def _opening(data: Path | bytes, source: str, **options: Any) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(
            pa.BufferReader(data) if isinstance(data, bytes) else pa.OSFile(str(data)),
            page_checksum_verification=True,
            **options,
        ) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{source}: the Parquet data is damaged or cut short ({error})") from None


def _check_expansion(
    data: Path | bytes, metadata: pq.FileMetaData, source: str, columns: Sequence[str] = ()
) -> None:
    """A few kilobytes can stand for terabytes: long lists, or long texts that are stored once."""
    _limits.check_shape(metadata.num_rows, metadata.num_columns, source)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    total = 0
    for index in range(metadata.num_columns):
        path = f"{metadata.schema.column(index).path}."
        if columns and not any(path.startswith(f"{name}.") for name in columns):
            continue
        chunks = [group.column(index) for group in groups]
        size = sum(max(8 * one.num_values, one.total_uncompressed_size) for one in chunks)
        _limits.check_expanded(total + size, source)
        column = metadata.schema.column(index)
        at_worst = sum(one.num_values * one.total_uncompressed_size for one in chunks)
        if column.physical_type == "FIXED_LEN_BYTE_ARRAY":
            size = max(size, column.length * sum(one.num_values for one in chunks))
        elif (
            column.physical_type == "BYTE_ARRAY"
            and at_worst > _limits.MAX_EXPANDED_BYTES // metadata.num_columns
            and not any(name.startswith("DELTA") for one in chunks for name in one.encodings)
        ):
            with _opening(data, source, metadata=metadata, read_dictionary=[index]) as coded:
                for number, chunk in enumerate(chunks):
                    if chunk.has_dictionary_page:
                        cells = coded.reader.read_row_group(number, [index]).column(0)
                        size += sum(map(_text_bytes, cells.chunks))
        total += size
    _limits.check_expanded(total, source)


def _text_bytes(cells: pa.Array) -> int:
    """Count the bytes that the dictionary-coded texts in a column of any nesting stand for."""
    if pa.types.is_struct(cells.type):
        return sum(map(_text_bytes, cells.flatten()))
    if pa.types.is_nested(cells.type):
        return _text_bytes(cells.values)
    if not pa.types.is_dictionary(cells.type):
        return 0
    return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
