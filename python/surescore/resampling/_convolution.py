"""The tail of a sum by convolution, for sums that are too lumpy for a saddlepoint.

A state is a way to depart from the observed choice of units: how far that moves the count and the
sum, and its chance under a tilt. States are merged only when they are equal or too many.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from surescore._base.arrays import Floats, Integers, Values
from surescore._base.errors import InputError

_MOST_STATES, _MOST_UNITS = 1 << 15, 20_000
_NEGLIGIBLE, _ROUNDING, _MOST_ERROR = 1e-11, 1e-9, 0.003


class _States(NamedTuple):
    counts: Integers
    sums: Floats
    chances: Floats
    log_scale: float = 0.0
    blur: float = 0.0  # The variance that merging has taken from the sums.


def log_tail_by_convolution(
    values: Floats, chosen: Values, stratum: Integers | None, odds: Floats, slope: float
) -> float:
    """Return the log of the share of all choices whose sum is at least the observed one.

    The tilted `odds` are `slope` times the `values`, plus a constant in each stratum.
    """
    way = np.where(chosen, -1, 1)
    if stratum is None:
        units = np.flatnonzero(values)
        log_count, steps, stratum = len(units) * math.log(2), 0 * way, 0 * way
    else:
        sizes, taken = np.bincount(stratum), np.bincount(stratum, chosen)
        log_count = -np.sum(np.log1p(sizes) + special.betaln(taken + 1, sizes - taken + 1))
        units, steps = np.arange(len(values)), way
    if len(units) > _MOST_UNITS:
        raise _too_rough()
    # The halves meet in the middle. Each takes its small values first, while states are few.
    units = units[np.lexsort((np.abs(values[units]), stratum[units]))]
    middle = stratum[units[len(units) // 2]] if len(units) else 0
    shared, backwards = units[stratum[units] == middle], units[::-1]
    halves = (
        np.append(units[stratum[units] < middle], shared[::2]),
        np.append(backwards[stratum[backwards] > middle], shared[1::2]),
    )
    moves, changes = way * values, np.exp(np.minimum(way * odds, 300))
    first, second = (
        _convolved(steps[at], moves[at], changes[at], stratum[at], middle) for at in halves
    )
    chances = special.expit(odds[units])
    variance = float(chances * (1 - chances) @ values[units] ** 2)
    blur = first.blur + second.blur
    if blur and blur * (slope**2 + 1 / variance) > 2 * _MOST_ERROR:
        raise _too_rough()
    return _log_total(first, second, slope) + first.log_scale + second.log_scale - float(log_count)


def _too_rough() -> InputError:
    return InputError(
        "these values are too many and too uneven for an exact p-value within 1%: a few dominate "
        "the rest, or they lie close to a lattice. Give n_resamples a finite value, or use ranks"
    )


def _convolved(
    steps: Integers, moves: Floats, changes: Floats, stratum: Integers, left_open: int
) -> _States:
    """Chances are relative to that of no change. A stratum's count must end where it began."""
    counts, sums, chances = np.zeros(1, np.int64), np.zeros(1), np.ones(1)
    log_scale, blur, width = 0.0, 0.0, _ROUNDING / 16
    closes = (np.diff(stratum, append=-1) != 0) & (stratum != left_open)
    for step, move, change, is_last in zip(steps, moves, changes, closes, strict=True):
        counts, sums = np.append(counts, counts + step), np.append(sums, sums + move)
        chances = np.append(chances, chances * change)
        if is_last:
            chances *= counts == 0
        is_kept = chances > _NEGLIGIBLE * chances.max()
        counts, sums, chances = counts[is_kept], sums[is_kept], chances[is_kept]
        log_scale += math.log(total := chances.sum())
        chances /= total
        order = np.argsort(counts * (2 * np.ptp(sums) + 1) + sums, kind="stable")
        counts, sums, chances = counts[order], sums[order], chances[order]
        is_new = np.diff(counts, prepend=counts[0] - 1) != 0
        while (
            np.count_nonzero(opens := is_new | (np.diff(np.rint(sums / width), prepend=0) != 0))
            > _MOST_STATES
        ):
            width *= 2
        starts = np.flatnonzero(opens)
        merged = np.add.reduceat(chances, starts)
        centres = np.add.reduceat(chances * sums, starts) / merged
        if width > _ROUNDING:
            blur += float(chances @ (sums - centres[np.cumsum(opens) - 1]) ** 2)
        counts, sums, chances = counts[starts], centres, merged
    return _States(counts, sums, chances, log_scale, blur)


def _log_total(first: _States, second: _States, slope: float) -> float:
    """Undo the tilt on the pairs of states whose counts cancel and whose sums reach zero."""
    parts = []
    for count in np.intersect1d(first.counts, -second.counts):
        own, other = first.counts == count, second.counts == -count
        sums = second.sums[other]
        logs = np.log(second.chances[other]) - slope * sums
        beyond = np.append(np.logaddexp.accumulate(logs[::-1])[::-1], -np.inf)
        places = np.searchsorted(sums, -first.sums[own] - _ROUNDING)
        parts.append(np.log(first.chances[own]) - slope * first.sums[own] + beyond[places])
    return float(special.logsumexp(np.concatenate(parts)))
