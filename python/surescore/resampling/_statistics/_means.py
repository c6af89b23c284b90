"""Means of small data sets, for which the core does the whole bootstrap."""

from collections.abc import Iterator

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.gpu import is_gpu
from surescore._base.native import core
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws
from surescore.resampling._estimator import Deletions, Estimator, deletions_in_order
from surescore.resampling._statistics._smooth import Features
from surescore.resampling._summary import Resampled
from surescore.resampling._sums import BootstrapSums

_MOST_ITEMS = 4096
# Summarising in the core holds every resample's weights, which few columns would not repay.
_LEAST_COLUMNS, _MOST_RESAMPLES, _MOST_WEIGHTS = 12, 1 << 16, 1 << 22


class MeanEstimator(Estimator):
    @staticmethod
    def suits(design: Design) -> bool:
        is_plain = design.draws_units_plainly and design.unit_of_item is None
        return is_plain and design.n_items <= _MOST_ITEMS and not is_gpu(design.device)

    def __init__(self, features: Features, design: Design) -> None:
        self.designs, self._design, self._n = [design], design, design.n_items
        self.offset = np.asarray(features.offset)
        self._rows = np.subtract(features.values[..., 0].T, self.offset[:, None], order="C")
        self.estimate = self._rows.sum(axis=1) / self._n

    def resample(self, draws: Draws) -> Floats:
        return np.asarray(BootstrapSums(self._design, self._rows.T)(draws) / self._n)

    def resample_with_errors(self, draws: Draws) -> tuple[Floats, Floats, Floats]:
        rows, unit = self._scaled()
        moments = BootstrapSums(self._design, np.concatenate([rows, rows**2]).T)(draws)
        sums, squares = np.split(moments, 2, axis=1)
        return sums * unit / self._n, self._errors(sums, squares) * unit, self._error()

    def jackknife(self, sample: int) -> Iterator[Deletions]:
        changes = (self.estimate - self._rows.T) / (self._n - 1)
        return deletions_in_order(self._design, changes.__getitem__)

    def acceleration(self) -> Floats:
        return core.mean_accelerations(self._rows, self.estimate)

    def summarises(self, draws: Draws) -> bool:
        fits = draws.size <= min(_MOST_RESAMPLES, _MOST_WEIGHTS // self._n)
        return fits and len(self._rows) >= _LEAST_COLUMNS

    def summarise(
        self,
        draws: Draws,
        levels: tuple[float, float],
        acceleration: Floats | None,
        studentized: bool,
        keep: bool,
    ) -> Resampled:
        error, estimate = self._error() if studentized else None, self.estimate
        table, values, t_values = core.summarise_means(
            self._design.compiled, self._rows, draws, levels, estimate, acceleration, error, keep
        )
        kept, kept_t = values if keep else None, t_values if studentized else None
        return Resampled(self.offset, estimate, kept, acceleration, error, kept_t, table)

    def _scaled(self) -> tuple[Floats, Floats]:
        """Return the rows in units that keep their squares in range, and those units."""
        unit = np.ldexp(1.0, np.frexp(np.abs(self._rows).max(axis=1))[1])
        return self._rows / unit[:, None], unit

    def _error(self) -> Floats:
        rows, unit = self._scaled()
        return self._errors(rows.sum(axis=1), (rows**2).sum(axis=1)) * unit

    def _errors(self, sums: Floats, squares: Floats) -> Floats:
        scatter = squares - sums * sums / self._n
        # What is left when a resample has no spread is rounding.
        return np.sqrt(np.where(scatter <= 1e-12 * squares, 0, scatter) / (self._n * (self._n - 1)))
