"""From paths, folders, globs and archives to the files that they hold."""

import contextlib
import errno
import glob
import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from surescore._base.errors import InputError
from surescore._base.files import _limits
from surescore._base.files._bytes import DAMAGE, decompress, decompressing, read_bounded

if sys.version_info >= (3, 14):
    import tarfile
    import zipfile
else:  # Inspect compresses the members of its logs with zstd.
    from backports.zstd import tarfile, zipfile

ZIP_MAGIC = b"PK\x03\x04"
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_TABLES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".eval")
_ARCHIVES = (".tar", ".tgz", ".zip")


@dataclass(frozen=True)
class File:
    """A file on disk, or a member of an archive, whose path then begins with the archive's.

    Attributes:
        is_named: Whether the user named it, rather than a folder or archive that holds it.
        archive: The content of each member of its archive, by folder and name.
        archive_size: The bytes that its archive takes on disk.
    """

    path: Path
    is_named: bool = True
    archive: Mapping[Path, Mapping[str, bytes]] | None = field(default=None, compare=False)
    archive_size: int = 0

    @property
    def stem(self) -> str:
        name = self.path.name
        for extension in (*_COMPRESSED, *_TABLES):
            if name.lower().endswith(extension):
                name = name[: -len(extension)]
        return name or self.path.name

    @property
    def folder(self) -> Path:
        """The absolute folder. Links stay, since a download cache links to files without names."""
        return Path(os.path.abspath(self.path)).parent if self.archive is None else self.path.parent  # noqa: PTH100

    def read(self) -> bytes:
        """Read a file, a pipe or an archive's member, decompressed."""
        if self.archive is not None:
            return self.archive[self.path.parent][self.path.name]
        with self.path.open("rb") as file:
            _limits.check_size(self.path.stat().st_size, self.path)
            return decompress(read_bounded(file, self.path), self.path)

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Stream a regular file on disk, decompressed."""
        with self.path.open("rb") as file, decompressing(file, self.path) as stream:
            yield stream

    def beside(self, stem: str, folder: Path | None = None) -> "File | None":
        """Find the JSON or JSON Lines file with this stem, in the same folder or in another."""
        if "/" in stem or "\\" in stem or "\0" in stem or len(stem) > 240:
            return None
        folder = folder or self.path.parent
        for name in (stem + a + b for a in (".json", ".jsonl") for b in ("", *_COMPRESSED)):
            path = folder / name
            if path.is_file() if self.archive is None else name in self.archive.get(folder, ()):
                return replace(self, path=path, is_named=True)
        return None

    def subfolders(self) -> list[Path]:
        known = self.archive or self.path.parent.glob("*/")
        return sorted(one for one in known if one.parent == self.path.parent)

    def neighbours(self, ending: str, folder: Path | None = None) -> list["File"]:
        """List the other files whose stems end in this way, in the same folder or in another."""
        folder = folder or self.path.parent
        names: Iterable[str]
        if self.archive is None:
            names = os.listdir(folder) if os.path.isdir(folder) else ()  # noqa: PTH112, PTH208
        else:
            names = self.archive.get(folder, ())
        paths = (folder / name for name in sorted(names) if ending in name)
        files = (replace(self, path=path) for path in paths if _may_hold_scores(path.name))
        return [file for file in files if file.stem.endswith(ending) and file.path != self.path]


def find_files(source: str | os.PathLike[str]) -> list[File]:
    """List a file, the tables anywhere under a folder, or the matches of a glob."""
    text = os.fspath(source)
    if not text:
        raise InputError("a path is empty")
    path = Path(text).expanduser() if text.startswith("~/") else Path(text)
    paths = [path]
    if not path.exists():
        paths = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not paths:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), text)
    files: list[File] = []
    for one in paths:
        for file in _walk(one) if one.is_dir() else [File(one)]:
            files.append(file)
            _check_count(len(files), path)
    return files


def _walk(folder: Path) -> Iterator[File]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        paths = (Path(parent, name) for name in sorted(names) if _may_hold_scores(name))
        yield from (File(path, is_named=False) for path in paths if path.is_file())


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX")) and name != ".."


def _may_hold_scores(name: str) -> bool:
    plain = Path(name).stem if name.lower().endswith(_COMPRESSED) else name
    return not _is_hidden(name) and plain.lower().endswith((*_TABLES, *_ARCHIVES))


def _check_count(count: int, path: Path) -> None:
    if count > _limits.MAX_FILES:
        raise InputError(f"{path} holds more than the limit of {_limits.MAX_FILES:,} files")


def is_tar(data: bytes) -> bool:
    return data[257:262] == b"ustar"


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*DAMAGE, zipfile.BadZipFile, tarfile.TarError, RuntimeError, ValueError) as error:
        raise InputError(f"{path}: the archive is damaged or cut short ({error})") from None


def unpack(data: bytes, path: Path) -> dict[str, bytes]:
    """Read the regular files of a zip or tar archive into memory. Nothing is written to disk."""
    if data.startswith(ZIP_MAGIC):
        names = [name for name in zip_names(data, path) if not name.endswith("/")]
        _check_count(len(names), path)
        return dict(zip(names, zip_members(data, names, path, are_held=True), strict=True))
    members, total = {}, 0
    with _naming_damage(path), tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tape:
        for count, member in enumerate(tape, 1):
            _check_count(count, path)
            _limits.check_size(total := total + member.size, path)
            if member.isfile() and (content := tape.extractfile(member)):
                members[member.name] = content.read()
    return members


def zip_names(archive: Path | bytes, path: Path) -> list[str]:
    with _naming_damage(path), _open_zip(archive) as opened:
        return list(dict.fromkeys(opened.namelist()))


def zip_members(
    archive: Path | bytes, names: Iterable[str], path: Path, *, are_held: bool = False
) -> Iterator[bytes]:
    """Read some members of a zip archive, one at a time."""
    with _naming_damage(path), _open_zip(archive) as opened:
        entries = [opened.getinfo(name) for name in names]
        check = _limits.check_size if are_held else _limits.check_streamed
        check(sum(entry.file_size for entry in entries), path)
        for entry in entries:
            _limits.check_record(0 if are_held else entry.file_size, path)
            with opened.open(entry) as stream:  # Never past the size that was checked.
                yield stream.read(entry.file_size + 1)


def _open_zip(archive: Path | bytes) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO(archive) if isinstance(archive, bytes) else archive)


def files_in(members: Mapping[str, bytes], path: Path, size: int) -> list[File]:
    """List the tables among an archive's members."""
    folders: dict[Path, dict[str, bytes]] = {}
    total = 0
    for name in sorted(members):
        inner = Path(name.lstrip("/"))
        if _may_hold_scores(inner.name) and not any(map(_is_hidden, inner.parts)):
            data = decompress(members[name], path / inner)
            _limits.check_size(total := total + len(data), path)
            folders.setdefault(path / inner.parent, {})[inner.name] = data
    return [
        File(folder / name, is_named=False, archive=folders, archive_size=size)
        for folder, held in folders.items()
        for name in held
    ]
