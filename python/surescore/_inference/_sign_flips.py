"""The paired sign-flip test, for the pairs whose t test cannot be trusted alone."""

import numpy as np

from surescore._base.arrays import Floats, divide
from surescore.resampling._exact import ChosenSums

MANY_UNITS = 100  # With this many of comparable size, flipping agrees with the t test.
_LEAST_WORK, _WORK_PER_UNIT = 1e7, 1e4  # For one pair, in multiply-adds.


def least_p_values(n_nonzero: Floats) -> Floats:
    """Return the least p-value that flipping could ever reach."""
    return np.minimum(2.0 ** (1 - n_nonzero), 1)


def sign_flip_p_values(terms: Floats) -> Floats:
    """Test whether each row of `terms` sums to zero, over every pattern of signs.

    Where flipping is needless, this gives its least p-value, and leaves the rest to the t test.
    """
    p_values = least_p_values(np.count_nonzero(terms, axis=1))
    squares = divide(terms, np.abs(terms).max(axis=1, keepdims=True)) ** 2
    is_few = divide(squares.sum(axis=1) ** 2, np.vecdot(squares, squares)) < MANY_UNITS
    if len(few := terms[is_few]):
        n_units = terms.shape[1]
        sums = ChosenSums(few, 1e-12 * np.abs(few).sum(axis=1), np.ones(n_units, bool))
        p_values[is_few] = sums.p_values_or_bounds(_LEAST_WORK + _WORK_PER_UNIT * n_units)
    return p_values
