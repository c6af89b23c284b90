"""From a bootstrap distribution to an interval. Sections are those of Efron and Tibshirani (1993).

Distributions are ``[outputs, resamples]``. Resamples on which the statistic is NaN are left out.
A distribution may be a tensor on a GPU. What is found for each output is always a NumPy array.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from surescore._base.arrays import AnyArray, Floats, Integers, is_tensor, namespace, to_numpy
from surescore.resampling._device import beside, place
from surescore.resampling._estimator import Estimator

METHODS = ("BCa", "percentile", "basic", "studentized", "jackknife")


def tail_levels(confidence_level: float, alternative: str) -> Floats:
    alpha = (1 - confidence_level) / (2 if alternative == "two-sided" else 1)
    return np.array([alpha, 1 - alpha])


def open_one_side(ends: Floats, alternative: str) -> Floats:
    if alternative == "less":
        ends[:, 0] = -np.inf
    if alternative == "greater":
        ends[:, 1] = np.inf
    return ends


def quantiles(distribution: AnyArray, levels: Floats) -> Floats:
    """Interpolate linearly at `levels`, which are ``[2]`` or ``[outputs, 2]``."""
    if is_tensor(distribution):  # NaN must sort last, and a radix sort would heed its sign bit.
        ordered = distribution.masked_fill(distribution.isnan(), np.nan).sort().values
    else:
        ordered = np.sort(distribution)
    last = np.maximum(_defined(distribution) - 1, 0)[:, None]
    places = levels * last
    rows = beside(ordered, np.arange(len(ordered))[:, None])
    columns = beside(ordered, np.array([np.floor(places), np.ceil(places)], np.int64))
    below, above = to_numpy(ordered[rows, columns])
    between = below + (above - below) * (places - np.floor(places))
    ends: Floats = np.where(np.isinf(below), below, np.where(np.isinf(above), above, between))
    return ends


def standard_error(distribution: AnyArray) -> Floats:
    xp, count = namespace(distribution), _defined(distribution)
    mean = to_numpy(xp.nansum(distribution, 1)) / count
    deviations = distribution - beside(distribution, mean[:, None])
    deviations[xp.isnan(deviations)] = 0
    # A power of two near the largest, so that squares neither overflow nor vanish.
    unit = np.ldexp(1.0, np.frexp(to_numpy(xp.amax(abs(deviations), 1)))[1] - 1)
    deviations /= beside(distribution, unit[:, None])
    deviations *= deviations
    spread = unit * np.sqrt(to_numpy(deviations.sum(1)) / (count - 1))
    return np.where(count > 1, spread, np.nan)


def summarise_rows(
    distribution: AnyArray, levels: Floats, estimate: Floats, acceleration: Floats | None
) -> Floats:
    """What `core.summarise_rows` does, for a tensor."""
    if acceleration is None:
        ends, undefined = quantiles(distribution, levels), np.zeros(len(estimate), bool)
    else:
        ends, undefined = bca(distribution, estimate, acceleration, levels)
    return np.column_stack([ends, standard_error(distribution), undefined, _defined(distribution)])


def bca(
    distribution: AnyArray, estimate: Floats, acceleration: Floats, levels: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """Section 14.3. Also say for which outputs BCa is undefined; they get percentiles."""
    xp, count = namespace(distribution), _defined(distribution)
    excess = distribution - beside(distribution, estimate[:, None])
    # Ties up to rounding count as half below, or discrete scores would look biased.
    sizes = abs(excess)
    sizes[~xp.isfinite(sizes)] = 0
    spread = to_numpy(sizes.sum(1)) / count
    tolerance = beside(excess, (1e-10 * spread + 1e-14 * np.abs(estimate))[:, None])
    below = to_numpy((excess < -tolerance).sum(1) + (excess <= tolerance).sum(1))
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
            starts = np.flatnonzero(np.diff(strata, prepend=-1))
            if len(starts) == 1:
                changes = place(changes, design.device)
            if scale is None:
                largest = to_numpy(namespace(changes).amax(abs(changes), 0))
                scale = np.where(largest > 0, largest, 1.0)
            powers[0, strata[starts]] += np.diff(starts, append=len(strata))[:, None]
            powers[1:, strata[starts]] += _power_sums(changes / beside(changes, scale), starts)
        count, first, second, third = powers[:, powers[0, :, 0] > 0]
        mean, shrink = first / count, (count - 1) / count
        spread = second - mean * first
        squares += (shrink**2 * np.where(spread > 1e-12 * second, spread, 0)).sum(axis=0)
        cubes -= (shrink**3 * (third - 3 * mean * second + 2 * mean**2 * first)).sum(axis=0)
    return np.where(squares > 0, cubes / (6 * squares**1.5), np.nan)


def _power_sums(values: AnyArray, starts: Integers) -> Floats:
    """Sum the values, their squares and their cubes in each run of rows. A tensor is one run."""
    squares = values * values
    terms = (values, squares, squares * values)
    if is_tensor(values):
        return np.stack([to_numpy(term.sum(0, keepdim=True)) for term in terms])
    return np.stack([np.add.reduceat(term, starts, axis=0) for term in terms])


def _defined(distribution: AnyArray) -> NDArray[np.intp]:
    return to_numpy(distribution.shape[1] - namespace(distribution).isnan(distribution).sum(1))
