"""From a null distribution, a batch at a time, to p-values."""

import numpy as np

from surescore._base.arrays import Floats
from surescore.resampling._nulls import Null


class Tally:
    """Counts the arrangements that are as extreme as the data, in memory that does not grow."""

    def __init__(self, null: Null, alternative: str, *, is_exact: bool, steps_down: bool) -> None:
        self._null, self._alternative, self._steps_down = null, alternative, steps_down
        # Counting the observed one keeps a Monte Carlo p-value valid (Phipson and Smyth, 2010).
        counts = np.full((4, len(null.observed)), int(not is_exact))
        self._total, self._less, self._greater, self._outdone = counts
        self._order = np.argsort(np.nan_to_num(self._extremity(null.observed), nan=-np.inf))
        self.n_lost = 0

    def add(self, distribution: Floats) -> None:
        observed, tolerance = self._null.observed, self._null.tolerance(distribution)
        is_missing = np.isnan(distribution)
        self.n_lost += int(np.count_nonzero(is_missing.any(axis=1, where=~np.isnan(observed))))
        self._total += len(distribution) - is_missing.sum(axis=0)
        self._less += (distribution <= observed + tolerance).sum(axis=0)
        self._greater += (distribution >= observed - tolerance).sum(axis=0)
        if self._steps_down:  # Each column meets the greatest of those that are no more extreme.
            greatest = self._extremity(distribution.take(self._order, axis=1))
            np.fmax.accumulate(greatest, axis=1, out=greatest)
            bars = (self._extremity(observed) - tolerance)[self._order]
            self._outdone[self._order] += (greatest >= bars).sum(axis=0)

    def p_values(self) -> Floats:
        less, greater = np.maximum([self._less, self._greater], 1) / np.maximum(self._total, 1)
        found = {"less": less, "greater": greater, "two-sided": 2 * np.minimum(less, greater)}
        is_undefined = np.isnan(self._null.observed)
        return np.where(is_undefined, np.nan, np.minimum(found[self._alternative], 1.0))

    def max_t_p_values(self) -> Floats:
        """Westfall and Young's (1993) step-down, and never less than the unadjusted ones."""
        own, falling = self.p_values(), self._order[::-1]
        shares = np.where(np.isnan(own), 0, self._outdone / np.maximum(self._total, 1))
        shares[falling] = np.maximum.accumulate(shares[falling])
        return np.asarray(np.maximum(shares, own))

    def _extremity(self, values: Floats) -> Floats:
        if self._alternative == "two-sided":
            return np.abs(values)
        return values if self._alternative == "greater" else -values
