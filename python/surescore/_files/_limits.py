"""The sizes past which a file is refused. docs/limits.md states them."""

from surescore._errors import InputError

MAX_BYTES = 2**30  # After decompression.
MAX_CELLS = 2**28  # Parquet, sparse JSON and short rows hold far more cells than bytes.
MAX_COLUMNS = 10_000
MAX_EXPANDED_BYTES = 2**33  # Of a Parquet file's values in memory.
MAX_FILES = 100_000  # In a folder or an archive.
MAX_NESTING = 32
MAX_TITLE_LINES = 50


def check_size(n_bytes: int, source: object) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(f"{source} holds more than the limit of {MAX_BYTES:,} bytes. Split it")


def check_expanded(n_bytes: int, source: str) -> None:
    if n_bytes > MAX_EXPANDED_BYTES:
        raise InputError(
            f"{source} would take more than the limit of {MAX_EXPANDED_BYTES:,} bytes of memory. "
            "Split it, or leave out long texts and lists"
        )


def check_shape(n_rows: int, n_columns: int, source: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns")
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(f"{source} has more than the limit of {MAX_CELLS:,} cells. Split it")
