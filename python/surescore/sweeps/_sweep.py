"""The `sweep` function."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from surescore._arrays import Floats
from surescore._checks import Rng, fraction, whole_number
from surescore._errors import InputError
from surescore.comparison._shared import Notes, listed
from surescore.ranking._shared import (
    Board,
    Settings,
    board_of,
    metric_rows,
    mixed_scales,
    table_of_scores,
)
from surescore.resampling import Workers
from surescore.resampling._shared import (
    Arrays,
    Failure,
    check_result_size,
    check_workers,
    run_cells,
)
from surescore.results import Estimate, Results
from surescore.sweeps import _across, _training
from surescore.sweeps._cell import examine
from surescore.sweeps._result import Agreement, BenchmarkQuality, SuspectItem, Sweep
from surescore.sweeps._subsets import LEAST_MODELS, as_subset
from surescore.sweeps._threads import Threads

_MOST_MODELS, _MOST_BENCHMARKS = 10_000, 1000
_STATISTICS = {field.name for field in dataclasses.fields(BenchmarkQuality)}


@dataclasses.dataclass(frozen=True)
class _Column:
    """What is kept of a benchmark once its items have gone to their cell."""

    row: BenchmarkQuality
    models: Sequence[str]
    items: Sequence[str]
    scores: Floats  # Higher is better; a share of the full mark, if there is one.
    ceiling: float | None


def sweep(
    results: Results,
    *,
    metric: str | None = None,
    leaderboard: bool | None = None,
    last_checkpoints: int = 5,
    small: str | None = None,
    large: str | None = None,
    subset_agreement: float = 0.9,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    rng: Rng = 0,
    workers: Workers | None = None,
) -> Sweep:
    """Measure how well each benchmark tells models apart, and what the benchmarks share.

    A benchmark that cannot be analysed is named in ``failures``, and the others finish.

    Args:
        results: Scores of several models, from `read`.
        metric: By default, each benchmark's first.
        leaderboard: Whether each item is really a benchmark's total. By default it is guessed.
        last_checkpoints: How many of a run's last checkpoints measure its noise.
        small: For decision accuracy, the part of a name that marks a small model, such as "70m".
        large: What stands in its place in the name of the same recipe's large model.
        subset_agreement: The Kendall's tau with the full ranking that a subset should reach.
        workers: A `RayCluster` to spread the benchmarks over. The result is the same.
    """
    settings = Settings.checked(n_resamples, confidence_level, rng)
    last = whole_number("last_checkpoints", last_checkpoints, low=2, high=10**9)
    target = fraction("subset_agreement", subset_agreement, ends=True)
    if bool(small) != bool(large) or (small and small == large):
        raise InputError("decision accuracy needs both small and large, and they must differ")
    check_workers(workers)
    workers = Threads() if workers is None else workers
    warnings: list[str] = []
    failures: dict[str, str] = {}
    columns: list[_Column] = []

    def cells() -> Iterator[tuple[Board]]:
        """A benchmark at a time, so that memory does not grow with their number."""
        chosen = metric_rows(results, metric, leaderboard, warnings, _check_benchmarks)
        for benchmark, name, given in chosen:
            _check_benchmarks(len(columns) + 1)
            rows, definition = _training.with_steps(given), results.metrics[name]
            final = _training.final_rows(rows)
            if len(final) < len(rows):
                warnings.append("models are compared at their last checkpoints")
            try:
                if (board := board_of(final, name, definition, Notes(warnings, benchmark))) is None:
                    continue
                _check_models(len(board.models), settings)
                found = _training.training_statistics(rows, definition, last, settings)
            except InputError as error:
                failures[benchmark] = str(error)
                continue
            if small and large:
                found["decision_accuracy"] = _training.decision_accuracy(
                    board.models, board.means, small, large, settings
                )
            columns.append(_column(board, found))
            yield (board,)

    outcomes = run_cells(workers, examine, cells(), settings, target)
    if not columns:
        reasons = [Notes([], name).about(reason) for name, reason in failures.items()]
        raise InputError(listed(reasons) or "there are no scores to sweep")
    models, table = table_of_scores([(one.models, one.scores) for one in columns])
    _check_models(len(models), settings)
    if len(models) < 2:
        raise InputError(f"a sweep needs at least two models, and there is only {models[0]}")
    rows = [_row(*pair, failures) for pair in zip(columns, outcomes, strict=True)]
    if small and not any(row.decision_accuracy for row in rows):
        warnings.append(
            f"no decision accuracy: it needs two recipes, each with models whose names differ only "
            f"by {small!r} and {large!r}"
        )
    names = [row.benchmark for row in rows]
    pairs = _across.agreements(table, names, settings, workers, failures)
    components, subset = (
        _across.structure(
            table,
            names,
            are_shares=all(one.ceiling for one in columns),
            target=target,
            settings=settings,
            warnings=warnings,
        )
        if len(names) > 1
        else ((), None)
    )
    warnings += mixed_scales({one.row.benchmark: one.ceiling for one in columns})
    warnings += _what_is_lacking(rows, len(models))
    warnings += [f"{name or 'the benchmark'} failed: {why}" for name, why in failures.items()]
    return Sweep(
        benchmarks=_with_closest(rows, pairs),
        agreement=pairs,
        components=components,
        subset=subset,
        failures=failures,
        method="percentile bootstrap",
        n_models=len(models),
        n_resamples=settings.n_resamples,
        confidence_level=settings.confidence_level,
        seed=settings.seed,
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _check_benchmarks(count: int) -> None:
    if count > _MOST_BENCHMARKS:
        raise InputError(f"a sweep takes at most {_MOST_BENCHMARKS:,} benchmarks")


def _check_models(count: int, settings: Settings) -> None:
    if count > _MOST_MODELS:
        raise InputError(f"a sweep takes at most {_MOST_MODELS:,} models, not {count:,}")
    check_result_size(settings.n_resamples, 16 * count)


def _column(board: Board, statistics: dict[str, Any]) -> _Column:
    row = BenchmarkQuality(
        benchmark=board.name,
        metric=board.metric_name,
        n_models=len(board.models),
        n_items=len(board.items) or None,
        **statistics,
    )
    ceiling = board.ceiling()
    scores = board.sign * board.means / (ceiling or 1)
    return _Column(row, board.models, board.items, scores, ceiling)


def _row(column: _Column, found: Arrays | Failure, failures: dict[str, str]) -> BenchmarkQuality:
    if isinstance(found, Failure):
        failures[column.row.benchmark] = found.reason
        return column.row
    fields: dict[str, Any] = {
        name: Estimate(*found[name].tolist()) for name in _STATISTICS & set(found)
    }
    if column.items:
        suspects = zip(found["suspects"], found["suspect_correlations"].tolist(), strict=True)
        fields |= {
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
    for index in np.argsort([pair.spearman.estimate for pair in pairs], kind="stable"):
        pair = pairs[index]
        for own, other in ((pair.a, pair.b), (pair.b, pair.a)):
            closest[own] = {"closest": other, "redundancy": pair.spearman}
    return tuple(dataclasses.replace(row, **closest.get(row.benchmark, {})) for row in rows)


def _what_is_lacking(rows: Sequence[BenchmarkQuality], n_models: int) -> Iterator[str]:
    if totals := [row for row in rows if row.n_items is None]:
        yield (
            f"only totals for {listed([row.benchmark for row in totals])}. Reliability, evenness, "
            "item checks and subsets of items need per-item scores; separability and the "
            "detectable difference need those or standard errors"
        )
    if any(row.separability for row in totals):
        yield "standard errors cannot pair models by item, so they understate separability"
    if n_models < LEAST_MODELS:
        yield (
            f"with {n_models} models, intervals over models are rough, and none can be held out "
            f"to judge a subset, which takes {LEAST_MODELS}"
        )
