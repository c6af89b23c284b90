"""Benchmarks for which a harness left only a total and its standard error."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from surescore._arrays import Floats, Indices
from surescore.comparison._arrange import arrange, terms
from surescore.comparison._benchmark import compare_items
from surescore.comparison._differences import Differences
from surescore.comparison._evidence import Evidence, Gather, normal_draws
from surescore.comparison._jackknife import divide
from surescore.comparison._notes import Notes, listed
from surescore.comparison._pairs import choose_pairs, judge_pairs, rank_models
from surescore.comparison._proportions import wilson_interval
from surescore.comparison._result import BenchmarkComparison
from surescore.comparison._rows import encode, has_values, sum_by
from surescore.comparison._scores import Scores, estimate_scores
from surescore.comparison._settings import Settings
from surescore.results import Metric
from surescore.results._shared import WHOLE_BENCHMARK, typed


def has_published(rows: pa.Table) -> bool:
    return bool(pc.any(pc.equal(rows["item"], WHOLE_BENCHMARK)).as_py())


def compare_published(
    rows: pa.Table, name: str, metric: Metric, settings: Settings, notes: Notes
) -> tuple[BenchmarkComparison, Gather] | None:
    """Compare totals as if independent. A model that has per-item scores is reduced to a total."""
    is_total = pc.equal(rows["item"], WHOLE_BENCHMARK)
    seeds = settings.runs == "seeds"
    itemised = arrange(rows.filter(pc.invert(is_total)), metric, seeds=seeds, notes=notes)
    covered = pa.array(itemised.models if itemised else [], pa.string())
    totals = rows.filter(pc.and_not(is_total, pc.is_in(rows["model"], covered)))
    if not totals.num_rows:
        return compare_items(rows.filter(pc.invert(is_total)), name, metric, settings, notes)
    if totals["score"].null_count:
        failed = totals["model"].filter(totals["score"].is_null()).to_pylist()
        notes.add(f"left out {listed(failed)}: no score at all")
        totals = totals.filter(totals["score"].is_valid())
    if not totals.num_rows and itemised is None:
        return None
    model, models = encode(totals, "model")
    if len(models) < totals.num_rows:
        notes.add("some models have several totals, which were averaged")
    count = np.bincount(model, minlength=len(models))
    value, error, size = (
        sum_by(model, column) / count
        for column in (np.divide(*terms(totals, metric)), *_numbers(totals, "stderr", "n_items"))
    )
    n_items = np.nan_to_num(size).astype(np.intp)
    if itemised is not None:
        models, n_items = (
            models + itemised.models,
            np.append(n_items, itemised.panel.present.sum(1)),
        )

    def score(alpha: float) -> Scores:
        own = _intervals(value, error, size, metric, alpha)
        if itemised is not None:
            other = estimate_scores(itemised.panel, alpha)
            own = np.hstack([own, [other.estimate, other.low, other.high]])
        return Scores(own[0], own[1], own[2], "the harness's standard error")

    scores = score(settings.alpha)
    if lone := [models[i] for i in np.flatnonzero(np.isinf(scores.high))]:
        notes.add(f"no standard error to bound the score of {listed(lone)}")
    a, b = choose_pairs(models, scores.ranking(metric.higher_is_better), settings, notes)
    verdicts = judge_pairs(
        models,
        a,
        b,
        np.minimum(n_items[a], n_items[b]),
        lambda alpha: _unpaired(score(alpha), a, b, alpha),
        settings,
        notes,
    )
    ranked, tiers = rank_models(models, scores, n_items, verdicts["pairs"], metric, settings)

    def gather() -> Evidence:
        deviation = (scores.high - scores.low) / (-2 * special.ndtri(settings.alpha / 2))
        noise = np.array([normal_draws(settings, [notes.benchmark, model]) for model in models])
        return Evidence(
            errors=dict(zip(models, deviation[:, None] * noise, strict=True)),
            runs=dict(zip(models, scores.estimate[:, None], strict=True)),
            is_share=_are_shares(scores.estimate, metric),
        )

    one = BenchmarkComparison(
        benchmark=notes.benchmark,
        metric=name,
        higher_is_better=metric.higher_is_better,
        aggregate=metric.aggregate,
        transform=metric.transform,
        n_items=int(n_items.max()),
        n_clusters=None,
        method=scores.method,
        models=ranked,
        tiers=tiers,
        **verdicts,
    )
    return one, gather


def _numbers(table: pa.Table, *names: str) -> list[Floats]:
    unknown = np.full(table.num_rows, np.nan)
    return [
        typed(name, table[name], pa.float64()).to_numpy() if has_values(table, name) else unknown
        for name in names
    ]


def _are_shares(values: Floats, metric: Metric) -> bool:
    is_mean = metric.aggregate == "mean" and metric.transform is None
    return is_mean and bool(np.all((values >= 0) & (values <= 1)))


def _intervals(value: Floats, error: Floats, size: Floats, metric: Metric, alpha: float) -> Floats:
    """Estimates and their ends. A share gets Wilson's interval, at the size its error implies."""
    critical = -special.ndtri(alpha / 2)
    margin = np.where(error > 0, critical * error, np.inf)
    low, high = value - margin, value + margin
    if _are_shares(value, metric):
        n = np.where(error > 0, divide(value * (1 - value), error**2), size)
        lower, upper = wilson_interval(value, np.where(n > 0, n, 1), critical, alpha)
        low, high = np.where(n > 0, lower, low), np.where(n > 0, upper, high)
    found = np.array([value, low, high])
    return np.exp(found) if metric.transform == "exp" else found


def _unpaired(scores: Scores, a: Indices, b: Indices, alpha: float) -> Differences:
    """Combine two intervals by their margins, as Newcombe (1998) does."""
    below, above = scores.estimate - scores.low, scores.high - scores.estimate
    gap = scores.estimate[a] - scores.estimate[b]
    down, up = np.hypot(below[a], above[b]), np.hypot(above[a], below[b])
    statistic = -special.ndtri(alpha / 2) * divide(np.abs(gap), np.where(gap > 0, down, up))
    p_value = 2 * special.ndtr(-statistic)
    return Differences(gap, gap - down, gap + up, p_value, "unpaired Newcombe", "unpaired z")
