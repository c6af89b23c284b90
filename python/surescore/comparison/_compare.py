"""`compare`: from results or battles to a comparison on each benchmark, and across them."""

import dataclasses
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Literal

import numpy as np

from surescore._checks import Rng, seed_from, whole_number
from surescore._errors import InputError
from surescore.comparison._battles import compare_battles
from surescore.comparison._benchmark import compare_items
from surescore.comparison._gate import Attempted, attempted_battles, attempted_items
from surescore.comparison._notes import Notes, listed
from surescore.comparison._overall import compare_overall
from surescore.comparison._pairs import MAX_PAIRS
from surescore.comparison._published import compare_published, has_published
from surescore.comparison._result import BenchmarkComparison, Comparison, Overall
from surescore.comparison._rows import by_benchmark, split
from surescore.comparison._settings import Settings
from surescore.results import Battles, Results

_MOST = 10**9  # Attempts, or resamples.


def compare(
    results: Results | Battles,
    *,
    metric: str | None = None,
    baseline: str | None = None,
    confidence_level: float = 0.95,
    adjustment: Literal["holm", "bh", "max-t"] = "holm",
    margin: float | None = None,
    runs: Literal["attempts", "seeds"] = "attempts",
    k: int | Iterable[int] | None = None,
    average: Literal["benchmarks", "items"] = "benchmarks",
    n_resamples: int = 9999,
    rng: Rng = 0,
) -> Comparison:
    """Score each model on each benchmark, and test their differences on the items they share.

    Repeated runs, variants, groups, costs and several benchmarks each add their own analysis.

    Args:
        results: From `read` or `score`. Battles give win rates.
        metric: The metric to compare on. By default, each benchmark's first.
        baseline: Compare each model with this one, rather than all pairs.
        confidence_level: Of each interval.
        adjustment: For a benchmark's many pairs: Holm's, Benjamini and Hochberg's, or max-T.
        margin: The largest difference that does not matter, on the scale of the scores. Each pair
            then gets an equivalence test.
        runs: ``"seeds"`` if `run` is a training seed, to include the variation between seeds.
        k: The numbers of attempts for pass@k and its relatives.
        average: What counts equally in the mean across benchmarks.
        n_resamples: For each test that needs them.
        rng: Seeds all resampling.
    """
    if not isinstance(results, Results | Battles):
        raise InputError(f"compare needs Results, not a {type(results).__name__}: see read()")
    ks = () if k is None else k if isinstance(k, Iterable) else (k,)
    settings = Settings(
        baseline=baseline,
        confidence_level=confidence_level,
        adjustment=adjustment,
        margin=margin,
        runs=runs,
        k=tuple(whole_number("k", one, high=_MOST) for one in ks),
        average=average,
        n_resamples=whole_number("n_resamples", n_resamples, high=_MOST),
        seed=seed_from(rng),
    )
    if runs == "seeds" and "run" not in results.to_arrow().column_names:
        raise InputError("including the variation between seeds needs a 'run' column")
    warnings: list[str] = []
    attempted: dict[str, Attempted] = {}
    overall = None
    with np.errstate(over="ignore"):  # The end of an interval may be infinite.
        if isinstance(results, Results):
            benchmarks, overall = _compare_results(results, metric, settings, warnings, attempted)
        elif metric is not None:
            raise InputError(f"battles have no metric {metric!r}: they give win rates")
        else:
            benchmarks = _compare_battles(results, settings, warnings, attempted)
    if not benchmarks:
        raise InputError("there are no scores to compare")
    models = list(dict.fromkeys(row.model for one in benchmarks for row in one.models))
    spellings = Counter(unicodedata.normalize("NFKC", name).casefold() for name in models)
    if alike := [name for name, count in spellings.items() if count > 1]:
        warnings.append(f"several spellings of {listed(alike)} are taken as different models")
    if baseline is not None and baseline not in models:
        raise InputError(f"the baseline {baseline!r} is not among the models: {listed(models)}")
    return Comparison(
        benchmarks=tuple(benchmarks),
        overall=overall,
        baseline=baseline,
        confidence_level=confidence_level,
        adjustment=adjustment,
        margin=margin,
        runs=runs,
        seed=settings.seed,
        warnings=tuple(warnings),
        _attempted=attempted,
    )


def _compare_results(
    results: Results,
    metric: str | None,
    settings: Settings,
    warnings: list[str],
    attempted: dict[str, Attempted],
) -> tuple[list[BenchmarkComparison], Overall | None]:
    parts = by_benchmark(results, metric, warnings)
    if settings.baseline is None:
        sizes = [len(rows["model"].unique()) for _, _, rows in parts]
        if (n_pairs := sum(size * (size - 1) // 2 for size in sizes)) > MAX_PAIRS:
            warnings.append(
                f"no pairs were tested: {n_pairs:,} is past the limit of {MAX_PAIRS:,}. "
                "Name a baseline"
            )
            settings = dataclasses.replace(settings, skips_pairs=True)
    benchmarks, evidence = [], []
    for notes, name, rows in parts:
        if settings.baseline is not None:
            attempted[notes.benchmark] = attempted_items(rows, settings.baseline)
        study = compare_published if has_published(rows) else compare_items
        with notes.naming_errors():
            found = study(rows, name, results.metrics[name], settings, notes)
        if found is not None:
            benchmarks.append(found[0])
            evidence += [found[1]()] if len(parts) > 1 else []
    return benchmarks, compare_overall(benchmarks, evidence, settings, Notes(warnings, "overall"))


def _compare_battles(
    battles: Battles, settings: Settings, warnings: list[str], attempted: dict[str, Attempted]
) -> list[BenchmarkComparison]:
    benchmarks = []
    for name, rows in split(battles.to_arrow(), "benchmark", ""):
        if settings.baseline is not None:
            attempted[name] = attempted_battles(rows, settings.baseline)
        if found := compare_battles(rows, settings, Notes(warnings, name)):
            benchmarks.append(found)
    return benchmarks
