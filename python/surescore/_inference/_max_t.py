"""The max-T adjustment, which uses the correlation between pairs that share a model."""

import numpy as np

from surescore._base.arrays import Floats, Indices
from surescore._base.errors import quietly
from surescore._inference._options import Options
from surescore._panel import Panel
from surescore.resampling import adjust_p_values, all_pairs
from surescore.resampling._pairs import LEAST_UNITS_FOR_MAX_T


def why_not_max_t(panel: Panel) -> str | None:
    if panel.errors is not None:
        return "it needs per-item scores"
    if not panel.present.all():
        return "the models do not have the same items"
    if panel.has_unequal_variants:
        return "the models do not have the same variants"
    if panel.seed_variance is not None:
        return "it leaves out the variation between seeds"
    weights = panel.sum_clusters(panel.weights)
    if (weights.sum(axis=1) ** 2 / np.vecdot(weights, weights)).min() < LEAST_UNITS_FOR_MAX_T:
        return f"it needs the equivalent of {LEAST_UNITS_FOR_MAX_T} independent items"
    return None


def max_t_p_values(
    panel: Panel, a: Indices, b: Indices, p_values: Floats, options: Options, baseline: int | None
) -> Floats:
    """Multiply each p-value by the factor that max-T puts on the large-sample t test's.

    Exact tests are stricter than that t test when few items differ, and this keeps them so.
    """
    with quietly():
        found = all_pairs(
            panel.sum_clusters(panel.totals).T,
            weights=panel.sum_clusters(panel.weights).T,
            baseline=baseline,
            n_resamples=options.n_resamples,
            rng=options.seed,
        )
    factors = np.ones((len(panel.models),) * 2)
    factors[found.a, found.b] = factors[found.b, found.a] = found.p_adjusted / found.p_value
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate((p_values * factors[a, b])[order])
    return np.minimum(adjusted, adjust_p_values(p_values))
