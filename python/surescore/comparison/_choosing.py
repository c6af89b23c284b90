"""The models' names and each benchmark's metric, as the caller wants them."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.checks import check_text
from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._panel import has_values, with_column
from surescore.comparison._options import EVERY
from surescore.results import Battles, Results

Scored = TypeVar("Scored", bound=Results | Battles)


def renamed(results: Scored, names: Mapping[str, str] | None) -> Scored:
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
        table = with_column(table, column, new.take(pc.index_in(table[column], pa.array(known))))
    found: Any = _like(results, table) if isinstance(results, Results) else Battles(table)
    return found  # type: ignore[no-any-return]


def with_metrics_first(results: Results, metrics: Mapping[str, str], notes: Notes) -> Results:
    """Put each benchmark's chosen metric ahead of its others, which is where a study looks."""
    table = results.to_arrow()
    if unknown := [name for name in metrics.values() if name not in results.metrics]:
        raise InputError(
            f"there is no metric {unknown[0]!r}; found {listed(list(results.metrics))}"
        )
    labels = pa.repeat("", len(table))
    labels = table["benchmark"].fill_null("") if has_values(table, "benchmark") else labels
    names = labels.unique().to_pylist()
    if unknown := [repr(name) for name in metrics if name not in (*names, EVERY)]:
        raise InputError(f"metric has {listed(unknown)}, which is not among {listed(names)}")
    if not has_values(table, "metric"):
        return results
    benchmark = np.asarray(pc.index_in(labels, labels.unique()))
    wanted = pa.array([metrics.get(name, metrics.get(EVERY)) for name in names], pa.string())
    is_wanted = np.asarray(pc.equal(table["metric"], wanted.take(benchmark)).fill_null(False))
    lacking = [names[at] for at in np.flatnonzero(np.bincount(benchmark, is_wanted) == 0).tolist()]
    if asked := [name for name in lacking if name in metrics]:
        raise InputError(f"{asked[0]} has no metric {metrics[asked[0]]!r}")
    if lacking and EVERY in metrics:
        notes.add(f"no metric {metrics[EVERY]!r} on {listed(lacking)}, so each one's first is used")
    return _like(results, table.take(np.lexsort((~is_wanted, benchmark))))


def _like(results: Results, table: pa.Table) -> Results:
    table = table.replace_schema_metadata()
    return Results(table, metrics=results.metrics, provenance=results.provenance)
