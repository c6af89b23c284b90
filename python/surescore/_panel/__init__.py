"""From a table of results to a `Panel` for each benchmark, with a note on all that was done."""

from surescore._panel._benchmarks import Benchmark, benchmarks_of, counted_twice, formats_of
from surescore._panel._panel import Panel, mixed_scales, table_of_scores
from surescore._panel._pivot import MAX_CELLS, MAX_MAGNITUDE, label_items, pivot, regrouped, terms
from surescore._panel._repeats import on_common_variants, run_scores
from surescore._panel._rows import (
    encode,
    has_values,
    judged_battles,
    numbers,
    overlaps,
    split,
    sum_by,
    with_column,
)
from surescore._panel._scale import Scale
from surescore.results._columns import WHOLE_BENCHMARK

__all__ = [
    "MAX_CELLS",
    "MAX_MAGNITUDE",
    "WHOLE_BENCHMARK",
    "Benchmark",
    "Panel",
    "Scale",
    "benchmarks_of",
    "counted_twice",
    "encode",
    "formats_of",
    "has_values",
    "judged_battles",
    "label_items",
    "mixed_scales",
    "numbers",
    "on_common_variants",
    "overlaps",
    "pivot",
    "regrouped",
    "run_scores",
    "split",
    "sum_by",
    "table_of_scores",
    "terms",
    "with_column",
]
