"""The interval of a sum or a difference, from the intervals of its parts.

Margins are ``[2, ...]``: how far an interval reaches below its estimate, and how far above.
"""

import numpy as np

from surescore._base.arrays import Floats


def margins_of_difference(first: Floats, second: Floats) -> Floats:
    """Combine the margins of two independent estimates, as Newcombe (1998) does."""
    return np.asarray(np.hypot(first, second[::-1]))


def margins_of_sum(margins: Floats, plain: Floats) -> Floats:
    """Combine the margins of many independent estimates, which lie along the last axis.

    `plain` is the margin of each one's t interval. What a margin has beyond that allows for skew or
    for rare scores. All parts together had more chances to show those, so only the largest such
    allowance is kept.
    """
    beyond = np.maximum(margins**2 - plain**2, 0).max(axis=-1)
    return np.asarray(np.sqrt(np.vecdot(plain, plain) + beyond))
