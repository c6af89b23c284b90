"""Gaps between groups of items, and the shrinking of groups' scores toward each other."""

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from surescore._base.arrays import Floats, Indices, divide
from surescore._panel import Panel
from surescore._small_samples import (
    Influence,
    Spread,
    allowing_for_unseen,
    margins_of_difference,
    unseen_p_value,
    wilson_interval,
)


def estimate_gap(
    panel: Panel, models: Indices, masks: NDArray[np.bool_], alpha: float
) -> list[Floats]:
    """The estimate, interval and p-value of the first mask's score less the second's."""
    totals, weights = masks @ panel.totals[models].T, masks @ panel.weights[models].T
    means, ceiling = totals / weights, panel.metric.ceiling or 1.0
    gap = means[0] - means[1]
    if panel.is_pass_fail and panel.is_binomial.all():
        # Newcombe's interval, and Fisher's test by its doubled tail.
        low, high = wilson_interval(means / ceiling, weights, -special.ndtri(alpha / 2), alpha)
        margins = np.array([means - ceiling * low, ceiling * high - means])
        down, up = margins_of_difference(margins[:, 0], margins[:, 1])
        passes = np.rint(totals / ceiling)
        table = weights.sum(axis=0), passes.sum(axis=0), weights[0]
        tails = stats.hypergeom.cdf(passes[0], *table), stats.hypergeom.sf(passes[0] - 1, *table)
        p_value = np.minimum(2 * np.minimum(*tails), 1)
        return [gap, gap - down, gap + up, p_value]
    first, second = (
        Influence.of(
            *(panel.sum_clusters(grid[models] * mask) for grid in (panel.totals, panel.weights))
        )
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
    if panel.metric.ceiling is not None:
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
    (low, high), p_value, scale = spread.interval(alpha), spread.p_value(), panel.scale[models]
    for mean, part, order in zip(means, parts, (1, -1), strict=True):
        reach = scale.reach(mean)[::order] * ~scale.is_binary
        low, high = allowing_for_unseen(gap, low, high, reach, part.n_units, alpha)
        p_value = np.maximum(p_value, unseen_p_value(gap, reach, part.n_units))
    return [gap, low, high, p_value]


def shrink(means: Floats, variances: Floats, sizes: Floats) -> Floats:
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
