"""`read`: from whatever the user has to one table."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import pyarrow.compute as pc

from surescore._base.checks import choice
from surescore._base.errors import InputError
from surescore._base.files import (
    Content,
    File,
    Sheet,
    UnknownContentError,
    files_in,
    find_files,
    frame_to_table,
    is_records,
)
from surescore.io._assemble import assemble
from surescore.io._battles import BATTLE_HEADERS, read_battles
from surescore.io._formats import FORMATS
from surescore.io._headers import check_mapping, known_headers, match_headers, quote_headers
from surescore.io._long import is_stored, naming_rows, read_long
from surescore.io._namesakes import is_training_run, tell_apart, with_new_names
from surescore.io._run import Format, Reading, Run, settle_failures, warn
from surescore.io._units import without_units
from surescore.io._wide import TRACKER_HEADERS, from_runs, to_long
from surescore.results import Battles, Metric, Results
from surescore.results._columns import WHOLE_BENCHMARK

_TABLE = "table"
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)


def read(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    metrics: Mapping[str, Metric] | None = None,
    benchmark_items: int | Iterable[str] | None = None,
    format: str | None = None,
    failures: Literal["wrong", "omit"] | None = None,
    keep: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
) -> Results | Battles:
    """Read per-item scores, or pairwise battles. The content decides the format.

    Parameters
    ----------
    source
        A file, folder, archive or glob; a data frame (pandas, polars, Arrow); an array of items by
        models; a dict of columns; a list of dicts; or a list of any of these.
    columns
        Where to find a column whose header is unusual, as ``{"item": "question_no"}``.
    metrics
        What the metrics mean, by name, in place of what the files or their names say. Without a
        ``metric`` column, the one definition given applies to every row.
    benchmark_items
        The benchmark's size or ids, for files that list only the solved items.
    format
        The format, in place of the one recognised: ``"table"``, or a harness such as ``"lm-eval"``.
    failures
        ``"wrong"`` gives the worst score to an item that could not be scored, and ``"omit"`` leaves
        it out. By default, each harness's own rule holds, and a table's gaps are left out.
    keep, drop
        Labels of a table's items, models or benchmarks: those to count though they look like the
        sum or the mean of the others, and those to leave out.
    rename
        New names for some models. Models that then share a name are one model.

    Returns
    -------
    Results or Battles
        One table of everything read. Its provenance names each file and its format.

    Raises
    ------
    InputError
        The content cannot be used. The message names the file and line.
    OSError
        A file cannot be opened.

    Examples
    --------
    >>> surescore.read({"item": ["x", "y"], "small": [0, 1], "large": [1, 1]})
    Results(rows=4, items=2, models=['small', 'large'])
    """
    format = format.lower() if isinstance(format, str) else format
    choice("format", format, (None, _TABLE, *FORMATS))
    choice("failures", failures, (None, "wrong", "omit"))
    if benchmark_items is not None and not isinstance(benchmark_items, int):
        benchmark_items = list(dict.fromkeys(map(str, benchmark_items)))
    keep, drop = ([one] if isinstance(one, str) else list(map(str, one)) for one in (keep, drop))
    columns = check_mapping(columns or {})
    reading = Reading(columns, metrics or {}, format, benchmark_items, keep, drop)
    reader = _Reader(reading)
    is_many = isinstance(source, list | tuple) and not is_records(source)
    for one in source if is_many else [source]:
        reader.add(one)
    renamed = tell_apart(reader.named_by_file)
    parts = [renamed.get(id(table), table) for table in reader.tables]
    parts += [assemble(reader.runs, reading.metrics)] if reader.runs else []
    if not parts:
        raise InputError("there is nothing to read: found no file or table of scores")
    scores = [part for part in parts if isinstance(part, Results)]
    if not scores:
        if failures == "wrong":
            raise InputError("a battle that was not judged cannot count as wrong")
        return with_new_names(Battles.concat(x for x in parts if isinstance(x, Battles)), rename)
    if len(scores) < len(parts):
        raise InputError("some of these are battles and some are scores. Read the two kinds apart")
    results = Results.concat(scores)
    if unused := [name for name in reading.metrics if name not in results.metrics]:
        raise InputError(f"there is no metric {unused[0]!r}; found {list(results.metrics)}")
    if pc.any(pc.equal(results.to_arrow()["item"], WHOLE_BENCHMARK)).as_py():
        hint = ". lm-eval saves items with --log_samples" * ("lm-eval" in reader.runs.values())
        warn(f"some tasks have only a total, so their models cannot be paired by item{hint}")
    return with_new_names(settle_failures(results, failures) if failures else results, rename)


class _Reader:
    """Gathers the tables and the harnesses' runs of one call."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.tables: list[Results | Battles] = []
        self.runs: dict[Run, str] = {}
        self.named_by_file: list[tuple[File, Results]] = []
        # Whoever names the score wants the files read as tables.
        is_table = reading.format == _TABLE or (not reading.format and "score" in reading.columns)
        names = [] if is_table else [reading.format] if reading.format else list(FORMATS)
        self._formats = [FORMATS[name] for name in names]
        self._is_of = functools.cache(lambda file, format: format.recognises(Content(file)))

    def add(self, source: Any) -> None:
        if isinstance(source, Battles):
            self.tables.append(source)
        elif isinstance(source, Results):
            self.tables.append(Results(source.to_arrow(), metrics=self._reading.metrics))
        elif isinstance(source, str | os.PathLike):
            self._add_files(find_files(source))
        else:
            self._add_sheet(Sheet(frame_to_table(source), "the table"), None)

    def _add_files(self, files: list[File]) -> None:
        for file in files:
            mains = ((one.main_file(file), one) for one in self._formats)
            file = next((main for main, one in mains if main and self._is_of(main, one)), file)
            try:
                self._reading.once(file, functools.partial(self._read_file, file))
            except UnknownContentError as error:
                if file.is_named:
                    raise
                warn(f"skipped {error}")

    def _read_file(self, file: File) -> list[Run]:
        content = Content(file)
        found = [format for format in self._formats if format.recognises(content)]
        if len(found) > 1:
            raise InputError(
                f"{content.source} could be {' or '.join(format.name for format in found)}: it has "
                f"{quote_headers(list(content.first))}. Choose with --format, or format="
            )
        if found:
            return self._read_harness(found[0], content, InputError)
        if content.is_archive:
            if file.archive is not None:
                raise InputError(f"{file.path} is an archive within an archive. Unpack the outer")
            self._add_files(files_in(content.members(), file.path, content.size_on_disk))
        elif self._reading.format in FORMATS:
            return self._read_harness(self._formats[0], content, UnknownContentError)
        else:
            self._read_tables(content)
        return []

    def _read_harness(self, format: Format, content: Content, fault: type[InputError]) -> list[Run]:
        try:
            given = list(format.read(content, self._reading))
        except InputError as error:
            if content.source in str(error):
                raise
            raise InputError(f"{content.source}: {error}") from None
        except _MALFORMED as error:
            is_lacking = isinstance(error, KeyError)
            problem = f"lacks the field {error}" if is_lacking else f"is malformed: {error}"
            raise fault(f"{content.source}: this {format.name} file {problem}") from None
        runs = [run for run in given if run.unlisted or _has_scores(run)]
        if not runs and (given or content.file.is_named):
            raise UnknownContentError(f"{content.source}: this {format.name} file holds no scores")
        self.runs |= dict.fromkeys(runs, format.name)
        return runs

    def _read_tables(self, content: Content) -> None:
        known = [*known_headers(self._reading.columns), *BATTLE_HEADERS, *TRACKER_HEADERS]
        sheets = content.sheets(known)
        skipped = []
        for name, sheet in sheets.items():
            try:
                self._add_sheet(sheet, content.file, name if len(sheets) > 1 else None)
            except UnknownContentError as error:
                skipped.append(error)
        if len(skipped) == len(sheets):
            hint = ". Nor is it a known harness's file; to name one, use --format"
            is_json = bool(self._formats and content.first)
            raise UnknownContentError(f"{skipped[0]}{hint * is_json}")
        for reason in skipped:
            warn(f"skipped {reason}")

    def _add_sheet(self, sheet: Sheet, file: File | None, name: str | None = None) -> None:
        columns, is_plain = self._reading.columns, not is_stored(sheet)
        if (battles := read_battles(sheet, columns)) is not None:
            self.tables.append(battles)
            return
        sheet = without_units(sheet) if file and is_plain else sheet
        with naming_rows(sheet):
            runs = from_runs(sheet, columns) if is_plain and not self._reading.format else None
        if long := runs or to_long(sheet, columns, may_lack_ids=file is None):
            sheet, columns = long, {}
        with naming_rows(sheet):
            self.tables.append(results := read_long(sheet, columns, self._reading, file, name))
        has_model = not is_plain or "model" in match_headers(sheet.table.column_names, columns)
        if file and name is None and (not has_model or is_training_run(results)):
            self.named_by_file.append((file, results))


def _has_scores(run: Run) -> bool:
    return any(row.score is not None for rows in run.scores.values() for row in rows)
