"""The columns that have a meaning, their types, and the rules for their cells."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.arrays import Floats
from surescore._base.checks import Bounds
from surescore._base.errors import CellError, InputError
from surescore._base.secrets import safe_label
from surescore.results._corpus import CORPUS_FUNCTIONS
from surescore.results._metric import Metric

REQUIRED = ("model", "item", "score")
LABELS = ("model", "item", "benchmark", "metric", "run", "variant", "cluster", "group", "item_hash")
NUMBERS = {"score": pa.float64(), "weight": pa.float64(), "cost": pa.float64(), "step": pa.int64()}
_TYPES = dict.fromkeys(LABELS, pa.string()) | NUMBERS
# The item of a row that holds a benchmark's total, with optional `stderr` and `n_items` columns.
WHOLE_BENCHMARK = "(all items)"
# Optional columns that readers write and studies heed.
COUNTS = "counts"  # What the item adds to the sums of a corpus metric.
PART_OF = "part_of"  # The benchmark, such as MMLU, that holds this one's scores as well.
COUNTED_AS_WRONG = "counted_as_wrong"  # The item failed to run, and was given the worst score.
EARLIER_ATTEMPT = "earlier_attempt"  # Its number, for scores that a restarted run has repeated.


def standardise(table: pa.Table) -> pa.Table:
    """Give each known column its one type, with null as the only mark of a missing value."""
    names = table.column_names
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"there is more than one column named {repeated[0]!r}")
    if missing := [name for name in REQUIRED if name not in names]:
        raise InputError(f"results need the columns {missing}; the table has {names}")
    table = pa.table({name: typed(name, table[name], _TYPES.get(name)) for name in names})
    for name in ("model", "item"):
        refuse(table[name].is_null(), f"the {name} is missing")
    for name in {"model", "variant", "benchmark"}.intersection(names):
        given = table[name].unique()
        if not given.equals(shown := pa.array([*map(safe_label, given.to_pylist())], pa.string())):
            column = shown.take(pc.index_in(table[name], given))
            table = table.set_column(names.index(name), name, column)
    if "weight" in names:
        weight = table["weight"]
        unusable = pc.or_(pc.less(weight, 0), pc.is_inf(weight))
        refuse(unusable, "a weight must be finite and not negative")
    return table


def check_weights(table: pa.Table, metrics: Mapping[str, Metric]) -> None:
    """Require a weight on every scored row of a ratio metric, and lists for a corpus metric."""
    for name, metric in metrics.items():
        if metric.aggregate in CORPUS_FUNCTIONS:
            if COUNTS not in table.column_names:
                raise InputError(f"{name!r} is a function of summed counts, so it needs 'counts'")
            typed(COUNTS, table[COUNTS], pa.list_(pa.float64()))
        if metric.aggregate != "ratio":
            continue
        lacking = table["score"].is_valid()
        if "metric" in table.column_names:
            lacking = pc.and_(lacking, pc.equal(table["metric"], name))
        if "weight" in table.column_names:
            lacking = pc.and_(lacking, table["weight"].is_null())
        refuse(lacking, f"{name!r} is a ratio of sums, so each score needs a weight")


def fits(table: pa.Table, name: str, metric: Metric, bounds: Bounds) -> bool:
    """Whether every score of one metric lies within the bounds."""
    scores = item_values(table, metric.aggregate)
    if "metric" in table.column_names:
        scores = scores[pc.equal(table["metric"], name).to_numpy()]
    return is_within(scores, bounds)


def item_values(table: pa.Table, aggregate: str) -> Floats:
    """What the bounds of a metric apply to, with NaN for a missing score."""
    scores = table["score"]
    if aggregate == "ratio" and "weight" in table.column_names:
        scores = pc.divide(scores, pc.max_element_wise(table["weight"], 1e-300))
    return np.asarray(scores.to_numpy())


def is_within(scores: Floats, bounds: Bounds) -> bool:
    low, high = bounds
    return not (
        (low is not None and (scores < low).any()) or (high is not None and (scores > high).any())
    )


def typed(name: str, column: pa.ChunkedArray, dtype: pa.DataType | None) -> pa.ChunkedArray:
    if dtype is None:
        return column
    try:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_integer(column.type) and dtype == pa.float64():
            column = column.cast(dtype, safe=False)
        if dtype == pa.float64():
            column = column.cast(dtype)
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        return column.cast(dtype)
    except pa.ArrowException as error:
        kind = {pa.string(): "text", pa.int64(): "whole numbers"}.get(dtype, "numbers")
        raise InputError(f"column {name!r} must hold {kind}: {error}") from None


def refuse(broken: pa.ChunkedArray, problem: str) -> None:
    if count := pc.sum(broken).as_py():
        others = f" (and in {count - 1:,} more rows)" if count > 1 else ""
        raise CellError(pc.index(broken, True).as_py(), problem + others)
