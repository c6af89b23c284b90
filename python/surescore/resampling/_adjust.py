"""Adjusting p-values for many comparisons."""

import numpy as np
from numpy.typing import ArrayLike

from surescore._base.arrays import Floats, to_numpy
from surescore._base.checks import choice
from surescore._base.errors import InputError


def adjust_p_values(p_values: ArrayLike, *, method: str = "holm") -> Floats:
    """Adjust p-values for having made many tests.

    Parameters
    ----------
    p_values
        One family of tests, in any shape. NaN is no test, and stays NaN.
    method
        ``"holm"`` bounds the chance of any false positive. ``"bh"`` (Benjamini and Hochberg)
        bounds their expected share among the positives, if the tests are independent or
        positively dependent.

    Returns
    -------
    ndarray
        The adjusted p-values, in the same shape.

    Examples
    --------
    >>> surescore.adjust_p_values([0.01, 0.04, 0.03])
    array([0.03, 0.06, 0.06])
    """
    method = choice("method", method, ("holm", "bh"), any_case=True)
    values = np.array(to_numpy(p_values), float, order="C")
    if count := np.count_nonzero((values < 0) | (values > 1)):
        raise InputError(f"p_values must lie in [0, 1], but {count:,} do not")
    flat = values.reshape(-1)
    tests = np.count_nonzero(~np.isnan(flat))
    order, rank = np.argsort(flat)[:tests], np.arange(1, tests + 1)
    if method == "holm":
        adjusted = np.maximum.accumulate(flat[order] * (tests + 1 - rank))
    else:
        adjusted = np.minimum.accumulate((flat[order] * tests / rank)[::-1])[::-1]
    flat[order] = np.minimum(adjusted, 1)
    return values
