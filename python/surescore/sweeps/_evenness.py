"""How evenly each model does over a benchmark's subdomains: Harmony (arXiv 2509.25671)."""

import numpy as np
from scipy import special

from surescore._base.arrays import Floats
from surescore._panel import Panel

_LEAST_BANDWIDTH = 0.02
_MAD_TO_SD = 1.4826


def evenness(panel: Panel) -> Floats | None:
    """Return a value from 0 to 1 for each model with every subdomain, or None if undefined."""
    assert panel.groups is not None
    members = [panel.groups == group for group in np.unique(panel.groups[panel.groups >= 0])]
    if len(members) < 2 or (ceiling := panel.metric.full_mark) is None:
        return None
    totals, sizes = (
        np.column_stack([grid[:, chosen].sum(axis=1) for chosen in members])
        for grid in (panel.totals, panel.weights)
    )
    is_whole = (sizes > 0).all(axis=1)
    if not is_whole.any():
        return None
    accuracy, sizes = totals[is_whole] / sizes[is_whole] / ceiling, sizes[is_whole]
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    gaps = np.abs(accuracy - (shares * accuracy).sum(axis=1, keepdims=True))
    bandwidth = np.maximum(_LEAST_BANDWIDTH, _MAD_TO_SD * np.median(gaps, axis=1, keepdims=True))
    mass = shares * np.exp(-((gaps / bandwidth) ** 2))
    entropy = special.entr(mass / mass.sum(axis=1, keepdims=True)).sum(axis=1)
    return np.asarray(entropy / np.log(len(members)))
