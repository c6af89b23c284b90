"""Whether items that could not be scored count as wrong."""

import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.errors import InputError
from surescore.results import Results
from surescore.results._columns import COUNTED_AS_WRONG, WHOLE_BENCHMARK, fits
from surescore.results._metric import DEFAULT_METRIC


def settle_failures(results: Results, failures: str) -> Results:
    table, names = results.to_arrow(), results.to_arrow().column_names
    scores, marked = table["score"], pa.repeat(False, table.num_rows)
    if COUNTED_AS_WRONG in names:
        marked = table[COUNTED_AS_WRONG].fill_null(False)
        table = table.drop_columns(COUNTED_AS_WRONG)
    if failures == "omit":
        scores = pc.if_else(marked, None, scores)
    else:
        missing = pc.and_(scores.is_null(), pc.not_equal(table["item"], WHOLE_BENCHMARK))
        rows = table.select(["item", *{"benchmark", "metric"} & {*names}]).filter(missing)
        keys = [
            (r.get("benchmark") or "", r.get("metric", DEFAULT_METRIC)) for r in rows.to_pylist()
        ]
        worst = {key: _worst(results, *key) for key in dict.fromkeys(keys)}
        filled = pa.array([worst[key] for key in keys], pa.float64())
        scores = pc.replace_with_mask(scores.combine_chunks(), missing.combine_chunks(), filled)
        table = table.append_column(COUNTED_AS_WRONG, pc.or_(marked, missing))
    return Results(table.set_column(table.column_names.index("score"), "score", scores))


def _worst(results: Results, benchmark: str, name: str) -> float:
    metric = results._meanings[benchmark, name].metric
    worst = (metric.bounds or (None, None))[not metric.higher_is_better]
    # The least mark seen on a rating need not be the least that it has.
    if metric.higher_is_better and (metric.bounds is None or metric.bounds_inferred):
        worst = 0 if fits(results.to_arrow(), name, metric, (0, None)) else None
    if worst is None or metric.aggregate != "mean" or metric.transform:
        raise InputError(
            f"{name!r} has no worst score to give an item that failed. Leave failures out, or "
            "give the metric bounds"
        )
    return worst
