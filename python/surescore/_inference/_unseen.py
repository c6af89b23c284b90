"""What the scores that a sample has not shown add to its resamples."""

import numpy as np
from scipy import special

from surescore._base.arrays import Floats
from surescore._panel import Panel
from surescore.resampling._draws import Draws


def unseen_shifts(panel: Panel, draws: Draws) -> Floats | float:
    """Return what unseen scores add to each resampled mean, as ``[resamples, models]``.

    Each model gets half an extra observation at each bound, with a random weight, as in a
    Bayesian bootstrap. Passes and failures need none, since they lie at the bounds already.
    """
    if not (steps := _steps(panel)).any():
        return 0.0
    stream = np.random.PCG64([draws.seed, draws.sample]).advance(draws.first * steps.size)
    uniform = np.random.Generator(stream).random((draws.size, *steps.shape))
    weights = special.erfinv(uniform) ** 2 - 0.5  # Gamma(1/2), centred.
    return np.asarray(weights[:, 1] * steps[1] - weights[:, 0] * steps[0])


def unseen_variance(panel: Panel) -> Floats:
    """Return the variance of each model's `unseen_shifts`."""
    return np.asarray((_steps(panel) ** 2).sum(axis=0) / 2)


def _steps(panel: Panel) -> Floats:
    """How far one more unit, at the lower or at the upper bound, would move each mean."""
    reach = panel.scale.reach(panel.means) * ~panel.scale.counts_outcomes
    return np.asarray(reach / np.count_nonzero(panel.sum_clusters(panel.weights), axis=1))
