"""Resampled sums, on the CPU or on the data's GPU."""

from typing import Any

import numpy as np

from surescore._arrays import Floats, Integers, uses_triton
from surescore._native import core
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws

# A binomial draw costs about as much as this many plain draws.
_DRAWS_PER_BINOMIAL = 100


class BootstrapSums:
    """The column sums of ``values - centre``, whose rows are the design's slots."""

    def __init__(self, design: Design, values: Floats, centre: Floats | None = None) -> None:
        self._design, self._values = design, np.ascontiguousarray(values)
        self._centre = np.zeros(values.shape[1]) if centre is None else centre
        self._compiled = design.compiled
        has_kernel = design.one_level and design.scheme == "multinomial"
        self._on_gpu = has_kernel and uses_triton(design.device)
        if design.draws_units_plainly and not design.shared and not self._on_gpu:
            limit = max(len(values) // _DRAWS_PER_BINOMIAL, 2)
            if distinct := core.distinct_rows(self._values, limit):
                rows, frequencies = distinct
                self._values = self._values[rows]
                self._compiled = core.Design(0, design.strata, frequencies, None, None)

    def __call__(self, draws: Draws) -> Floats:
        if self._on_gpu:
            from surescore.resampling import _gpu

            centred = self._values - self._centre
            return _gpu.bootstrap_sums(self._design.strata, centred, draws, self._design.device)
        return core.resample_sums(self._compiled, self._values, self._centre, draws)


def subset_sums(values: Floats, size: int | None, draws: Draws, device: Any) -> Floats:
    """Sum the columns over random subsets of the rows: of `size` rows, or of any size if None."""
    if uses_triton(device):
        from surescore.resampling import _gpu

        return _gpu.subset_sums(values, size, draws, device)
    return core.subset_sums(values, size, draws)


def shuffled_products(strata: Integers, x: Floats, y: Floats, draws: Draws, device: Any) -> Floats:
    """Sum ``x[shuffle] * y`` down each column. All columns share a resample's shuffle."""
    if uses_triton(device):
        from surescore.resampling import _gpu

        return _gpu.shuffled_products(strata, x, y, draws, device)
    columns = zip(x.T, y.T, strict=True)
    return np.column_stack([core.shuffled_products(strata, *pair, draws) for pair in columns])
