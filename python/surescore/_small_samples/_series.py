"""The variance of an estimate from a series whose neighbours are correlated."""

from dataclasses import replace

import numpy as np
from scipy import fft

from surescore._base.arrays import Floats, divide
from surescore._small_samples._jackknife import Spread

MOST_STRETCHES = 64
# More terms would narrow a 95% interval by 10% at most, and would miss slow drifts.
_MOST_TERMS = 12
_MOST_CORRELATION = 0.98


def spread_of_series(estimate: Floats, influence: Floats) -> Spread:
    """`influence` says how far leaving out each of some equal stretches lowers each estimate.

    The slowest cosine waves in it are nearly independent, and each varies about as the estimate
    does, so their mean square gives a t statistic (Lazarus, Lewis and Stock, 2021). A correlation
    that lasts weakens all but the slowest. They are made up for that, as in an autoregression.
    """
    count = influence.shape[1]
    errors = (influence - influence.mean(axis=1, keepdims=True)) * (count - 1) / count
    waves = np.arange(1, max(min(count // 3, _MOST_TERMS), 1) + 1)
    squares = count * fft.dct(errors, norm="ortho")[:, waves] ** 2
    memory = _memory(errors)
    if count >= MOST_STRETCHES // 2:  # Noise can hide a slow drift from close neighbours.
        coarse = np.add.reduceat(errors, np.arange(count // 3) * count // (count // 3), axis=1)
        memory = np.maximum(memory, 3 * _memory(coarse))
    squares *= 1 + (2 * memory[:, None] * np.sin(np.pi * waves / (2 * count))) ** 2
    is_used = (2 * memory[:, None] * waves <= count) | (waves == 1)
    df = is_used.sum(axis=1)
    spread = Spread.normal(estimate, (squares * is_used).sum(axis=1) / df, df)
    skewness = divide((errors**3).sum(axis=1), np.vecdot(errors, errors) ** 1.5)
    return replace(spread, skewness=skewness)


def _memory(errors: Floats) -> Floats:
    """About how many steps a correlation lasts, from that of neighbours less Kendall's bias."""
    seen = divide(np.vecdot(errors[:, 1:], errors[:, :-1]), np.vecdot(errors, errors))
    correlation = np.clip(seen + (1 + 3 * seen) / errors.shape[1], 0, _MOST_CORRELATION)
    return np.asarray(np.sqrt(correlation) / (1 - correlation))
