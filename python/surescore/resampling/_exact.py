"""The tail of a sum over every arrangement, computed and not sampled."""

from typing import NamedTuple

import numpy as np

from surescore._base.arrays import Floats, Integers, Values
from surescore._base.errors import InputError
from surescore._base.native import core
from surescore.resampling._options import SIDES

_METHODS = ("saddlepoint", "convolution", "upper bound")
_MOST_WORK = 2e10  # Multiply-adds for one p-value, which take some seconds.


class ChosenSums(NamedTuple):
    """For each row of `values`, the sum of the units that are `chosen`.

    Each stratum keeps its number of chosen units. With no strata, any subset may be chosen.
    """

    values: Floats  # [rows, units], with the units in order of their strata.
    tolerances: Floats  # Sums that are this close are tied.
    chosen: Values
    strata: Integers | None = None  # Offsets.

    def log_p_values(self, alternative: str) -> tuple[Floats, str]:
        """Return the log of each row's p-value, to within 1%, and the methods that were used."""
        logs, codes = core.log_p_values(*self, SIDES[alternative], _MOST_WORK)
        methods = sorted(_METHODS[code] for code in np.unique(codes))
        if "upper bound" in methods:
            raise InputError(
                "an exact p-value within 1% is out of reach, because these values lie close to a "
                "lattice but not on it, or are very many and very uneven. Round them, use ranks, "
                "or give n_resamples a finite value"
            )
        return logs, " or ".join(methods)

    def p_values_or_bounds(self, most_work: float) -> Floats:
        """Return two-sided p-values. One that needs over `most_work` errs on the high side."""
        return np.exp(core.log_p_values(*self, SIDES["two-sided"], most_work)[0])
