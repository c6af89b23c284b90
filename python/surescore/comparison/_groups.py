"""Each model's score in each group of items, and the gaps between groups."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from surescore._arrays import Floats, Indices
from surescore.comparison._arrange import Arrangement, label_items
from surescore.comparison._details import GroupGap, GroupScore
from surescore.comparison._jackknife import Ratio, Spread, divide
from surescore.comparison._notes import Notes, counted
from surescore.comparison._pairs import LEAST_P_VALUE
from surescore.comparison._panel import Panel
from surescore.comparison._proportions import wilson_interval
from surescore.comparison._rows import encode, has_values
from surescore.comparison._scores import estimate_scores
from surescore.comparison._settings import Settings
from surescore.resampling import adjust_p_values

_MAX_GROUPS = 200
_ALL_PAIRS_UP_TO = 8


def compare_groups(
    arranged: Arrangement, ranking: Indices, settings: Settings, notes: Notes
) -> tuple[tuple[GroupScore, ...], tuple[GroupGap, ...]]:
    if not has_values(arranged.table, "group"):
        return (), ()
    names = encode(arranged.table, "group")[1]
    group, conflicts = label_items(arranged.table, "group", arranged.column, len(arranged.items))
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
    if arranged.panel.seed_variance is not None:
        notes.add("the intervals of groups leave out the variation between seeds")
    return (
        _scores(arranged, ranking, group, names, settings.alpha),
        _gaps(arranged, ranking, group, names, settings),
    )


def _scores(
    arranged: Arrangement, ranking: Indices, group: Indices, names: list[str], alpha: float
) -> tuple[GroupScore, ...]:
    panel = arranged.panel
    means, variances, sizes = np.zeros((3, len(ranking), len(names)))
    found = {}
    for index in range(len(names)):
        rows = np.flatnonzero(panel.weights[:, group == index].any(axis=1))
        if not len(rows):
            continue
        part = panel.select(rows, group == index)
        scores, spread = estimate_scores(part, alpha), Spread.of(Ratio.of_panel(part))
        means[rows, index], variances[rows, index] = spread.estimate, spread.variance
        sizes[rows, index] = spread.n_units
        for place, row in enumerate(rows):
            found[row, index] = int(part.present[place].sum()), scores.at(place)
    shrunk = _shrink(means, variances, sizes)
    shrunk = np.exp(shrunk) if panel.metric.transform == "exp" else shrunk
    return tuple(
        GroupScore(
            model=arranged.models[row],
            group=name,
            n_items=found[row, index][0],
            **vars(found[row, index][1]),
            shrunk=float(shrunk[row, index]) if len(names) > 2 else None,
        )
        for row in ranking
        for index, name in enumerate(names)
        if (row, index) in found
    )


def _shrink(means: Floats, variances: Floats, sizes: Floats) -> Floats:
    """Empirical Bayes, with DerSimonian and Laird's variance between groups.

    The variance within groups is pooled, since a small group that happens to be all right has none.
    """

    def total(values: Floats) -> Floats:
        return np.asarray(values.sum(axis=1, keepdims=True))

    freedom, size = np.maximum(sizes - 1, 0), total(sizes)
    within = divide(total(variances * sizes * freedom), total(freedom))
    squares = total(sizes * (means - divide(total(sizes * means), size)) ** 2)
    excess = squares - (total(np.sign(sizes)) - 1) * within
    between = np.maximum(divide(excess, size - divide(total(sizes**2), size)), 0)
    precision = divide(sizes, sizes * between + within)
    centre = divide(total(precision * means), total(precision))
    return np.where(within > 0, centre + between * precision * (means - centre), means)


def _gaps(
    arranged: Arrangement, ranking: Indices, group: Indices, names: list[str], settings: Settings
) -> tuple[GroupGap, ...]:
    panel = arranged.panel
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
            found[:, rows, index] = _gap(panel, rows, masks, settings.alpha)
    gaps = []
    for row in ranking:
        estimate, low, high, p_values = found[:, row]
        p_values = np.maximum(p_values, LEAST_P_VALUE)
        adjusted = adjust_p_values(p_values, method="bh" if settings.adjustment == "bh" else "holm")
        gaps += [
            GroupGap(
                model=arranged.models[row],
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


def _gap(panel: Panel, rows: Indices, masks: NDArray[np.bool_], alpha: float) -> list[Floats]:
    """The estimate, interval and p-value of the first mask's score less the second's."""
    totals, weights = masks @ panel.totals[rows].T, masks @ panel.weights[rows].T
    means, ceiling = totals / weights, panel.ceiling or 1.0
    gap = means[0] - means[1]
    if panel.is_binomial:  # Newcombe's interval, and Fisher's test by its doubled tail.
        low, high = wilson_interval(means / ceiling, weights, -special.ndtri(alpha / 2), alpha)
        below, above = means - ceiling * low, ceiling * high - means
        passes = np.rint(totals / ceiling)
        table = weights.sum(axis=0), passes.sum(axis=0), weights[0]
        tails = stats.hypergeom.cdf(passes[0], *table), stats.hypergeom.sf(passes[0] - 1, *table)
        p_value = np.minimum(2 * np.minimum(*tails), 1)
        return [
            gap,
            gap - np.hypot(below[0], above[1]),
            gap + np.hypot(above[0], below[1]),
            p_value,
        ]
    first, second = (
        Ratio.of(*(panel.sum_clusters(grid[rows] * mask) for grid in (panel.totals, panel.weights)))
        for mask in masks
    )
    # A cluster may span both groups. The smaller group limits the degrees of freedom.
    spread, parts = Spread.of(first - second), (Spread.of(first), Spread.of(second))
    # A small group can be constant by chance, so each is given at least their pooled variance.
    freedom = [part.n_units - 1 for part in parts]
    squares = sum(
        part.variance * part.n_units * df for part, df in zip(parts, freedom, strict=True)
    )
    within = divide(np.asarray(squares), freedom[0] + freedom[1])
    if panel.ceiling is not None:
        level = totals.sum(axis=0) / weights.sum(axis=0)
        within = np.where(within > 1e-15, within, level * (ceiling - level))
    lacking = sum(np.maximum(within / part.n_units - part.variance, 0) for part in parts)
    spread = Spread(
        estimate=gap,
        variance=spread.variance + lacking,
        df=np.minimum(parts[0].df, parts[1].df),
        skewness=np.zeros_like(gap),
        n_units=spread.n_units,
    )
    return [gap, *spread.interval(alpha), spread.p_value()]
