"""Choosing and numbering the rows of a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from surescore._arrays import Floats, Indices
from surescore._errors import InputError
from surescore.comparison._notes import Notes, counted, listed
from surescore.comparison._prompts import note_differing_prompts
from surescore.resampling._shared import group_members
from surescore.results import Results
from surescore.results._shared import DEFAULT_METRIC


def by_benchmark(
    results: Results, metric: str | None, warnings: list[str]
) -> list[tuple[Notes, str, pa.Table]]:
    """For each benchmark: its notes, the name of the metric to use, and that metric's rows."""
    if metric is not None and metric not in results.metrics:
        raise InputError(f"there is no metric {metric!r}; found {listed(list(results.metrics))}")
    note_differing_prompts(results.provenance, warnings)
    chosen = []
    for benchmark, rows in split(name_checkpoints(results.to_arrow()), "benchmark", ""):
        notes = Notes(warnings, benchmark)
        splits = split(rows, "metric", DEFAULT_METRIC)
        name, kept = next((one for one in splits if metric in (None, one[0])), ("", None))
        if kept is None:
            notes.add(f"left out: it has no metric {metric!r}")
            continue
        if kept is not rows and (lacking := _models(rows) - _models(kept)):
            notes.add(f"left out {listed(sorted(lacking))}: no metric {name!r}")
        chosen.append((notes, name, kept))
    return chosen


def judged_battles(table: pa.Table, notes: Notes) -> pa.Table:
    is_unjudged = table["outcome"].is_null()
    is_mirror = pc.equal(table["model_a"], table["model_b"])
    for rows, why in ((is_unjudged, "with no winner"), (is_mirror, "of a model with itself")):
        if count := pc.sum(rows).as_py():
            notes.add(f"left out {counted(count, 'battle')} {why}")
    is_lost = pc.or_(is_unjudged, is_mirror)
    return table.filter(pc.invert(is_lost)) if pc.any(is_lost).as_py() else table


def split(table: pa.Table, column: str, default: str) -> Iterator[tuple[str, pa.Table]]:
    """Yield the rows of each label, in order of first appearance."""
    if column not in table.column_names:
        yield default, table
        return
    labels = table[column].fill_null(default)
    names = labels.unique()
    if len(names) == 1:
        yield names[0].as_py(), table
        return
    codes = pc.index_in(labels, names).to_numpy()
    groups = group_members(codes)
    for name, rows in zip(names.to_pylist(), groups, strict=False):
        yield name, table.take(rows)


def encode(table: pa.Table, name: str) -> tuple[Indices, list[str]]:
    """Number a column's labels in sorted order, so that row order never matters. Null is -1."""
    if not has_values(table, name):
        return np.full(table.num_rows, -1, np.intp), []
    encoded = table[name].dictionary_encode().combine_chunks()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    ranks = np.full(len(order) + 1, -1, np.intp)
    ranks[order] = np.arange(len(order))
    labels = encoded.dictionary.take(order).to_pylist()
    return ranks[encoded.indices.fill_null(-1).to_numpy()], labels


def has_values(table: pa.Table, name: str) -> bool:
    return name in table.column_names and table[name].null_count < table.num_rows


def with_column(table: pa.Table, name: str, values: object) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, values)


def sum_by(group: Indices, values: NDArray[Any], size: int = 0) -> Floats:
    return np.asarray(np.bincount(group, values, size), np.float64)


def _models(table: pa.Table) -> set[str]:
    return set(table["model"].unique().to_pylist())


def name_checkpoints(table: pa.Table) -> pa.Table:
    """If any model was scored at several steps, make each ``model@step`` a model of its own."""
    if "step" not in table.column_names:
        return table
    if table.group_by(["model", "step"]).aggregate([]).num_rows == len(_models(table)):
        return table
    step = table["step"].cast(pa.string())
    names = pc.binary_join_element_wise(table["model"], step, "@", null_handling="skip")
    return with_column(table, "model", names)
