"""Statistics that the core computes from each resample's weights, one column at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from surescore._base.arrays import Floats, Values
from surescore._base.native import core
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws
from surescore.resampling._estimator import (
    Deletions,
    Estimator,
    deletions_by_recomputing,
    deletions_in_order,
    needs_groups,
)
from surescore.resampling._statistics._base import Compiled


class Column(ABC):
    """One column's statistic, less `offset`."""

    design: Design
    kernel: core.WeightedStatistic
    offset = 0.0
    item_weights: Floats | None = None

    def at(self, unit_weights: Floats) -> float:
        return float(self.kernel.at(self.design.slot_weights(unit_weights))[0])

    def resample(self, draws: Draws) -> Floats:
        return core.resample_statistic(self.design.compiled, self.kernel, draws)[:, 0]

    @abstractmethod
    def without_each_item(self) -> Floats:
        """Return the statistic with each item left out in turn, in O(n log n) for all of them."""


class WeightedStatistic(Compiled):
    @abstractmethod
    def column(self, samples: Sequence[Values], design: Design) -> Column: ...

    def bind(self, samples: Sequence[Values], designs: Sequence[Design]) -> Estimator:
        width = samples[0].shape[1]
        design = replace(designs[0], shared=True) if width > 1 else designs[0]
        columns = [self.column([sample[:, c] for sample in samples], design) for c in range(width)]
        return WeightedEstimator(columns, design)


class WeightedEstimator(Estimator):
    def __init__(self, columns: list[Column], design: Design) -> None:
        self.designs, self._columns = [design], columns
        self.offset = np.array([column.offset for column in columns])
        self.estimate = self._at(np.ones(design.n_units))
        self.groups_jackknife = design.clustered and needs_groups(design)

    def resample(self, draws: Draws) -> Floats:
        return np.column_stack([column.resample(draws) for column in self._columns])

    def jackknife(self, sample: int) -> Iterator[Deletions]:
        design = self.designs[0]
        if design.clustered:
            return deletions_by_recomputing(design, self._changes, 1)
        with np.errstate(all="ignore"):
            values = np.column_stack([column.without_each_item() for column in self._columns])
        changes = design.by_unit(values - self.estimate)
        return deletions_in_order(design, changes.__getitem__)

    def item_weights(self, sample: int) -> Floats | None:
        weights = [one.item_weights for one in self._columns if one.item_weights is not None]
        return np.column_stack(weights) if weights else None

    def _changes(self, batches: Iterable[Values]) -> Floats:
        return np.array([self._at(kept * 1.0) for (kept,) in batches]) - self.estimate

    def _at(self, unit_weights: Floats) -> Floats:
        return np.array([column.at(unit_weights) for column in self._columns])
