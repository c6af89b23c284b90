"""The sums behind all pairs' differences from a few matrix products, when no score is missing."""

from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from surescore._base.arrays import Floats, Indices, divide
from surescore._inference._sign_flips import MANY_UNITS, least_p_values
from surescore._panel import Panel

_LEAST_KEPT = 1e-3  # Of two models' own sums of squares; below that, their difference cancels.


def suits_all_pairs(panel: Panel, n_pairs: int) -> bool:
    n_models, n_items = panel.totals.shape
    return (
        n_items > MANY_UNITS
        and n_pairs > n_models**2 / 4
        and panel.cluster_starts is None
        and panel.metric.transform is None
        and bool((panel.weights == 1).all())
    )


def moments_of_all_pairs(panel: Panel, a: Indices, b: Indices) -> tuple[dict[str, Any], Indices]:
    """Return each pair's sums, and the pairs that must be summed directly after all."""
    n = panel.totals.shape[1]
    centred = panel.totals - panel.totals.mean(axis=0)
    means = centred.mean(axis=1)
    centred -= means[:, None]
    squared = centred**2

    def both_ways(left: Floats, right: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        products = left @ right.T
        return products[a, a], products[a, b], products[b, a], products[b, b]

    aa, ab, _, bb = both_ways(centred, centred)
    second, own = np.maximum(aa - 2 * ab + bb, 0), aa + bb
    aa, ab, ba, bb = both_ways(squared, centred)
    third = aa - 3 * ab + 3 * ba - bb
    aa, ab, ba, bb = both_ways(squared * centred, centred)
    fourth = aa - 4 * ab + 6 * (squared @ squared.T)[a, b] - 4 * ba + bb

    level = panel.totals.mean(axis=1)
    gap = level[a] - level[b]
    raw_fourth = fourth + 4 * gap * third + 6 * gap**2 * second + n * gap**4
    needs_flips = divide((second + n * gap**2) ** 2, raw_fourth) < MANY_UNITS
    n_unequal = np.rint(n * squareform(pdist(panel.totals, "hamming"))[a, b])
    sums = {
        "estimate": gap,
        "level": (level[a] + level[b]) / 2,
        "variance": second / (n * (n - 1)),
        "df": np.full(len(a), n - 1.0),
        "skewness": divide(third, second**1.5),
        "n_units": np.full(len(a), float(n)),
        "n_items": np.full(len(a), n),
        "flipped": least_p_values(n_unequal),
    }
    if panel.scale.is_binary.any():
        sums["changed"] = squareform(pdist(panel.totals, "cityblock"))[a, b] / n
    return sums, np.flatnonzero(needs_flips | (second <= _LEAST_KEPT * own))
