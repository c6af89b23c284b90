"""One task's metric from checkpoint to checkpoint."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow.compute as pc

from surescore._base.errors import InputError
from surescore._base.notes import Notes
from surescore._inference import Schedule, Sequential
from surescore._panel import benchmarks_of, pivot
from surescore.comparison import compare
from surescore.results import Estimate, Results
from surescore.scoring._entries import Entries
from surescore.scoring._loaded_task import LoadedTask
from surescore.scoring._table import joined
from surescore.training._checkpoint import CheckpointScore, DifferenceFromBest


class Follower:
    """`checkpoints` has the task's scores at each step, and `reference` those of the reference."""

    def __init__(self, task: LoadedTask, metric: str | None, confidence_level: float) -> None:
        if not task.is_one_benchmark:
            raise InputError(f"{task.name} is several benchmarks; give a Task for each of them")
        self.task, self._confidence_level = task, confidence_level
        self.metric, definition = task.metric(metric)
        self._sign = 1 if definition.higher_is_better else -1
        self.encoded: tuple[dict[str, Any], list[Entries]] | None = None
        self.checkpoints: dict[int, Results] = {}
        self.reference: Results | None = None
        self._merits: dict[int, tuple[int, float]] = {}

    def recall(self, checkpoints: Mapping[int | None, Results]) -> None:
        for step, whole in checkpoints.items():
            if step is not None and (own := part_of(whole, "benchmark", self.task.name)):
                found = self._estimate(own, self.metric)
                self.add(step, own, found.estimate if found else math.nan)

    def add(self, step: int, results: Results, estimate: float) -> None:
        self.checkpoints[step], self._merits[step] = results, self._merit(results, estimate)

    def best_before(self, step: int) -> int | None:
        steps = [at for at, old in self._merits.items() if at < step and not math.isnan(old[1])]
        return max(sorted(steps), key=self._merits.__getitem__, default=None)

    def summarise(self, results: Results, step: int) -> CheckpointScore:
        found = CheckpointScore(
            benchmark=self.task.name,
            metric=self.metric,
            step=step,
            n_items=0,
            estimate=math.nan,
            low=math.nan,
            high=math.nan,
            from_best=None,
            is_best=False,
            warnings=tuple(results.provenance[0]["warnings"]),
        )
        if not _count_scores(results, self.metric):  # A diverged model must not stop its run.
            return found
        best = self.best_before(step)
        comparison = self._compare(results, None if best is None else self.checkpoints[best])
        (benchmark,) = comparison.benchmarks
        own = next(row for row in benchmark.models if row.model == _model_of(results))
        from_best = from_reference = None
        for pair in benchmark.pairs if best is not None else ():
            ends = {"estimate": pair.estimate, "low": pair.low, "high": pair.high}
            from_best = DifferenceFromBest(step=best or 0, p_value=pair.p_value, **ends)
        if self.reference and _count_scores(self.reference, self.metric):
            for pair in self._compare(results, self.reference).benchmarks[0].pairs:
                from_reference = Estimate(pair.estimate, pair.low, pair.high)
        return dataclasses.replace(
            found,
            n_items=own.n_items,
            estimate=own.estimate,
            low=own.low,
            high=own.high,
            from_best=from_best,
            is_best=best is None or self._merit(results, own.estimate) > self._merits[best],
            warnings=found.warnings + comparison.warnings,
            from_reference=from_reference,
            kl=self._estimate(results, "kl"),
        )

    def _compare(self, results: Results, rival: Results | None, metric: str | None = None) -> Any:
        return compare(
            results if rival is None else Results.concat([results, rival]),
            metric=metric or self.metric,
            baseline=None if rival is None else _model_of(rival),
            confidence_level=self._confidence_level,
        )

    def _merit(self, results: Results, estimate: float) -> tuple[int, float]:
        """A model that gives NaN on some items must not win on the rest."""
        return _count_scores(results, self.metric), self._sign * estimate

    def _estimate(self, results: Results, metric: str) -> Estimate | None:
        if not _count_scores(results, metric):
            return None
        (row,) = self._compare(results, None, metric).benchmarks[0].models
        return Estimate(row.estimate, row.low, row.high)


def part_of(results: Results, column: str, name: str) -> Results | None:
    """Return the rows and the records of one model, or of one benchmark."""
    rows = results.to_arrow().replace_schema_metadata().filter(pc.field(column) == name)
    key = "task" if column == "benchmark" else column
    records = [record for record in results.provenance if record[key]["name"] == name]
    return Results(rows, metrics=results.metrics, provenance=records) if len(rows) else None


def _model_of(results: Results) -> str:
    return str(results.to_arrow()["model"][0])


def _count_scores(results: Results, metric: str) -> int:
    table = results.to_arrow()
    return int(pc.count(table.filter(pc.field("metric") == metric)["score"]).as_py())


_LEAST_BATCH, _GROWTH = 64, 0.25


def score_until_behind(
    score: Callable[[list[int]], Results],
    task: LoadedTask,
    best: Results,
    metric: str,
    alpha: float,
) -> tuple[Results, bool]:
    """Score the items in random order. Also says whether that stopped before the last."""
    ids, clusters = task.labels()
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
