"""Quantiles and trimmed means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from surescore._base.arrays import Floats, Integers, Values
from surescore._base.caching import cached_property
from surescore._base.native import core
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws
from surescore.resampling._statistics._weighted import Column, WeightedStatistic


@dataclass(frozen=True)
class OrderQuantile(WeightedStatistic):
    probability: float

    name, is_smooth = "Quantile", False

    def column(self, samples: Sequence[Values], design: Design) -> Column:
        return _QuantileColumn(self.floats(samples)[0], design, self.probability)


@dataclass(frozen=True)
class OrderMean(WeightedStatistic):
    proportion: float

    name, is_smooth = "TrimmedMean", False

    def column(self, samples: Sequence[Values], design: Design) -> Column:
        return _TrimmedColumn(self.floats(samples)[0], design, self.proportion)


class _SortedColumn(Column):
    def __init__(
        self,
        values: Floats,
        design: Design,
        make_kernel: Callable[[Floats, Integers | None, float], core.WeightedStatistic],
        share: float,
        centre_at: float,
    ) -> None:
        self.design, self._values, self._share = design, values, share
        ordered = np.sort(values)
        self.offset = float(ordered[int(centre_at * (len(values) - 1))])
        self._sorted = ordered - self.offset
        # Interchangeable items can be drawn by rank, which spares each resample a gather.
        self._by_rank = design.unit_of_item is None and not design.shared
        slots = None if self._by_rank else design.slots(self._order)
        self.kernel = make_kernel(self._sorted, slots, share)

    @cached_property
    def _order(self) -> Integers:
        return np.argsort(self._values, kind="stable")

    def _by_item(self, by_rank: Floats) -> Floats:
        if self._by_rank:
            return by_rank
        by_item = np.empty_like(by_rank)
        by_item[self._order] = by_rank
        return by_item


class _QuantileColumn(_SortedColumn):
    def __init__(self, values: Floats, design: Design, probability: float) -> None:
        super().__init__(values, design, core.quantile, probability, probability)

    def resample(self, draws: Draws) -> Floats:
        if self._by_rank and self.design.draws_units_plainly:
            return core.resample_quantile(self._sorted, self._share, draws)
        return super().resample(draws)

    def without_each_item(self) -> Floats:
        deleted = np.arange(len(self._sorted))
        place = self._share * (len(deleted) - 2)
        below, above = (self._sorted[i + (deleted <= i)] for i in (int(place), int(np.ceil(place))))
        return self._by_item(below + (place - int(place)) * (above - below))


class _TrimmedColumn(_SortedColumn):
    def __init__(self, values: Floats, design: Design, proportion: float) -> None:
        super().__init__(values, design, core.trimmed_mean, proportion, 0.5)

    def without_each_item(self) -> Floats:
        # The window is one item longer than what is kept, and loses the deleted value if it lies
        # inside, or else the end nearest to it.
        cut = int(self._share * (len(self._sorted) - 1))
        window = self._sorted[cut : len(self._sorted) - cut]
        lost = np.clip(self._sorted, window[0], window[-1])
        return self._by_item((window.sum() - lost) / (len(window) - 1))
