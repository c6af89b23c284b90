"""Everything that one benchmark's per-item scores say."""

import dataclasses
import functools

import numpy as np
import pyarrow as pa

from surescore._arrays import Indices
from surescore.comparison._arrange import MAX_MAGNITUDE, Arrangement, arrange
from surescore.comparison._attempts import estimate_attempts
from surescore.comparison._costs import estimate_costs
from surescore.comparison._details import Flips
from surescore.comparison._differences import estimate_differences
from surescore.comparison._evidence import Gather, resample_panel
from surescore.comparison._groups import compare_groups
from surescore.comparison._max_t import max_t_p_values, why_not_max_t
from surescore.comparison._notes import Notes, counted, listed
from surescore.comparison._pairs import choose_pairs, judge_pairs, rank_models
from surescore.comparison._result import BenchmarkComparison
from surescore.comparison._scores import estimate_scores
from surescore.comparison._settings import Settings
from surescore.comparison._variance import split_variance
from surescore.comparison._variants import arrange_systems, compare_variants
from surescore.results import Metric


def compare_items(
    rows: pa.Table, name: str, metric: Metric, settings: Settings, notes: Notes
) -> tuple[BenchmarkComparison, Gather] | None:
    arranged = arrange(rows, metric, seeds=settings.runs == "seeds", notes=notes)
    if arranged is None:
        return None
    models, panel = arranged.models, arranged.panel
    levels = panel.totals.sum(axis=1) / panel.weights.sum(axis=1)
    if metric.transform == "exp" and levels.max() > np.log(MAX_MAGNITUDE):
        worst = models[levels.argmax()]
        notes.add(f"the {name} of {worst} is past {MAX_MAGNITUDE:g}, so its log is compared")
        name, metric = f"log {name}", dataclasses.replace(metric, transform=None)
        panel = dataclasses.replace(panel, metric=metric)
        arranged = dataclasses.replace(arranged, panel=panel)
    scores = estimate_scores(panel, settings.alpha)
    ranking = scores.ranking(metric.higher_is_better)
    if lone := [models[i] for i in ranking if np.isinf(scores.high[i])]:
        notes.add(f"too few items or clusters to bound the score of {listed(lone)}")
    if flat := [models[i] for i in ranking if np.isclose(scores.low[i], scores.high[i], 1e-14, 0)]:
        notes.add(f"the scores of {listed(flat)} do not vary, so the interval has no width")
    scores = scores.within_range(name)

    a, b, n_shared = _comparable(arranged, *choose_pairs(models, ranking, settings, notes), notes)
    can_max_t = settings.adjustment == "max-t" and len(a) > 1 and not why_not_max_t(panel)
    verdicts = judge_pairs(
        models,
        a,
        b,
        n_shared,
        lambda alpha: estimate_differences(
            panel, a, b, alpha=alpha, n_resamples=settings.n_resamples, seed=settings.seed
        ),
        settings,
        notes,
        max_t=functools.partial(max_t_p_values, arranged, a, b, settings) if can_max_t else None,
        why_not_max_t=why_not_max_t(panel),
    )
    ranked, tiers = rank_models(
        models, scores, panel.present.sum(axis=1), verdicts["pairs"], metric, settings
    )
    is_weighted = metric.aggregate == "mean" and np.any(panel.weights != panel.present)
    one = BenchmarkComparison(
        benchmark=notes.benchmark,
        metric=name,
        higher_is_better=metric.higher_is_better,
        aggregate="weighted mean" if is_weighted else metric.aggregate,
        transform=metric.transform,
        n_items=panel.totals.shape[1],
        n_clusters=None if panel.cluster_starts is None else len(panel.cluster_starts),
        method=scores.method,
        models=ranked,
        tiers=tiers,
        **verdicts,
    )
    systems = arrange_systems(arranged, settings)
    groups, gaps = compare_groups(arranged, ranking, settings, notes)
    is_plain = one.aggregate == "mean" and metric.transform is None
    one = dataclasses.replace(
        one,
        flips=_flips(arranged, a, b, settings),
        attempts=estimate_attempts(arranged, ranking, settings, notes) if is_plain else (),
        variance=split_variance(arranged, ranking) if is_plain else (),
        groups=groups,
        group_gaps=gaps,
        costs=estimate_costs(systems, settings, notes),
        **compare_variants(arranged, systems, ranking, settings),
    )
    return one, functools.partial(resample_panel, arranged, settings)


def _comparable(
    arranged: Arrangement, a: Indices, b: Indices, notes: Notes
) -> tuple[Indices, Indices, Indices]:
    """Keep the pairs that have an item in common, and count those items."""
    panel = arranged.panel
    if (panel.weights > 0).all():
        return a, b, np.full(len(a), panel.weights.shape[1])
    present, weighted = panel.present.astype(float), (panel.weights > 0).astype(float)
    others, place = np.unique(b, return_inverse=True)
    n_shared = (present @ present[others].T)[a, place].astype(np.intp)
    keep = (weighted @ weighted[others].T)[a, place] > 0
    if n_apart := np.count_nonzero(~keep):
        notes.add(f"left out {counted(n_apart, 'pair')} of models with no item in common")
    return a[keep], b[keep], n_shared[keep]


def _flips(arranged: Arrangement, a: Indices, b: Indices, settings: Settings) -> tuple[Flips, ...]:
    panel, models, items = arranged.panel, arranged.models, np.array(arranged.items, object)
    if not panel.is_pass_fail or (settings.baseline is None and len(models) > 2):
        return ()
    passed = (panel.totals > 0) == panel.metric.higher_is_better
    found = []
    for new, old in zip(a, b, strict=True):
        shared = panel.present[new] & panel.present[old]
        gained, lost = shared & passed[new] & ~passed[old], shared & passed[old] & ~passed[new]
        rate = estimate_scores(panel.of_values(lost[None], shared[None]), settings.alpha)
        found.append(
            Flips(
                a=models[new],
                b=models[old],
                gained=tuple(items[gained]),
                lost=tuple(items[lost]),
                negative_flip_rate=rate.at(0),
            )
        )
    return tuple(found)
