"""Margins of error beyond a t interval's: for sums, for unseen scores and for repeated looks.

Where margins are ``[2, ...]``, they say how far an interval reaches below and above its estimate.
"""

from typing import Any

import numpy as np

from surescore._base.arrays import Floats, divide


def margins_of_difference(first: Floats, second: Floats) -> Floats:
    """Combine the margins of two independent estimates, as Newcombe (1998) does."""
    return np.asarray(np.hypot(first, second[::-1]))


def margins_of_sum(margins: Floats, plain: Floats) -> Floats:
    """Combine the margins of many independent estimates, which lie along the last axis.

    `plain` is the margin of each one's t interval. What a margin has beyond that allows for skew,
    which a sum averages by variance, or for scores not yet seen. All parts together had more
    chances to show those, so only the largest such allowance is kept.
    """
    is_open = np.isinf(margins).any(axis=-1)
    margins = np.where(np.isinf(margins), 0, margins)
    # A score interval is a little narrower than the plain one, which a sum must not inherit.
    widest = margins.max(axis=0)
    plain = np.where(np.isfinite(plain), np.minimum(plain, 1.5 * widest), widest)
    squares = np.vecdot(plain, plain)
    skew = divide(np.vecdot(np.maximum(margins - plain, 0), plain**2), squares)
    unseen = np.maximum(margins**2 - plain**2, 0).max(axis=-1)
    return np.where(is_open, np.inf, np.maximum(np.sqrt(squares) + skew, np.sqrt(squares + unseen)))


# The part of alpha spent on the side of the unseen scores. Where they matter, the interval all but
# never misses on the other side, so this can be more than half.
_TAIL = 0.75


def unseen_share(n: Floats | float, alpha: float) -> Floats:
    """Return the largest share of the items that a sample of `n` could well miss altogether.

    Nothing in 50 ratings of 8 or 9 shows that one answer in 30 gets a 1, so no interval that rests
    on the sample's spread can allow for it. The bounds of the scale can.
    """
    return np.asarray(-np.expm1(np.log(_TAIL * alpha) / n))


def allowing_for_unseen(
    estimate: Floats, low: Floats, high: Floats, reach: Floats, n: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """Widen an interval, if it is narrower than that share at either end of `reach` would need."""
    down, up = unseen_share(n, alpha) * reach
    return np.minimum(low, estimate - down), np.maximum(high, estimate + up)


def unseen_p_value(estimate: Floats, reach: Floats, n: Floats) -> Floats:
    """Return the alpha at which that allowance just reaches zero."""
    reach = np.where(estimate > 0, reach[0], reach[1])
    share = np.where(reach > 0, np.minimum(divide(np.abs(estimate), reach), 1), 1)
    return np.asarray(np.minimum((1 - share) ** n / _TAIL, 1))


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
