"""Resampled sums, on the CPU or, where that is less work, on the data's GPU."""

from typing import Any, NamedTuple

import numpy as np

from surescore._base.arrays import AnyArray, Floats, Integers, is_tensor
from surescore._base.native import core
from surescore.resampling._design import Design
from surescore.resampling._device import has_kernel, upload
from surescore.resampling._draws import Draws

# A binomial draw costs about as much as this many plain draws.
_DRAWS_PER_BINOMIAL, _GPU_DRAWS_PER_BINOMIAL = 100, 1000

# Below these sizes, launches and transfers would outlast the CPU's work. A GPU's bootstrap makes
# other draws than the CPU's, so the number of resamples must have no say in that choice.
_LEAST_GPU_VALUES = 4096
_LEAST_GPU_TERMS = 1 << 27
_LEAST_GPU_SHUFFLED_COLUMNS = 32
# With fewer rows, to bring a GPU's sums to the host takes longer than to make them there.
_LEAST_GPU_ROWS = 2048


class BootstrapSums:
    """The column sums of ``values - centre``, whose rows are the design's slots.

    They are of the same kind as `values`: a NumPy array, or a tensor on the design's GPU.
    """

    def __init__(self, design: Design, values: AnyArray, centre: Floats | None = None) -> None:
        self._on_gpu, self._keeps_device = None, is_tensor(values)
        suits_gpu = self._keeps_device or (
            design.one_level
            and design.scheme == "multinomial"
            and (len(values) if design.shared else values.size) >= _LEAST_GPU_VALUES
            and has_kernel(design.device, "bootstrap")
        )
        if not self._keeps_device:
            self._values, self._compiled = np.ascontiguousarray(values), design.compiled
            self._centre = np.zeros(values.shape[1]) if centre is None else centre
            cost = _GPU_DRAWS_PER_BINOMIAL if suits_gpu else _DRAWS_PER_BINOMIAL
            if self._merge_equal_rows(design, max(len(values) // cost, 2)):
                return
        if suits_gpu:
            from surescore.resampling import _gpu

            table = upload(values, design.device)
            if centre is not None:
                table -= upload(centre, design.device)
            self._on_gpu = _gpu.GpuBootstrapSums(design.strata, table)

    def _merge_equal_rows(self, design: Design, limit: int) -> bool:
        """With few distinct rows, a resample is a binomial draw for each, whatever n is."""
        if not design.draws_units_plainly or design.shared:
            return False
        if distinct := core.distinct_rows(self._values, limit):
            rows, frequencies = distinct
            self._values = self._values[rows]
            self._compiled = core.Design(0, design.strata, frequencies, None, None)
        return bool(distinct)

    def __call__(self, draws: Draws) -> AnyArray:
        if self._on_gpu is None:
            return core.resample_sums(self._compiled, self._values, self._centre, draws)
        sums = self._on_gpu(draws)
        return sums if self._keeps_device else sums.numpy(force=True)


def subset_sums(values: Floats, size: int | None, draws: Draws, device: Any) -> Floats:
    """Sum the columns over random subsets of the rows: of `size` rows, or of any size if None."""
    if values.size * draws.size >= _LEAST_GPU_TERMS and has_kernel(device, "subsets"):
        from surescore.resampling import _gpu

        return _gpu.subset_sums(upload(values, device), size, draws).numpy(force=True)
    return core.subset_sums(values, size, draws)


class Subsets(NamedTuple):
    """A statistic of each column: `offset`, plus `factor` times its sum over a random subset.

    With a `studentizer` (a, b, c, rounding) that is s, and the statistic is s over the root of
    ``a + b q - c s ** 2``, where q is the subset's sum of `squares`.
    """

    values: Floats
    size: int | None
    factor: Floats | float
    offset: Floats
    tolerance: Floats
    device: Any
    squares: Floats | None = None
    studentizer: tuple[float, float, float, float] | None = None

    @property
    def suits_gpu(self) -> bool:
        return len(self.values) >= _LEAST_GPU_ROWS and has_kernel(self.device, "subsets")

    def count_extremes(
        self, columns: Integers, limits: Floats, side: int, draws: Draws
    ) -> Integers:
        """Count as `TailCounter` does, for these columns in their order."""
        values = self.values.take(columns, axis=1)
        values *= np.broadcast_to(self.factor, self.offset.shape)[columns]
        squares = None if self.squares is None else self.squares.take(columns, axis=1)
        if self.studentizer:  # The core takes no roots.
            limits = limits * np.abs(limits)
        limits = np.vstack([self.offset, limits])[:, columns]
        return core.count_extreme_subsets(
            values, squares, self.studentizer, limits, side, self.size, draws
        )


def shuffled_products(strata: Integers, x: Floats, y: Floats, draws: Draws, device: Any) -> Floats:
    """Sum ``x[shuffle] * y`` down each column. All columns share a resample's shuffle."""
    wide = x.shape[1] >= _LEAST_GPU_SHUFFLED_COLUMNS
    if wide and x.size * draws.size >= _LEAST_GPU_TERMS and has_kernel(device, "shuffles"):
        from surescore.resampling import _gpu

        left, right = (upload(values, device).double() for values in (x, y))
        return _gpu.shuffled_products(strata, left, right, draws).numpy(force=True)
    columns = zip(x.T, y.T, strict=True)
    return np.column_stack([core.shuffled_products(strata, *pair, draws) for pair in columns])
