"""The allowance for a rare, extreme score that a sample has not shown.

Nothing in 50 ratings of 8 or 9 shows that one answer in 30 gets a 1, so no interval that rests on
the sample's spread can allow for it. The bounds of the scale can.
"""

import numpy as np

from surescore._base.arrays import Floats, divide

# The part of alpha spent on the side of the unseen scores. Where they matter, the interval all but
# never misses on the other side, so this can be more than half.
_TAIL = 0.75


def unseen_share(n: Floats | float, alpha: float) -> Floats:
    """Return the largest share of the items that a sample of `n` could well miss altogether."""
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
