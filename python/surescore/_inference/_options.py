"""The confidence level, number of resamples and seed that every study takes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from surescore._base.arrays import Floats
from surescore._base.checks import Rng, fraction, seed_from, whole_number
from surescore.resampling._draws import Draws
from surescore.resampling._ranking import percentiles
from surescore.results import Estimate


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    confidence_level: float
    n_resamples: int
    seed: int

    @classmethod
    def checked(
        cls,
        confidence_level: float,
        n_resamples: int,
        rng: Rng,
        resamples: tuple[int, int] = (2, 10**6),
        **own: Any,
    ) -> Self:
        """Check a caller's options.

        `resamples` is the allowed range of `n_resamples`, and `own` has a subclass's fields.
        """
        fewest, most = resamples
        return cls(
            confidence_level=fraction("confidence_level", confidence_level),
            n_resamples=whole_number("n_resamples", n_resamples, low=fewest, high=most),
            seed=seed_from(rng),
            **own,
        )

    @property
    def alpha(self) -> float:
        return 1 - self.confidence_level

    @property
    def z(self) -> float:
        return float(special.ndtri((1 + self.confidence_level) / 2))

    def draws(self, sample: int = 0) -> Draws:
        """Say which resamples to draw. Different `sample` numbers give independent ones."""
        return Draws(self.seed, sample, 0, self.n_resamples)

    def interval(self, estimate: float, resampled: Floats) -> Estimate | None:
        """Return one percentile interval, or None if the estimate is not finite."""
        if not np.isfinite(estimate):
            return None
        return Estimate(*self.intervals(np.array([estimate]), resampled[:, None])[0].tolist())

    def intervals(self, estimates: Floats, resampled: Floats) -> Floats:
        """Return a row of estimate, low and high for each column of ``[resamples, columns]``.

        These are percentile intervals, extended where need be to include the estimate.
        """
        low, high = percentiles(resampled, self.confidence_level)
        return np.column_stack([estimates, np.minimum(low, estimates), np.maximum(high, estimates)])
