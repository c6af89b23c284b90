"""The margin of a mean that is looked at again and again, for scores with no bounds."""

from typing import Any

import numpy as np

from surescore._base.arrays import Floats, divide

# With fewer values, skew leaves a mean too far from normal.
_LEAST_FOR_ASYMPTOTIC = 50
_SKEW_FACTOR = 2.0  # Twice Cornish and Fisher's term, since a sample understates its skew.
_PRIOR_PRECISION = 30.0  # Of the mean, in standard deviations. It suits hundreds of values.
_ROUNDING = 1e-12


def asymptotic_margin(n: Any, squares: Any, cubes: Any, size: Any, alpha: float) -> Floats:
    """Return the half width of the mixture t sequence, which is exact for normal values.

    See Wang and Ramdas, arXiv 2310.03722. It is widened for skew, from the sums of the deviations'
    `squares` and `cubes`. Values that vary only as numbers of their `size` are rounded say nothing
    of their spread.
    """
    count = np.maximum(n, _LEAST_FOR_ASYMPTOTIC)
    spread = count + _PRIOR_PRECISION
    share = -np.expm1(np.log(alpha**2 * _PRIOR_PRECISION / spread) / count) * spread / count
    margin = np.sqrt(squares / count * divide(share, np.maximum(1 - share, 0)))
    margin = margin * (1 + _SKEW_FACTOR * divide(np.abs(cubes), squares**1.5))
    return np.where((n >= _LEAST_FOR_ASYMPTOTIC) & (margin > _ROUNDING * size), margin, np.inf)
