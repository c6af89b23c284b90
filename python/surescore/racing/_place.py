"""The `place` function."""

import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from surescore._base.arrays import Floats, Indices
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
from surescore._panel import Panel, with_column
from surescore.racing._active import ActiveSample, mean_interval
from surescore.racing._contestants import (
    Contestant,
    ItemPool,
    as_results,
    described,
    digest,
    is_function,
    no_identity,
)
from surescore.racing._history import ends_of, panels_of, shares_on
from surescore.racing._models import identity_of
from surescore.racing._placement import PlacedBenchmark, Placement
from surescore.racing._scores import GatheredScores
from surescore.results import Results
from surescore.scoring._score import check_output
from surescore.scoring._scorer import Scorer
from surescore.scoring._task import load_task

_DEFAULT_ITEMS = 50  # For each benchmark.
_GROWTH = 0.03  # Batches grow, so that a long run does not spend its time on intervals.
# A benchmark's items, and a function from places among them to their scores.
Entry = tuple[list[str], Callable[[Indices], Results]]


def place(
    model: Any,
    history: Results,
    *,
    task: Any = None,
    n_items: int | None = None,
    width: float | None = None,
    name: str | None = None,
    metric: str | None = None,
    bounds: Bounds | None = None,
    batch_size: int = 5,
    confidence_level: float = 0.95,
    rng: Rng = 0,
    output: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Placement:
    """Estimate a new model's score on a whole benchmark from a few items, helped by earlier models.

    The interval holds whatever the new model is like. The more it resembles the earlier ones, the
    narrower it is.

    Parameters
    ----------
    model
        A model as `score` takes it, or a function from a list of items' ids to their scores. For
        several benchmarks it may also be a mapping from their names to such functions.
    history
        Earlier models' scores on each item, from `read`.
    task
        For a model, its `Task` or a list of them, named as the history's benchmarks are.
    n_items
        The most items to score, over all the benchmarks. Without a `width`, the default is 50 for
        each.
    width
        Stop when the interval is this narrow, in the units of the scores.
    name
        The new model's name. An earlier model of that name is left out of the ranks.
    metric
        The metric to use. By default, the history's first.
    bounds
        The least and the greatest score that an item can get, if the history does not show them.
    batch_size
        How many items are scored at a time.
    confidence_level
        The level of each interval.
    rng
        The seed of the draws.
    output
        A Parquet file for the scores. A call that was stopped goes on from it.
    **options
        For a model, the options of `score`, such as ``device``.

    Returns
    -------
    Placement
        The score, its interval, and the ranks that the model could have.

    Examples
    --------
    >>> hardness = np.random.default_rng(0).random(1000)
    >>> skills = np.linspace(0.2, 0.8, 13)
    >>> history = surescore.read({f"{skill:.2f}": (hardness < skill) * 1 for skill in skills})
    >>> placed = surescore.place(lambda ids: [hardness[int(i)] < 0.7 for i in ids], history)
    >>> placed.n_items, bool(placed.low < (hardness < 0.7).mean() < placed.high)
    (50, True)
    """
    alpha, seed = 1 - fraction("confidence_level", confidence_level), seed_from(rng)
    batch_size, notes = whole_number("batch_size", batch_size), Notes()
    if width is not None:
        check_range("width", width, 0, math.inf)
    is_opaque = is_function(model) or isinstance(model, Mapping)
    if is_opaque and output is not None and name is None:
        raise InputError(
            "with an output, a function needs a name: only that tells whose scores they are"
        )
    is_named = isinstance(model, str | os.PathLike)
    name = check_text("name", name or (os.fspath(model) if is_named else "new model"))
    panels, files = panels_of(history, metric, bounds, notes), []
    if is_opaque:
        if task is not None or options:
            raise InputError(f"place takes no {listed([*options] or ['task'])} for a function")
        entries, identity = _of_functions(model, name, panels), no_identity
    elif task is None:
        raise InputError("a model needs a task to be placed on")
    else:
        is_list = isinstance(task, list | tuple) and not any(isinstance(x, Mapping) for x in task)
        tasks = [load_task(one) for one in (task if is_list else [task])]
        files = [file for one in tasks for file in one.files]
        entries, identity = _of_model(Scorer(model, name=name, **options), tasks, panels)
    first, *others = (panels[benchmark] for benchmark in entries)
    (low, high), sign = ends_of(first.metric), first.sign
    if any((x.metric_name, x.metric) != (first.metric_name, first.metric) for x in others):
        raise InputError("the benchmarks have different metrics, so place on one at a time")
    budget = math.inf if width is not None else _DEFAULT_ITEMS * len(entries)
    budget = budget if n_items is None else whole_number("n_items", n_items, low=len(entries))

    samples, earlier = [], []
    for (benchmark, (ids, _)), generator in zip(
        entries.items(), np.random.default_rng(seed).spawn(len(entries)), strict=True
    ):
        models, shares = shares_on(panels[benchmark], ids)
        samples.append(ActiveSample(shares, generator, alpha))
        ranges = low + (high - low) * _ranges(shares, notes.about(benchmark))
        earlier.append({x: one for x, one in zip(models, ranges, strict=True) if x != name})
    starts = np.cumsum([0, *(sample.n_items for sample in samples)])
    pool, contestant = _joined(entries, starts, first, identity)
    path = None if output is None else check_output(output, files)
    scores = GatheredScores(pool, {name: contestant}, path, "placement")
    try:
        gather = functools.partial(_gather, scores, pool, (low, high))
        _sample(samples, starts, gather, budget, (width or 0) / (high - low), batch_size)
    finally:
        scores.save()

    def standing(shares: Sequence[float], rivals: Mapping[str, Floats]) -> dict[str, Any]:
        ends = dict(
            zip(("estimate", "low", "high"), (low + (high - low) * x for x in shares), strict=True)
        )
        worst, best = sorted([sign * ends["low"], sign * ends["high"]])
        ranges = [sorted((sign * x[1:]).tolist()) for x in rivals.values()]
        ahead = [sum(x[at] > end + 1e-12 for x in ranges) for at, end in enumerate((best, worst))]
        return ends | {"rank_low": ahead[0] + 1, "rank_high": ahead[1] + 1}

    on_all = set.intersection(*map(set, earlier))
    means = {one: np.mean([table[one] for table in earlier], axis=0) for one in sorted(on_all)}
    return Placement(
        model=name,
        metric=first.metric_name,
        **standing(mean_interval(samples), means),
        n_items=sum(sample.n_seen for sample in samples),
        benchmarks=tuple(
            PlacedBenchmark(
                benchmark=benchmark,
                n_items=x.n_seen,
                out_of=x.n_items,
                **standing(x.interval, rivals),
            )
            for benchmark, x, rivals in zip(entries, samples, earlier, strict=True)
        ),
        earlier={x: float(means[x][0]) for x in sorted(means, key=lambda x: -sign * means[x][0])},
        confidence_level=confidence_level,
        seed=seed,
        warnings=notes.warnings(),
        results=scores.results(),
    )


def _sample(
    samples: Sequence[ActiveSample],
    starts: Indices,
    gather: Callable[[Indices], Floats],
    budget: float,
    width: float,
    batch_size: int,
) -> None:
    """Give each batch to the benchmark where it will narrow the mean's interval most."""
    while (spare := budget - sum(one.n_seen for one in samples)) > 0:
        n_unseen, (_, low, high) = sum(not one.n_seen for one in samples), mean_interval(samples)
        if not n_unseen and high - low <= width:
            return
        at = int(np.argmax([x.width**2 / x.n_seen if x.n_seen else math.inf for x in samples]))
        count = max(batch_size, _GROWTH * samples[at].n_seen)
        items = samples[at].draw(int(min(count, spare / max(n_unseen, 1))))
        samples[at].learn(items, gather(starts[at] + items))


def _gather(
    scores: GatheredScores, pool: ItemPool, ends: tuple[float, float], items: Indices
) -> Floats:
    scores.gather(0, items)
    if len(failed := items[scores.weights[0, items] == 0]):
        raise InputError(
            f"{scores.names[0]} has no score for the item {pool.items[failed[0]]!r}, and leaving "
            "it out would bias the estimate. Give a failure the lowest score, or call again with "
            "the same output to try it again"
        )
    shares = (scores.totals[0, items] / scores.weights[0, items] - ends[0]) / (ends[1] - ends[0])
    if not ((shares >= 0) & (shares <= 1)).all():
        raise InputError(f"{scores.names[0]} has a score outside the history's bounds, {ends}")
    return np.asarray(shares)


def _ranges(shares: Floats, notes: Notes) -> Floats:
    """Return each earlier model's mean, and the least and the most that its gaps allow."""
    if n_new := int((is_new := np.isnan(shares).all(axis=0)).sum()):
        notes.add(f"earlier models are ranked without {counted(n_new, 'item')} that they never met")
    met = shares[:, ~is_new]
    ends = (np.nan_to_num(met, nan=end).mean(axis=1) for end in (0, 1))
    return np.column_stack([np.nanmean(met, axis=1), *ends])


def _joined(
    entries: Mapping[str, Entry], starts: Indices, panel: Panel, identity: Any
) -> tuple[ItemPool, Contestant]:
    ids = [item for items, _ in entries.values() for item in items]
    benchmarks = [name for name, (items, _) in entries.items() for _ in items]
    names, settings = list(entries), [ids, benchmarks, panel.metric_name, described(panel.metric)]

    def score(places: Indices) -> Results:
        at = int(starts.searchsorted(places[0], "right")) - 1
        found = entries[names[at]][1](places - starts[at])
        if not names[at]:
            return found
        rows = found.to_arrow().replace_schema_metadata()
        rows = with_column(rows, "benchmark", pa.repeat(names[at], len(rows)))
        return Results(rows, metrics=found.metrics, provenance=found.provenance)

    pool = ItemPool(
        ids,
        None,
        panel.metric_name,
        panel.metric,
        lambda: iter([digest(settings)]),
        benchmarks if len(names) > 1 else None,
    )
    return pool, Contestant(score, identity)


def _of_functions(given: Any, name: str, panels: Mapping[str, Panel]) -> dict[str, Entry]:
    if not isinstance(given, Mapping):
        ids = [item for panel in panels.values() for item in panel.items]
        if len(set(ids)) < len(ids):
            raise InputError(
                f"items of {listed(list(panels))} share their ids, so one function cannot tell "
                "them apart. Pass a mapping from each benchmark that you want to its function"
            )
        given = dict.fromkeys(panels, given)
    if not given or not set(given) <= set(panels) or not all(map(callable, given.values())):
        raise InputError(f"the mapping must give functions for some of {listed(list(panels))}")

    def score(function: Any, panel: Panel, places: Indices) -> Results:
        ids = [panel.items[at] for at in places]
        metrics = {panel.metric_name: panel.metric}
        return as_results(name, {"item": ids}, function(list(ids)), metrics)

    return {
        benchmark: (list(panels[benchmark].items), functools.partial(score, one, panels[benchmark]))
        for benchmark, one in given.items()
    }


def _of_model(
    scorer: Scorer, tasks: Sequence[Any], panels: Mapping[str, Panel]
) -> tuple[dict[str, Entry], Any]:
    names = list(panels) if len(panels) == len(tasks) == 1 else [task.name for task in tasks]
    if not names or len(set(names) & set(panels)) < len(names):
        raise InputError(
            f"each task must be a different one of the history's benchmarks, {listed(list(panels))}"
            f", but they are {listed(names) or 'none'}"
        )
    for name, task in zip(names, tasks, strict=True):
        task.metric(panels[name].metric_name)  # It refuses a metric that the task does not give.

    def score(task: Any, places: Indices) -> Results:
        return scorer.score(task, places.tolist())

    def identity(saved: Any) -> list[Any]:
        pairs = zip(tasks, saved or [None] * len(tasks), strict=True)
        return [identity_of(scorer, task, one) for task, one in pairs]

    entries = [(task.labels()[0], functools.partial(score, task)) for task in tasks]
    return dict(zip(names, entries, strict=True)), identity
