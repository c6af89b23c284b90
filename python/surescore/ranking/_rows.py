"""Choosing the rows of each benchmark, from a table of items or from a leaderboard."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._errors import InputError
from surescore.comparison._shared import (
    has_values,
    listed,
    note_differing_prompts,
    split,
)
from surescore.results import Results
from surescore.results._shared import DEFAULT_METRIC, WHOLE_BENCHMARK

_MANY_VALUES = 10


def metric_rows(
    results: Results,
    metric: str | None,
    leaderboard: bool | None,
    warnings: list[str],
    check_count: Callable[[int], None] | None = None,
) -> Iterator[tuple[str, str, pa.Table]]:
    """Yield each benchmark's name, its metric's name and that metric's rows, one at a time.

    `check_count` is first told how many there will be, if no metric can leave some out.
    """
    if not isinstance(results, Results):
        raise InputError(f"expected the Results that read() gives, not {type(results).__name__}")
    note_differing_prompts(results.provenance, warnings)
    if metric is not None and metric not in results.metrics:
        raise InputError(f"there is no metric {metric!r}; found {listed(list(results.metrics))}")
    table = results.to_arrow()
    if leaderboard is None and (leaderboard := _looks_like_leaderboard(table)):
        warnings.append(
            "each item was taken for a benchmark's total, as on a leaderboard. If they are "
            "single items, pass leaderboard=False (--no-leaderboard)"
        )
    if leaderboard:
        if has_values(table, "benchmark"):
            raise InputError("leaderboard takes items for benchmarks, but these have benchmarks")
        whole = pa.repeat(WHOLE_BENCHMARK, table.num_rows)
        kept = [name for name in table.column_names if name not in ("item", "benchmark")]
        table = table.select(kept).append_column("benchmark", table["item"])
        table = table.append_column("item", whole)
    lacking = []
    for benchmark, rows in _benchmarks(table, None if metric else check_count):
        splits = split(rows, "metric", DEFAULT_METRIC)
        if chosen := next((one for one in splits if metric in (None, one[0])), None):
            yield benchmark, *chosen
        else:
            lacking.append(benchmark)
    if lacking:
        warnings.append(f"left out {listed(lacking)}: no metric {metric!r}")


def _benchmarks(
    table: pa.Table, check_count: Callable[[int], None] | None
) -> Iterator[tuple[str, pa.Table]]:
    """Like `split`, but with no copy if each benchmark's rows already lie together."""
    if "benchmark" in table.column_names and not table["benchmark"].null_count and len(table):
        labels = table["benchmark"]
        changes = pc.not_equal(labels[1:], labels[:-1]).combine_chunks()
        starts = np.append(0, pc.indices_nonzero(changes).to_numpy().astype(int) + 1)
        if check_count:
            check_count(len(labels.take(starts).unique()))
        if len(starts) * 100 < len(table):
            names = [labels[int(start)].as_py() for start in starts]
            if len(set(names)) == len(names):
                for name, start, end in zip(names, starts, [*starts[1:], len(table)], strict=True):
                    yield name, table[start:end]
                return
    yield from split(table, "benchmark", "")


def _looks_like_leaderboard(table: pa.Table) -> bool:
    """One finely graded score for each model on each of a few items, and no benchmarks."""
    if has_values(table, "benchmark") or not len(table):
        return False
    n_models, n_items, n_values = (
        pc.count_distinct(table[name]).as_py() for name in ("model", "item", "score")
    )
    is_few = 2 <= n_items <= n_models and len(table) <= n_models * n_items
    return bool(is_few and n_values > _MANY_VALUES)
