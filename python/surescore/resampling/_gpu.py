"""Resampled sums on a GPU. The data goes there once, and only the sums come back."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from surescore._arrays import Floats, Integers
from surescore.kernels import resampling as kernels
from surescore.resampling._draws import Draws

_BATCH_VALUES = 1 << 26
_MOST_GATHERED_COLUMNS = 4
_SPAN = 1 << 16  # Draws for one program.
_MOST_GRID_COLUMNS = 65535


def _stream(draws: Draws, purpose: int) -> tuple[int, int, int]:
    return draws.seed, draws.first, purpose | draws.sample << 8


def _batches(draws: Draws, values_per_resample: int) -> list[Draws]:
    return list(draws.batches(max(_BATCH_VALUES // values_per_resample, 1)))


def _upload(array: np.ndarray[Any, Any], device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(array, order="C")).to(device)


def _download(parts: list[Tensor], width: int) -> Floats:
    return torch.cat(parts).numpy(force=True) if parts else np.empty((0, width))


def bootstrap_sums(strata: Integers, values: Floats, draws: Draws, device: torch.device) -> Floats:
    """Sum the rows that ``core.resample_indices`` draws."""
    (units, width), sizes = values.shape, np.diff(strata)
    layout = None
    if len(sizes) > 1:
        layout = _upload(np.repeat([strata[:-1], sizes, 2**32 % sizes], sizes, axis=1), device)
    gathers, parts = width <= _MOST_GATHERED_COLUMNS, -(-units // _SPAN)
    columns = 1 << (width - 1).bit_length() if gathers else width
    table = _upload(np.pad(values, ((0, 0), (0, columns - width))), device)

    def sums(batch: Draws) -> Tensor:
        if gathers:
            out = table.new_empty((batch.size, parts, columns))
        else:  # Draw once for all columns: counts times the matrix.
            out = table.new_zeros((batch.size, units), dtype=torch.int32)
        kernels.bootstrap(
            lambda _: (batch.size, parts),
            out,
            table if gathers else None,
            layout,
            units,
            *_stream(batch, kernels.INDICES),
            SPAN=_SPAN,
            COLUMNS=columns if gathers else 1,
        )
        return out.sum(1)[:, :width] if gathers else out.double() @ table

    batches = _batches(draws, parts * columns if gathers else units)
    return _download([sums(batch) for batch in batches], width)


def subset_sums(values: Floats, size: int | None, draws: Draws, device: torch.device) -> Floats:
    """With no `size`, the subsets are those of ``core.subset_sums``."""
    units, width = values.shape
    if size is not None:
        chosen = np.broadcast_to(np.arange(units)[:, None] < size, values.shape).astype(float)
        return shuffled_products(np.array([0, units]), values, chosen, draws, device)
    padded = np.pad(values, ((0, -units % 128), (0, 0))).reshape(-1, 128, width)

    def sums(table: Tensor) -> Tensor:
        out = table.new_empty((draws.size, len(table)))
        kernels.subset_sums(
            lambda tile: (-(-draws.size // tile["RESAMPLES"]), len(table)),
            out,
            table,
            len(padded),
            draws.size,
            *_stream(draws, kernels.SIGNS),
        )
        return out

    tables = torch.split(_upload(padded.T, device), _MOST_GRID_COLUMNS)
    return torch.hstack([sums(table) for table in tables]).numpy(force=True)


def shuffled_products(
    strata: Integers, x: Floats, y: Floats, draws: Draws, device: torch.device
) -> Floats:
    """Shuffle by sorting random keys, which suits a GPU better than Fisher and Yates's swaps."""
    (units, width), sizes = x.shape, np.diff(strata)
    stratum = _upload(np.repeat(np.arange(len(sizes)), sizes), device)
    random_bits = 63 - (len(sizes) - 1).bit_length()
    tables = [torch.split(_upload(values.T, device), _MOST_GRID_COLUMNS) for values in (x, y)]

    def products(orders: Tensor, left: Tensor, right: Tensor) -> Tensor:
        out = left.new_empty((len(orders), len(left)))
        kernels.shuffled_products(lambda _: tuple(out.shape), out, orders, left, right, units)
        return out

    def sums(batch: Draws) -> Tensor:
        keys = stratum.new_empty((batch.size, units))
        stream = _stream(batch, kernels.SORT_KEYS)
        kernels.sort_keys(
            lambda _: (batch.size, -(-units // _SPAN)), keys, stratum, units, random_bits, *stream
        )
        orders = keys.argsort(dim=1, stable=True)
        return torch.hstack([products(orders, *pair) for pair in zip(*tables, strict=True)])

    return _download([sums(batch) for batch in _batches(draws, 2 * units)], width)
