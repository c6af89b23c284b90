"""Runs of one model under different settings, which must not pass for repeats of each other."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore.io._harness import Row, warn
from surescore.results import Results

# Lives only from a harness's reader to `tell_setups_apart`, under a name that no table has.
_COLUMN = f"setup {uuid.uuid4()}"


def setup(*, task: Mapping[str, Any], model: Mapping[str, Any]) -> Row:
    """The cell that says how a row was run. Comparable models have the same `task` settings."""
    parts = [
        {name: str(value) for name, value in part.items() if value is not None}
        for part in (task, model)
    ]
    return {_COLUMN: json.dumps(parts, sort_keys=True)}


def tell_setups_apart(results: Results) -> Results:
    """Add the settings that differ to a model's name, or to a benchmark's if its items do too."""
    table = results.to_arrow()
    if _COLUMN not in table.column_names:
        return results
    keys = ["benchmark", "model", _COLUMN]
    runs = table.select(keys).append_column("row", pa.array(np.arange(table.num_rows)))
    runs = runs.group_by(keys, use_threads=False).aggregate([("row", "list")])
    by_benchmark: dict[str, list[Row]] = {}
    for index, run in enumerate(runs.select(keys).to_pylist()):
        if run[_COLUMN] is not None:
            task, model = json.loads(run[_COLUMN])
            run |= {"task": task, "all": task | model, "rows": runs["row_list"][index].values}
            by_benchmark.setdefault(run["benchmark"], []).append(run)

    renamed = [run for group in by_benchmark.values() for run in _rename(group, table)]
    for name in ("benchmark", "model") if renamed else ():
        cells = table[name].to_numpy().copy()
        for run in renamed:
            cells[run["rows"].to_numpy()] = run[name]
        table = table.set_column(table.column_names.index(name), name, pa.array(cells, pa.string()))
    return Results(table.drop_columns(_COLUMN))


def _rename(runs: list[Row], table: pa.Table) -> list[Row]:
    """Rename one benchmark's runs in place. Returns them, or nothing if no name changed."""
    benchmark, tasks = runs[0]["benchmark"], _differences([run["task"] for run in runs])
    is_split = len(set(tasks)) > 1 and _items_differ(runs, table)
    if is_split:
        warn(f"{benchmark}: its items depend on its settings, so each setting is a benchmark")
    by_model: dict[tuple[str, str], list[Row]] = {}
    for run, label in zip(runs, tasks, strict=True):
        run["benchmark"] += label * is_split
        by_model.setdefault((run["benchmark"], run["model"]), []).append(run)
    repeated = [own for own in by_model.values() if len(own) > 1]
    for own in repeated:
        for run, label in zip(own, _differences([run["all"] for run in own]), strict=True):
            run["model"] += label
    if repeated:
        example = repeated[0][0]["model"]
        warn(f"{benchmark}: a model's runs under other settings are kept apart, as {example!r}")
    elif len(set(tasks)) > 1 and not is_split:
        other = next(i for i, label in enumerate(tasks) if label != tasks[0])
        warn(
            f"{benchmark}: the models were not run alike, such as "
            f"{runs[0]['model']}{tasks[0]} and {runs[other]['model']}{tasks[other]}"
        )
    return runs if repeated or is_split else []


def _differences(settings: list[dict[str, str]]) -> list[str]:
    """Label each by the settings on which they do not all agree."""
    names = sorted(set().union(*settings))
    names = [name for name in names if len({one.get(name) for one in settings}) > 1]
    labels = (", ".join(f"{name}={one[name]}" for name in names if name in one) for one in settings)
    return [f" ({label})" if label else "" for label in labels]


def _items_differ(runs: list[Row], table: pa.Table) -> bool:
    """Whether an id stands for different content in different runs."""
    if "item_hash" not in table.column_names:
        return False
    rows = table.select(["item", "item_hash"]).take(pa.concat_arrays([run["rows"] for run in runs]))
    versions = rows.group_by("item").aggregate([("item_hash", "count_distinct")])
    return bool(pc.max(versions["item_hash_count_distinct"]).as_py() > 1)
