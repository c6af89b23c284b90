"""The paired sign-flip test, for the pairs whose t test cannot be trusted alone."""

import numpy as np

from surescore._base.arrays import Floats, Indices, divide
from surescore.resampling import permutation_test

# With this many units of comparable size, flipping differs from the t test by less than its own
# Monte Carlo error.
MANY_UNITS = 100
_MOST_VALUES = 2**22  # Of null distributions that are held at once.


def sign_flip_p_values(terms: Floats, n_resamples: int, seed: int) -> tuple[Floats, Indices]:
    """Test whether each row of `terms` sums to zero. Also returns the resamples spent on each.

    Where flipping is needless, or no flip is as extreme as the data, this gives the least p-value
    that flipping could ever reach, and leaves the tail to the t test.
    """
    n_nonzero, n_resamples = np.count_nonzero(terms, axis=1), min(n_resamples, _MOST_VALUES)
    p_values = np.minimum(2.0 ** (1 - n_nonzero), 1)
    squares = terms**2
    is_few = divide(squares.sum(axis=1) ** 2, np.vecdot(squares, squares)) < MANY_UNITS
    needs_flips = is_few & (n_nonzero > 1)
    if not n_resamples:
        return p_values, np.zeros(len(terms), np.intp)
    # Rows that can be enumerated go apart, or a wider row beside them would cost them exactness.
    is_exact = n_nonzero <= np.log2(n_resamples)
    spent = np.zeros(len(terms), np.intp)
    step = max(1, _MOST_VALUES // n_resamples)
    kinds = map(np.flatnonzero, (needs_flips & is_exact, needs_flips & ~is_exact))
    for rows in (kind[i : i + step] for kind in kinds for i in range(0, len(kind), step)):
        # Largest first: the zeros fall away, and the items' names cannot affect the draws.
        order = np.argsort(-np.abs(terms[rows]), axis=1, kind="stable")[:, : n_nonzero[rows].max()]
        result = permutation_test(
            (np.take_along_axis(terms[rows], order, axis=1).T,),
            "mean",
            permutation_type="samples",
            n_resamples=n_resamples,
            rng=seed,
        )
        is_resolved = result.pvalue > 2.5 / (n_resamples + 1)
        p_values[rows] = np.where(is_resolved, result.pvalue, p_values[rows])
        spent[rows] = len(result.null_distribution)
    return p_values, spent
