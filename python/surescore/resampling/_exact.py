"""The tail of a sum over every arrangement, computed and not sampled.

The sum is of the units that are chosen: each with a chance of a half, or a fixed number in each
stratum. Tilting the chances until the observed sum is typical is a logistic regression of the
choice on the values. Arrays are ``[columns, units]``, with the units in order of their strata.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from surescore._base.arrays import Floats, Integers, Values, divide
from surescore.resampling._convolution import log_tail_by_convolution
from surescore.resampling._draws import batch_size

_FINEST_LATTICE, _ROUNDING = 1e-4, 1e-9  # Of the largest value.
_MOST_STEPS, _CONVERGED = 40, 1e-10
# A saddlepoint needs many units in doubt, none of which dominates, and a sum that is not lumpy.
_LEAST_DOUBT, _MOST_KURTOSIS, _MOST_LUMPINESS = 9.0, 0.3, 0.002
_MOST_BEND = 0.012


class _Tilt(NamedTuple):
    slope: Floats
    odds: Floats  # The log odds that each unit is chosen.
    centred: Floats  # The values, less their stratum's mean under the tilt.
    has_converged: Values


@dataclass(frozen=True)
class Choice:
    """Which units were chosen, and where each stratum starts. With no strata, any number may be."""

    chosen: Values
    starts: Integers | None = None

    def log_p_values(self, values: Floats, alternative: str) -> tuple[Floats, set[str]]:
        """Return the log of each row's p-value, and the methods that were used."""
        if not len(self.chosen):
            return np.zeros(len(values)), set()
        found, methods, step = [], set[str](), batch_size(8 * max(values.shape[1], 256))
        for start in range(0, len(values), step):
            part = self._less_means(values[start : start + step], np.ones((1, len(self.chosen))))
            part = divide(part, np.abs(part).max(axis=1, keepdims=True))
            is_low = alternative == "less" or (
                alternative == "two-sided" and part @ (self.chosen - self._chances) < 0
            )
            part = part * np.where(is_low, -1.0, 1.0)[..., None]
            tails = self._log_tails(part, methods)
            if alternative == "two-sided":  # Under skew, the far side of the mean can be smaller.
                if (is_near := tails > math.log(0.4)).any():
                    other = self._log_tails(-part[is_near], methods)
                    tails[is_near] = np.minimum(tails[is_near], other)
                tails += math.log(2)
            found.append(np.minimum(tails, 0))
        return np.concatenate(found), methods

    @property
    def _chances(self) -> Floats:
        if self.starts is None:
            return np.full(len(self.chosen), 0.5)
        return self._spread(self._totals(1.0 * self.chosen) / self._sizes)

    @property
    def _sizes(self) -> Integers:
        return np.diff(self.starts if self.starts is not None else [0], append=len(self.chosen))

    def _totals(self, values: Floats) -> Floats:
        return np.add.reduceat(values, [0] if self.starts is None else self.starts, axis=-1)

    def _spread(self, of_strata: Values) -> Values:
        return np.repeat(of_strata, self._sizes, axis=-1)

    def _less_means(self, values: Floats, weights: Floats) -> Floats:
        if self.starts is None:
            return values
        return values - self._spread(divide(self._totals(weights * values), self._totals(weights)))

    def _log_tails(self, values: Floats, methods: set[str]) -> Floats:
        span = self._lattice(values)
        with np.errstate(all="ignore"):
            tilt = self._tilted(values, span / 2)
            tails = self._by_saddlepoint(tilt, span)
        rough = np.flatnonzero(np.isnan(tails))
        if len(rough) < len(tails):
            methods.add("saddlepoint")
        for row in rough:
            methods.add("convolution")
            slope, odds = tilt.slope[row], tilt.odds[row]
            if not slope > 0:
                slope, odds = 0.0, special.logit(self._chances)
            stratum = None if self.starts is None else self._spread(np.arange(len(self.starts)))
            tails[row] = log_tail_by_convolution(
                tilt.centred[row], self.chosen, stratum, odds, float(slope)
            )
        return tails

    def _lattice(self, values: Floats) -> Floats:
        """Return the step between possible sums, by Euclid's algorithm, or 0 if there is none."""
        if self.starts is not None:
            values = values - self._spread(values[:, self.starts])
        span, rows = np.abs(values).max(axis=1), np.arange(len(values))
        while len(rows := rows[span[rows] >= _FINEST_LATTICE]):
            step = span[rows, None]
            left = np.abs(values[rows] - step * np.rint(values[rows] / step))
            least = np.where(left > _ROUNDING, left, np.inf).min(axis=1)
            rows = rows[is_finer := np.isfinite(least)]
            span[rows] = least[is_finer]
        return np.where(span >= _FINEST_LATTICE, span, 0)

    def _tilted(self, values: Floats, short: Floats) -> _Tilt:
        """Newton's method, until the expected sum falls `short` of the observed one by so much."""
        slope, odds = np.zeros(len(values)), np.tile(special.logit(self._chances), (len(values), 1))
        centred, rows = values.copy(), np.arange(len(values))
        for _ in range(_MOST_STEPS):
            chances = special.expit(odds[rows])
            weights, misses = chances * (1 - chances), self.chosen - chances
            centred[rows] = own = self._less_means(values[rows], weights)
            gap = np.vecdot(misses, own) - short[rows]
            step = divide(gap, np.vecdot(weights * own, own))
            change, gain = step[:, None] * own, step * gap
            if self.starts is not None:
                shifts = divide(self._totals(misses), self._totals(weights))
                change, gain = (
                    change + self._spread(shifts),
                    gain + np.vecdot(shifts, self._totals(misses)),
                )
            # A full step can overshoot where few units are in doubt.
            damping = 1 / np.sqrt(np.maximum(divide(gain, 4 * weights.sum(axis=1)), 1))
            slope[rows] += damping * step
            odds[rows] += damping[:, None] * change
            if not len(rows := rows[gain > _CONVERGED]):
                break
        return _Tilt(slope, odds, centred, ~np.isin(np.arange(len(values)), rows))

    def _by_saddlepoint(self, tilt: _Tilt, span: Floats) -> Floats:
        """Skovgaard's (1987) approximation in Barndorff-Nielsen's form, or NaN where it may err."""
        chances, plain = special.expit(tilt.odds), self._chances
        weights, squares = chances * (1 - chances), tilt.centred**2
        variance, doubt = np.vecdot(weights, squares), self._totals(weights)
        distance = special.rel_entr(chances, plain) + special.rel_entr(1 - chances, 1 - plain)
        root = np.sign(tilt.slope) * np.sqrt(2 * np.maximum(distance.sum(axis=1), 0))
        slope = np.where(span > 0, 2 * np.sinh(tilt.slope * span / 2) / span, tilt.slope)
        ratio = np.log(slope * np.sqrt(variance) / root)
        if self.starts is not None:
            ratio += np.log(doubt / self._totals(plain * (1 - plain))).sum(axis=1) / 2
        skew = np.vecdot(weights * (1 - 2 * chances), squares * tilt.centred) / variance**1.5
        tails = special.log_ndtr(-root - np.where(np.abs(root) > 1e-3, ratio / root, skew / 6))
        is_smooth = tilt.has_converged & ((1 / doubt).sum(axis=1) * _LEAST_DOUBT <= 1)
        is_smooth &= np.vecdot(weights, squares**2) <= _MOST_KURTOSIS * variance**2
        is_smooth &= np.vecdot(weights, squares**4) <= _MOST_KURTOSIS**2 * variance**4
        # A large value that the tilt has settled makes the sum lumpy, though it is not in doubt.
        # It shows in a distance that the cumulants at the tilt do not account for.
        local = tilt.slope * np.sqrt(variance)
        kurtosis = np.vecdot(weights * (1 - 6 * weights), squares**2) / variance**2
        excess = root**2 - local**2 * (1 - skew * local / 3 + kurtosis * local**2 / 12)
        is_smooth &= (np.abs(excess) < 0.2) | (np.abs(local**-2 - local / root**3) <= _MOST_BEND)
        # The farther out, the finer the lumps that matter.
        sizes = np.select([np.abs(root) < 2, np.abs(root) < 8], [1 << 9, 1 << 13], 1 << 15)
        for size in np.unique(sizes[is_smooth]).tolist():
            at, deviation = np.flatnonzero(is_smooth & (sizes == size)), np.sqrt(variance)
            for rows in np.array_split(at, -(-len(at) // batch_size(size))):
                scaled = tilt.centred[rows] / deviation[rows, None], span[rows] / deviation[rows]
                lumps = self._lumpiness(*scaled, weights[rows], np.abs(root[rows]), size)
                is_smooth[rows] = lumps <= _MOST_LUMPINESS
        return np.where(is_smooth, tails, np.nan)

    def _lumpiness(
        self, values: Floats, span: Floats, weights: Floats, root: Floats, size: int
    ) -> Floats:
        """Bound what the characteristic function adds to the tail, away from its central peak.

        Values are in standard deviations of the sum, so a transform has whole frequencies.
        """
        cells = np.rint(values * (size / math.tau)).astype(np.intp) % size
        doubt, waves = weights.sum(axis=1, keepdims=True), np.arange(6, size // 2 + 1)
        echo = np.zeros((len(values), len(waves)))
        for start, count in zip(np.cumsum(self._sizes) - self._sizes, self._sizes, strict=True):
            own = slice(start, start + count)
            flat = (cells[:, own] + size * np.arange(len(values))[:, None]).ravel()
            counts = np.bincount(flat, weights[:, own].ravel(), len(values) * size)
            spectrum = fft.rfft(counts.reshape(-1, size))[:, waves[0] :]
            echo += spectrum.real if self.starts is None else np.abs(spectrum)
        heights = np.exp(echo - doubt) * np.minimum((root[:, None] + 1) / waves, 1)
        return np.asarray((heights * (waves * span[:, None] <= math.pi)).sum(axis=1))
