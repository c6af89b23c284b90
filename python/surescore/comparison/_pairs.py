"""Which pairs are tested, what the tests conclude, and the ranks that follow."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from surescore._base.arrays import Indices
from surescore._base.errors import InputError
from surescore._base.notes import Notes, counted, no_width, too_skewed
from surescore._inference import Differences, Scores, max_t_p_values, why_not_max_t
from surescore._panel import Panel
from surescore._small_samples import LEAST_P_VALUE
from surescore.comparison._options import CompareOptions
from surescore.comparison._result import Equivalence, ModelScore, PairDifference
from surescore.resampling import adjust_p_values
from surescore.results import Metric

MAX_PAIRS = 500_000


def choose_pairs(
    models: Sequence[str], ranking: Indices, options: CompareOptions, notes: Notes
) -> tuple[Indices, Indices]:
    """All pairs, with the better model first, or each model and the baseline."""
    if options.skips_pairs:
        return ranking[:0], ranking[:0]
    if options.baseline is None:
        if len(models) * (len(models) - 1) // 2 > MAX_PAIRS:
            raise InputError(f"{len(models):,} models make too many pairs. Name a baseline")
        first, second = np.triu_indices(len(models), 1)
        return ranking[first], ranking[second]
    if options.baseline not in models:
        notes.add(f"no differences: the baseline {options.baseline} has no scores")
        return ranking[:0], ranking[:0]
    a = ranking[ranking != models.index(options.baseline)]
    return a, np.full_like(a, models.index(options.baseline))


def judge_pairs(
    models: Sequence[str],
    a: Indices,
    b: Indices,
    n_items: Indices,
    estimate: Callable[[float], Differences],
    options: CompareOptions,
    notes: Notes,
    panel: Panel | None = None,
) -> dict[str, Any]:
    """Return the fields of a result that describe its pairs. `estimate` takes an alpha."""
    if not len(a):
        return {"pairs": (), "pair_method": None, "test": None, "adjustment": None}
    found = estimate(options.alpha)
    if n_flat := np.count_nonzero(np.isclose(found.low, found.high, 1e-12, 0)):
        notes.add(no_width(f"the difference in {counted(n_flat, 'pair')}"))
    if n_risky := np.count_nonzero(found.is_risky):
        notes.add(too_skewed(f"the differences in {counted(n_risky, 'pair')}"))
    p_values, adjustment = np.maximum(found.p_value, LEAST_P_VALUE), options.adjustment
    if adjustment == "max-t":
        why_not = why_not_max_t(panel) if panel else "it needs the items of one benchmark"
        if why_not and len(a) > 1:
            notes.add(f"adjusted by Holm's method, not max-T: {why_not}")
        adjustment = "holm" if why_not or len(a) == 1 else adjustment
    if panel and adjustment == "max-t":
        baseline = None if options.baseline is None else int(b[0])
        adjusted = max_t_p_values(panel, a, b, p_values, options, baseline)
    else:
        adjusted = adjust_p_values(p_values, method=adjustment)
    equivalence: Sequence[Equivalence | None] = [None] * len(a)
    if (margin := options.margin) is not None:
        # Two one-sided tests at alpha are one interval at twice alpha (Schuirmann, 1987).
        inner = estimate(min(2 * options.alpha, 0.999))
        equivalence = [
            Equivalence(low=low, high=high, is_equivalent=-margin < low and high < margin)
            for low, high in zip(inner.low.tolist(), inner.high.tolist(), strict=True)
        ]
    columns = (a, b, n_items, found.estimate, found.low, found.high, p_values, adjusted)
    pairs = tuple(
        PairDifference(
            a=models[i],
            b=models[j],
            n_items=n,
            estimate=value,
            low=low,
            high=high,
            p_value=p_value,
            p_adjusted=p_adjusted,
            equivalence=within,
        )
        for i, j, n, value, low, high, p_value, p_adjusted, within in zip(
            *(column.tolist() for column in columns), equivalence, strict=True
        )
    )
    return {
        "pairs": pairs,
        "pair_method": found.method,
        "test": found.test,
        "adjustment": adjustment,
        "n_resamples": options.n_resamples if adjustment == "max-t" else 0,
    }


def find_leaders(
    names: Sequence[str],
    pairs: Sequence[PairDifference],
    judge: Callable[[CompareOptions, Notes], tuple[Indices, Indices, dict[str, Any]]],
    higher_is_better: bool,
    options: CompareOptions,
) -> tuple[str, ...]:
    """Return the first of `names` and those that it does not clearly beat.

    If the `pairs` lack some of its own, `judge` tests it against each of the others.
    """
    best = names[0]
    is_partial = options.skips_pairs or options.baseline is not None
    if is_partial and sum(best in (pair.a, pair.b) for pair in pairs) < len(names) - 1:
        anew = replace(options, baseline=best, skips_pairs=False, margin=None)
        pairs = judge(anew, Notes())[2]["pairs"]
    beaten = set()
    for pair in pairs:
        winner, loser = (pair.a, pair.b)[:: 1 if (pair.estimate > 0) == higher_is_better else -1]
        if winner == best and pair.p_adjusted <= options.alpha:
            beaten.add(loser)
    return tuple(name for name in names if name not in beaten)


def rank_models(
    models: Sequence[str],
    scores: Scores,
    n_items: Indices,
    pairs: Sequence[PairDifference] | None,
    metric: Metric,
    options: CompareOptions,
) -> tuple[tuple[ModelScore, ...], tuple[tuple[str, ...], ...]]:
    """Sort the models. If all pairs were tested, also bound their ranks and find their tiers.

    A model's rank is below all that clearly beat it and above all that it clearly beats,
    so the bounds hold together whenever the adjusted tests do.
    """
    ranking = scores.ranking(metric.higher_is_better)
    names = [models[index] for index in ranking]
    keys = scores.estimate[ranking] * (-1 if metric.higher_is_better else 1)
    ranks = (np.searchsorted(keys, keys) + 1).tolist()
    best: list[int | None] = [None] * len(names)
    worst, tiers = best, []
    if pairs and options.baseline is None:
        place = {name: index for index, name in enumerate(names)}
        beats = np.zeros((len(names),) * 2, bool)
        for pair in pairs:
            if pair.p_adjusted <= options.alpha:
                a_leads = (pair.estimate > 0) == metric.higher_is_better
                beats[(place[pair.a], place[pair.b])[:: 1 if a_leads else -1]] = True
        best = np.minimum(1 + beats.sum(axis=0), ranks).tolist()
        worst = np.maximum(len(names) - beats.sum(axis=1), ranks).tolist()
        start = 0
        for stop in range(1, len(names)):
            apart = np.flatnonzero(beats[start:stop, stop] | beats[stop, start:stop])
            if len(apart):
                tiers.append(tuple(names[start:stop]))
                start += apart[-1] + 1
        tiers.append(tuple(names[start:]))
    rows = tuple(
        ModelScore(
            model=models[i],
            n_items=int(n_items[i]),
            **vars(scores.at(i)),
            rank=rank,
            rank_low=low,
            rank_high=high,
        )
        for i, rank, low, high in zip(ranking, ranks, best, worst, strict=True)
    )
    return rows, tuple(tiers)
