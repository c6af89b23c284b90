"""Turning the counts of a corpus metric into one number for each item."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.errors import InputError
from surescore._base.notes import Notes
from surescore._panel._rows import has_values, with_column
from surescore.results import Metric
from surescore.results._columns import COUNTS, WHOLE_BENCHMARK
from surescore.results._corpus import fits_layout, pseudo_values

_CORPUS = ("model", "run", "variant", "step")


def linearised(rows: pa.Table, metric: Metric, notes: Notes) -> tuple[pa.Table, Metric]:
    """Replace the scores of each model's runs by pseudo-values, whose mean is the run's score."""
    is_item = pc.and_(rows["score"].is_valid(), pc.not_equal(rows["item"], WHOLE_BENCHMARK))
    keys = [name for name in _CORPUS if name in rows.column_names]
    numbered = rows.select(keys).append_column("row", pa.array(np.arange(len(rows))))
    corpora = numbered.filter(is_item).group_by(keys).aggregate([("row", "list")])["row_list"]
    scores, counts = rows["score"].to_numpy().copy(), rows[COUNTS].combine_chunks()
    for corpus in corpora:
        own, at = counts.take(corpus.values), corpus.values.to_numpy()
        widths, values = own.value_lengths().unique(), own.flatten().to_numpy(zero_copy_only=False)
        is_even = len(widths) == 1 and not own.null_count
        if (
            not (is_even and fits_layout(metric.aggregate, widths[0].as_py()))
            or not (np.isfinite(values) & (values >= 0)).all()
        ):
            model = rows["model"][int(at[0])].as_py()
            problem = f"the rows of {model} do not all have the counts of {metric.aggregate}"
            raise InputError(notes.worded(problem))
        scores[at] = pseudo_values(metric.aggregate, values.reshape(len(at), -1))
    if len({len(corpus) for corpus in corpora}) > 1:
        notes.add("the runs have different items, so a difference on shared ones is approximate")
    if has_values(rows, "group") or has_values(rows, "weight"):
        notes.add("groups and weights are not used for a metric of the whole corpus")
    rows = rows.drop_columns(
        [name for name in (COUNTS, "group", "weight") if name in rows.column_names]
    )
    return with_column(rows, "score", pa.array(scores, from_pandas=True)), replace(
        metric, bounds=None
    )
