"""Null distributions: from the sum kernels for a linear statistic, else by recomputing it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Integers, Values, divide
from surescore._base.errors import InputError
from surescore.resampling import _labels, _sums
from surescore.resampling._arrangements import Arrangement, Pairings, Partitions, Swaps
from surescore.resampling._callables import Vectorized
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._exact import ChosenSums
from surescore.resampling._samples import Samples
from surescore.resampling._shuffles import Shuffles
from surescore.resampling._statistics import (
    Auc,
    Compiled,
    CompiledDifference,
    Mean,
    Pearson,
    SmoothStatistic,
    Spearman,
    signed_sums,
)

_EPSILON = float(np.finfo(float).eps)
_LEAST_BATCH = 4096  # Enough resamples to keep every thread busy.


class Null(ABC):
    """Values are ``[outputs]``, and distributions ``[arrangements, outputs]``."""

    observed: Floats
    shape: tuple[int, ...]
    count: float  # Of distinct arrangements.
    cautions: Sequence[str] = ()
    unit: Floats | float = 1.0  # What puts the outputs on one scale, for max-T.

    @abstractmethod
    def sample(self, draws: Draws) -> Floats: ...

    @abstractmethod
    def list_all(self) -> Floats: ...

    @abstractmethod
    def tolerance(self, distribution: Floats) -> Floats:
        """Return how far apart rounding may leave two equal values, even if both are near 0."""

    def as_sum(self) -> ChosenSums | None:
        """Return the sums of chosen units that the statistic rises with, if there are any."""
        return None

    def least_p_values(self, side: int) -> Floats:
        """Return those of a second test, where the arrangements alone can reject too often."""
        return np.zeros(len(self.observed))

    def as_subsets(self) -> _sums.Subsets | None:
        """Return the statistic in a form that the core can count without storing, if it has one."""
        return None


def null_for(
    statistic: Compiled | None,
    function: Vectorized,
    samples: Samples,
    arrangement: Arrangement,
    *,
    is_t: bool = False,
) -> Null:
    """With `is_t`, the statistic is a mean or a difference of means, over its standard error."""
    if statistic is None:
        return _Recomputed(function, samples.arrays, arrangement)
    tables = samples.columns()
    of_means = isinstance(statistic, CompiledDifference) and statistic.of_means
    inner = statistic.statistic if isinstance(statistic, CompiledDifference) else None
    null: Null
    if isinstance(arrangement, Swaps) and (of_means or isinstance(statistic, Mean)):
        flips = _PairedT if is_t else _SignFlips
        null = flips(statistic.floats(tables), _precision(tables), arrangement, samples.device)
    elif isinstance(arrangement, Swaps) and isinstance(inner, SmoothStatistic):
        null = _SwappedSums(inner, tables, arrangement, samples.device)
    elif isinstance(arrangement, Partitions) and of_means:
        means = _WelchT if is_t else _TwoMeans
        null = means(statistic.floats(tables), _precision(tables), arrangement, samples.device)
    elif isinstance(arrangement, Pairings) and isinstance(statistic, Pearson | Spearman | Auc):
        null = _Products(statistic, tables, arrangement, samples.device)
    else:
        evaluate = Vectorized(statistic.evaluate, takes_axis=True, batch=function.batch)
        null = _Recomputed(evaluate, [table.T for table in tables], arrangement)
    null.shape = samples.shape
    return null


def _precision(arrays: Sequence[Values]) -> float:
    """Return the relative rounding that these arrays carry, trusting at least float32's digits."""
    narrow = any(array.dtype.kind == "f" and array.dtype.itemsize < 8 for array in arrays)
    return float(np.finfo(np.float32).eps) if narrow else _EPSILON


def _sum_tolerance(terms: Floats, inputs: Sequence[Floats], precision: float) -> Floats:
    """Bound the rounding in a signed sum of `terms`, and in the data behind them."""
    stored = np.sqrt(sum(np.einsum("ij,ij->j", values, values) for values in inputs))
    return np.asarray(32 * _EPSILON * np.abs(terms).sum(axis=0) + 2 * precision * stored)


class _SignFlips(Null):
    def __init__(self, tables: list[Floats], precision: float, swaps: Swaps, device: Any) -> None:
        differences = tables[0] if len(tables) == 1 else tables[0] - tables[1]
        # Equal pairs differ by exactly 0 whatever their size, so they bring no rounding.
        inexact = [np.where(differences == 0, 0, table) for table in tables]
        self._rounding = _sum_tolerance(differences, inexact, precision)
        self._tolerance = self._rounding / swaps.n_items
        if swaps.cluster is not None:
            differences = _labels.sum_by(swaps.cluster, differences)
        self._sums, self._n_items, self._device = differences, swaps.n_items, device
        self._total = differences.sum(axis=0)
        self.observed = self._total / swaps.n_items
        self.count = 2**swaps.n_units if swaps.n_units < 50 else math.inf

    def sample(self, draws: Draws) -> Floats:
        return self._with_flipped(_sums.subset_sums(self._sums, None, draws, self._device))

    def list_all(self) -> Floats:
        return self._with_flipped(all_subset_sums(self._sums))

    def tolerance(self, distribution: Floats) -> Floats:
        return self._tolerance

    def as_sum(self) -> ChosenSums:
        return ChosenSums(self._sums.T, self._rounding / 2, np.ones(len(self._sums), bool))

    def as_subsets(self) -> _sums.Subsets:
        factor, offset = -2 / self._n_items, self._total / self._n_items
        return _sums.Subsets(self._sums, None, factor, offset, self._tolerance, self._device)

    def _with_flipped(self, flipped: Floats) -> Floats:
        return np.asarray((self._total - 2 * flipped) / self._n_items)


class _PairedT(_SignFlips):
    """Student's t of the units' differences, whose squares no flip changes."""

    def __init__(self, tables: list[Floats], precision: float, swaps: Swaps, device: Any) -> None:
        super().__init__(tables, precision, swaps, device)
        self._length = np.sqrt(len(self._sums) * (self._sums**2).sum(axis=0))
        reach = self._with_flipped(-np.copysign(self._rounding / 2, self._total))
        self.observed = self._with_flipped(np.zeros_like(self._total))
        self._tolerance = _gap(reach, self.observed)

    def as_subsets(self) -> _sums.Subsets:
        factor, share = divide(1.0, self._length), 1 / max(len(self._sums) - 1, 1)
        return (
            super()
            .as_subsets()
            ._replace(
                factor=-2 * factor,
                offset=self._total * factor,
                studentizer=(share, 0, share, 1e-14),
            )
        )

    def _with_flipped(self, flipped: Floats) -> Floats:
        with np.errstate(all="ignore"):
            cosine = (self._total - 2 * flipped) / self._length
            return _t(cosine, (1 - cosine**2) / (len(self._sums) - 1), 1e-14)


def _t(difference: Floats, variance: Floats, rounding: Floats | float) -> Floats:
    return np.asarray(difference / np.sqrt(np.where(variance <= rounding, 0, variance)))


def _gap(reach: Floats, observed: Floats) -> Floats:
    """How far rounding could move a t statistic. An infinite one is exact."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.abs(reach - observed) + 1e-12 * np.abs(observed), posinf=0)


class _SwappedSums(Null):
    """The difference of a function of sums. A swap moves an item's terms from side to side."""

    def __init__(
        self, statistic: SmoothStatistic, tables: list[Values], swaps: Swaps, device: Any
    ) -> None:
        self._statistic, self._n_items, self._device = statistic, swaps.n_items, device
        half = len(tables) // 2  # The sides are pooled, so that they have one centre.
        pooled = [np.concatenate(pair) for pair in zip(tables[:half], tables[half:], strict=True)]
        values, _, centre = statistic.features(pooled)
        first, second = np.split(values - centre, 2)
        self._totals, moves = (first.sum(axis=0), second.sum(axis=0)), first - second
        moves = moves.reshape(len(moves), -1)
        self._moves = moves if swaps.cluster is None else _labels.sum_by(swaps.cluster, moves)
        self._precision = _precision(tables)
        a, b = (side[0] for side in self._sides(np.zeros_like(moves[:1])))
        self.observed, self._size = a - b, np.maximum(np.abs(a), np.abs(b))
        self.count = 2**swaps.n_units if swaps.n_units < 50 else math.inf

    def sample(self, draws: Draws) -> Floats:
        parts = draws.batches(max(batch_size(self._moves.shape[1]), _LEAST_BATCH))
        return self._on(_sums.subset_sums(self._moves, None, one, self._device) for one in parts)

    def list_all(self) -> Floats:
        few = batch_size(self._moves.shape[1]).bit_length() - 1
        first, rest = all_subset_sums(self._moves[:few]), all_subset_sums(self._moves[few:])
        return self._on(first + moved for moved in rest)

    def tolerance(self, distribution: Floats) -> Floats:
        size = _typical_size(distribution, self.observed)
        return np.asarray(100 * (self._precision * size + _EPSILON * self._size))

    def _sides(self, moved: Floats) -> tuple[Floats, Floats]:
        moved, count = moved.reshape(-1, *self._totals[0].shape), np.asarray(self._n_items, float)
        with np.errstate(all="ignore"):
            return (
                self._statistic.finish(self._totals[0] - moved, count),
                self._statistic.finish(self._totals[1] + moved, count),
            )

    def _on(self, batches: Iterable[Floats]) -> Floats:
        return np.concatenate([np.subtract(*self._sides(moved)) for moved in batches])


def all_subset_sums(rows: Floats) -> Floats:
    sums = np.zeros((1, rows.shape[1]))
    for row in rows:
        sums = np.concatenate([sums, sums + row])
    return sums


def _subset_sums_of_size(rows: Floats, size: int) -> Floats:
    if 2 * size > len(rows):
        return np.asarray(rows.sum(axis=0) - _subset_sums_of_size(rows, len(rows) - size))
    sums = np.zeros((1, rows.shape[1]))
    for taken in range(size):  # Subsets are in order of their last row, so those before i lead.
        last = range(taken, len(rows) - size + taken + 1)
        sums = np.concatenate([sums[: math.comb(i, taken)] + rows[i] for i in last])
    return sums


def _typical_size(distribution: Floats, observed: Floats) -> Floats:
    sizes = np.abs(np.vstack([distribution, observed]))
    sizes[~np.isfinite(sizes)] = 0
    return np.asarray(np.maximum(sizes[-1], sizes.mean(axis=0)))


class _TwoMeans(Null):
    """Needs only the first sample's sums, and its size if clusters make that vary."""

    def __init__(
        self, tables: list[Floats], precision: float, pool: Partitions, device: Any
    ) -> None:
        self._pool, self._device, self._n_first = pool, device, len(tables[0])
        values = np.concatenate(tables)
        values -= values.mean(axis=0)
        scale = 1 / len(tables[0]) + 1 / len(tables[1])
        self._rounding = _sum_tolerance(values, tables, precision)
        self._tolerance = self._rounding * scale
        self._total = values.sum(axis=0)
        if pool.cluster is not None:
            values = _labels.sum_by(pool.cluster, np.column_stack([values, np.ones(len(values))]))
        self._values, self.count = values, pool.shuffles.count()
        self.observed = self._difference(values[: pool.sizes[0]].sum(axis=0))

    def sample(self, draws: Draws) -> Floats:
        pool, shuffles = self._pool, self._pool.shuffles
        if not pool.stratum.any():
            return self._difference(
                _sums.subset_sums(self._values, pool.sizes[0], draws, self._device)
            )
        values = self._values[shuffles.order]
        in_first = np.broadcast_to(pool.role[shuffles.order, None] == 0, values.shape).astype(float)
        sums = _sums.shuffled_products(shuffles.offsets, values, in_first, draws, self._device)
        return self._difference(sums)

    def list_all(self) -> Floats:
        pool, sums = self._pool, np.zeros((1, self._values.shape[1]))
        for units in _labels.group_members(pool.stratum):
            own = _subset_sums_of_size(self._values[units], np.sum(pool.role[units] == 0))
            sums = (sums[:, None] + own).reshape(-1, own.shape[1])
        return self._difference(sums)

    def tolerance(self, distribution: Floats) -> Floats:
        return self._tolerance

    def as_sum(self) -> ChosenSums | None:
        pool, width = self._pool, len(self.observed)
        if pool.cluster is not None and np.ptp(self._values[:, -1]):
            return None
        order, strata = pool.shuffles.order, pool.shuffles.offsets
        values = self._values[order if len(strata) > 2 else slice(None), :width]
        return ChosenSums(values.T, self._rounding, pool.role[order] == 0, strata)

    def as_subsets(self) -> _sums.Subsets | None:
        pool, a, b = self._pool, self._n_first, self._pool.n_items - self._n_first
        if pool.cluster is not None or pool.stratum.any():
            return None
        factor, offset = 1 / a + 1 / b, -self._total / b
        return _sums.Subsets(self._values, a, factor, offset, self._tolerance, self._device)

    def _difference(self, sums: Floats) -> Floats:
        width = len(self._total)
        count = self._n_first if self._pool.cluster is None else sums[..., width:]
        first = sums[..., :width]
        return np.asarray(first / count - (self._total - first) / (self._pool.n_items - count))


class _WelchT(_TwoMeans):
    """Needs the first sample's sums of squares too, unless the samples are of one size."""

    def __init__(
        self, tables: list[Floats], precision: float, pool: Partitions, device: Any
    ) -> None:
        pooled = np.concatenate(tables)
        least, most = pooled.min(axis=0), pooled.max(axis=0)
        pooled -= pooled.mean(axis=0)
        spread = np.sqrt(np.einsum("ij,ij->j", pooled, pooled) / len(pooled))
        self._is_flat = (least == most) | (spread == 0)
        spread[self._is_flat] = np.inf
        pooled /= spread
        self._is_even = pool.cluster is None and len(tables[0]) == len(tables[1])
        if not self._is_even:
            pooled = np.hstack([pooled, pooled**2])
        super().__init__(np.split(pooled, [len(tables[0])]), precision, pool, device)
        noise = precision * (1 + np.maximum(most, -least) / spread)
        self._rounding = self._rounding[: len(noise)] + 2 * noise * math.sqrt(len(pooled))
        self._tolerance = np.nan_to_num(100 * noise * (1 + self.observed**2), posinf=0)

    def as_sum(self) -> ChosenSums | None:
        return super().as_sum() if self._is_even else None

    def as_subsets(self) -> _sums.Subsets | None:
        if (subsets := super().as_subsets()) is None:
            return None
        width, a, b = len(self._is_flat), self._n_first, self._pool.n_items - self._n_first
        first, second = 1 / (a * (a - 1)), 1 / (b * (b - 1))
        of_sum = (first / a + second / b) / (1 / a + 1 / b) ** 2
        return subsets._replace(
            values=self._values[:, :width],
            squares=None if self._is_even else self._values[:, width:],
            offset=np.zeros(width),
            studentizer=(a * first + b * second, first - second, of_sum, 1e-14),
        )

    def _difference(self, sums: Floats) -> Floats:
        """Each pooled column has a mean of 0, and a mean square of 1 that was taken off."""
        width, n = len(self._is_flat), self._pool.n_items
        first = sums[..., :width]
        with np.errstate(all="ignore"):
            if self._is_even:
                mean = first * (2 / n)
                found = _t(mean, (1 - mean * mean) / (n - 2), 1e-14 / n)
            else:
                a = self._n_first if self._pool.cluster is None else sums[..., -1:]
                b, squares = n - a, sums[..., width : 2 * width]
                variance = (a + squares - first**2 / a) / (a * (a - 1))
                variance += (b - squares - first**2 / b) / (b * (b - 1))
                found = _t(first / a + first / b, variance, 1e-14)
        return np.where(self._is_flat, np.nan, found) if self._is_flat.any() else found


class _Products(Null):
    """Correlations and AUC, which a shuffle changes only through the sum of x times y."""

    def __init__(
        self, statistic: Compiled, tables: list[Values], pairs: Pairings, device: Any
    ) -> None:
        self._shuffles, self._device = Shuffles(pairs.stratum), device
        x, y = statistic.floats(tables)
        self._offset = 0.0
        if isinstance(statistic, Auc):
            x = statistic.positives(x)
            positives = x.sum(axis=0)
            y, self._scale, self._offset = _midranks(y), 2 * positives * (len(x) - positives), 0.5
        else:
            ranked = isinstance(statistic, Spearman)
            x, y = (_midranks(values) if ranked else _centred(values) for values in (x, y))
            self._scale = np.linalg.norm(x, axis=0) * np.linalg.norm(y, axis=0)
        if not self._scale.all():
            raise InputError(f"{statistic.name} is undefined, because a sample is constant")
        self._x, self._y, self.count = x, y, self._shuffles.count()
        self._precision = _precision(tables) if isinstance(statistic, Pearson) else _EPSILON
        self.observed = self._offset + (x * y).sum(axis=0) / self._scale

    def sample(self, draws: Draws) -> Floats:
        order, offsets = self._shuffles.order, self._shuffles.offsets
        sums = _sums.shuffled_products(offsets, self._x[order], self._y[order], draws, self._device)
        return np.asarray(self._offset + sums / self._scale)

    def list_all(self) -> Floats:
        batches = self._shuffles.list_all(batch_size(self._x.size))
        sums = np.concatenate([(self._x[orders] * self._y).sum(axis=1) for orders in batches])
        return np.asarray(self._offset + sums / self._scale)

    def tolerance(self, distribution: Floats) -> Floats:
        return np.full_like(self.observed, 100 * _EPSILON + self._precision)

    def as_sum(self) -> ChosenSums | None:
        """A shuffle of two classes chooses which items are in the higher one."""
        x, order = self._x[self._shuffles.order], self._shuffles.order
        chosen = x[:, 0] > x[:, 0].min()
        is_one_labelling = (x == x[:, :1]).all() and len(np.unique(x[:, 0])) == 2
        if not is_one_labelling:
            return None
        rounding = self.tolerance(self._y) * self._scale / np.ptp(x[:, 0])
        return ChosenSums(self._y[order].T, rounding, chosen, self._shuffles.offsets)


def _midranks(values: Floats) -> Floats:
    """Return twice the centred midranks, which are whole numbers."""
    return np.column_stack([signed_sums(_labels.encode(column)) for column in values.T])


def _centred(values: Floats) -> Floats:
    shifted = values - values[0]  # Exactly 0 for a constant sample.
    return np.asarray(shifted - shifted.mean(axis=0))


class _Recomputed(Null):
    def __init__(
        self, function: Vectorized, samples: list[Values], arrangement: Arrangement
    ) -> None:
        self._function, self._arrangement = function, arrangement
        self._pools = [np.ascontiguousarray(pool) for pool in arrangement.pools(samples)]
        observed = function([sample.copy() for sample in samples])
        self.shape, self.observed = observed.shape, observed.astype(float).ravel()
        self._precision = _precision([observed])
        self._batch, self.count = function.batch_for(samples), arrangement.shuffles.count()

    def sample(self, draws: Draws) -> Floats:
        return self._on(map(self._arrangement.shuffles.draw, draws.batches(self._batch)))

    def list_all(self) -> Floats:
        return self._on(self._arrangement.shuffles.list_all(self._batch))

    def tolerance(self, distribution: Floats) -> Floats:
        return 100 * self._precision * _typical_size(distribution, self.observed)

    def _on(self, batches: Iterable[Integers]) -> Floats:
        items, outputs = map(self._arrangement.items, batches), len(self.observed)
        return np.concatenate([self._function.on_items(self._pools, one, outputs) for one in items])
