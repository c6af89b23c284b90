"""`compare`: from results or battles to a comparison on each benchmark, and across them."""

import dataclasses
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
    has_values,
    on_common_variants,
    pivot,
    regrouped,
    split,
)
from surescore.comparison._battles import compare_battles
from surescore.comparison._benchmark import compare_panel, in_range
from surescore.comparison._comparison import Comparison
from surescore.comparison._gate import attempted_battles, attempted_items
from surescore.comparison._judging import verdict_on
from surescore.comparison._means import Part
from surescore.comparison._options import EVERY, CompareOptions
from surescore.comparison._overall import compare_overall, in_one_unit, mean_ranks
from surescore.comparison._pairs import MAX_PAIRS
from surescore.comparison._responses import with_responses
from surescore.comparison._result import BenchmarkComparison
from surescore.comparison._systems import Systems
from surescore.results import Battles, Results

_MOST = 10**9  # Attempts, or resamples.


def compare(
    results: Results | Battles,
    *,
    metric: str | Mapping[str, str] | None = None,
    bounds: Bounds | None = None,
    baseline: str | None = None,
    baseline_variant: str | None = None,
    confidence_level: float = 0.95,
    adjustment: Literal["holm", "bh", "max-t"] = "holm",
    margin: float | Mapping[str, float] | None = None,
    limits: Mapping[str, float] | None = None,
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
        The metric to compare on, or one for each of some benchmarks. By default, each benchmark's
        first. A benchmark that lacks it is left out, unless there is a baseline or a limit to judge
        it by. In this mapping and in `margin`, the key ``"*"`` stands for all other benchmarks.
    bounds
        The least and the greatest score that an item can get, such as ``(1, 10)``. Either may be
        None. The intervals then allow for a rare extreme score that the sample has not shown.
    baseline
        Compare each model with this one, rather than all pairs, and give a verdict.
    baseline_variant
        The variant that the best one's gain is measured from. By default it is the one named
        ``"baseline"`` or ``"default"``, or else the mean of the variants.
    confidence_level
        The level of each interval.
    adjustment
        How to allow for a benchmark's many pairs: Holm's method, Benjamini and Hochberg's, or
        max-T.
    margin
        The largest difference that does not matter, on the scale of the scores, or one for each of
        some benchmarks or metrics. Each pair then gets an equivalence test.
    limits
        The worst acceptable score for some metrics or benchmarks, such as ``{"kl": 0.01}``. They
        apply to every model but the baseline.
    runs
        Pass ``"seeds"`` if the column ``run`` holds training seeds, to include the variation
        between them.
    k
        The numbers of attempts for pass@k and its relatives.
    average
        What counts equally in the mean across benchmarks.
    n_resamples
        The number of resamples, for max-T and for the summaries that need them.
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
        margin=None,
        margins={}
        if margin is None
        else margin
        if isinstance(margin, Mapping)
        else {EVERY: margin},
        limits={} if limits is None else limits,
        runs=runs,
        k=tuple(whole_number("k", one, high=_MOST) for one in ks),
        average=average,
    )
    if runs == "seeds" and "run" not in results.to_arrow().column_names:
        raise InputError("including the variation between seeds needs a 'run' column")
    if baseline_variant is not None:
        choice("baseline_variant", baseline_variant, encode(results.to_arrow(), "variant")[1])
    notes, repeated = Notes(), set[str]()
    is_judged, parts = baseline is not None or bool(options.limits), list[Part]()
    with np.errstate(over="ignore"):  # The end of an interval may be infinite.
        if isinstance(results, Results):
            if isinstance(metric, Mapping) or (metric is not None and is_judged):
                metrics = metric if isinstance(metric, Mapping) else {EVERY: metric}
                results, metric = with_metrics_first(results, metrics, notes), None
            chosen = list(benchmarks_of(results, metric, notes, bounds=bounds))
            repeated = counted_twice(results, metric, keeps_groups=True)
            attempted = [attempted_items(one, baseline) for one in chosen if is_judged]
            names = [(one.notes.subject, one.metric_name) for one in chosen]
            benchmarks, parts, across = _compare_results(chosen, repeated, options, notes)
            benchmarks = [with_responses(one, results, baseline) for one in benchmarks]
        elif metric is not None or bounds is not None:
            given = "bounds" if metric is None else f"metric {metric!r}"
            raise InputError(f"battles have no {given}: they give win rates")
        else:
            tables, across = list(split(results.to_arrow(), "benchmark", "")), options
            attempted = [attempted_battles(name, rows, baseline) for name, rows in tables]
            names = [(name, "win rate") for name, _ in tables]
            benchmarks = [
                found
                for name, rows in tables
                if (found := compare_battles(rows, options.on(name, "win rate"), notes.about(name)))
            ]
        overall = compare_overall(parts, across, notes.about("overall"))
    known = [name for pair in names for name in pair]
    if unknown := [repr(name) for name in options.margins if name not in (*known, EVERY)]:
        among = listed(list(dict.fromkeys(filter(None, known))))
        raise InputError(f"margin has {listed(unknown)}, which is not among {among}")
    if not benchmarks:
        raise InputError("there are no scores to compare")
    models = list(dict.fromkeys(row.model for one in benchmarks for row in one.models))
    spellings = Counter(unicodedata.normalize("NFKC", name).casefold() for name in models)
    if alike := [name for name, count in spellings.items() if count > 1]:
        notes.add(f"several spellings of {listed(alike)} are taken as different models")
    if baseline is not None and baseline not in models:
        raise InputError(f"the baseline {baseline!r} is not among the models: {listed(models)}")
    verdict = None
    if is_judged:
        with np.errstate(over="ignore"):
            verdict = verdict_on(results, benchmarks, parts, attempted, across)
    return Comparison(
        verdict=verdict,
        benchmarks=tuple(benchmarks),
        overall=overall,
        ranks=mean_ranks(parts, across) if len(in_one_unit(parts)) > 1 else (),
        baseline=baseline,
        confidence_level=options.confidence_level,
        adjustment=adjustment,
        margin=margin,
        limits=dict(options.limits),
        runs=runs,
        seed=options.seed,
        formats=formats_of(results),
        warnings=notes.warnings(),
        _repeated=frozenset(repeated if len(repeated) < len(benchmarks) else ()),
    )


def _compare_results(
    chosen: list[Benchmark],
    repeated: set[str],
    options: CompareOptions,
    notes: Notes,
) -> tuple[list[BenchmarkComparison], list[Part], CompareOptions]:
    """Also return the benchmarks that a summary counts, and the options for that."""
    sizes = [len(one.rows["model"].unique()) for one in chosen]
    if options.baseline is None and (count := sum(n * (n - 1) // 2 for n in sizes)) > MAX_PAIRS:
        notes.add(
            f"no pairs were tested: {count:,} is past the limit of {MAX_PAIRS:,}. Name a baseline"
        )
        options = dataclasses.replace(options, skips_pairs=True)
    benchmarks, parts, seeds = [], [], options.runs == "seeds"
    across = options.holding(sum(sizes), notes.about("overall")) if len(chosen) > 1 else options
    for one in chosen:
        with one.notes.naming_errors():
            if not (panel := pivot(one, seeds=seeds, paired=True, every_variant=True)):
                continue
            panel = in_range(panel, one.notes)
            own = options.on(one.notes.subject, one.metric_name)
            benchmarks.append(compare_panel(Systems.of(one.rows, panel, seeds), own, one.notes))
            if panel.benchmark in repeated or len(chosen) < 2:
                continue
            if panel.has_unequal_variants:
                rows = on_common_variants(panel.rows, notes.about(f"overall, {panel.benchmark}"))
                panel = regrouped(panel, rows, seeds)
            parts.append(Part(benchmarks[-1], panel, resample_errors(panel, across)))
    if repeated and len(parts) > 1:
        notes.about("overall").add(f"left out {listed(sorted(repeated))}, to count each item once")
    return benchmarks, parts, across


def with_metrics_first(results: Results, metrics: Mapping[str, str], notes: Notes) -> Results:
    """Put each benchmark's chosen metric ahead of its others, which is where a study looks."""
    table = results.to_arrow()
    if unknown := [name for name in metrics.values() if name not in results.metrics]:
        raise InputError(
            f"there is no metric {unknown[0]!r}; found {listed(list(results.metrics))}"
        )
    labels = pa.repeat("", len(table))
    labels = table["benchmark"].fill_null("") if has_values(table, "benchmark") else labels
    names = labels.unique().to_pylist()
    if unknown := [repr(name) for name in metrics if name not in (*names, EVERY)]:
        raise InputError(f"metric has {listed(unknown)}, which is not among {listed(names)}")
    if not has_values(table, "metric"):
        return results
    benchmark = np.asarray(pc.index_in(labels, labels.unique()))
    chosen = pa.array([metrics.get(name, metrics.get(EVERY)) for name in names], pa.string())
    is_chosen = np.asarray(pc.equal(table["metric"], chosen.take(benchmark)).fill_null(False))
    lacking = [names[at] for at in np.flatnonzero(np.bincount(benchmark, is_chosen) == 0).tolist()]
    if asked := [name for name in lacking if name in metrics]:
        raise InputError(f"{asked[0]} has no metric {metrics[asked[0]]!r}")
    if lacking and EVERY in metrics:
        notes.add(f"no metric {metrics[EVERY]!r} on {listed(lacking)}, so each one's first is used")
    return _like(results, table.take(np.lexsort((~is_chosen, benchmark))))


def _like(results: Results, table: pa.Table) -> Results:
    table = table.replace_schema_metadata()
    return Results(table, metrics=results.metrics, provenance=results.provenance)
