"""Everything that one benchmark's scores say."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import Indices
from surescore._base.notes import Notes, counted, listed, no_width, too_skewed
from surescore._inference import Differences, Scores, estimate_differences, estimate_scores
from surescore._panel import MAX_MAGNITUDE, Panel, overlaps
from surescore.comparison._attempts import estimate_attempts
from surescore.comparison._breakdowns import Flips
from surescore.comparison._costs import estimate_costs
from surescore.comparison._groups import compare_groups
from surescore.comparison._options import CompareOptions
from surescore.comparison._pairs import choose_pairs, find_leaders, judge_pairs, rank_models
from surescore.comparison._result import BenchmarkComparison
from surescore.comparison._systems import Systems
from surescore.comparison._variance import split_variance
from surescore.comparison._variants import compare_variants
from surescore.results import Metric


def in_range(panel: Panel, notes: Notes) -> Panel:
    """Take the log of a perplexity that is too large to work with."""
    if panel.metric.transform != "exp" or panel.means.max() <= np.log(MAX_MAGNITUDE):
        return panel
    name, worst = panel.metric_name, panel.models[int(panel.means.argmax())]
    notes.add(f"the {name} of {worst} is past {MAX_MAGNITUDE:g}, so its log is compared")
    logged: dict[str, Any] = {
        "metric": replace(panel.metric, transform=None),
        "metric_name": f"log {name}",
    }
    return replace(panel, itemised=panel.itemised and replace(panel.itemised, **logged), **logged)


def compare_panel(systems: Systems, options: CompareOptions, notes: Notes) -> BenchmarkComparison:
    """Published totals cannot be paired, so they are compared as if independent."""
    panel = systems.whole
    models, metric, scores = panel.models, panel.metric, estimate_scores(panel, options.alpha)
    ranking = scores.ranking(metric.higher_is_better)
    _note_intervals(panel, scores, ranking, notes)
    judge = functools.partial(_judge, systems, ranking)
    a, b, verdicts = judge(options, notes)
    n_items, names = panel.n_items, [models[index] for index in ranking]
    ranked, tiers = rank_models(models, scores, n_items, verdicts["pairs"], metric, options)
    is_weighted = (
        panel.items and metric.aggregate == "mean" and np.any(panel.weights != panel.present)
    )
    one = BenchmarkComparison(
        benchmark=panel.benchmark,
        metric=panel.metric_name,
        higher_is_better=metric.higher_is_better,
        aggregate="weighted mean" if is_weighted else metric.aggregate,
        transform=metric.transform,
        direction_assumed=metric.direction_assumed,
        n_items=len(panel.items) or int(n_items.max()),
        n_clusters=None if panel.cluster_starts is None else panel.n_units,
        method=scores.method,
        models=ranked,
        leaders=find_leaders(names, verdicts["pairs"], judge, metric.higher_is_better, options),
        tiers=tiers,
        bounds=panel.scale.overall(),
        bounds_inferred=metric.bounds_inferred and metric.bounds is not None,
        full_mark=metric.full_mark,
        costs=estimate_costs(systems, options, notes),
        **compare_variants(systems, ranking, a, b, options),
        **verdicts,
    )
    if not panel.items:
        return one
    groups, gaps = compare_groups(panel, ranking, options, notes)
    is_plain = one.aggregate == "mean" and metric.transform is None
    return replace(
        one,
        flips=_flips(panel, a, b, options),
        attempts=estimate_attempts(panel, ranking, options, notes) if is_plain else (),
        variance=split_variance(panel, ranking) if is_plain else (),
        groups=groups,
        group_gaps=gaps,
        _item_scores=_item_scores(panel, ranking)
        if metric.aggregate in ("mean", "ratio")
        else None,
    )


def _judge(
    systems: Systems, ranking: Indices, options: CompareOptions, notes: Notes
) -> tuple[Indices, Indices, dict[str, Any]]:
    """Choose the pairs, and test them."""
    panel = systems.whole
    a, b = choose_pairs(panel.models, ranking, options, notes)
    if panel.sizes is None:
        a, b, n_shared = _comparable(panel, a, b, notes)
    else:
        n_shared = np.minimum(panel.n_items[a], panel.n_items[b])
    is_matched = np.zeros(len(a), bool)
    if panel.has_unequal_variants:
        n_matched = systems.shared_items(a, b)
        is_matched, n_shared = n_matched > 0, np.where(n_matched > 0, n_matched, n_shared)
        _note_variants(is_matched, notes)

    def differences(alpha: float) -> Differences:
        parts = list(systems.differences(np.flatnonzero(is_matched), a, b, alpha))
        if len(at := np.flatnonzero(~is_matched)):
            parts.append((at, estimate_differences(panel, a[at], b[at], alpha)))
        return Differences.joined(parts)

    return a, b, judge_pairs(panel.models, a, b, n_shared, differences, options, notes, panel)


def _item_scores(panel: Panel, ranking: Indices) -> tuple[Sequence[str], NDArray[Any]]:
    scores = panel.item_scores()[ranking]
    return panel.items, (np.exp(scores) if panel.metric.transform else scores).astype(np.float32)


def _note_intervals(panel: Panel, scores: Scores, ranking: Indices, notes: Notes) -> None:
    def names(chosen: NDArray[np.bool_]) -> str:
        return listed([panel.models[index] for index in ranking if chosen[index]])

    is_lone = np.count_nonzero(panel.sum_clusters(panel.weights), axis=1) < 2
    if not panel.items and (lone := names(np.isinf(scores.high))):
        notes.add(f"no standard error to bound the score of {lone}")
    if panel.items and (
        lone := names(np.isinf(scores.high) | (is_lone & (not panel.metric.ceiling)))
    ):
        notes.add(f"too few items or clusters to bound the score of {lone}")
    if flat := names(np.isclose(scores.low, scores.high, 1e-14, 0)):
        notes.add(no_width(flat))
    scale = panel.scale
    if panel.metric.bounds is None and (
        cut := names(~scale.has_known_bounds & (scores.high == scale.high))
    ):
        notes.add(f"the interval of {cut} ends at what looks like the full mark")
    if risky := names(np.broadcast_to(scores.is_risky, len(ranking))):
        notes.add(too_skewed(f"the scores of {risky}"))


def _note_variants(is_matched: NDArray[np.bool_], notes: Notes) -> None:
    if is_matched.any():
        notes.add(
            "the models were not all run under the same variants. Each score uses the model's "
            "own, and each difference the variants that both models have"
        )
    if n_apart := np.count_nonzero(~is_matched):
        notes.add(
            f"no variant in common in {counted(n_apart, 'pair')} of models, whose differences "
            "therefore include the variants' effects"
        )


def _comparable(
    panel: Panel, a: Indices, b: Indices, notes: Notes
) -> tuple[Indices, Indices, Indices]:
    """Keep the pairs that have an item in common, and count those items."""
    keep = overlaps(panel.weights > 0, panel.weights > 0, a, b) > 0
    if n_apart := np.count_nonzero(~keep):
        notes.add(f"left out {counted(n_apart, 'pair')} of models with no item in common")
    return a[keep], b[keep], overlaps(panel.present, panel.present, a[keep], b[keep])


def _flips(panel: Panel, a: Indices, b: Indices, options: CompareOptions) -> tuple[Flips, ...]:
    models, items = panel.models, np.array(panel.items, object)
    is_blurred = panel.has_variants and panel.has_unequal_variants
    if not panel.is_pass_fail or is_blurred or (options.baseline is None and len(models) > 2):
        return ()
    passed = (panel.totals > 0) == panel.metric.higher_is_better
    found = []
    for new, old in zip(a, b, strict=True):
        shared = panel.present[new] & panel.present[old]
        gained, lost = shared & passed[new] & ~passed[old], shared & passed[old] & ~passed[new]
        losses = panel.of_values(lost[None], shared[None], Metric(bounds=(0, 1)), True)
        rate = estimate_scores(losses, options.alpha)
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
