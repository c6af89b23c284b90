"""Prompt variants and scaffolds: their scores, the best one's gain, and the orders they flip."""

from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Indices, divide
from surescore._inference import estimate_differences, estimate_scores
from surescore._panel import Panel
from surescore._small_samples import LEAST_P_VALUE
from surescore.comparison._breakdowns import RankFlip, VariantScore, VariantSpread
from surescore.comparison._options import CompareOptions
from surescore.comparison._systems import Systems
from surescore.resampling import adjust_p_values
from surescore.results import Estimate

_USUAL_BASELINES = ("baseline", "default")
_FOLDS, _REPEATS = 5, 20


def compare_variants(
    systems: Systems, ranking: Indices, a: Indices, b: Indices, options: CompareOptions
) -> dict[str, Any]:
    """Return the fields of a result that describe its variants."""
    panel, models = systems.panel, systems.whole.models
    if panel is systems.whole:
        return {}
    scores, n_items = estimate_scores(panel, options.alpha), panel.n_items.tolist()
    cells, spreads = [], []
    for model in ranking:
        places = zip(systems.variants, systems.row_of[model].tolist(), strict=True)
        own = {name or "": row for name, row in places if row >= 0}
        cells += [
            VariantScore(
                model=models[model], variant=name, n_items=n_items[row], **vars(scores.at(row))
            )
            for name, row in own.items()
        ]
        if len(own) > 1:
            spreads.append(_spread(models[model], panel, own, scores.estimate, options))
    merit = np.where(systems.row_of >= 0, panel.sign * scores.estimate[systems.row_of], np.nan)
    return {
        "variants": tuple(cells),
        "variant_spreads": tuple(spreads),
        "rank_flips": _rank_flips(systems, merit, a, b, options),
    }


def _spread(
    model: str, panel: Panel, own: dict[str, int], scores: Floats, options: CompareOptions
) -> VariantSpread:
    names, rows, sign = list(own), np.array(list(own.values())), panel.sign
    values, ceiling, tested = scores[rows], None, {}
    if (
        panel.items
        and panel.metric.transform is None
        and np.array_equal(panel.weights[rows], panel.present[rows])
    ):
        best = np.where(panel.present[rows], sign * panel.totals[rows], -np.inf).max(axis=0)
        ceiling = sign * float(best[np.isfinite(best)].mean())
    if (shared := (panel.weights[rows] > 0).all(axis=0)).sum() > 1:
        candidates = [options.baseline_variant] if options.baseline_variant else _USUAL_BASELINES
        baseline = next((name for name in candidates if name in own), None)
        # The last row is the baseline.
        order = [own[name] for name in names if name != baseline]
        part = panel.select(np.array([*order, own[baseline] if baseline else order[0]]), shared)
        if baseline is None:
            part.totals[-1], part.weights[-1] = part.totals[:-1].mean(0), part.weights[:-1].mean(0)
        if part.n_units > 1 and (baseline or not options.baseline_variant):
            tested = {"baseline_variant": baseline, **_gain(part, options)}
    worst, top = np.argmin(sign * values), np.argmax(sign * values)
    return VariantSpread(
        model=model,
        n_variants=len(rows),
        worst=float(values[worst]),
        best=float(values[top]),
        best_variant=names[top],
        std=float(values.std(ddof=1)) if np.isfinite(values).all() else np.inf,
        ceiling=ceiling,
        **tested,
    )


def _gain(panel: Panel, options: CompareOptions) -> dict[str, Any]:
    """Compare the best of the other rows with the last, allowing for its having been chosen.

    The estimate chooses on some items and scores on the rest. The interval and the test are
    Bonferroni's, which hold for whichever row is chosen.
    """
    count, merit = len(panel.means) - 1, panel.sign * panel.means[:-1]
    extremes = np.array([merit.argmax(), merit.argmin()])
    found = estimate_differences(panel, extremes, np.full(2, count), options.alpha / count)
    sums = np.array([panel.sum_clusters(panel.totals), panel.sum_clusters(panel.weights)])
    generator, held_out = np.random.default_rng(options.seed), np.zeros(2)
    for _ in range(_REPEATS):
        folds = sums @ np.eye(_FOLDS)[generator.permutation(panel.n_units) % _FOLDS]
        totals, weights = (folds.sum(axis=2, keepdims=True) - folds)[:, :-1]
        chosen = (panel.sign * divide(totals, weights)).argmax(axis=0)
        held_out += folds[:, chosen, np.arange(_FOLDS)].sum(axis=1)
    ends = np.array([panel.means[-1], held_out[0] / held_out[1]])
    gain = np.diff(np.exp(ends) if panel.metric.transform else ends).item()
    return {
        "gain": Estimate(gain, min(float(found.low[0]), gain), max(float(found.high[0]), gain)),
        "p_value": float(np.clip(count * found.p_value.min(), LEAST_P_VALUE, 1)),
    }


def _rank_flips(
    systems: Systems, merit: Floats, a: Indices, b: Indices, options: CompareOptions
) -> tuple[RankFlip, ...]:
    """An order flips only if each model is clearly ahead under some variant."""
    n_pairs, candidates = len(a), []
    for first in np.unique(a):
        others = b[a == first]
        gaps = merit[first] - merit[others]
        counts = [one.sum(axis=1) for one in (gaps > 0, gaps < 0, ~np.isnan(gaps))]
        gaps = np.nan_to_num(gaps)
        found = [np.full_like(others, first), others, gaps.argmax(1), gaps.argmin(1), *counts]
        candidates.append(np.array(found)[:, counts[0] * counts[1] > 0])
    a, b, *widest, ahead, behind, n_variants = np.hstack([np.zeros((7, 0), np.intp), *candidates])
    p_values, panel = np.zeros(len(a)), systems.panel
    for variant, sign in zip(widest, (panel.sign, -panel.sign), strict=True):
        first, second = systems.row_of[a, variant], systems.row_of[b, variant]
        one_sided = np.ones(len(a))
        if len(at := np.flatnonzero(systems.can_pair(first, second))):
            gap = estimate_differences(panel, first[at], second[at], options.alpha)
            one_sided[at] = np.where(sign * gap.estimate > 0, gap.p_value / 2, 1)
        p_values = np.maximum(p_values, np.clip(n_variants * one_sided, LEAST_P_VALUE, 1))
    if not len(a):
        return ()
    adjusted = adjust_p_values(np.append(p_values, np.ones(n_pairs - len(a))))[: len(a)]
    return tuple(
        RankFlip(
            a=systems.whole.models[a[i]],
            b=systems.whole.models[b[i]],
            a_leads=int(ahead[i]),
            b_leads=int(behind[i]),
            p_adjusted=float(adjusted[i]),
        )
        for i in np.flatnonzero(adjusted <= options.alpha)
    )
