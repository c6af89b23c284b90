"""Resampling models, for statistics that are about a population of them."""

import functools

import numpy as np

from surescore._base.arrays import Floats
from surescore._inference import StudyOptions, kernels
from surescore.results import Estimate

_MODELS = 1  # The sample; items are sample 0.


@functools.lru_cache(maxsize=2)
def model_weights(n_models: int, options: StudyOptions) -> Floats:
    """Return ``[models, 1 + resamples]``. The first column, of ones, gives the estimate."""
    drawn = kernels.resampled_weights(n_models, options.draws(_MODELS))
    weights = np.ascontiguousarray(np.vstack([np.ones(n_models), drawn]).T)
    weights.flags.writeable = False
    return weights


def summarised(values: Floats, n_models: int, options: StudyOptions) -> Estimate | None:
    """From a value for each column of `model_weights`. One model gives no interval."""
    return options.interval(values[0], values[1:] if n_models > 1 else np.array([np.nan]))


def mean_over_models(values: Floats, options: StudyOptions) -> Estimate | None:
    """Models whose value is NaN are left out."""
    if not len(values := values[~np.isnan(values)]):
        return None
    means = (values[:, None] * model_weights(len(values), options)).mean(axis=0)
    return summarised(means, len(values), options)


def kendall(x: Floats, y: Floats) -> float:
    return float(kernels.correlations(x, y, np.ones((len(x), 1)))[0, 0])
