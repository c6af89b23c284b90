"""Smooth functions of column sums: the statistics that the sum kernels serve."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from surescore._base.arrays import Floats, Values
from surescore._base.caching import cached_property
from surescore._base.errors import InputError
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._estimator import Deletions, Estimator, deletions_in_order
from surescore.resampling._statistics._base import Compiled
from surescore.resampling._sums import BootstrapSums

# Enough resamples at once to keep every thread busy, however many columns there are.
_LEAST_BATCH = 4096


class Features(NamedTuple):
    """The statistic is ``offset + finish(sums of (values - centre), number of items)``."""

    values: Floats  # [items, outputs, features]
    offset: Floats | float = 0.0
    centre: Floats | float = 0.0  # Lets the kernel centre values that would be costly to copy.


class SmoothStatistic(Compiled):
    uses_count = True
    streams = True  # Whether `raw_features` is accurate enough without centring.
    weight: int | None = None  # The feature that says how much an item counts.

    def raw_features(self, samples: Sequence[Values]) -> Floats:
        """Return ``[items, outputs, features]``, each item's from that item alone."""
        return np.stack(self.floats(samples), axis=-1)

    def features(self, samples: Sequence[Values]) -> Features:
        return Features(self.raw_features(samples))

    @abstractmethod
    def finish(self, sums: Floats, count: Floats) -> Floats:
        """Map ``[..., outputs, features]`` and ``[..., 1 or outputs]`` to ``[..., outputs]``."""

    def bind(self, samples: Sequence[Values], designs: Sequence[Design]) -> Estimator:
        return SumEstimator(self, self.features(samples), designs[0])


class SumEstimator(Estimator):
    def __init__(self, statistic: SmoothStatistic, features: Features, design: Design) -> None:
        self.designs, self._design, self._statistic = [design], design, statistic
        self._values, offset, centre = features
        self._shape = self._values.shape[1:]
        if design.unit_of_item is not None:  # Centre before adding items up.
            self._values, centre = self._values - centre, 0.0
        self._centre = np.broadcast_to(centre, self._shape)
        self._counts = statistic.uses_count and not design.keeps_item_count
        step = batch_size(self._centre.size)
        self._totals = np.zeros(self._shape)
        for start in range(0, design.n_items, step):
            self._totals += _sum_rows(self._values[start : start + step] - self._centre)
        self.estimate = self._finish(self._totals, design.n_items)
        self.offset = np.zeros_like(self.estimate) + offset

    def resample(self, draws: Draws) -> Floats:
        design, width = self._design, self._centre.size
        table, centre = self._values.reshape(-1, width), self._centre.ravel()
        if self._counts:
            table, centre = np.column_stack([table, np.ones(len(table))]), np.append(centre, 0)
        resample_sums = BootstrapSums(design, design.by_slot(table), centre)
        values = np.empty((draws.size, len(self.estimate)))
        for part in draws.batches(max(batch_size(width), _LEAST_BATCH)):
            sums = resample_sums(part)
            count = sums[:, width:] if self._counts else design.n_items
            found = self._finish(sums[:, :width].reshape(-1, *self._shape), count)
            values[part.first - draws.first :][: part.size] = found
        return values

    def jackknife(self, sample: int) -> Iterator[Deletions]:
        def changes(units: slice) -> Floats:
            left = self._totals - (self._unit_values[units] - self._centre)
            count = self._design.n_items - self._unit_sizes[units, None]
            return self._finish(left, count) - self.estimate

        return deletions_in_order(self._design, changes)

    def item_weights(self, sample: int) -> Floats | None:
        weight = self._statistic.weight
        return None if weight is None else np.abs(self._values[..., weight])

    def resample_with_errors(self, draws: Draws) -> tuple[Floats, Floats, Floats]:
        """Errors come from the delta method over units, which makes them cluster-robust."""
        design = self._design
        if not design.draws_units_plainly:
            raise InputError(
                "method='studentized' works with items or clusters, but not with strata, "
                "within_clusters, crossed or another scheme"
            )
        parts = self._unit_values - self._centre
        if self._counts:
            sizes = np.broadcast_to(self._unit_sizes[:, None, None], (*parts.shape[:2], 1))
            parts = np.concatenate([parts, sizes], axis=-1)
        # In units that keep the products of huge or tiny values in range.
        scale = np.ldexp(1.0, np.frexp(np.abs(parts).max(axis=0))[1])
        parts = parts / scale
        first, second = np.triu_indices(parts.shape[-1])
        table = np.concatenate([parts, parts[..., first] * parts[..., second]], axis=-1)
        steps = 1e-4 * np.sqrt(_sum_rows(parts**2))
        sums = BootstrapSums(design, table.reshape(len(table), -1))(draws)
        values, errors = self._with_errors(sums.reshape(-1, *table.shape[1:]), steps, scale)
        return values, errors, self._with_errors(_sum_rows(table), steps, scale)[1]

    def _with_errors(self, moments: Floats, steps: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """`moments` holds the sums, followed by the sums of their pairwise products."""
        width, units = steps.shape[-1], self._design.n_units
        sums, products = moments[..., :width], moments[..., width:]

        def at(point: Floats) -> Floats:
            point = point * scale
            if self._counts:
                return self._finish(point[..., :-1], point[..., -1])
            return self._finish(point, self._design.n_items)

        with np.errstate(all="ignore"):
            rises = [at(sums + steps * axis) - at(sums - steps * axis) for axis in np.eye(width)]
            slopes = np.where(steps > 0, np.stack(rises, axis=-1) / (2 * steps), 0)
            size = np.abs(slopes).max(axis=-1)
            slopes /= np.where(size > 0, size, 1)[..., None]
            first, second = np.triu_indices(width)
            factors = slopes[..., first] * slopes[..., second] * np.where(first == second, 1, 2)
            scatter = products - sums[..., first] * sums[..., second] / units
            variance = (factors * scatter).sum(axis=-1)
            # What is left when a resample has no spread is rounding.
            noise = variance <= 1e-12 * np.abs(factors * products).sum(axis=-1)
            return at(sums), size * np.sqrt(np.where(noise, 0, variance) * units / (units - 1))

    @cached_property
    def _unit_values(self) -> Floats:
        return self._design.by_unit(self._values)

    @cached_property
    def _unit_sizes(self) -> Floats:
        return self._design.by_unit(np.broadcast_to(1.0, self._design.n_items))

    def _finish(self, sums: Floats, count: Floats | float) -> Floats:
        with np.errstate(all="ignore"):
            return self._statistic.finish(sums, np.asarray(count, float))


def _sum_rows(values: Floats) -> Floats:
    # NumPy's own sum down the rows is slow for a few columns, and its order depends on the layout.
    return np.asarray(np.ascontiguousarray(np.moveaxis(values, 0, -1)).sum(axis=-1))
