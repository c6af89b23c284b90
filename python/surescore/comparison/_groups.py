"""Each model's score in each group of items, and the gaps between groups."""

import itertools

import numpy as np

from surescore._base.arrays import Indices
from surescore._base.notes import Notes, counted
from surescore._inference import estimate_gap, estimate_scores, ratio_of, shrink
from surescore._panel import Panel, encode, label_items
from surescore._small_samples import LEAST_P_VALUE, Spread
from surescore.comparison._breakdowns import GroupGap, GroupScore
from surescore.comparison._options import CompareOptions
from surescore.resampling import adjust_p_values

_MAX_GROUPS = 200
_ALL_PAIRS_UP_TO = 8


def compare_groups(
    panel: Panel, ranking: Indices, options: CompareOptions, notes: Notes
) -> tuple[tuple[GroupScore, ...], tuple[GroupGap, ...]]:
    if (group := panel.groups) is None:
        return (), ()
    names = encode(panel.rows, "group")[1]
    conflicts = label_items(panel.rows, "group", panel.row_item, len(panel.items))[1]
    if conflicts.any():
        notes.add(f"no scores by group: {counted(np.count_nonzero(conflicts), 'item')} in several")
        return (), ()
    if len(names) > _MAX_GROUPS:
        notes.add(f"no scores by group: {len(names):,} groups is past the limit of {_MAX_GROUPS}")
        return (), ()
    if n_loose := np.count_nonzero(group < 0):
        notes.add(f"no group on {counted(n_loose, 'item')}, which the scores by group leave out")
    if len(names) < 2:
        return (), ()
    if panel.seed_variance is not None:
        notes.add("the intervals of groups leave out the variation between seeds")
    return (
        _scores(panel, ranking, group, names, options.alpha),
        _gaps(panel, ranking, group, names, options),
    )


def _scores(
    panel: Panel, ranking: Indices, group: Indices, names: list[str], alpha: float
) -> tuple[GroupScore, ...]:
    means, variances, sizes = np.zeros((3, len(ranking), len(names)))
    found = {}
    for index in range(len(names)):
        rows = np.flatnonzero(panel.weights[:, group == index].any(axis=1))
        if not len(rows):
            continue
        part = panel.select(rows, group == index)
        scores, spread = estimate_scores(part, alpha), Spread.of(ratio_of(part))
        means[rows, index], variances[rows, index] = spread.estimate, spread.variance
        sizes[rows, index] = spread.n_units
        for place, row in enumerate(rows):
            found[row, index] = int(part.present[place].sum()), scores.at(place)
    shrunk = shrink(means, variances, sizes)
    shrunk = np.exp(shrunk) if panel.metric.transform == "exp" else shrunk
    return tuple(
        GroupScore(
            model=panel.models[row],
            group=name,
            n_items=found[row, index][0],
            **vars(found[row, index][1]),
            shrunk=float(shrunk[row, index]) if len(names) > 2 else None,
        )
        for row in ranking
        for index, name in enumerate(names)
        if (row, index) in found
    )


def _gaps(
    panel: Panel, ranking: Indices, group: Indices, names: list[str], options: CompareOptions
) -> tuple[GroupGap, ...]:
    if panel.metric.transform is not None:
        return ()
    contrasts: list[tuple[int, int | None]] = [(index, None) for index in range(len(names))]
    if len(names) <= _ALL_PAIRS_UP_TO:
        contrasts = list(itertools.combinations(range(len(names)), 2))
    found = np.full((4, len(ranking), len(contrasts)), np.nan)
    for index, (a, b) in enumerate(contrasts):
        masks = np.array([group == a, (group >= 0) & (group != a) if b is None else group == b])
        rows = np.flatnonzero((panel.weights @ masks.T > 0).all(axis=1))
        if len(rows):
            found[:, rows, index] = estimate_gap(panel, rows, masks, options.alpha)
    gaps = []
    for row in ranking:
        estimate, low, high, p_values = found[:, row]
        p_values = np.maximum(p_values, LEAST_P_VALUE)
        adjusted = adjust_p_values(p_values, method="bh" if options.adjustment == "bh" else "holm")
        gaps += [
            GroupGap(
                model=panel.models[row],
                a=names[a],
                b=None if b is None else names[b],
                estimate=float(estimate[i]),
                low=float(low[i]),
                high=float(high[i]),
                p_value=float(p_values[i]),
                p_adjusted=float(adjusted[i]),
            )
            for i, (a, b) in enumerate(contrasts)
            if not np.isnan(estimate[i])
        ]
    return tuple(gaps)
