"""P-values: counting them from a null distribution, and adjusting them for many comparisons."""

import numpy as np
from numpy.typing import ArrayLike

from surescore._base.arrays import Floats, Integers, to_numpy
from surescore._base.checks import choice
from surescore._base.errors import InputError
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._nulls import Null
from surescore.resampling._options import SIDES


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


_LEAST_BATCH = 384  # Fewer resamples would not repay what a null prepares for each batch.


class TailCounter:
    """Counts the arrangements that are as extreme as the data, in memory that does not grow.

    Counts are ``[4, outputs]``, and those of several batches add up. They are of the arrangements
    whose statistic is no greater than the data's, is no less, is outdone in the step-down, and is
    not NaN.
    """

    def __init__(self, null: Null, alternative: str, *, steps_down: bool) -> None:
        self._null, self._side, self._steps_down = null, SIDES[alternative], steps_down
        defined = np.flatnonzero(~np.isnan(null.observed))
        self._order = defined[np.argsort((self._extremity(null.observed) / null.unit)[defined])]

    def count(self, distribution: Floats) -> Integers:
        counts, order = np.zeros((4, distribution.shape[1]), np.int64), self._order
        high, low, bars = self._limits(self._null.tolerance(distribution))
        step = batch_size(4 * distribution.shape[1])
        for start in range(0, len(distribution), step):
            part = distribution[start : start + step]
            counts[0] += np.count_nonzero(part <= high, axis=0)
            counts[1] += np.count_nonzero(part >= low, axis=0)
            counts[3] += np.count_nonzero(part == part, axis=0)
            if self._steps_down:  # Each column meets the greatest of those no more extreme.
                greatest = (self._extremity(part) / self._null.unit).take(order, axis=1)
                np.fmax.accumulate(greatest, axis=1, out=greatest)
                counts[2, order] += np.count_nonzero(greatest >= bars[order], axis=0)
        return counts

    def count_drawn(self, draws: Draws) -> Integers:
        """Draw the arrangements too, and keep none."""
        subsets, width = self._null.as_subsets(), len(self._null.observed)
        if subsets is None or subsets.suits_gpu or not len(self._order):
            parts = draws.batches(max(batch_size(width), min(_LEAST_BATCH, 4 * batch_size(width))))
            return np.asarray(sum(self.count(self._null.sample(part)) for part in parts))
        counts, limits = np.full((4, width), draws.size), self._limits(subsets.tolerance)
        counts[:3, self._order] = subsets.count_extremes(self._order, limits, self._side, draws)
        return counts

    def p_values(self, counts: Integers) -> Floats:
        less, greater = np.maximum(counts[:2], 1) / np.maximum(counts[3], 1)
        found = {-1: less, 1: greater, 0: 2 * np.minimum(less, greater)}[self._side]
        found = np.maximum(found, self._null.least_p_values(self._side))
        return np.where(np.isnan(self._null.observed), np.nan, np.minimum(found, 1.0))

    def max_t_p_values(self, counts: Integers) -> Floats:
        """Westfall and Young's (1993) step-down, and never less than the unadjusted ones."""
        shares, falling = counts[2] / np.maximum(counts[3], 1), self._order[::-1]
        shares[falling] = np.maximum.accumulate(shares[falling])
        least = adjust_p_values(self._null.least_p_values(self._side))
        return np.asarray(np.maximum(shares.clip(least, 1), self.p_values(counts)))

    def _limits(self, tolerance: Floats) -> Floats:
        observed = self._null.observed
        bars = (self._extremity(observed) - tolerance) / self._null.unit
        return np.array([observed + tolerance, observed - tolerance, bars])

    def _extremity(self, values: Floats) -> Floats:
        return self._side * values if self._side else np.abs(values)
