"""Which pairs are tested, what the tests conclude, and the ranks that follow."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from surescore._arrays import Floats, Indices
from surescore._errors import InputError
from surescore.comparison._differences import Differences
from surescore.comparison._notes import Notes, counted
from surescore.comparison._result import Equivalence, ModelScore, PairDifference
from surescore.comparison._scores import Scores
from surescore.comparison._settings import Settings
from surescore.resampling import adjust_p_values
from surescore.results import Metric

MAX_PAIRS = 500_000
LEAST_P_VALUE = 1e-300  # Tails underflow, and a p-value is never 0.


def choose_pairs(
    models: list[str], ranking: Indices, settings: Settings, notes: Notes
) -> tuple[Indices, Indices]:
    """All pairs, with the better model first, or each model and the baseline."""
    if settings.skips_pairs:
        return ranking[:0], ranking[:0]
    if settings.baseline is None:
        if len(models) * (len(models) - 1) // 2 > MAX_PAIRS:
            raise InputError(f"{len(models):,} models make too many pairs. Name a baseline")
        first, second = np.triu_indices(len(models), 1)
        return ranking[first], ranking[second]
    if settings.baseline not in models:
        notes.add(f"no differences: the baseline {settings.baseline} has no scores")
        return ranking[:0], ranking[:0]
    a = ranking[ranking != models.index(settings.baseline)]
    return a, np.full_like(a, models.index(settings.baseline))


def judge_pairs(
    models: list[str],
    a: Indices,
    b: Indices,
    n_items: Indices,
    estimate: Callable[[float], Differences],
    settings: Settings,
    notes: Notes,
    *,
    max_t: Callable[[Floats], Floats] | None = None,
    why_not_max_t: str | None = "it needs per-item scores",
) -> dict[str, Any]:
    """Return the fields of a result that describe its pairs. `estimate` takes an alpha."""
    if not len(a):
        return {"pairs": (), "pair_method": None, "test": None, "adjustment": None}
    found = estimate(settings.alpha)
    if n_flat := np.count_nonzero(np.isclose(found.low, found.high, 1e-12, 0)):
        notes.add(
            f"the difference never varies in {counted(n_flat, 'pair')}: its interval has no width"
        )
    p_values, adjustment = np.maximum(found.p_value, LEAST_P_VALUE), settings.adjustment
    if max_t is not None:
        adjusted = max_t(p_values)
    else:
        if adjustment == "max-t" and len(a) > 1:
            notes.add(f"adjusted by Holm's method, not max-T: {why_not_max_t}")
        adjustment = "holm" if adjustment == "max-t" else adjustment
        adjusted = adjust_p_values(p_values, method=adjustment)
    equivalence: Sequence[Equivalence | None] = [None] * len(a)
    if (margin := settings.margin) is not None:
        # Two one-sided tests at alpha are one interval at twice alpha (Schuirmann, 1987).
        inner = estimate(min(2 * settings.alpha, 0.999))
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
        "n_resamples": settings.n_resamples if max_t else found.n_resamples,
    }


def rank_models(
    models: list[str],
    scores: Scores,
    n_items: Indices,
    pairs: Sequence[PairDifference] | None,
    metric: Metric,
    settings: Settings,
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
    if pairs and settings.baseline is None:
        place = {name: index for index, name in enumerate(names)}
        beats = np.zeros((len(names),) * 2, bool)
        for pair in pairs:
            if pair.p_adjusted <= settings.alpha:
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
