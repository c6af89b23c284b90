"""The interval of a sum or a difference, from the intervals of its parts.

Margins are ``[2, ...]``: how far an interval reaches below its estimate, and how far above.
"""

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
