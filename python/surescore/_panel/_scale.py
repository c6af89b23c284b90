"""The least and the greatest score that an item can get, for each model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import Floats
from surescore._base.checks import Bounds, checked_bounds
from surescore.results import Metric


@dataclass(frozen=True)
class Scale:
    """Each array has an entry for each model.

    Attributes
    ----------
    low, high
        The bounds of an item's score. An open end is infinite.
    has_known_bounds
        Whether real scores can lie at the bounds. A small sample may have missed such scores, so
        its interval is widened toward them. Other bounds only clip an interval.
    is_binary
        Whether each score is at one bound or the other, as passes and failures are.
    """

    low: Floats
    high: Floats
    has_known_bounds: NDArray[np.bool_]
    is_binary: NDArray[np.bool_]

    @classmethod
    def of(cls, metric: Metric, is_binary: NDArray[np.bool_]) -> Self:
        ones, (low, high) = np.ones(len(is_binary)), ends_of(metric)
        # A loss has a lower bound of 0, but the scores that a sample misses are the large ones.
        # So a ratio, such as bits per byte, needs both of its bounds.
        has_known_bounds = metric.bounds is not None and (
            metric.aggregate == "mean" or high - low < np.inf
        )
        return cls(low * ones, high * ones, has_known_bounds & (ones > 0), is_binary)

    def __getitem__(self, models: Any) -> Self:
        return replace(self, **{name: values[models] for name, values in vars(self).items()})

    def __or__(self, other: Self) -> Self:
        """Return the scale that covers both models of each pair."""
        is_same = (self.low == other.low) & (self.high == other.high)
        return type(self)(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.has_known_bounds & other.has_known_bounds,
            self.is_binary & other.is_binary & is_same,
        )

    @property
    def span(self) -> Floats:
        return self.high - self.low

    @property
    def is_bounded(self) -> NDArray[np.bool_]:
        return np.asarray(self.has_known_bounds & np.isfinite(self.span))

    def overall(self) -> Bounds | None:
        """Return bounds that hold for every model whose own are known, or None if none are."""
        if not self.has_known_bounds.any():
            return None
        return checked_bounds(
            (self.low[self.has_known_bounds].min(), self.high[self.has_known_bounds].max())
        )

    def reach(self, means: Floats) -> Floats:
        """Return each mean's distance to its lower and upper bound, or 0 if that is not known."""
        gaps = np.array([means - self.low, self.high - means])
        return np.where(self.has_known_bounds & np.isfinite(gaps), np.maximum(gaps, 0), 0)


def ends_of(metric: Metric) -> tuple[float, float]:
    """Return the metric's bounds. A share that has none goes from 0 to its full mark."""
    is_scaled = metric.full_mark and metric.bounds_inferred
    low, high = metric.bounds or ((0, metric.full_mark) if is_scaled else (None, None))
    return -np.inf if low is None else low, np.inf if high is None else high


def is_at_a_bound(scores: Floats, metric: Metric) -> NDArray[np.bool_]:
    low, high = ends_of(metric)
    return np.asarray(((scores == low) | (scores == high)) & (high - low < np.inf))
