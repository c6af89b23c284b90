"""From a path to UTF-8: compression, size, encodings and line ends."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import re
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.files import _limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_COMPRESSIONS: dict[bytes, tuple[str, Callable[[IO[bytes]], Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh\d1AY": ("bzip2", bz2.open),
    rb"\xfd7zXZ": ("xz", lzma.open),
    rb"\x28\xb5\x2f\xfd": ("zstd", zstd.open),
}
_CHUNK_BYTES = 2**24
# Damaged UTF-8 and the code pages of other scripts have these, and Western text does not.
_NOT_WESTERN = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}|[\xc0-\xff]{4}|(?:[\x81-\x9f].){3}"
)
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a spreadsheet workbook",
    b"\xd0\xcf\x11\xe0": "an old Office document",
    b"\x80\x04\x95": "a pickle, which is never loaded",
    b"\x80\x05\x95": "a pickle, which is never loaded",
    b"\x93NUMPY": "a NumPy file",
    b"%PDF-": "a PDF",
}


def decompress(data: bytes, path: Path) -> bytes:
    with decompressing(file := io.BytesIO(data), path) as stream:
        return data if stream is file else read_bounded(stream, path)


@contextlib.contextmanager
def decompressing(file: IO[bytes], path: Path) -> Iterator[IO[bytes]]:
    start = file.read(8)
    file.seek(0)
    for signature, (name, opener) in _COMPRESSIONS.items():
        if re.match(signature, start):
            try:
                with opener(file) as stream:
                    yield stream
            except DAMAGE as error:
                problem = f"the {name} data is damaged or cut short ({error})"
                raise InputError(f"{path}: {problem}") from None
            return
    yield file


def to_utf8(data: bytes, source: str, lines_before: int = 0) -> bytes:
    """Return the text as UTF-8 with no byte order mark, and with ``\\n`` ending every line."""
    for signature, kind in _OTHER_FORMATS.items():
        if data.startswith(signature) and not lines_before:
            raise InputError(f"{source} is {kind}. Save it as text, such as CSV")
    try:
        data = data.decode(json.detect_encoding(data)).encode()
    except UnicodeDecodeError as error:
        line = lines_before + data.count(b"\n", 0, error.start) + 1
        problem = f"{source}, line {line}: the text is not valid {error.encoding}"
        if b"\0" in data or _NOT_WESTERN.search(data):
            raise InputError(f"{problem}. Save it as UTF-8") from None
        # Excel's plain CSV. Detectors of encodings misread short files, even valid UTF-8.
        data = data.decode("cp1252", "replace").encode()
        warnings.warn(f"{problem}, so it was read as Windows-1252", SurescoreWarning, stacklevel=2)
    if b"\0" in data:
        line = lines_before + data.count(b"\n", 0, data.index(b"\0")) + 1
        raise InputError(f"{source}, line {line}: found a NUL byte, so this is not a text file")
    return re.sub(rb"\r\r?\n|\r", b"\n", data) if b"\r" in data else data


def read_bounded(stream: IO[bytes], path: Path) -> bytes:
    whole = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        _limits.check_size(whole.tell() + len(chunk), path)
        whole.write(chunk)
    return whole.getvalue()
