"""Paid work, kept on disk so that a stopped run can go on: for `score`, `race` and `Evaluator`.

SQLite makes each save all or nothing, whether the process is killed or the disk fills. It does
not notice a changed byte, so each round has a checksum.
"""

import contextlib
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from surescore._base.errors import InputError
from surescore._base.files import read_table
from surescore.results import Results
from surescore.scoring._requests import TOKEN_SCORE, TokenScores

_ROUNDS_PER_PART = 2**32
BYTE = np.dtype([("byte", np.uint8)])


class _InUseError(InputError):
    """Another run holds the lock."""


class Journal:
    """The saved work of the run that `identity` describes. Any other run's is refused.

    A run with several models or tasks has parts. `finished` and `save` act on the one last begun.
    Work that is counted in items and not in rounds of tokens uses `tables` and `append` instead.
    """

    def __init__(self, path: Path, identity: Mapping[str, object]) -> None:
        self._path, self._first, self._is_finished = path, 0, False
        with self._explaining():
            self._database = sqlite3.connect(path, timeout=0, isolation_level=None)
        try:
            with self._explaining():
                self._claim(json.loads(json.dumps(identity)))
        except BaseException:
            self.close()
            raise

    @classmethod
    def beside(
        cls, output: str | os.PathLike[str], identity: Mapping[str, object], patience: float = 0
    ) -> Self:
        """Claim `output` for one writer, who waits some seconds of `patience` for another."""
        end = time.monotonic() + patience
        while True:
            try:
                return cls(journal_of(output), identity)
            except _InUseError:
                if time.monotonic() >= end:
                    raise
                time.sleep(0.05)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Close the file, and remove it if it holds no work."""
        with contextlib.suppress(sqlite3.Error), contextlib.closing(self):
            if self._is_finished or not self.has_work:
                self._path.unlink(missing_ok=True)

    @property
    def has_work(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM rounds").fetchone())

    def tables(self) -> list[Results]:
        """Return what the output holds, if it exists, and then each table appended since."""
        found = read_output(self._path.with_suffix(""))
        appended = (pa.BufferReader(one.tobytes()) for one in self.finished(BYTE).values())
        return found + [Results(pq.ParquetFile(one).read()) for one in appended]

    def append(self, results: Results) -> None:
        pq.write_table(results.to_arrow(), sink := pa.BufferOutputStream(), compression="zstd")
        with self._explaining():
            (last,) = self._database.execute("SELECT max(number) FROM rounds").fetchone()
        self.save((last or 0) + 1, np.frombuffer(sink.getvalue(), BYTE))

    def finish(self, results: Results) -> None:
        """Write the output, which then holds all the work."""
        results.write(self._path.with_suffix(""))
        self._is_finished = True

    def begin(self, name: str, identity: Mapping[str, object]) -> None:
        """Turn to the part called `name`."""
        execute, described = self._database.execute, json.dumps(identity)
        with self._explaining():
            execute("CREATE TABLE IF NOT EXISTS parts (name TEXT PRIMARY KEY, identity TEXT)")
            if saved := execute(
                "SELECT rowid, identity FROM parts WHERE name = ?", [name]
            ).fetchone():
                self._first = saved[0] * _ROUNDS_PER_PART
                if self._rounds():
                    self._require_same(saved[1], json.loads(described))
                else:
                    execute("UPDATE parts SET identity = ? WHERE name = ?", [described, name])
            else:
                added = execute("INSERT INTO parts VALUES (?, ?)", [name, described])
                self._first = (added.lastrowid or 0) * _ROUNDS_PER_PART

    def finished(self, dtype: np.dtype[np.void] = TOKEN_SCORE) -> dict[int, TokenScores]:
        with self._explaining():
            saved = self._rounds()
            for number, scores, checksum in saved:
                if not isinstance(scores, bytes) or checksum != _checksum(number, scores):
                    raise sqlite3.DatabaseError("a checksum does not match")
        return {number - self._first: np.frombuffer(scores, dtype) for number, scores, _ in saved}

    def save(self, number: int, scores: TokenScores) -> None:
        number, data = self._first + number, scores.tobytes()
        with self._explaining():
            row = (number, data, _checksum(number, data))
            self._database.execute("INSERT INTO rounds VALUES (?, ?, ?)", row)

    def close(self) -> None:
        self._database.close()

    def _claim(self, identity: dict[str, object]) -> None:
        execute = self._database.execute
        execute("PRAGMA locking_mode = EXCLUSIVE")  # The lock is held until the run ends.
        execute("BEGIN EXCLUSIVE")
        execute("CREATE TABLE IF NOT EXISTS run (identity TEXT)")
        execute(
            "CREATE TABLE IF NOT EXISTS rounds "
            "(number INTEGER PRIMARY KEY, scores BLOB, checksum INTEGER)"
        )
        if self.has_work:
            (saved,) = execute("SELECT identity FROM run").fetchone() or [None]
            self._require_same(saved, identity)
        else:
            execute("DELETE FROM run")
            execute("INSERT INTO run VALUES (?)", (json.dumps(identity),))
        execute("COMMIT")

    def _rounds(self) -> list[Any]:
        query = "SELECT number, scores, checksum FROM rounds WHERE number >= ? AND number < ?"
        return list(self._database.execute(query, [self._first, self._first + _ROUNDS_PER_PART]))

    def _require_same(self, described: Any, identity: dict[str, object]) -> None:
        try:
            saved = dict(json.loads(described))
        except (TypeError, ValueError):
            raise sqlite3.DatabaseError("it does not say which run it holds") from None
        if changed := [name for name in identity if saved.get(name) != identity[name]]:
            raise InputError(
                f"{self._path} holds an unfinished run that differs from this one in its "
                f"{', '.join(changed)}. Repeat that run's command to finish it, choose another "
                "output, or delete the file"
            )

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
            if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY_DBMOVED):
                raise _InUseError(f"{self._path} is in use by another run") from None
            # SQLITE_ERROR means that the tables are not the ones that were made.
            if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
                raise OSError(
                    f"cannot save progress to {self._path}: {error}. "
                    "What was saved is kept, and the same command goes on from there"
                ) from None
            raise InputError(
                f"{self._path} is damaged ({error}). Delete it to start again"
            ) from None


def journal_of(output: str | os.PathLike[str]) -> Path:
    return Path(f"{os.fspath(output)}.partial")


def read_output(output: Path) -> list[Results]:
    try:
        return [Results(read_table(output).table)] if output.exists() else []
    except InputError as error:
        raise InputError(f"cannot go on from {output}: {error}") from None


def _checksum(number: int, scores: bytes) -> int:
    return zlib.crc32(scores, zlib.crc32(str(number).encode()))
