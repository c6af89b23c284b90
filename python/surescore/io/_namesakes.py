"""Models that get new names: to tell apart namesakes, such as ``*/gsm8k.csv``, or on request."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.checks import check_text
from surescore._base.errors import InputError
from surescore._base.files import File
from surescore._base.notes import listed
from surescore.io._run import warn
from surescore.results import Battles, Results

_REPEAT = re.compile(r"(seed|run|trial|attempt|rep|repeat)[-_= ]?\d+", re.IGNORECASE)
_KEYS = {"benchmark", "metric", "run", "variant", "step"}


def is_training_run(results: Results) -> bool:
    """Whether an `Evaluator` wrote it, for a run that was given no name."""
    return any(r.get("step") is not None and not r.get("is_named") for r in results.provenance[:1])


def tell_apart(tables: Iterable[tuple[File, Results]]) -> dict[int, Results]:
    """Name each by its folders, unless something shows a repeat. The key is the old table's id."""
    namesakes = defaultdict(list)
    for file, results in tables:
        table = results.to_arrow()
        name, keys = table["model"][0].as_py(), _KEYS
        folders = [part for part in file.folder.parts if not _REPEAT.fullmatch(part)]
        if is_training_run(results):  # Two of these are never repeats.
            name, keys = name.rpartition("step ")[0], {"benchmark"}
            folders = [*file.folder.parts, file.stem]
        labels = [frozenset(table[key].unique()) for key in table.column_names if key in keys]
        namesakes[name, tuple(labels)].append((folders, results))
    renamed = {}
    for same in namesakes.values():
        shared = set.intersection(*(set(folders) for folders, _ in same))
        for folders, results in same:
            if own := [part for part in folders if part not in shared]:
                table = results.to_arrow()
                names = pc.binary_join_element_wise("/".join(own), table["model"], "/")
                name, at = names[0].as_py(), table.column_names.index("model")
                renamed[id(results)] = Results(table.set_column(at, "model", names))
    if renamed:
        warn(f"files of one name are kept apart by their folders, as {name!r}")
    return renamed


def with_new_names(
    results: Results | Battles, names: Mapping[str, str] | None
) -> Results | Battles:
    if names is None:
        return results
    if not isinstance(names, Mapping):
        raise InputError(f"rename must map old names to new ones, not {names!r}")
    table: Any = results.to_arrow()
    columns = ["model"] if isinstance(results, Results) else ["model_a", "model_b"]
    known = sorted({name for column in columns for name in table[column].unique().to_pylist()})
    if unknown := [repr(name) for name in names if name not in known]:
        raise InputError(f"rename has {listed(unknown)}, which is not among {listed(known)}")
    new = pa.array([check_text("a new name in rename", names.get(one, one)) for one in known])
    for column in columns:
        names_now = new.take(pc.index_in(table[column], pa.array(known)))
        table = table.set_column(table.column_names.index(column), column, names_now)
    if isinstance(results, Battles):
        return Battles(table)
    table = table.replace_schema_metadata()
    return Results(table, metrics=results.metrics, provenance=results.provenance)
