"""Each benchmark's metric, as the caller wants it."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._panel import has_values
from surescore.comparison._options import EVERY
from surescore.results import Results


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
