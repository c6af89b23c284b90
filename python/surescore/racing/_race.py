"""The `race` function."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.checks import (
    Bounds,
    Rng,
    check_range,
    check_text,
    fraction,
    seed_from,
    whole_number,
)
from surescore._base.errors import InputError
from surescore._base.notes import Notes, counted, listed
from surescore._inference import Schedule, Sequential
from surescore.racing._contestants import ItemPool, is_function, named, of_functions
from surescore.racing._history import Thinning
from surescore.racing._models import of_models
from surescore.racing._result import Look, Race, RacedModel
from surescore.racing._scores import GatheredScores
from surescore.results import Metric, Results
from surescore.results._known import metric_named
from surescore.scoring._score import check_output
from surescore.scoring._task import load_task


def race(
    contestants: Mapping[str, Any] | Sequence[str],
    task: Any,
    *,
    metric: str | None = None,
    bounds: Bounds | None = None,
    higher_is_better: bool | None = None,
    clusters: Iterable[Any] | None = None,
    history: Results | None = None,
    margin: float | None = None,
    budget: int | None = None,
    batch_size: int = 16,
    confidence_level: float = 0.95,
    rng: Rng = 0,
    output: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], object] | None = None,
    **options: Any,
) -> Race:
    """Score models on the same items in random order, and drop each once it is clearly behind.

    The best model is dropped with a chance of at most ``1 - confidence_level``, however many
    there are. As in `compare`, the items stand for all items of their kind.

    Parameters
    ----------
    contestants
        A name for each model that `score` takes, or for each function that takes a list of items
        and returns their scores. A score of None or NaN is a failure.
    task
        For models, what `score` takes. For functions, a list of any items.
    metric
        The metric to race on, by default the task's first. For functions it names their scores.
    bounds
        The least and the greatest score that an item can get. By default they are told from
        the scores, as in `compare`. With both, the guarantee is exact. Otherwise it is asymptotic,
        and no model is dropped before 50 items.
    higher_is_better
        The direction of the functions' scores. By default, higher is better, unless `metric` is
        a name such as ``"loss"``.
    clusters
        A label for each item. Items with one label are drawn together, and count once. By default
        it is the items' field ``cluster``, if they have one.
    history
        Earlier models' scores on the same items, from `read`. Items on which those agree are then
        scored less often. The guarantee is the same, whatever the contestants are like.
    margin
        Stop once the models left are clearly within this of each other.
    budget
        The most scores to gather, summed over the models.
    batch_size
        The fewest items between two looks. Later batches are 3% of the items so far.
    confidence_level
        The level of the guarantee, and of each interval.
    rng
        The seed of the items' order.
    output
        A Parquet file that keeps the scores as they come. The same call goes on from it, and
        tries again the items that failed.
    progress
        Called after each look with the scores gathered, and the most that may still be needed.
    **options
        Passed to `score` for each model, such as `dtype`.

    Returns
    -------
    Race
        The winner, if there is one, and the scores gathered.

    Examples
    --------
    >>> def solver(skill):
    ...     return lambda items: [item % 10 < skill for item in items]
    >>> result = surescore.race({"a": solver(8), "b": solver(7)}, range(10_000), bounds=(0, 1))
    >>> result.winner, result.n_items < 200
    ('a', True)
    """
    alpha, seed = 1 - fraction("confidence_level", confidence_level), seed_from(rng)
    if margin is not None:
        check_range("margin", margin, 0, math.inf)
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function of two counts, not {progress!r}")
    given = named(contestants)
    most = math.inf if budget is None else whole_number("budget", budget)
    batch_size = whole_number("batch_size", batch_size)
    files: list[Path] = []
    if all(map(is_function, given.values())):
        if options:
            raise InputError(f"race takes no {listed(list(options))} for functions")
        name = check_text("metric", metric or "score")
        if higher_is_better is None:
            higher_is_better = metric_named(name).higher_is_better
        kind = Metric(higher_is_better=higher_is_better, bounds=bounds)
        pool, entered = of_functions(given, task, clusters, name, kind)
    elif higher_is_better is not None or clusters is not None:
        raise InputError("for models, the task gives the clusters and the metric its direction")
    else:
        files = (task := load_task(task)).files
        pool, entered = of_models(given, task, metric, bounds, options)
    schedule = Schedule.of(len(pool.items), pool.clusters, seed)
    thinning = None if history is None else Thinning.of(history, pool, seed)
    scores = GatheredScores(pool, entered, None if output is None else check_output(output, files))
    del entered  # So that a model's memory is freed when it is dropped.
    standing = _Standing(pool, scores, schedule, alpha, thinning)
    try:
        reason = standing.run(margin, most, batch_size, progress)
    finally:
        scores.save()
    models, n_scores = standing.models(), int(standing.n_items.sum())
    return Race(
        winner=models[0].model if reason == "winner" else None,
        reason=reason,
        models=models,
        n_items=int(standing.n_items.max()),
        n_scores=n_scores,
        saved=1 - n_scores / scores.totals.size,
        metric=pool.metric_name,
        higher_is_better=pool.metric.higher_is_better,
        method="betting" if standing.rule.bets else "asymptotic",
        margin=margin,
        confidence_level=confidence_level,
        seed=seed,
        warnings=standing.warnings(),
        results=scores.results(),
    )


@dataclass
class _Standing:
    """Which models are still in, and how each has fared."""

    pool: ItemPool
    scores: GatheredScores
    schedule: Schedule
    alpha: float
    thinning: Thinning | None
    beaten_by: dict[int, str] = field(default_factory=dict)
    is_settled: bool = False

    def __post_init__(self) -> None:
        self.left = np.arange(len(self.scores.names))
        self.n_units, self.n_items = np.zeros((2, len(self.left)), np.intp)
        self.looks: list[list[Look]] = [[] for _ in self.left]
        self.sign = 1 if self.pool.metric.higher_is_better else -1
        self.rule = Sequential(self.pool.metric, self.schedule.heaviest, self.scores.is_weighted)

    def run(
        self,
        margin: float | None,
        budget: float,
        batch_size: int,
        progress: Callable[[int, int], object] | None,
    ) -> str:
        schedule, done = self.schedule, 0
        while done < schedule.n_units:
            affordable = (budget - self.n_items.sum()) / len(self.left)
            if (end := schedule.next_look(done, batch_size, affordable)) == done:
                if not done:
                    raise InputError(
                        "the budget is too small to give each model one item or cluster"
                    )
                return "budget"
            items = schedule.items(done, end)
            items = items[self.thinning.is_drawn[items]] if self.thinning else items
            for model in self.left.tolist() if len(items) else ():
                self.scores.gather(model, items)
            done = self.n_units[self.left] = end
            self.n_items[self.left] += len(items)
            widest = self._look(end)
            if progress is not None:
                spent, remaining = int(self.n_items.sum()), schedule.ends[-1] - schedule.ends[end]
                progress(spent, int(min(budget, spent + len(self.left) * remaining)))
            if len(self.left) == 1:
                return "winner"
            if margin is not None and widest < margin:
                return "margin"
        return "items"

    def _look(self, n_units: int) -> float:
        """Drop the models that are clearly behind, and return the widest gap that may be left."""
        names = self.scores.names
        self._settle()
        rule, grids = self._terms(self.left, n_units, is_paired=True)
        # The best model has at most one rival fewer than this, each with one side of an interval.
        gaps = rule.leads(*grids, 2 * self.alpha / len(names))
        leads = np.where(np.eye(len(self.left), dtype=bool), np.inf, gaps)
        # Failures can make three models beat each other in a ring.
        stays = leads[2].min(axis=1) >= min(0, leads[2].min(axis=1).max())
        for at, model in enumerate(self.left.tolist()):
            estimate, low, high = leads[:, at].min(axis=1).tolist()
            count = int(self.n_items[model])
            self.looks[model].append(Look(n_items=count, estimate=estimate, low=low, high=high))
            if not stays[at]:
                self.beaten_by[model] = names[self.left[leads[2, at].argmin()]]
                self.scores.release(model)
        self.left = self.left[stays]
        return float(gaps[2][np.ix_(stays, stays)].max())

    def _terms(
        self, models: Any, n_units: int, *, is_paired: bool
    ) -> tuple[Sequential, tuple[Floats, Floats]]:
        """Return the totals and weights of the first units, and the rule that suits their range."""
        rule, items = self.rule, self.schedule.items(0, n_units)
        totals, weights = (
            x[np.ix_(models, items)] for x in (self.scores.totals, self.scores.weights)
        )
        if self.thinning:
            totals, weights, bounds = self.thinning.terms(
                items, totals, weights, is_paired=is_paired
            )
            rule = replace(rule, metric=replace(rule.metric, bounds=bounds, full_mark=None))
        starts = self.schedule.ends[:n_units]
        return rule, (np.add.reduceat(totals, starts, 1), np.add.reduceat(weights, starts, 1))

    def _settle(self) -> None:
        """Tell the scale from the first scores, and again whenever one lies outside it."""
        scores, metric, (low, high) = self.scores, self.rule.metric, self.rule.ends
        seen = scores.totals[scores.weights > 0] / scores.weights[scores.weights > 0]
        if len(seen) and (not self.is_settled or seen.min() < low or seen.max() > high):
            metric = scores.results().metric_of(metric=self.pool.metric_name)
            self.is_settled = True
        self.rule = Sequential(metric, self.schedule.heaviest, scores.is_weighted)

    def models(self) -> tuple[RacedModel, ...]:
        found = []
        for model, n_units in enumerate(self.n_units.tolist()):
            rule, grids = self._terms([model], n_units, is_paired=False)
            ends = rule.scores(*grids, self.alpha)[:, 0].clip(*self.rule.ends)
            ends[0] = ends[0] if grids[1].any() else np.nan
            with np.errstate(over="ignore"):
                estimate, low, high = (
                    np.exp(ends) if self.pool.metric.transform else ends
                ).tolist()
            found.append(
                RacedModel(
                    model=self.scores.names[model],
                    n_items=int(self.n_items[model]),
                    estimate=estimate,
                    low=low,
                    high=high,
                    beaten_by=self.beaten_by.get(model),
                    looks=tuple(self.looks[model]),
                )
            )
        found.sort(key=lambda row: np.nan_to_num(-self.sign * row.estimate, nan=np.inf))
        # The few scores of a model that mostly failed must not head the table.
        is_broken = 2 * (self.scores.weights > 0).sum(axis=1) < self.n_items
        broken = dict(zip(self.scores.names, is_broken.tolist(), strict=True))
        found.sort(key=lambda row: (row.beaten_by is not None, -row.n_items, broken[row.model]))
        return tuple(found)

    def warnings(self) -> tuple[str, ...]:
        notes, scores = Notes(), self.scores
        for record in scores.results().provenance:
            notes.about(record.get("model", {}).get("name", "")).add(*record.get("warnings", ()))
        failures = (scores.is_given & (scores.weights == 0)).sum(axis=1)
        if failures.any():
            names = [f"{scores.names[at]} ({failures[at]:,})" for at in np.flatnonzero(failures)]
            notes.add(
                f"left out {counted(failures.sum(), 'missing score')}, not counted as wrong: "
                f"{listed(names)}. Each pair is compared on what both scored"
            )
        if not self.rule.bets and not scores.is_weighted:
            notes.add(
                "the scores have no bounds, so the guarantee is asymptotic. If they have some, "
                "pass bounds=(low, high) (--bounds LOW HIGH)"
            )
        return notes.warnings()
