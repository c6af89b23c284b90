"""Resampled sums on a GPU. The data goes there once, and the work is cut into bounded batches."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.special import pdtr
from torch import Tensor

from surescore._base.arrays import Integers
from surescore._base.native import core
from surescore.kernels import bootstrap, permutation
from surescore.kernels.launch import cdiv
from surescore.kernels.max_t import running_maximum
from surescore.resampling._device import upload
from surescore.resampling._draws import Draws

_BATCH_VALUES = 1 << 26
_MOST_GATHERED_COLUMNS = 4
_SPAN = 1 << 16  # Random draws for one program.
_PIECES = 16  # For one program.
_LEAST_IN_ORDER = 4096  # Fewer units stay in the cache in any order.
_MARGIN = 5  # Poisson draws fall short by this many standard deviations, so they seldom overshoot.
_MOST_SPANS = 512


def _in_batches(compute: Callable[[Draws], Tensor], draws: Draws, values_each: int) -> Tensor:
    parts = [compute(batch) for batch in draws.batches(max(_BATCH_VALUES // values_each, 1))]
    return parts[0] if len(parts) == 1 else torch.cat(parts) if parts else compute(draws)


class GpuBootstrapSums:
    """The column sums of resampled rows of `values`. The draws do not depend on the columns."""

    def __init__(self, strata: Integers, values: Tensor) -> None:
        (self._units, self._width), sizes = values.shape, np.diff(strata)
        self._values, self._strata, self._law = values.contiguous(), None, None
        self._gathers = self._width <= _MOST_GATHERED_COLUMNS
        self._parts = cdiv(self._units, _PIECES * bootstrap.PIECE.value)
        if self._gathers:
            self._columns = values.T.contiguous()
            if self._width == 3:  # A tile's sides are powers of two.
                self._values = torch.nn.functional.pad(self._values, (0, 1))
        if len(sizes) > 1:
            layout = upload(np.array([strata[:-1], sizes, 2**32 % sizes]), values.device)
            self._strata = layout.repeat_interleave(layout[1], 1, output_size=self._units)
        elif self._units >= _LEAST_IN_ORDER:
            mean = bootstrap.PIECE.value * (1 - _MARGIN / math.sqrt(self._units))
            law = pdtr(np.arange(255), mean) * 2.0**bootstrap.LAW_BITS.value
            self._law = upload(law.astype(np.int64), values.device)

    def __call__(self, draws: Draws) -> Tensor:
        if self._gathers:
            return _in_batches(self._gathered, draws, self._parts * (self._width + 1))
        return _in_batches(self._multiplied, draws, self._units)

    def _gathered(self, draws: Draws) -> Tensor:
        if self._law is None:
            return self._sums_at_random(draws, None)
        parts = self._values.new_empty((self._parts, draws.size, self._width))
        owed, overshot = self._in_order(parts, self._columns, draws)
        return parts.sum(0).masked_fill_(overshot, 0) + self._sums_at_random(draws, owed)

    def _multiplied(self, draws: Draws) -> Tensor:
        """Count the draws once for all columns. The vendor's product runs on tensor cores."""
        counts, owed = self._values.new_zeros((draws.size, self._units)), None
        if self._law is not None:
            owed, overshot = self._in_order(counts, None, draws)
            counts.masked_fill_(overshot, 0)
        self._at_random(counts, owed, None, draws)
        return counts @ self._values

    def _in_order(self, out: Tensor, columns: Tensor | None, draws: Draws) -> tuple[Tensor, Tensor]:
        """Return how many draws are still owed, and which resamples overshot and so owe all."""
        drawn = out.new_empty((self._parts, draws.size), dtype=torch.int32)
        width = 1 if columns is None else self._width
        inputs = (out, drawn, columns, self._law, self._parts, self._units, *draws)
        bootstrap.in_order(
            lambda tile: (self._parts * cdiv(draws.size, tile["RESAMPLES"]), width),
            *inputs,
            PIECES=_PIECES,
        )
        owed = self._units - drawn.sum(0)
        overshot = owed < 0
        return owed.masked_fill_(overshot, self._units), overshot[:, None]

    def _sums_at_random(self, draws: Draws, owed: Tensor | None) -> Tensor:
        shape = (cdiv(self._units, _SPAN), draws.size, self._values.shape[1])
        parts = self._values.new_empty(shape)
        self._at_random(parts, owed, self._values, draws)
        return parts.sum(0)[:, : self._width]

    def _at_random(
        self, out: Tensor, owed: Tensor | None, values: Tensor | None, draws: Draws
    ) -> None:
        inputs = (out, owed, values, self._strata, self._units, *draws)
        bootstrap.at_random(
            lambda _: (draws.size, cdiv(self._units, _SPAN)),
            *inputs,
            SPAN=_SPAN,
            COLUMNS=1 if values is None else values.shape[1],
        )


def subset_sums(values: Tensor, size: int | None, draws: Draws) -> Tensor:
    """Sum over the subsets that ``core.subset_sums`` draws."""
    (units, width), blocks = values.shape, cdiv(len(values), 128)
    table = torch.nn.functional.pad(values, (0, 0, 0, -units % 128))
    table = table.view(blocks, 128, width).permute(2, 1, 0).contiguous()
    fewer = None if size is None else min(size, units - size)
    chance, digits = (1, 1) if fewer is None else (256 * fewer // units, 8)
    lowest = (chance & -chance).bit_length() - 1 if chance else digits

    def sums(batch: Draws) -> Tensor:
        masks = table.new_empty((batch.size, 4, blocks), dtype=torch.int32)
        counts, out = masks.new_zeros(batch.size), table.new_empty((batch.size, width))
        permutation.toss(
            lambda tile: (batch.size * cdiv(blocks, tile["BLOCKS"]),),
            *(masks, counts, chance, lowest, digits, units, *batch),
        )
        if fewer is not None:
            permutation.repair(
                lambda tile: (cdiv(batch.size, tile["RESAMPLES"]),),
                *(masks, counts, fewer, units, *batch),
            )
        permutation.masked_sums(
            lambda tile: (cdiv(batch.size, tile["RESAMPLES"]) * width,),
            *(out, masks, table, blocks, width, batch.size, int(fewer != size)),
        )
        return out

    return _in_batches(sums, draws, 2 * blocks + width)


def shuffled_products(strata: Integers, x: Tensor, y: Tensor, draws: Draws) -> Tensor:
    """The CPU shuffles, since each swap waits for the last, and all columns share its work."""
    (units, width), x, y = x.shape, x.T.contiguous(), y.T.contiguous()

    def sums(batch: Draws) -> Tensor:
        orders = upload(core.shuffled_indices(strata, batch), x.device)
        out = x.new_empty((batch.size, width))
        permutation.shuffled_products(lambda _: (out.numel(),), out, orders, x, y, units, width)
        return out

    return _in_batches(sums, draws, 16 * units + width)


def max_t(
    deviations: Tensor, a: Tensor, b: Tensor, inverse_errors: Tensor, thresholds: Tensor
) -> tuple[Tensor, Tensor]:
    """Return what ``core.max_t`` does."""
    pairs, resamples = len(a), len(deviations)
    span = cdiv(pairs, min(_MOST_SPANS, max(_BATCH_VALUES // 4 // resamples, 1)))
    inputs = (deviations.T.contiguous(), a, b, inverse_errors, thresholds, pairs, span, resamples)

    def run(maxima: Tensor, exceeded: Tensor | None) -> None:
        running_maximum(
            lambda tile: (len(maxima) * cdiv(resamples, tile["RESAMPLES"]),),
            *(maxima, exceeded, *inputs),
        )

    maxima = deviations.new_empty((cdiv(pairs, span), resamples))
    run(maxima, None)
    maxima, exceeded = maxima.cummax(0).values, a.new_zeros(pairs, dtype=torch.int32)
    run(maxima, exceeded)
    return maxima[-1], exceeded.double()
