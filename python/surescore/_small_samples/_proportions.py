"""Score intervals for a share and for a paired difference of shares.

Where items are not independent, `n` is an effective sample size and `critical` a t quantile, as in
Korn and Graubard (1998).
"""

import numpy as np
from scipy import special

from surescore._base.arrays import Floats, divide
from surescore._small_samples._jackknife import Spread

_FEW_EVENTS = 3
_BISECTIONS = 60
_ROUNDING = 1e-14


def share_interval(spread: Spread, alpha: float, most: Floats | float = np.inf) -> Floats:
    """Return both ends of Wilson's interval for a share that varies as `spread` says.

    It counts for at `most` that many independent items.
    """
    share = spread.estimate.clip(0, 1)
    n = _effective_size(spread, share * (1 - share), most)
    # Units that all score alike, such as battles that all tie, cannot show their spread.
    n = np.where(spread.variance > _ROUNDING**2, n, np.minimum(n, spread.n_units))
    return np.array(wilson_interval(share, n, spread.critical(alpha), alpha))


def difference_of_shares(
    spread: Spread, changed: Floats, alpha: float, most: Floats | float = np.inf
) -> tuple[Floats, Floats, Floats]:
    """Likewise Tango's interval, and its p-value. `changed` is the share that only one passed."""
    changed, net = np.minimum(changed, 1), spread.estimate.clip(-1, 1)
    gained, lost = np.maximum([changed + net, changed - net], 0) / 2
    n = _effective_size(spread, gained + lost - (gained - lost) ** 2, most)
    low, high = tango_interval(gained, lost, n, spread.critical(alpha))
    return low, high, spread.tail(tango_statistic(gained, lost, n))


def quantile_interval(values: Floats, probability: float, below: Spread, alpha: float) -> Floats:
    """Woodruff's (1952) interval for a quantile of each column, from the share `below` it.

    An end that would lie beyond the sample is infinite.
    """
    count = len(values)
    n = _effective_size(below, below.estimate * (1 - below.estimate))
    n = np.where(below.variance > _ROUNDING**2, n, np.minimum(n, count))
    reach = below.critical(alpha) * np.sqrt(probability * (1 - probability) / n)
    places = np.array([probability - reach, probability + reach]) * count + 0.5
    # The count below the true quantile is skewed away from the nearer end.
    skew = (1 - 2 * probability) * (special.ndtri(alpha / 2) ** 2 - 1) / 6
    places += np.array([[min(skew, 0)], [max(skew, 0)]])
    ranks = np.array([np.floor(places[0]), np.ceil(places[1])]).clip(0, count + 1)
    ranks = np.where(probability * (1 - probability) * below.df > 0, ranks, [[0], [count + 1]])
    padded = np.pad(np.sort(values, axis=0), ((1, 1), (0, 0)), constant_values=(-np.inf, np.inf))
    return np.take_along_axis(padded, ranks.astype(np.intp), axis=0)


def _effective_size(spread: Spread, item_variance: Floats, most: Floats | float = np.inf) -> Floats:
    """How many independent pass/fail items would give the variance that was seen.

    If every item passed, or none did, the data say nothing of how alike a cluster's items are, so
    each cluster counts once. If the rarer outcome was seen in few clusters, they say little. The
    squared skewness is about one over the number of those.
    """
    seen = np.maximum(divide(spread.variance, item_variance), np.maximum(1 / most, 1e-100))
    doubt = np.where(item_variance > 1e-15, np.minimum(np.abs(spread.skewness), 1) ** 4, 1)
    seen = np.where(item_variance > 1e-15, seen, 0)
    return np.asarray(1 / (seen + doubt * np.maximum(1 / spread.n_units - seen, 0)))


def wilson_interval(
    share: Floats, n: Floats, critical: Floats | float, alpha: float
) -> tuple[Floats, Floats]:
    """Wilson's interval, with the boundary correction of Brown, Cai and DasGupta (2001)."""
    return _wilson_low(share, n, critical, alpha), 1 - _wilson_low(1 - share, n, critical, alpha)


def _wilson_low(share: Floats, n: Floats, critical: Floats | float, alpha: float) -> Floats:
    pull = critical**2 / (2 * n)
    low = share**2 / (share + pull + np.sqrt(2 * pull * share * (1 - share) + pull**2))
    # After one or two events Wilson's bound is too high, and coverage dips to 84%.
    events = share * n
    poisson = special.gammaincinv(events, alpha) / n
    return np.where((events > 0) & (events < _FEW_EVENTS - 0.5), np.minimum(low, poisson), low)


def tango_interval(
    gained: Floats, lost: Floats, n: Floats, critical: Floats | float
) -> tuple[Floats, Floats]:
    """Tango's (1998) interval for ``gained - lost``, the shares that only one model passed."""
    return -_tango_high(lost, gained, n, critical), _tango_high(gained, lost, n, critical)


def _tango_high(gained: Floats, lost: Floats, n: Floats, critical: Floats | float) -> Floats:
    estimate = gained - lost
    inside, outside = estimate, np.ones_like(estimate)
    for _ in range(_BISECTIONS):
        delta = (inside + outside) / 2
        # The likeliest share lost if the difference is delta: the root of a quadratic.
        slope = delta * (2 - estimate) - gained - lost
        likeliest = (np.sqrt(np.maximum(slope**2 + 8 * lost * delta * (1 - delta), 0)) - slope) / 4
        variance = (2 * likeliest + delta * (1 - delta)) / n
        accepted = (delta - estimate) ** 2 <= critical**2 * variance
        inside, outside = np.where(accepted, delta, inside), np.where(accepted, outside, delta)
    return inside


def tango_statistic(gained: Floats, lost: Floats, n: Floats) -> Floats:
    """The statistic of Tango's interval at a difference of zero."""
    return divide(gained - lost, np.sqrt((gained + lost) / n))


def mcnemar_p_value(n_gained: Floats, n_lost: Floats) -> Floats:
    """The exact two-sided test, which is the paired sign flip in closed form."""
    fewer, more = np.minimum(n_gained, n_lost), np.maximum(n_gained, n_lost)
    return np.where(more > fewer, np.minimum(2 * special.betainc(more, fewer + 1, 0.5), 1), 1.0)
