"""From a bootstrap distribution to an interval. Sections are those of Efron and Tibshirani (1993).

Distributions are ``[outputs, resamples]``. Resamples on which the statistic is NaN are left out.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from surescore._arrays import Floats
from surescore.resampling._estimator import Estimator

METHODS = ("BCa", "percentile", "basic", "studentized")


def tail_levels(confidence_level: float, alternative: str) -> Floats:
    alpha = (1 - confidence_level) / (2 if alternative == "two-sided" else 1)
    return np.array([alpha, 1 - alpha])


def open_one_side(ends: Floats, alternative: str) -> Floats:
    if alternative == "less":
        ends[:, 0] = -np.inf
    if alternative == "greater":
        ends[:, 1] = np.inf
    return ends


def quantiles(distribution: Floats, levels: Floats) -> Floats:
    """Interpolate linearly at `levels`, which are ``[2]`` or ``[outputs, 2]``."""
    ordered = np.sort(distribution, axis=1)  # NaN sorts last.
    last = np.maximum(_defined(distribution) - 1, 0)[:, None]
    places = levels * last
    below = np.take_along_axis(ordered, np.floor(places).astype(int), axis=1)
    above = np.take_along_axis(ordered, np.ceil(places).astype(int), axis=1)
    between = below + (above - below) * (places - np.floor(places))
    return np.where(np.isinf(below), below, np.where(np.isinf(above), above, between))


def standard_error(distribution: Floats) -> Floats:
    count = _defined(distribution)
    deviations = distribution - (np.nansum(distribution, axis=1) / count)[:, None]
    # A power of two near the largest, so that squares neither overflow nor vanish.
    unit = np.ldexp(1.0, np.frexp(np.fmax.reduce(np.abs(deviations), axis=1, initial=0))[1] - 1)
    deviations /= unit[:, None]
    spread = unit * np.sqrt(np.nansum(deviations**2, axis=1) / (count - 1))
    return np.where(count > 1, spread, np.nan)


def basic(distribution: Floats, estimate: Floats, levels: Floats) -> Floats:
    return 2 * estimate[:, None] - quantiles(distribution, levels[::-1])


def studentized(t_values: Floats, estimate: Floats, error: Floats, levels: Floats) -> Floats:
    """Section 12.5."""
    margins = quantiles(t_values, levels[::-1]) * error[:, None]
    return estimate[:, None] - np.where(error[:, None] == 0, 0, margins)


def bca(
    distribution: Floats, estimate: Floats, acceleration: Floats, levels: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """Section 14.3. Also say for which outputs BCa is undefined; they get percentiles."""
    excess = distribution - estimate[:, None]
    count = _defined(distribution)
    # Ties up to rounding count as half below, or discrete scores would look biased.
    spread = np.abs(excess).sum(axis=1, where=np.isfinite(excess)) / count
    tolerance = (1e-10 * spread + 1e-14 * np.abs(estimate))[:, None]
    below = (excess < -tolerance).sum(axis=1) + (excess <= tolerance).sum(axis=1)
    bias = ndtri(below / (2 * count))[:, None]
    shifted = bias + ndtri(levels)
    stretch = 1 - acceleration[:, None] * shifted
    undefined = ~(np.isfinite(shifted) & (stretch > 0)).all(axis=1)
    adjusted = np.where(undefined[:, None], levels, ndtr(bias + shifted / stretch))
    return quantiles(distribution, adjusted), undefined


def acceleration(estimator: Estimator) -> Floats:
    """Equation 15.36, in which each stratum of each sample is a sample of its own."""
    outputs = len(estimator.estimate)
    cubes, squares = np.zeros(outputs), np.zeros(outputs)
    scale = None  # Keeps cubes of very large or very small changes in range.
    for sample, design in enumerate(estimator.designs):
        powers = np.zeros((4, design.n_strata, outputs))
        for strata, changes in estimator.jackknife(sample):
            if scale is None:
                largest = np.abs(changes).max(axis=0)
                scale = np.where(largest > 0, largest, 1.0)
            starts = np.flatnonzero(np.diff(strata, prepend=-1))
            term, changes = np.ones_like(changes), changes / scale
            for power in powers:
                power[strata[starts]] += np.add.reduceat(term, starts, axis=0)
                term = term * changes
        count, first, second, third = powers[:, powers[0, :, 0] > 0]
        mean, shrink = first / count, (count - 1) / count
        spread = second - mean * first
        squares += (shrink**2 * np.where(spread > 1e-12 * second, spread, 0)).sum(axis=0)
        cubes -= (shrink**3 * (third - 3 * mean * second + 2 * mean**2 * first)).sum(axis=0)
    return np.where(squares > 0, cubes / (6 * squares**1.5), np.nan)


def _defined(distribution: Floats) -> NDArray[np.intp]:
    return np.asarray(distribution.shape[1] - np.isnan(distribution).sum(axis=1))
