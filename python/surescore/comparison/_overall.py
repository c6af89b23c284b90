"""Summaries across benchmarks. The benchmarks are fixed; the items within each are the sample."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from surescore._base.arrays import Floats, Indices, divide
from surescore._base.notes import Notes, listed
from surescore._inference import Differences, SamplingErrors, Scores, mirrored_interval
from surescore.comparison._options import CompareOptions
from surescore.comparison._pairs import choose_pairs, find_leaders, judge_pairs
from surescore.comparison._result import (
    BenchmarkComparison,
    Improvement,
    Overall,
    OverallScore,
)

_N_THRESHOLDS = 41
_DIGITS = 11

_Part = tuple[BenchmarkComparison, SamplingErrors]


def compare_overall(
    benchmarks: Sequence[BenchmarkComparison],
    sampling: Sequence[SamplingErrors],
    options: CompareOptions,
    notes: Notes,
) -> Overall | None:
    if len(benchmarks) < 2:
        return None
    parts, models = _complete(list(zip(benchmarks, sampling, strict=True)), notes)
    if not models:
        return None
    sign = 1 if parts[0][0].higher_is_better else -1
    weights = np.array([one.n_items if options.average == "items" else 1 for one, _ in parts])
    if not weights.all():
        notes.add("left out: some benchmarks do not say how many items they have")
        return None
    weights = weights / weights.sum()
    # Each is [models, 1 + draws]: first the observed value, then the resampled ones.
    errors = [np.array([np.append(0, one.errors[name]) for name in models]) for _, one in parts]
    error = np.tensordot(weights, errors, 1)[:, 1:]
    means = _means(parts, models, weights, error, options.alpha)
    ranking = means.ranking(sign > 0)
    is_lone = np.array([any(name in one.one_seed for _, one in parts) for name in models])

    def judge(options: CompareOptions, notes: Notes) -> tuple[Indices, Indices, dict[str, Any]]:
        a, b = choose_pairs(models, ranking, options, notes)
        n_items = np.full(len(a), sum(one.n_items for one, _ in parts))
        differences = functools.partial(_differences, means, error, a, b, is_lone[a] & is_lone[b])
        return a, b, judge_pairs(models, a, b, n_items, differences, options, notes)

    a, b, verdicts = judge(options, notes)
    runs = [[one.runs[name] for name in models] for _, one in parts]
    values = np.concatenate([scores for benchmark in runs for scores in benchmark])
    thresholds = np.linspace(values.min(), values.max(), _N_THRESHOLDS)
    placings = [_Placings.of(scores, one) for scores, one in zip(runs, errors, strict=True)]
    rows, chances = [], {}
    for model in ranking:
        own = [
            scores[model][:, None] + one[model] for scores, one in zip(runs, errors, strict=True)
        ]
        middle = stats.trim_mean(np.vstack(own), 0.25)
        iqm = mirrored_interval(middle[None], options.alpha, _limits(parts))
        beyond = [(sign * one > sign * thresholds[:, None, None]).mean(axis=1) for one in own]
        profile = mirrored_interval(np.mean(beyond, axis=0), options.alpha)
        lead = np.zeros(errors[0].shape, np.float32)
        for placing in placings:
            lead += placing.lead(model)
        wins = (1 + sign * lead.astype(float) / len(parts)) / 2  # A tie is half a win.
        chances[models[model]] = mirrored_interval(wins, options.alpha)
        win_rate = np.delete(wins, model, axis=0).sum(axis=0) / max(len(models) - 1, 1)
        rows.append(
            OverallScore(
                model=models[model],
                mean=means.at(model),
                iqm=iqm.at(0),
                win_rate=mirrored_interval(win_rate[None], options.alpha).at(0)
                if len(wins) > 1
                else None,
                profile=tuple(map(profile.at, range(len(thresholds)))),
            )
        )
    return Overall(
        benchmarks=tuple(one.benchmark for one, _ in parts),
        higher_is_better=sign > 0,
        average=options.average,
        n_resamples=options.n_resamples,
        thresholds=tuple(thresholds.tolist()),
        models=tuple(rows),
        pairs=verdicts["pairs"],
        leaders=find_leaders(
            [row.model for row in rows], verdicts["pairs"], judge, sign > 0, options
        ),
        improvements=tuple(
            Improvement(a=models[i], b=models[j], **vars(chances[models[i]].at(j)))
            for i, j in zip(a, b, strict=True)
        ),
    )


def _complete(parts: list[_Part], notes: Notes) -> tuple[list[_Part], list[str]]:
    """Choose benchmarks of one kind, and models, such that every model has every benchmark."""

    def bounded(part: _Part) -> set[str]:
        return {name for name, row in part[1].scores.items() if np.isfinite(row.high - row.low)}

    def kind(part: _Part) -> tuple[bool, float | None]:
        return part[0].higher_is_better, part[1].top

    usual = Counter(map(kind, parts)).most_common(1)[0][0]
    if unlike := [part[0].benchmark for part in parts if kind(part) != usual]:
        notes.add(f"left out {listed(unlike)}: the scores have another direction or scale")
    parts = [part for part in parts if kind(part) == usual]
    everyone = {row.model for one, _ in parts for row in one.models}
    if len(shared := [part for part in parts if bounded(part) == everyone]) > 1:
        if partial := [part[0].benchmark for part in parts if bounded(part) != everyone]:
            notes.add(f"left out {listed(partial)}: some models have no score with an interval")
        return shared, sorted(everyone)
    models = set.intersection(*map(bounded, parts)) if len(parts) > 1 else set()
    if not models:
        notes.add("left out: no model has a score with an interval on every benchmark")
    elif models != everyone:
        notes.add(f"left out {listed(sorted(everyone - models))}: not scored on every benchmark")
    return parts, sorted(models)


def _limits(parts: list[_Part]) -> tuple[float, float]:
    return min(one.limits[0] for _, one in parts), max(one.limits[1] for _, one in parts)


def _means(
    parts: list[_Part], models: list[str], weights: Floats, error: Floats, alpha: float
) -> Scores:
    """The benchmarks' own margins keep a width at 0% and 100%, where the bootstrap has none."""
    tables = [one.scores for _, one in parts]
    ends = [[(t[name].low, t[name].estimate, t[name].high) for t in tables] for name in models]
    low, estimate, high = np.moveaxis(np.array(ends), 2, 0)
    least = -special.ndtri(alpha / 2) * error.std(axis=1)
    below, above = (
        np.maximum(np.sqrt((end - estimate) ** 2 @ weights**2), least) for end in (low, high)
    )
    mean = estimate @ weights
    limits = _limits(parts)
    return Scores(mean, np.clip(mean - below, *limits), np.clip(mean + above, *limits), "")


def _differences(
    means: Scores,
    error: Floats,
    a: Indices,
    b: Indices,
    is_unknown: NDArray[np.bool_],
    alpha: float,
) -> Differences:
    covariance = np.cov(error)
    variance = np.maximum(covariance[a, a] + covariance[b, b] - 2 * covariance[a, b], 0)
    critical, gap = -special.ndtri(alpha / 2), means.estimate[a] - means.estimate[b]
    # If no draw moves a difference, the two scores' own intervals are all that there is to go on.
    width = means.high - means.low
    is_fixed = variance <= 1e-12 * (width[a] ** 2 + width[b] ** 2)
    deviation = np.where(is_fixed, np.hypot(width[a], width[b]) / critical, np.sqrt(variance))
    deviation[is_unknown] = np.inf  # Two single seeds say nothing of how seeds vary.
    p_value = 2 * special.ndtr(-divide(np.abs(gap), deviation))
    margin = critical * deviation
    return Differences(gap, gap - margin, gap + margin, p_value, "bootstrap", "z", error.shape[1])


@dataclass(frozen=True)
class _Placings:
    """The rank of each run on one benchmark in each draw. Small integers compare fastest."""

    ranks: NDArray[np.int16 | np.int32]
    starts: Indices

    @classmethod
    def of(cls, runs: list[Floats], errors: Floats) -> "_Placings":
        counts = np.array(list(map(len, runs)))
        scores = np.concatenate(runs)[:, None] + errors.repeat(counts, axis=0)
        # Means that differ only by the order in which their items were added are a tie.
        typical = np.median(np.abs(scores[:, 0])) or 1.0
        ranks = stats.rankdata(np.round(scores / typical, _DIGITS), "min", axis=0)
        kind = np.int16 if len(scores) < 2**15 else np.int32
        return cls(np.ascontiguousarray(ranks, kind), np.append(0, np.cumsum(counts)))

    def lead(self, model: int) -> NDArray[Any]:
        """How much more often one of its runs is above than below one of each model's."""
        own = self.ranks[self.starts[model] : self.starts[model + 1]]
        if len(self.ranks) == len(self.starts) - 1:
            return np.asarray(np.subtract(own > self.ranks, own < self.ranks, dtype=np.int8))
        lead = sum((np.sign(run - self.ranks) for run in own), np.zeros(self.ranks.shape))
        n_pairs = len(own) * np.diff(self.starts)
        return np.asarray(np.add.reduceat(lead, self.starts[:-1]) / n_pairs[:, None])
