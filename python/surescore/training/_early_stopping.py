"""Ending a checkpoint's evaluation once it is clearly worse than the best."""

from collections.abc import Callable

import pyarrow.compute as pc

from surescore._base.notes import Notes
from surescore._inference import Schedule, Sequential
from surescore._panel import benchmarks_of, pivot
from surescore.results import Results
from surescore.scoring import Task
from surescore.scoring._table import joined

_LEAST_BATCH, _GROWTH = 64, 0.25


def score_until_behind(
    score: Callable[[list[int]], Results], task: Task, best: Results, metric: str, alpha: float
) -> tuple[Results, bool]:
    """Score the items in random order. Also says whether that stopped before the last."""
    ids, clusters = task._labels()
    schedule = Schedule.of(len(ids), clusters, 0)
    parts, done = list[Results](), 0
    while True:
        end = schedule.next_look(done, max(_LEAST_BATCH, int(_GROWTH * schedule.ends[done])))
        parts, done = [joined([*parts, score(schedule.items(done, end).tolist())])], end
        if done == schedule.n_units:
            return parts[0], False
        (both,) = benchmarks_of(Results.concat([best, *parts]), metric, Notes())
        if (panel := pivot(both)) is None or len(panel.models) < 2:
            continue
        is_weighted = panel.metric.aggregate != "mean" or (panel.weights != panel.present).any()
        rule = Sequential(panel.metric, schedule.heaviest, bool(is_weighted))
        totals, weights = map(panel.sum_clusters, (panel.totals, panel.weights))
        leads = rule.leads(totals, weights, 2 * alpha)
        own = panel.models.index(pc.min(parts[0].to_arrow()["model"]).as_py())
        if leads[2, own, 1 - own] < 0:
            return parts[0], True
