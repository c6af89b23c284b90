"""One bootstrap's work, from data to intervals, a bounded number of columns at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Values
from surescore._base.gpu import is_gpu
from surescore.resampling import _intervals, _options
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._estimator import Estimator
from surescore.resampling._jackknife import Jackknife
from surescore.resampling._spread import Bind, SpreadResampler
from surescore.resampling._statistics import Compiled, MeanEstimator
from surescore.resampling._summary import Intervals, Resampled, find_intervals
from surescore.resampling._workers import Workers

# Each part makes the draws again, which this many columns outweigh.
_LEAST_COLUMNS = 256


@dataclass
class BootstrapJob:
    compiled: Compiled | None
    bind: Bind
    designs: Sequence[Design]
    method: str
    levels: tuple[float, float]
    draws: Draws
    workers: Workers | None
    keep: bool
    earlier: tuple[Floats, Floats | None] | None = None  # Distributions of values and of t.
    groups_jackknife: bool = False  # Set once it has run.

    def run_by_columns(
        self,
        columns: Callable[[slice], Sequence[Values]],
        has_nan: Values | None,
        count: int,
        each: int = 1,
    ) -> Intervals:
        """For outputs of shape ``[each, count]``, where each of `count` columns gives its own."""
        size = self.draws.size
        step = max(batch_size(size), min(_LEAST_COLUMNS, 16 * batch_size(size)))
        if each > 1:  # Every output has a term for each item, which the data itself does not hold.
            step = max(min(step, 4 * batch_size(self.designs[0].n_items)) // each, 1)
        if count <= step or self.earlier or is_gpu(self.designs[0].device):
            return self.run(columns(slice(None)), has_nan)
        if self.keep:
            _options.check_result_size(size, each * count)
        self.designs = [replace(design, shared=True) for design in self.designs]
        joined: list[Any] = []
        is_lost = np.zeros(size, bool)
        for start in range(0, count, step):
            part = slice(start, start + step)
            *arrays, lost = self.run(columns(part), None if has_nan is None else has_nan[part])
            joined = joined or [
                None if one is None else np.empty((each * count, *one.shape[1:]), one.dtype)
                for one in arrays
            ]
            for whole, one in zip(joined, arrays, strict=True):
                if one is not None:
                    rest = one.shape[1:]
                    whole.reshape(each, count, *rest)[:, part] = one.reshape(
                        each, len(one) // each, *rest
                    )
            if lost is not None:
                is_lost |= lost
        return Intervals._make([*joined, is_lost])

    def run(
        self, data: Sequence[Values], has_nan: Values | None, estimator: Estimator | None = None
    ) -> Intervals:
        """`has_nan` marks the outputs that are to be NaN."""
        estimator = estimator or self.bind(data, self.designs)
        _options.check_result_size(self.draws.first + self.draws.size, len(estimator.estimate))
        acceleration = self._acceleration(estimator, data) if self.method == "BCa" else None
        is_plain = not (self.workers or self.earlier) and has_nan is None
        if is_plain and isinstance(estimator, MeanEstimator) and estimator.summarises(self.draws):
            studentized = self.method == "studentized"
            found = estimator.summarise(
                self.draws, self.levels, acceleration, studentized, self.keep
            )
        else:
            found = self._resample(estimator, data, acceleration)
        if has_nan is not None:
            found.estimate[has_nan] = found.values[has_nan] = np.nan
        read = find_intervals(found, self.method, self.levels, self.keep, self.designs[0].device)
        if self.method != "jackknife":
            return read
        lost = 0.0 if read.is_lost is None else float(read.is_lost.mean())
        jackknife = Jackknife(self.compiled, self.bind, data, estimator, read.standard_error, lost)
        with np.errstate(all="ignore"):
            ends = jackknife.ends(min(2 * self.levels[0], 1)).T
        ends[np.isnan(read.estimate)] = np.nan
        # Resamples that were lost take nothing from this interval.
        return read._replace(ends=ends, is_constant=ends[:, 0] == ends[:, 1], is_lost=None)

    def _acceleration(self, estimator: Estimator, data: Sequence[Values]) -> Floats:
        if self.designs[0].block_length is not None:
            estimator = self.bind(data, [design.in_whole_blocks() for design in self.designs])
        self.groups_jackknife = estimator.groups_jackknife
        if isinstance(estimator, MeanEstimator):
            return estimator.acceleration()
        with np.errstate(all="ignore"):
            return _intervals.acceleration(estimator)

    def _resample(
        self, estimator: Estimator, data: Sequence[Values], acceleration: Floats | None
    ) -> Resampled:
        offset, estimate = estimator.offset, estimator.estimate
        resampler: Estimator | SpreadResampler = estimator
        if self.workers and self.draws.size:
            resampler = SpreadResampler(self.workers, self.bind, data, self.designs)
        error = t_values = None
        if self.method == "studentized":
            values, errors, error = resampler.resample_with_errors(self.draws)
            with np.errstate(all="ignore"):
                changes = values - estimate
                t_values = np.where(np.abs(changes) <= 1e-9 * error, 0, changes / errors).T
        elif self.draws.size:
            values = resampler.resample(self.draws)
        else:
            values = np.empty((0, len(estimate)))
        values = values.T
        if self.earlier:
            values = np.hstack([self.earlier[0] - offset[:, None], values])
            if t_values is not None and self.earlier[1] is not None:
                t_values = np.hstack([self.earlier[1], t_values])
        values = np.ascontiguousarray(values)
        return Resampled(offset, estimate, values, acceleration, error, t_values)
