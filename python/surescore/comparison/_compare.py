"""`compare`: from results or battles to a comparison on each benchmark, and across them."""

import dataclasses
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Literal

import numpy as np

from surescore._base.checks import Bounds, Rng, choice, whole_number
from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._inference import resample_errors
from surescore._panel import (
    Benchmark,
    benchmarks_of,
    counted_twice,
    encode,
    formats_of,
    on_common_variants,
    pivot,
    regrouped,
    split,
)
from surescore.comparison._battles import compare_battles
from surescore.comparison._benchmark import compare_panel, in_range
from surescore.comparison._comparison import Comparison
from surescore.comparison._gate import Attempted, attempted_battles, attempted_items
from surescore.comparison._means import Part
from surescore.comparison._options import CompareOptions
from surescore.comparison._overall import compare_overall
from surescore.comparison._pairs import MAX_PAIRS
from surescore.comparison._result import BenchmarkComparison, Overall
from surescore.comparison._systems import Systems
from surescore.results import Battles, Results

_MOST = 10**9  # Attempts, or resamples.


def compare(
    results: Results | Battles,
    *,
    metric: str | None = None,
    bounds: Bounds | None = None,
    baseline: str | None = None,
    baseline_variant: str | None = None,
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

    Parameters
    ----------
    results
        The scores, from `read` or `score`. Battles give win rates.
    metric
        The metric to compare on. By default, each benchmark's first.
    bounds
        The least and the greatest score that an item can get, such as ``(1, 10)``. Either may be
        None. The intervals then allow for a rare extreme score that the sample has not shown.
    baseline
        Compare each model with this one, rather than all pairs.
    baseline_variant
        The variant that the best one's gain is measured from. By default it is the one named
        ``"baseline"`` or ``"default"``, or else the mean of the variants.
    confidence_level
        The level of each interval.
    adjustment
        How to allow for a benchmark's many pairs: Holm's method, Benjamini and Hochberg's, or
        max-T.
    margin
        The largest difference that does not matter, on the scale of the scores. Each pair then
        gets an equivalence test.
    runs
        Pass ``"seeds"`` if the column ``run`` holds training seeds, to include the variation
        between them.
    k
        The numbers of attempts for pass@k and its relatives.
    average
        What counts equally in the mean across benchmarks.
    n_resamples
        The number of resamples, for each test that needs them.
    rng
        The seed of all resampling.

    Returns
    -------
    Comparison
        The scores and differences on each benchmark, and across benchmarks.

    Examples
    --------
    >>> scores = {"model": ["new"] * 40 + ["old"] * 40, "item": [*range(40)] * 2}
    >>> scores["score"] = [1] * 30 + [0] * 10 + [1] * 20 + [0] * 20
    >>> pair = surescore.compare(surescore.read(scores)).benchmarks[0].pairs[0]
    >>> print(f"{pair.estimate} [{pair.low:.2f}, {pair.high:.2f}], p = {pair.p_value:.3f}")
    0.25 [0.14, 0.40], p = 0.002
    """
    if not isinstance(results, Results | Battles):
        raise InputError(f"compare needs Results, not a {type(results).__name__}: see read()")
    ks = () if k is None else k if isinstance(k, Iterable) else (k,)
    options = CompareOptions.checked(
        confidence_level,
        n_resamples,
        rng,
        resamples=(1, _MOST),
        baseline=baseline,
        baseline_variant=baseline_variant,
        adjustment=adjustment,
        margin=margin,
        runs=runs,
        k=tuple(whole_number("k", one, high=_MOST) for one in ks),
        average=average,
    )
    if runs == "seeds" and "run" not in results.to_arrow().column_names:
        raise InputError("including the variation between seeds needs a 'run' column")
    if baseline_variant is not None:
        choice("baseline_variant", baseline_variant, encode(results.to_arrow(), "variant")[1])
    notes, overall, repeated = Notes(), None, set[str]()
    attempted: dict[str, Attempted] = {}
    with np.errstate(over="ignore"):  # The end of an interval may be infinite.
        if isinstance(results, Results):
            chosen = list(benchmarks_of(results, metric, notes, bounds=bounds))
            repeated = counted_twice(results, metric, keeps_groups=True)
            benchmarks, overall = _compare_results(chosen, repeated, options, notes, attempted)
        elif metric is not None or bounds is not None:
            given = "bounds" if metric is None else f"metric {metric!r}"
            raise InputError(f"battles have no {given}: they give win rates")
        else:
            benchmarks = _compare_battles(results, options, notes, attempted)
    if not benchmarks:
        raise InputError("there are no scores to compare")
    models = list(dict.fromkeys(row.model for one in benchmarks for row in one.models))
    spellings = Counter(unicodedata.normalize("NFKC", name).casefold() for name in models)
    if alike := [name for name, count in spellings.items() if count > 1]:
        notes.add(f"several spellings of {listed(alike)} are taken as different models")
    if baseline is not None and baseline not in models:
        raise InputError(f"the baseline {baseline!r} is not among the models: {listed(models)}")
    return Comparison(
        benchmarks=tuple(benchmarks),
        overall=overall,
        baseline=baseline,
        confidence_level=options.confidence_level,
        adjustment=adjustment,
        margin=margin,
        runs=runs,
        seed=options.seed,
        formats=formats_of(results),
        warnings=notes.warnings(),
        _attempted=attempted,
        _repeated=frozenset(repeated if len(repeated) < len(benchmarks) else ()),
    )


def _compare_results(
    chosen: list[Benchmark],
    repeated: set[str],
    options: CompareOptions,
    notes: Notes,
    attempted: dict[str, Attempted],
) -> tuple[list[BenchmarkComparison], Overall | None]:
    sizes = [len(one.rows["model"].unique()) for one in chosen]
    if options.baseline is None and (count := sum(n * (n - 1) // 2 for n in sizes)) > MAX_PAIRS:
        notes.add(
            f"no pairs were tested: {count:,} is past the limit of {MAX_PAIRS:,}. Name a baseline"
        )
        options = dataclasses.replace(options, skips_pairs=True)
    benchmarks, parts, seeds = [], [], options.runs == "seeds"
    across = options.holding(sum(sizes), notes.about("overall")) if len(chosen) > 1 else options
    for one in chosen:
        if options.baseline is not None:
            attempted[one.notes.subject] = attempted_items(one.rows, options.baseline)
        with one.notes.naming_errors():
            if not (panel := pivot(one, seeds=seeds, paired=True, every_variant=True)):
                continue
            panel = in_range(panel, one.notes)
            benchmarks.append(compare_panel(Systems.of(one.rows, panel, seeds), options, one.notes))
            if panel.benchmark in repeated or len(chosen) < 2:
                continue
            if panel.has_unequal_variants:
                rows = on_common_variants(panel.rows, notes.about(f"overall, {panel.benchmark}"))
                panel = regrouped(panel, rows, seeds)
            parts.append(Part(benchmarks[-1], panel, resample_errors(panel, across)))
    if repeated and len(parts) > 1:
        notes.about("overall").add(f"left out {listed(sorted(repeated))}, to count each item once")
    return benchmarks, compare_overall(parts, across, notes.about("overall"))


def _compare_battles(
    battles: Battles, options: CompareOptions, notes: Notes, attempted: dict[str, Attempted]
) -> list[BenchmarkComparison]:
    benchmarks = []
    for name, rows in split(battles.to_arrow(), "benchmark", ""):
        if options.baseline is not None:
            attempted[name] = attempted_battles(rows, options.baseline)
        if found := compare_battles(rows, options, notes.about(name)):
            benchmarks.append(found)
    return benchmarks
