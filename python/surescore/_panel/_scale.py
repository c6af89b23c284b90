"""The range of an item's score, which intervals need for each model."""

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
    is_firm
        Whether an interval is widened, in case rare scores at the bounds are missing from the
        sample. Otherwise the bounds only clip it.
    counts_outcomes
        Whether each score is at one bound or the other, as passes and failures are.
    """

    low: Floats
    high: Floats
    is_firm: NDArray[np.bool_]
    counts_outcomes: NDArray[np.bool_]

    @classmethod
    def of(cls, metric: Metric, counts_outcomes: NDArray[np.bool_]) -> Self:
        ones, (low, high) = np.ones(len(counts_outcomes)), ends_of(metric)
        # A loss is at least 0, but its rare scores are the large ones, so that bound is no help.
        is_firm = metric.bounds is not None and (metric.aggregate == "mean" or high - low < np.inf)
        return cls(low * ones, high * ones, is_firm & (ones > 0), counts_outcomes)

    def __getitem__(self, models: Any) -> Self:
        return replace(self, **{name: values[models] for name, values in vars(self).items()})

    def __or__(self, other: Self) -> Self:
        """Return the scale that each pair of models has in common."""
        is_same = (self.low == other.low) & (self.high == other.high)
        return type(self)(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.is_firm & other.is_firm,
            self.counts_outcomes & other.counts_outcomes & is_same,
        )

    @property
    def span(self) -> Floats:
        return self.high - self.low

    @property
    def is_bounded(self) -> NDArray[np.bool_]:
        return np.asarray(self.is_firm & np.isfinite(self.span))

    def overall(self) -> Bounds | None:
        """Return the widest bounds that any model's interval allows for."""
        if not self.is_firm.any():
            return None
        return checked_bounds((self.low[self.is_firm].min(), self.high[self.is_firm].max()))

    def reach(self, means: Floats) -> Floats:
        """Return each mean's distance to its lower and upper bound, or 0 if they are not firm."""
        gaps = np.array([means - self.low, self.high - means])
        return np.where(self.is_firm & np.isfinite(gaps), np.maximum(gaps, 0), 0)


def ends_of(metric: Metric) -> tuple[float, float]:
    """Return the metric's bounds. Without any, shares go from 0 to the full mark."""
    is_scaled = metric.full_mark and metric.bounds_inferred
    low, high = metric.bounds or ((0, metric.full_mark) if is_scaled else (None, None))
    return -np.inf if low is None else low, np.inf if high is None else high


def is_at_a_bound(scores: Floats, metric: Metric) -> NDArray[np.bool_]:
    low, high = ends_of(metric)
    return np.asarray(((scores == low) | (scores == high)) & (high - low < np.inf))
