"""The `sweep` function."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from surescore._base.arrays import Floats
from surescore._base.checks import Bounds, Rng, fraction, whole_number
from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._base.threads import get_num_threads
from surescore._inference import (
    Arrays,
    CellFunction,
    Failure,
    StudyOptions,
    check_result_size,
    check_workers,
    run_cells,
)
from surescore._panel import (
    Panel,
    benchmarks_of,
    counted_twice,
    formats_of,
    mixed_scales,
    pivot,
    table_of_scores,
)
from surescore.resampling import Workers
from surescore.results import Estimate, Results
from surescore.sweeps import _training
from surescore.sweeps._advice import with_advice
from surescore.sweeps._agreement import agreements
from surescore.sweeps._benchmark import examine
from surescore.sweeps._result import (
    Agreement,
    BenchmarkQuality,
    Component,
    ItemQuality,
    SuspectItem,
    Sweep,
)
from surescore.sweeps._structure import Structure
from surescore.sweeps._subsets import LEAST_FOR_A_SIZE, LEAST_MODELS, as_subset

_MOST_CHOSEN = 50
_MOST_MODELS, _MOST_BENCHMARKS = 10_000, 1000
_STATISTICS = {field.name for field in dataclasses.fields(BenchmarkQuality)}


@dataclasses.dataclass(frozen=True)
class _Pending:
    """What is kept of a benchmark once its items have gone to a worker."""

    row: BenchmarkQuality
    models: Sequence[str]
    items: Sequence[str]
    scores: Floats  # Higher is better; a share of the full mark, if there is one.
    ceiling: float | None


def sweep(
    results: Results,
    *,
    metric: str | None = None,
    bounds: Bounds | None = None,
    leaderboard: bool | None = None,
    last_checkpoints: int = 5,
    small: str | None = None,
    large: str | None = None,
    subset_size: int | None = None,
    subset_agreement: float = 0.9,
    n_benchmarks: int | None = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    rng: Rng = 0,
    workers: Workers | None = None,
) -> Sweep:
    """Measure how well each benchmark tells models apart, and what the benchmarks share.

    A benchmark that cannot be analysed is named in ``failures``, and the others finish.

    Parameters
    ----------
    results
        The scores of several models, from `read`.
    metric
        The metric to use. By default, each benchmark's first.
    bounds
        The least and the greatest score that an item can get, as in `compare`.
    leaderboard
        Whether each item is really a benchmark's total. By default it is guessed.
    last_checkpoints
        How many of a run's last checkpoints measure its noise.
    small, large
        For decision accuracy, the part of a name that marks a small model, such as ``"70m"``, and
        what stands in its place in the name of the same recipe's large model.
    subset_size
        How many items each benchmark's subset has. By default, enough for `subset_agreement`.
    subset_agreement
        The Kendall's tau with the full ranking that a subset should reach.
    n_benchmarks
        Choose this many benchmarks that predict the others best, as the sweep's ``subset``.
    n_resamples
        The number of resamples.
    confidence_level
        The level of each interval.
    rng
        The seed of all resampling.
    workers
        A `RayCluster` to spread the benchmarks over. The result is the same.

    Returns
    -------
    Sweep
        A row for each benchmark, and their agreement.

    Examples
    --------
    >>> skills = np.linspace(0.2, 0.8, 20)
    >>> passed = np.random.default_rng(0).random((20, 500)) < skills[:, None]
    >>> results = surescore.read({f"model {i}": row * 1.0 for i, row in enumerate(passed)})
    >>> quality = surescore.sweep(results).benchmarks[0]
    >>> round(quality.separability.estimate, 1), round(quality.saturation.estimate, 1)
    (0.9, 0.8)
    """
    size = None if subset_size is None else whole_number("subset_size", subset_size)
    if n_benchmarks is not None:
        n_benchmarks = whole_number("n_benchmarks", n_benchmarks, high=_MOST_CHOSEN)
    options = StudyOptions.checked(confidence_level, n_resamples, rng)
    last = whole_number("last_checkpoints", last_checkpoints, low=2, high=10**9)
    target = fraction("subset_agreement", subset_agreement, ends=True)
    if bool(small) != bool(large) or (small and small == large):
        raise InputError("decision accuracy needs both small and large, and they must differ")
    check_workers(workers)
    workers = Threads() if workers is None else workers
    notes = Notes()
    failures: dict[str, str] = {}
    columns: list[_Pending] = []
    if groups := counted_twice(results, metric, keeps_groups=False):
        notes.add(f"left out {listed(sorted(groups))}, to count each item once")

    def cells() -> Iterator[tuple[Panel]]:
        """A benchmark at a time, so that memory does not grow with their number."""
        for given in benchmarks_of(
            results,
            metric,
            notes,
            bounds=bounds,
            leaderboard=leaderboard,
            keeps_steps=True,
            most=_MOST_BENCHMARKS,
        ):
            if given.notes.subject in groups:
                continue
            rows = _training.with_steps(given.rows)
            final = _training.final_rows(rows)
            if len(final) < len(rows):
                notes.add("models are compared at their last checkpoints")
            try:
                if (panel := pivot(given._replace(rows=final))) is None:
                    continue
                _check_models(len(panel.models), options)
                found = _training.training_statistics(rows, given.metric, last, options)
            except InputError as error:
                failures[given.notes.subject] = str(error)
                continue
            if small and large:
                found["decision_accuracy"] = _training.decision_accuracy(
                    panel.models, panel.means, small, large, options
                )
            columns.append(_pending(panel, found))
            yield (panel.without_rows(),)

    outcomes = run_cells(workers, examine, cells(), options, size, target)
    if not columns:
        reasons = [notes.about(name).worded(reason) for name, reason in failures.items()]
        raise InputError(listed(reasons) or "there are no scores to sweep")
    models, table = table_of_scores([(one.models, one.scores) for one in columns])
    _check_models(len(models), options)
    if len(models) < 2:
        raise InputError(f"a sweep needs at least two models, and there is only {models[0]}")
    rows = [_row(*pair, failures) for pair in zip(columns, outcomes, strict=True)]
    if small and not any(row.decision_accuracy for row in rows):
        notes.add(
            f"no decision accuracy: it needs two recipes, each with models whose names differ only "
            f"by {small!r} and {large!r}"
        )
    names = [row.benchmark for row in rows]
    pairs = agreements(table, names, options, workers, failures)
    advised = with_advice(_with_closest(rows, pairs), pairs, list(failures))
    components: tuple[Component, ...] = ()
    subset = None
    if len(names) > 1 or n_benchmarks:
        ceilings = [one.ceiling for one in columns]
        structure = Structure(table.T, names, ceilings, n_benchmarks, options, notes)
        components = structure.components()
        subset = structure.subset([row.advice == "keep" for row in advised], target)
    mixed_scales({one.row.benchmark: one.ceiling for one in columns}, notes)
    notes.add(*_what_is_lacking(rows, len(models), size))
    notes.add(*(f"{name or 'the benchmark'} failed: {why}" for name, why in failures.items()))
    return Sweep(
        benchmarks=advised,
        agreement=pairs,
        components=components,
        subset=subset,
        failures=failures,
        method="percentile bootstrap",
        n_models=len(models),
        n_resamples=options.n_resamples,
        confidence_level=options.confidence_level,
        seed=options.seed,
        formats=formats_of(results),
        warnings=notes.warnings(),
    )


def _check_models(count: int, options: StudyOptions) -> None:
    if count > _MOST_MODELS:
        raise InputError(f"a sweep takes at most {_MOST_MODELS:,} models, not {count:,}")
    check_result_size(options.n_resamples, 16 * count)


def _pending(panel: Panel, statistics: dict[str, Any]) -> _Pending:
    row = BenchmarkQuality(
        benchmark=panel.benchmark,
        metric=panel.metric_name,
        n_models=len(panel.models),
        n_items=len(panel.items) if panel.has_items else None,
        **statistics,
    )
    ceiling = panel.metric.full_mark
    scores = panel.sign * panel.means / (ceiling or 1)
    return _Pending(row, panel.models, panel.items if panel.has_items else (), scores, ceiling)


def _row(column: _Pending, found: Arrays | Failure, failures: dict[str, str]) -> BenchmarkQuality:
    if isinstance(found, Failure):
        failures[column.row.benchmark] = found.reason
        return column.row
    fields: dict[str, Any] = {
        name: Estimate(*found[name].tolist()) for name in _STATISTICS & set(found)
    }
    if column.items:
        suspects = zip(found["suspects"], found["suspect_correlations"].tolist(), strict=True)
        order = found["item_order"]
        fields |= {
            "items": tuple(
                ItemQuality(
                    item=column.items[at], mean=mean, discrimination=None if math.isnan(r) else r
                )
                for at, (mean, r) in zip(order, found["item_values"][order].tolist(), strict=True)
            ),
            "uninformative_items": tuple(column.items[index] for index in found["uninformative"]),
            "suspect_items": tuple(
                SuspectItem(item=column.items[index], correlation=Estimate(*values))
                for index, values in suspects
            ),
            "subset": as_subset(found, column.items),
        }
    return dataclasses.replace(column.row, **fields)


def _with_closest(
    rows: Sequence[BenchmarkQuality], pairs: Sequence[Agreement]
) -> tuple[BenchmarkQuality, ...]:
    closest: dict[str, dict[str, Any]] = {}
    for pair in sorted(pairs, key=lambda x: (x.spearman.estimate, sorted((x.a, x.b)))):
        for own, other in ((pair.a, pair.b), (pair.b, pair.a)):
            closest[own] = {"closest": other, "redundancy": pair.spearman}
    return tuple(dataclasses.replace(row, **closest.get(row.benchmark, {})) for row in rows)


def _what_is_lacking(
    rows: Sequence[BenchmarkQuality], n_models: int, size: int | None
) -> Iterator[str]:
    if totals := [row for row in rows if row.n_items is None]:
        yield (
            f"only totals for {listed([row.benchmark for row in totals])}. Reliability, evenness, "
            "item checks and subsets of items need per-item scores; separability and the "
            "detectable difference need those or standard errors"
        )
    if any(row.separability for row in totals):
        yield "standard errors cannot pair models by item, so they understate separability"
    if n_models < LEAST_MODELS:
        yield f"with {n_models} models, intervals over models are rough"
    if lacking := [row.benchmark for row in rows if row.n_items and not row.subset]:
        yield (
            f"no subset of items for {listed(lacking) or 'the benchmark'}. One needs "
            f"{LEAST_FOR_A_SIZE if size else LEAST_MODELS} models that have every item and differ"
            + f", or {LEAST_FOR_A_SIZE} with subset_size"
            * (not size)
        )


_MOST_AT_ONCE = 8  # Each holds a benchmark's items in memory.


class Threads(Workers):
    def _map(
        self, function: CellFunction, cells: Iterable[tuple[Any, ...]], *shared: Any
    ) -> list[Arrays | Failure]:
        count = min(get_num_threads(), _MOST_AT_ONCE)
        if count == 1:
            return run_cells(None, function, cells, *shared)
        futures, running = [], set[Future[list[Arrays | Failure]]]()
        pool = ThreadPoolExecutor(count)
        try:
            for cell in cells:
                if len(running) == count:
                    running = wait(running, return_when=FIRST_COMPLETED).not_done
                futures.append(pool.submit(run_cells, None, function, [cell], *shared))
                running.add(futures[-1])
            return list(itertools.chain.from_iterable(future.result() for future in futures))
        finally:
            pool.shutdown(wait=False)  # Ctrl-C does not wait for the cells under way.
