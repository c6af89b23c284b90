"""From a task's file or Python objects to plain records."""

import ast
import functools
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from surescore._base.errors import InputError
from surescore._base.extras import require
from surescore._base.files import Content, File, normalise_name, read_text

Source = str | os.PathLike[str] | Iterable[Any]
Split = Literal["paragraph", "line", "file"]

_TEXT_SUFFIXES = {".txt", ".text", ".md", ".rst", ".raw", ".tokens"}
_normalised = functools.lru_cache(maxsize=1024)(normalise_name)


class SourceRow(NamedTuple):
    """A row of a source, and its place for a message."""

    values: Mapping[str, Any]
    where: str


def read_records(
    source: Source, *, split: Split | None, expected: Iterable[str]
) -> list[SourceRow] | Iterator[SourceRow]:
    """Return a list if the source is in memory anyway, and otherwise read it as it is asked for."""
    if not isinstance(source, str | os.PathLike):
        return _from_objects(source)
    path = Path(source)
    if is_saved_dataset(path):
        require("lm-eval", "datasets", purpose="Reading a saved dataset")
        import datasets

        return _from_objects(datasets.load_from_disk(str(path)))
    if split == "file":
        text = read_text(source)
        records = iter([SourceRow({"text": text}, f"{source}, line 1")] * bool(text.strip()))
        is_large = False
    else:
        is_large = (content := Content(File(path))).is_large
        if split or _uncompressed(source).suffix.lower() in _TEXT_SUFFIXES:
            lines = (line.decode().removesuffix("\n") for line in content.lines())
            records = _from_lines(lines, source, split)
        else:
            records = itertools.starmap(SourceRow, content.rows_as_written(list(expected)))
    if is_large:
        return records
    if not (listed := list(records)):
        raise InputError(f"{source} is empty, so it has no items")
    return listed


def is_saved_dataset(path: Path) -> bool:
    return (path / "state.json").is_file() or (path / "dataset_dict.json").is_file()


def source_name(source: Source) -> str:
    return _uncompressed(source).stem if isinstance(source, str | os.PathLike) else "task"


def look_up(record: Mapping[str, Any], field: str, absent: object = None) -> Any:
    """Return a field's value, or `absent`. Dots reach into nested records: ``choices.text``."""
    if field in record:
        return record[field]
    sought = _normalised(field)
    for name, value in record.items():
        if _normalised(str(name)) == sought:
            return value
    outer, dot, inner = field.partition(".")
    nested = look_up(record, outer) if dot else None
    return look_up(nested, inner, absent) if isinstance(nested, Mapping) else absent


def parse_list(cell: str) -> object:
    """Read a list that was saved into one cell, as JSON or as Python prints it."""
    try:
        return json.loads(cell, parse_float=str)
    except (ValueError, RecursionError):
        pass
    try:
        parsed = ast.literal_eval(cell.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return cell
    # NumPy prints a list without commas, and Python reads that as one joined string.
    return parsed if isinstance(parsed, list | tuple) and len(parsed) > 1 else cell


def _uncompressed(path: str | os.PathLike[str]) -> Path:
    path = Path(path)
    return path.with_suffix("") if path.suffix in (".gz", ".bz2", ".xz", ".zst") else path


def _from_lines(lines: Iterable[str], source: object, split: Split | None) -> Iterator[SourceRow]:
    runs = itertools.groupby(enumerate(lines, 1), key=lambda line: bool(line[1].strip()))
    for run in (run for is_filled, run in runs if is_filled):
        for piece in ([line] for line in run) if split == "line" else [list(run)]:
            text = "\n".join(line for _, line in piece)
            yield SourceRow({"text": text}, f"{source}, line {piece[0][0]}")


def _from_objects(source: Any) -> list[SourceRow] | Iterator[SourceRow]:
    if isinstance(source, pa.Table):
        source = source.to_pylist()
    elif hasattr(source, "iterrows"):  # A pandas frame would iterate over its column names.
        source = source.astype(object).where(source.notna(), None).to_dict("records")
    elif type(source).__name__.endswith("DatasetDict"):
        raise InputError(f"the dataset has the splits {list(source)}. Choose one of them")
    elif not hasattr(type(source), "__iter__") and hasattr(source, "__getitem__"):
        source = map(source.__getitem__, range(len(source)))  # As a torch dataset is read.
    if isinstance(source, Mapping | bytes) or not hasattr(type(source), "__iter__"):
        raise InputError(
            f"a task is a path, or a list of texts or of records, not a {type(source).__name__}"
        )
    records = itertools.starmap(_as_record, enumerate(source, 1))
    return list(records) if isinstance(source, list | tuple) else records


def _as_record(number: int, row: object) -> SourceRow:
    if not isinstance(row, str | Mapping):
        raise InputError(
            f"record {number}: expected a text or a dict, found a {type(row).__name__}"
        )
    return SourceRow({"text": row} if isinstance(row, str) else row, f"record {number}")
