"""Choosing a parser from a file's content."""

import io
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from surescore._base.caching import cached_property
from surescore._base.errors import InputError
from surescore._base.files import _json, _json_stream, _limits, _parquet
from surescore._base.files._bytes import to_utf8
from surescore._base.files._delimited import parse_delimited
from surescore._base.files._records import to_table
from surescore._base.files._sheet import Sheet, UnknownContentError, normalise_name
from surescore._base.files._sources import ZIP_MAGIC, File, is_tar, unpack, zip_members, zip_names
from surescore._base.files._workbook import WORKBOOK_MEMBER, parse_workbook

# A title such as "[draft] results" also starts with a bracket.
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(\{\s*["\'}]|\[\s*([\[\]{"]|[-\d.]+\s*[,\]]|\Z))')
_JSON_UNDER_A_TITLE = re.compile(rb'(#|//)[^\n]*\n\s*[\[{]\s*["{]')
_FENCED = re.compile(rb"```\w*\n(.*\n)```\s*", re.DOTALL)


class Content:
    """What a file holds, parsed no further than is asked for.

    Only `sheets` and `members` hold all of a large file at once.
    """

    def __init__(self, file: File) -> None:
        self.file, self.source = file, str(file.path)
        self.size_on_disk, self.is_large, self._is_compressed = file.archive_size, False, True
        if file.archive is None and file.path.is_file():  # A pipe can be read only once.
            self.size_on_disk = file.path.stat().st_size
            with file.open() as stream:
                self._start = stream.read(_json_stream.PIECE_BYTES + 1)
                self._is_compressed = not isinstance(stream, io.BufferedReader)
            self.is_large = len(self._start) > _json_stream.PIECE_BYTES
        else:
            self._start = file.read()
            self.size_on_disk = self.size_on_disk or len(self._start)
        self._is_zip = self._start.startswith(ZIP_MAGIC)
        self._is_parquet = self._start.startswith(_parquet.PARQUET_MAGIC)
        self._is_text = not (self._is_zip or self._is_parquet or is_tar(self._start))
        self._is_streamed = self.is_large and bool(_JSON_START.match(self._start))

    @cached_property
    def _bytes(self) -> bytes:
        return self.file.read() if self.is_large else self._start

    @property
    def _seekable(self) -> Path | bytes:
        return self._bytes if self._is_compressed else self.file.path

    @cached_property
    def _text(self) -> bytes:
        data = to_utf8(self.file.read() if self.is_large else self._start, self.source)
        if _JSON_START.match(data):
            _limits.check_values(data, self.size_on_disk, self.source)
        if fenced := _FENCED.fullmatch(data):
            data = b"\n" + fenced[1]  # Line numbers stay as they were.
        if not data or data.isspace():
            raise UnknownContentError(f"{self.source} is empty")
        if data.startswith(b"version https://git-lfs"):
            raise InputError(f"{self.source} is a Git LFS pointer. Run 'git lfs pull'")
        return data

    @cached_property
    def member_names(self) -> list[str]:
        """Those of a zip archive."""
        return zip_names(self._seekable, self.file.path) if self._is_zip else []

    @property
    def is_archive(self) -> bool:
        return not (self._is_text or self._is_parquet or WORKBOOK_MEMBER in self.member_names)

    def members(self) -> dict[str, bytes]:
        """Everything in a zip or tar archive, by name."""
        return unpack(self._bytes, self.file.path)

    def member_records(self, names: Sequence[str]) -> Iterator[Any]:
        """Parse some members of a zip archive as JSON."""
        members = zip_members(self._seekable, names, self.file.path)
        for name, data in zip(names, members, strict=True):
            _limits.check_values(data, self.size_on_disk, self.source)
            yield _json.loads(data, f"{self.source}/{name}")

    @cached_property
    def column_names(self) -> list[str]:
        """Those of a Parquet file."""
        return _parquet.parquet_columns(self._seekable, self.source) if self._is_parquet else []

    def columns_of(self, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Iterate over the rows of a Parquet file, with only these columns."""
        return _parquet.parquet_records(self._seekable, self.source, columns)

    @cached_property
    def _is_json(self) -> bool:
        return self._is_streamed or (
            self._is_text
            and bool(_JSON_START.match(self._text) or _JSON_UNDER_A_TITLE.match(self._text))
        )

    @cached_property
    def _is_lines(self) -> bool:
        return self._is_json and _json.is_json_lines(self._text)

    @cached_property
    def _document(self) -> Any:
        return _json.loads(self._text, self.source)

    @cached_property
    def first(self) -> dict[str, Any]:
        """The JSON object, or the first of a list or of lines of them. Empty if there is none.

        In a large file, a long list or object in it is a `Lazy`, which is read when iterated.
        """
        first: object = next(self.records(), {}) if self._is_json else {}
        return first if isinstance(first, dict) else {}

    def records(self) -> Any:
        """Iterate over the JSON lines, the entries of a JSON list, or the lone JSON object."""
        if self._is_streamed:
            return _json_stream.records(self.file)
        if self._is_lines:
            return (record for _, record in _json.parse_lines(io.BytesIO(self._text), self.source))
        return iter(self._document if isinstance(self._document, list) else [self._document])

    def sheets(self, expected: Iterable[str] = (), *, as_shown: bool = False) -> dict[str, Sheet]:
        """Parse as tables: each of a workbook by its name, or the only one of another file.

        `expected` is the column names that the caller knows. They tell the header from a title
        above it, and a JSON record from an object wrapped around the records. With `as_shown`, a
        workbook's numbers are rounded and spelled as its cells display them.
        """
        names = {normalise_name(name) for name in expected}
        if self.is_archive:
            raise InputError(f"{self.source} is an archive. Unpack it")
        if self._is_zip:
            return parse_workbook(self._bytes, self.file.path, self.size_on_disk, names, as_shown)
        if self._is_parquet:
            return {"": _parquet.parse_parquet(self._bytes, self.source)}
        if self._is_lines:
            return {"": _json.lines_to_sheet(self._text, self.source)}
        if self._is_json:
            records = _json.find_records(self._document, self.source, names)
            return {"": Sheet(to_table(records, self.source), self.source)}
        return {"": parse_delimited(self._text, self.source, names)}

    def only_sheet(self, expected: Iterable[str], *, as_shown: bool = False) -> Sheet:
        if len(sheets := self.sheets(expected, as_shown=as_shown)) > 1:
            raise InputError(f"{self.source} has the sheets {list(sheets)}. Save one by itself")
        return next(iter(sheets.values()))

    def lines(self) -> Iterator[bytes]:
        """Iterate over the lines of a text, in UTF-8."""
        if not self.is_large or b"\0" in self._start or b"\n" not in self._start:
            yield from io.BytesIO(to_utf8(self._bytes, self.source))
            return
        with self.file.open() as stream:  # Pieces that end with a line can be decoded apart.
            n_lines = 0
            while piece := stream.read(2**20) + stream.readline(_limits.MAX_BYTES + 1):
                _limits.check_size(len(piece), f"{self.source}, line {n_lines + 1}")
                yield from io.BytesIO(piece := to_utf8(piece, self.source, n_lines))
                n_lines += piece.count(b"\n")

    def rows_as_written(self, expected: Collection[str]) -> Iterator[tuple[dict[str, Any], str]]:
        """Iterate over the only table's rows, each with its place for a message.

        JSON gives its own records, since a table fills in lost keys and respells numbers.
        """
        if self._is_parquet:
            rows: Iterable[dict[str, Any]] = self.columns_of(())
        elif (self._is_streamed and _json.is_json_lines(self._start)) or self._is_lines:
            text = self.lines() if self._is_streamed else io.BytesIO(self._text)
            lines = _json.parse_lines(text, self.source, _json.AS_WRITTEN)
            return ((row, f"{self.source}, line {number}") for number, row in lines)
        elif self._is_json:
            document = _json.loads(self._text, self.source, decoder=_json.AS_WRITTEN)
            rows = _json.find_records(document, self.source, set(map(normalise_name, expected)))
        else:
            sheet = self.only_sheet(expected, as_shown=True)
            places = map(sheet.where, itertools.count())
            return zip(sheet.to_python(sheet.table), places, strict=False)
        return ((row, f"{self.source}, row {number}") for number, row in enumerate(rows, 1))


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a text file, compressed or not. Line ends become ``\\n``."""
    return to_utf8(File(Path(path)).read(), os.fspath(path)).decode()


def read_table(path: str | os.PathLike[str], *, expected: Iterable[str] = ()) -> Sheet:
    """Read the one table in a file, whatever the file is named. See `Content.sheets`."""
    return Content(File(Path(path))).only_sheet(expected)
