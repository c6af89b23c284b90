"""Wide tables: a column of scores for each model, or for each item."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.errors import CellError, InputError
from surescore._base.files import (
    Sheet,
    UnknownContentError,
    is_number_text,
    normalise_name,
    to_table,
)
from surescore.io._headers import how_to_map, match_headers, quote_headers
from surescore.io._long import AS_WRITTEN, clean, naming_rows
from surescore.io._run import warn
from surescore.results._columns import typed
from surescore.results._known import ends_in_metric, is_known, loss_in

_INDEX_HEADERS = ("column 1", "Unnamed: 0", "index", "__index_level_0__")
# Headers of numbers that describe a model or an item.
_SIZE = re.compile(
    r"(?i)^(n|num|#)([\W_]|$)|(^|[\W_])(size|param(eter)?s|flops|tokens|words|length|year|date|rank"
    r"|difficulty)([\W_]+([bmkt]|\(.*\)))?$"
)
_MAX_BENCHMARKS = 100
_REPEATED_BY = ("benchmark", "metric", "run", "variant", "step")


def to_long(sheet: Sheet, columns: Mapping[str, str], *, may_lack_ids: bool) -> Sheet | None:
    """Melt a wide table, or return None if it is not one."""
    table, headers = sheet.table, sheet.table.column_names
    with naming_rows(sheet):
        found = match_headers(headers, columns)
        if "score" in found or {"model", "item"} <= set(found) or not table.num_rows:
            return None
        indexes = [i for i, header in enumerate(headers) if header in _INDEX_HEADERS]
        if not {"model", "item"} & set(found) and indexes:
            found["item"] = indexes[0]
        ids = {name: table.column(index) for name, index in found.items()}
        if not {"model", "item"} & set(found):
            if not may_lack_ids:
                return None
            ids["item"] = pa.array(np.arange(table.num_rows))
        down, across = ("model", "item") if "model" in ids else ("item", "model")
        rest = [i for i in range(len(headers)) if i not in (*found.values(), *indexes)]
        scores = {
            i: cells for i in rest if (cells := as_scores(table.column(i), headers[i])) is not None
        }
        sizes = [i for i in scores if _SIZE.search(headers[i]) and pc.max(scores[i]).as_py() > 1]
        scores = {i: cells for i, cells in scores.items() if i not in sizes} or scores
        if across == "model" and not may_lack_ids and all(is_known(headers[i]) for i in scores):
            across = "metric"  # One model's scores, such as "wer" and "cer".
        keys = pa.table({name: ids[name] for name in (down, *_REPEATED_BY) if name in ids})
        if len(scores) < 2 - may_lack_ids or any(map(pa.types.is_nested, keys.schema.types)):
            return None
        # One record with nested parts and only flags, such as "is_new", describes a run.
        is_document = table.num_rows == 1 and any(map(pa.types.is_nested, table.schema.types))
        if is_document and all(pa.types.is_boolean(table.column(i).type) for i in scores):
            return None
        # Ids that mostly repeat belong to a long table with headers that were not recognised.
        if keys.group_by(keys.column_names).aggregate([]).num_rows <= table.num_rows / 2:
            return None
        names = [headers[i] for i in scores]
        if len(set(names)) < len(names):
            raise InputError(f"two columns of scores have one name, among {quote_headers(names)}")
    unused = [headers[i] for i in rest if i not in scores]
    if unused or across == "item":
        warn(
            f"{sheet.source} was read as a wide table whose {across}s are {quote_headers(names)}"
            + (f". Not taken as scores: {quote_headers(unused)}" if unused else "")
        )
    rows = np.tile(np.arange(table.num_rows), len(scores))
    long = {name: cells.take(rows) for name, cells in ids.items()}
    long[across] = pa.array(names).take(np.repeat(np.arange(len(names)), table.num_rows))
    losses = [loss_in(name) for name in names] if across == "item" else []
    if any(losses) and "metric" not in long and len(names) <= _MAX_BENCHMARKS:
        # On a leaderboard, a column of losses must neither be maximised nor averaged with the rest.
        long["metric"] = pa.array(losses).take(np.repeat(np.arange(len(names)), table.num_rows))
        if len(set(losses)) > 1:
            lower = [name for name, loss in zip(names, losses, strict=True) if loss]
            warn(f"{sheet.source}: {quote_headers(lower)} are other metrics, where lower is better")
    if sheet.separator is not None:
        long[AS_WRITTEN] = pa.chunked_array([c for i in scores for c in table.column(i).chunks])
    long["score"] = pa.chunked_array([chunk for one in scores.values() for chunk in one.chunks])
    return Sheet(pa.table(long), sheet.source, None if sheet.lines is None else sheet.lines[rows])


def as_scores(column: pa.ChunkedArray, header: str) -> pa.ChunkedArray | None:
    """The column as numbers, or None if it is text. A stray word among numbers is an error."""
    try:
        numbers = typed(header, clean(f"score of {header}", column), pa.float64())
    except CellError:
        words = column.drop_null().slice(0, 50).cast(pa.string()).to_pylist()
        if sum(map(is_number_text, words)) > len(words) / 2:
            raise
        return None
    except InputError:
        return None
    return numbers if numbers.null_count < len(numbers) else None


_WANDB = ("created runtime", "name state runtime", "name state created")
_MLFLOW = ("runid starttime duration", "runid sourcetype", "runid artifacturi")
_SPLIT = re.compile(r"(?i)(|train\w*|eval\w*|val\w*|dev|test|best|final|summary|metrics)")
TRACKER_HEADERS = ("Name", "Runtime", "Created", "Start Time", "Source Type")


def from_runs(sheet: Sheet, columns: Mapping[str, str]) -> Sheet | None:
    """Make a long table of totals, or return None if it is no table of runs."""
    table, headers = sheet.table, sheet.table.column_names
    named = {normalise_name(header): header for header in headers}
    is_runs = any({*one.split()} <= {*named} for one in _WANDB + _MLFLOW)
    if not is_runs or "item" in {*named, *columns}:
        return None
    # Settings stand among the results, so a column is a score only if its name says so.
    wanted = [h for h in headers if h.startswith("metrics.") or ends_in_metric(h.split("/")[-1])]
    wanted = [h for h in wanted if not h.startswith(("params.", "tags."))]
    wanted = [h for h in headers if h == columns["score"]] if "score" in columns else wanted
    wanted.sort(key=lambda h: (not ends_in_metric(h), not re.search("val|test", h.lower())))
    scores = {h: cells for h in wanted if (cells := as_scores(table[h], h)) is not None}
    if not scores:
        raise UnknownContentError(f"no score among {quote_headers(headers)}. {how_to_map('score')}")
    # lm-eval logs "arc_easy/acc", and a trainer "eval/loss".
    places = {h: h.removeprefix("metrics.").rpartition("/")[::2] for h in scores}
    places = {h: place for h, place in places.items() if not _SPLIT.fullmatch(place[0])}
    places = places or {h: ("", h.removeprefix("metrics.")) for h in scores}
    warn(f"{sheet.source} was read as a table of runs, whose scores are {quote_headers([*places])}")
    title = columns.get("model") or named.get("name", "tags.mlflow.runName")
    rows, totals = sheet.to_python(table), []
    counts = Counter(str(row.get(title)) for row in rows)
    for index, row in enumerate(rows):
        if not (name := row.get(title)) or (counts[str(name)] > 1 and "model" not in columns):
            name = f"{name or 'run'} ({row.get(named.get('runid', 'ID')) or index + 1!s:.8})"
        for header, (benchmark, metric) in places.items():
            if (score := scores[header][index].as_py()) is not None:
                cells = {"benchmark": benchmark, "metric": metric, "score": score}
                cells |= {"run": index + 1} if "model" in columns else {}  # Those may repeat.
                totals.append({"model": name, **cells, "stderr": row.get(f"{header}_stderr")})
    return Sheet(to_table(totals, sheet.source), sheet.source)
