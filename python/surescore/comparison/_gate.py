"""Whether enough was scored for a gate to judge. A crash must not pass for a success."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surescore._base.notes import counted
from surescore._panel import WHOLE_BENCHMARK, Benchmark, encode, has_values, label_items
from surescore.comparison._result import PairDifference

_TOLERATED_GAPS = 0.01
_REMEDY = "Run the rest again, or score them as wrong"

Gap = tuple[bool, str]  # Whether too much is missing for a check, and what is.


class Attempted(NamedTuple):
    """What was run on a benchmark, scored or not.

    Attributes:
        n_items: The baseline's items. Battles have no list of items, so None.
        tries: What `failures` counts.
        failures: For a model with any, how many of its tries have no score, and of how many.
        n_changed: The items whose content differs between rows with one id.
    """

    benchmark: str
    metric: str
    baseline: str | None
    models: frozenset[str]
    n_items: int | None
    tries: str
    failures: Mapping[str, tuple[int, int]]
    n_changed: int = 0

    def gap(self, model: str, pair: PairDifference | None, sizes: Mapping[str, int]) -> Gap | None:
        """What stands in the way of comparing a model with the baseline."""
        if pair is None:
            return True, "no items in common with the baseline"
        if self.n_changed:
            return True, f"the content of {counted(self.n_changed, 'item')} differs between rows"
        baseline = str(self.baseline)
        due = 0 if self.n_items is None else max(self.n_items, sizes[baseline], sizes[model])
        gaps = [self.lacking(model, pair.n_items, due), self._failed(baseline, "the baseline's")]
        return max(filter(None, gaps), key=lambda gap: gap[0], default=None)

    def lacking(self, model: str, n_scored: int, due: int) -> Gap | None:
        gaps = [None, self._failed(model, "its")]
        if 0 < n_scored < due:  # A total of unknown size has 0 items.
            text = f"only {n_scored:,} of the {due:,} items have a score from each model"
            gaps[0] = due - n_scored > _TOLERATED_GAPS * due, f"{text}. {_REMEDY}"
        return max(filter(None, gaps), key=lambda gap: gap[0], default=None)

    def _failed(self, model: str, whose: str) -> Gap | None:
        if model not in self.failures:
            return None
        failed, tried = self.failures[model]
        text = f"only {tried - failed:,} of {whose} {tried:,} {self.tries} have a score"
        return failed > _TOLERATED_GAPS * tried, f"{text}. {_REMEDY}"


def attempted_items(benchmark: Benchmark, baseline: str | None) -> Attempted:
    rows = benchmark.rows
    items = rows["item"]
    items = items if baseline is None else items.filter(pc.equal(rows["model"], str(baseline)))
    items = items.unique()
    items = items.filter(pc.not_equal(items, WHOLE_BENCHMARK))
    failures, n_changed = {}, 0
    if rows["score"].null_count:
        # An attempt that failed, and was run again under the same name, has a score.
        keys = [name for name in ("model", "item", "run", "variant") if name in rows.column_names]
        due = rows.select([*keys, "score"]).filter(pc.is_in(rows["item"], items))
        tries = due.group_by(keys).aggregate([("score", "max")])
        failures = _failures(tries["model"], tries["score_max"])
    if has_values(rows, "item_hash"):
        item, ids = encode(rows, "item")
        n_changed = int(np.count_nonzero(label_items(rows, "item_hash", item, len(ids))[1]))
    about = benchmark.notes.subject, benchmark.metric_name, baseline, _names(rows["model"])
    return Attempted(*about, len(items), "attempts", failures, n_changed)


def attempted_battles(name: str, rows: pa.Table, baseline: str | None) -> Attempted:
    is_a, is_b = (pc.equal(rows[side], str(baseline)) for side in ("model_a", "model_b"))
    rival, is_due = pc.if_else(is_a, rows["model_b"], rows["model_a"]), pc.xor(is_a, is_b)
    failures = _failures(rival.filter(is_due), rows["outcome"].filter(is_due))
    models = _names(rows["model_a"]) | _names(rows["model_b"])
    tries = "battles with the baseline"
    return Attempted(name, "win rate", baseline, models, None, tries, failures)


def _names(column: pa.ChunkedArray) -> frozenset[str]:
    return frozenset(column.unique().to_pylist())


def _failures(model: pa.ChunkedArray, score: pa.ChunkedArray) -> dict[str, tuple[int, int]]:
    tried, failed = (
        {entry["values"]: entry["counts"] for entry in names.value_counts().to_pylist()}
        for names in (model, model.filter(score.is_null()))
    )
    return {name: (count, tried[name]) for name, count in failed.items()}
