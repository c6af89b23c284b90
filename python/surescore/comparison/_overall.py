"""Summaries across benchmarks. The benchmarks are fixed; the items within each are the sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from surescore._base.arrays import Floats, Indices
from surescore._base.notes import Notes, listed
from surescore._inference import Scores, mirrored_interval
from surescore.comparison._means import BenchmarkMean, Part
from surescore.comparison._options import CompareOptions
from surescore.comparison._pairs import find_leaders
from surescore.comparison._result import (
    Improvement,
    MeanRank,
    Overall,
    OverallScore,
)

_N_THRESHOLDS = 41
_DIGITS = 11


def compare_overall(parts: Sequence[Part], options: CompareOptions, notes: Notes) -> Overall | None:
    """Summarise the largest group of benchmarks that are in one unit."""
    if len(parts) < 2:
        return None
    usual, *others = in_one_unit(parts)
    if len(usual) < 2:
        return None
    if unlike := [part.result.benchmark for group in others for part in group]:
        notes.add(f"left {listed(unlike)} out of the mean: the scores are in another unit")
    if (mean := mean_of(usual, options, notes)) is None:
        return None
    parts, models, means = mean.parts, mean.models, mean.scores()
    sign = 1 if parts[0].result.higher_is_better else -1
    # Each is [models, 1 + draws]: first the observed value, then the resampled ones.
    errors = [np.array([np.append(0, x.sampling.errors[name]) for name in models]) for x in parts]
    ranking = means.ranking(sign > 0)
    options, judge = replace(options, margin=mean.margin(options)), partial(mean.judge, ranking)
    a, b, verdicts = judge(options, notes)
    runs = [[one.sampling.runs[name] for name in models] for one in parts]
    values = np.concatenate([scores for benchmark in runs for scores in benchmark])
    thresholds = np.linspace(values.min(), values.max(), _N_THRESHOLDS)
    placings = [_Placings.of(scores, one) for scores, one in zip(runs, errors, strict=True)]
    rows, chances, clear = [], {}, _share_of_clear_wins(parts, models, options.alpha)
    for model in ranking:
        own = [
            scores[model][:, None] + one[model] for scores, one in zip(runs, errors, strict=True)
        ]
        middle = stats.trim_mean(np.vstack(own), 0.25)
        iqm = mirrored_interval(middle[None], options.alpha, mean.limits)
        beyond = [(sign * one > sign * thresholds[:, None, None]).mean(axis=1) for one in own]
        profile = mirrored_interval(np.mean(beyond, axis=0), options.alpha)
        lead = np.zeros(errors[0].shape, np.float32)
        for placing in placings:
            lead += placing.lead(model)
        wins = (1 + sign * lead.astype(float) / len(parts)) / 2  # A tie is half a win.
        table = np.column_stack([clear[model], 1 - clear[:, model], wins])
        chances[models[model]] = _win_interval(table, options.alpha)
        win_rate = np.delete(table, model, axis=0).sum(axis=0) / max(len(models) - 1, 1)
        rows.append(
            OverallScore(
                model=models[model],
                mean=means.at(model),
                iqm=iqm.at(0),
                win_rate=_win_interval(win_rate[None], options.alpha).at(0)
                if len(wins) > 1
                else None,
                profile=tuple(map(profile.at, range(len(thresholds)))),
            )
        )
    return Overall(
        benchmarks=tuple(one.result.benchmark for one in parts),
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


def _share_of_clear_wins(parts: Sequence[Part], models: Sequence[str], alpha: float) -> Floats:
    """Return the share of the benchmarks on which each row's model clearly beats each column's."""
    critical, wins = -stats.norm.ppf(alpha / (2 * len(parts))), np.zeros((len(models),) * 2)
    for one in parts:
        panel, places = one.panel, one.places(models)
        covariance = np.atleast_2d(np.cov([one.sampling.errors[name] for name in models]))
        # Passes that never vary in a small sample can still fail, so one more item is in doubt.
        step = np.where(panel.scale.is_binary, panel.scale.span, 0)[places]
        variance = np.diag(covariance) + (step / panel.present.sum(axis=1).clip(1)[places]) ** 2
        error = np.sqrt(np.maximum(variance + variance[:, None] - 2 * covariance, 0))
        scores = panel.sign * one.sampling.scores.estimate[places]
        wins += scores[:, None] - scores > critical * error + 10.0**-_DIGITS * np.abs(scores)
    return wins / len(parts)


def _win_interval(table: Floats, alpha: float) -> Scores:
    """Each row has a share of clear wins, that with the unclear ones too, the estimate and draws.

    Resamples understate a win rate when the leads are small and all on one side, so any benchmark
    with no clear winner is allowed to go either way.
    """
    found = mirrored_interval(table[:, 2:], alpha)
    return replace(
        found, low=np.minimum(found.low, table[:, 0]), high=np.maximum(found.high, table[:, 1])
    )


def mean_ranks(parts: Sequence[Part], options: CompareOptions) -> tuple[MeanRank, ...]:
    """Rank the models on each benchmark, which needs no common unit."""
    parts, models = _complete(parts, Notes())
    if len(models) < 2:
        return ()
    total = np.zeros((len(models), 1 + options.n_resamples))
    for one in parts:
        scores = one.sampling.scores.estimate[one.places(models), None]
        scores = scores + [np.append(0, one.sampling.errors[name]) for name in models]
        total += stats.rankdata(-one.panel.sign * _rounded(scores), axis=0)
    ranks = mirrored_interval(total / len(parts), options.alpha, (1, len(models)))
    return tuple(
        MeanRank(model=models[i], n_benchmarks=len(parts), **vars(ranks.at(i)))
        for i in ranks.ranking(higher_is_better=False)
    )


def _rounded(scores: Floats) -> Floats:
    """Means that differ only by the order in which their items were added are a tie."""
    return np.asarray(np.round(scores / (np.median(np.abs(scores[:, 0])) or 1.0), _DIGITS))


def in_one_unit(parts: Sequence[Part]) -> list[list[Part]]:
    """Group the benchmarks whose scores can be averaged, the largest group first."""
    groups: dict[object, list[Part]] = {}
    for part in parts:
        one, metric = part.result, part.panel.metric
        # Shares of a full mark are alike, whatever is counted. Anything else must be one metric.
        unit = metric.full_mark or (one.metric, (metric.bounds or (None, None))[1])
        groups.setdefault((one.higher_is_better, unit), []).append(part)
    return sorted(groups.values(), key=len, reverse=True)


def mean_of(parts: Sequence[Part], options: CompareOptions, notes: Notes) -> BenchmarkMean | None:
    parts, models = _complete(parts, notes)
    sizes = np.array([one.result.n_items if options.average == "items" else 1 for one in parts])
    if models and not sizes.all():
        notes.add("left out: some benchmarks do not say how many items they have")
    return BenchmarkMean(parts, models, sizes / sizes.sum()) if models and sizes.all() else None


def _complete(parts: Sequence[Part], notes: Notes) -> tuple[Sequence[Part], list[str]]:
    """Choose benchmarks and models such that every model has every benchmark."""
    everyone = {row.model for one in parts for row in one.result.models}
    if len(shared := [part for part in parts if part.bounded == everyone]) > 1:
        if some := [part.result.benchmark for part in parts if part.bounded != everyone]:
            notes.add(f"left out {listed(some)}: some models have no score with an interval")
        return shared, sorted(everyone)
    models = set.intersection(*(part.bounded for part in parts))
    if not models:
        notes.add("left out: no model has a score with an interval on every benchmark")
    elif models != everyone:
        notes.add(f"left out {listed(sorted(everyone - models))}: not scored on every benchmark")
    return parts, sorted(models)


@dataclass(frozen=True)
class _Placings:
    """The rank of each run on one benchmark in each draw. Small integers compare fastest."""

    ranks: NDArray[np.int16 | np.int32]
    starts: Indices

    @classmethod
    def of(cls, runs: list[Floats], errors: Floats) -> "_Placings":
        counts = np.array(list(map(len, runs)))
        scores = np.concatenate(runs)[:, None] + errors.repeat(counts, axis=0)
        ranks = stats.rankdata(_rounded(scores), "min", axis=0)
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
