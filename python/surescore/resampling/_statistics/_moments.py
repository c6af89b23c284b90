"""Means, ratios, variances, Pearson's correlation, and users' own functions of sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Values
from surescore._base.errors import InputError
from surescore.resampling._design import Design
from surescore.resampling._estimator import Estimator
from surescore.resampling._statistics._base import UndefinedError, pivot
from surescore.resampling._statistics._means import MeanEstimator
from surescore.resampling._statistics._smooth import Features, SmoothStatistic


class Mean(SmoothStatistic):
    name = "mean"

    def raw_features(self, samples: Sequence[Values]) -> Floats:
        return self.floats(samples)[0][..., None]

    def features(self, samples: Sequence[Values]) -> Features:
        values = self.raw_features(samples)
        centre = pivot(values)
        return Features(values, offset=centre[:, 0], centre=centre)

    def finish(self, sums: Floats, count: Floats) -> Floats:
        return sums[..., 0] / count

    def range_on(self, samples: Sequence[Values]) -> Floats:
        """A mean of passes and failures is a share."""
        is_share = np.all([((one == 0) | (one == 1)).all(axis=0) for one in samples], axis=0)
        return np.where(is_share, [[0.0], [1.0]], super().range_on(samples))

    def bind(self, samples: Sequence[Values], designs: Sequence[Design]) -> Estimator:
        if MeanEstimator.suits(designs[0]):
            return MeanEstimator(self.features(samples), designs[0])
        return super().bind(samples, designs)


class PairedMeanDifference(Mean):
    name, arguments = "mean_difference", ("a", "b")

    def raw_features(self, samples: Sequence[Values]) -> Floats:
        a, b = self.floats(samples)
        return (a - b)[..., None]


class Ratio(SmoothStatistic):
    name, arguments, uses_count = "ratio", ("numerator", "denominator"), False
    weight = 1

    def features(self, samples: Sequence[Values]) -> Features:
        above, below = self.floats(samples)
        ratio = self._ratio(above, below)
        return Features(np.stack([above - ratio * below, below], axis=-1), offset=ratio)

    def finish(self, sums: Floats, count: Floats) -> Floats:
        return np.where(sums[..., 1] == 0, np.nan, sums[..., 0] / sums[..., 1])

    def _ratio(self, above: Floats, below: Floats) -> Floats:
        if (below.sum(axis=0) == 0).any():
            raise UndefinedError(f"{self.name}: the sum of the {self.arguments[1]} is 0")
        return np.asarray(above.sum(axis=0) / below.sum(axis=0))


class WeightedMean(Ratio):
    name, arguments, swappable = "weighted_mean", ("values", "weights"), False

    def raw_features(self, samples: Sequence[Values]) -> Floats:
        values, weights = self.floats(samples)
        if count := np.count_nonzero(weights < 0):
            raise InputError(f"weighted_mean: {count:,} weights are negative")
        return np.stack([values * weights, weights], axis=-1)

    def features(self, samples: Sequence[Values]) -> Features:
        values, weights = self.floats(samples)
        mean = self._ratio(values * weights, weights)
        return Features(self.raw_features([values - mean, weights]), offset=mean)


class Variance(SmoothStatistic):
    """Without Bessel's correction, like ``np.var``."""

    name, streams, limits = "var", False, (0, np.inf)

    def features(self, samples: Sequence[Values]) -> Features:
        (values,) = self.floats(samples)
        centred = values - pivot(values)
        return Features(np.stack([centred, centred**2], axis=-1))

    def finish(self, sums: Floats, count: Floats) -> Floats:
        return _scatter(sums[..., 0], sums[..., 1], count) / count


class StandardDeviation(Variance):
    name = "std"

    def finish(self, sums: Floats, count: Floats) -> Floats:
        return np.sqrt(super().finish(sums, count))


class Pearson(SmoothStatistic):
    name, arguments, streams = "pearson", ("x", "y"), False
    limits = (-1, 1)

    def features(self, samples: Sequence[Values]) -> Features:
        x, y = (values - pivot(values) for values in self.floats(samples))
        return Features(np.stack([x, y, x * x, y * y, x * y], axis=-1))

    def finish(self, sums: Floats, count: Floats) -> Floats:
        x, y, xx, yy, xy = np.moveaxis(sums, -1, 0)
        scale = np.sqrt(_scatter(x, xx, count)) * np.sqrt(_scatter(y, yy, count))
        return np.where(scale > 0, np.clip((xy - x * y / count) / scale, -1, 1), np.nan)


def _scatter(total: Floats, squares: Floats, count: Floats) -> Floats:
    """Return the sum of squared deviations, which is 0 and not rounding error for equal values."""
    scatter = squares - total * (total / count)
    return np.where(scatter <= 1e-14 * squares, 0, scatter)


@dataclass(frozen=True)
class UserFunction(SmoothStatistic):
    function: Callable[..., Any]

    name = "FunctionOfSums"
    arguments = ()
    uses_count = False

    def finish(self, sums: Floats, count: Floats) -> Floats:
        values = np.array(self.function(*np.moveaxis(sums, -1, 0)), float)
        if values.shape != sums.shape[:-1]:
            raise InputError(
                "FunctionOfSums: function must work elementwise, but for sums of shape "
                f"{sums.shape[:-1]} it returned {values.shape}"
            )
        return values
