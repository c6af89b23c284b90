"""Tables whose models are named after files of one name, such as ``*/gsm8k.csv``, or steps."""

import re
from collections import defaultdict
from collections.abc import Iterable

import pyarrow.compute as pc

from surescore._base.files import File
from surescore.io._run import warn
from surescore.results import Results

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
