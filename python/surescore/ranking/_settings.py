"""The options of resampling that rankings and sweeps share."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from surescore._arrays import Floats
from surescore._checks import Rng, fraction, seed_from, whole_number
from surescore.resampling._shared import Draws, percentiles
from surescore.results import Estimate

_MOST_RESAMPLES = 1_000_000


@dataclass(frozen=True)
class Settings:
    n_resamples: int
    confidence_level: float
    seed: int

    @classmethod
    def checked(cls, n_resamples: int, confidence_level: float, rng: Rng) -> "Settings":
        return cls(
            whole_number("n_resamples", n_resamples, low=2, high=_MOST_RESAMPLES),
            fraction("confidence_level", confidence_level),
            seed_from(rng),
        )

    def draws(self, sample: int = 0) -> Draws:
        """Different samples are drawn independently."""
        return Draws(self.seed, sample, 0, self.n_resamples)

    @property
    def z(self) -> float:
        return float(special.ndtri((1 + self.confidence_level) / 2))

    def widening(self, n_units: int) -> float:
        """How much too narrow a bootstrap of so few units is (Hesterberg, 2015)."""
        t = special.stdtrit(n_units - 1, (1 + self.confidence_level) / 2)
        return float((n_units / (n_units - 1)) ** 0.5 * t / self.z)

    def interval(self, estimate: float, resampled: Floats) -> Estimate | None:
        """Return a percentile interval that holds the estimate, or None if there is none."""
        if not np.isfinite(estimate):
            return None
        low, high = percentiles(resampled[:, None], self.confidence_level)[:, 0]
        ends = np.minimum(low, estimate), np.maximum(high, estimate)
        return Estimate(float(estimate), *map(float, ends))
