"""Tensor-core products whose sizes may lie on the device, so the host never waits for them."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl

from surescore.kernels.launch import Launcher, tiles

# Triton's interpreter multiplies bfloat16 wrongly; widening first gives what a GPU computes.
_INTERPRETED = tl.constexpr(bool(triton.knobs.runtime.interpret))
# Three TF32 products keep float32's accuracy on NVIDIA's tensor cores. AMD's take float32 itself.
_FLOAT32_PRECISION = tl.constexpr("ieee" if torch.version.hip else "tf32x3")
# Programs that run together share this many blocks of rows, so that their operands stay in L2.
_GROUP = tl.constexpr(8)


def by_element_size(
    kernel: Any, half: Sequence[triton.Config], heavy: Sequence[str] = (), **tuning: Any
) -> dict[int, Launcher]:
    """Return a launcher for each operand size in bytes, since wider operands need smaller tiles."""
    single = [tiles(ROWS=64, COLUMNS=64, DEPTH=32, warps=4, stages=3)]
    double = [tiles(ROWS=32, COLUMNS=32, DEPTH=32, warps=4, stages=2)]
    wider = {4: Launcher(kernel, single, **tuning), 8: Launcher(kernel, double, **tuning)}
    return {2: Launcher(kernel, half, heavy=heavy, **tuning), **wider}


@triton.jit
def grouped_blocks(row_blocks: tl.tensor, column_blocks: tl.tensor) -> tl.tuple:
    """Map this program to a block of rows and a block of columns."""
    group, place = (
        tl.program_id(0) // (_GROUP * column_blocks),
        tl.program_id(0) % (_GROUP * column_blocks),
    )
    height = tl.minimum(row_blocks - group * _GROUP, _GROUP)
    return group * _GROUP + place % height, place // height


@triton.jit
def tile_product(
    a: tl.tensor,
    a_strides: tl.tuple,
    b: tl.tensor,
    b_strides: tl.tuple,
    row: tl.tensor,
    row_exists: tl.tensor,
    column: tl.tensor,
    column_exists: tl.tensor,
    depth: tl.tensor,
    DEPTH: tl.constexpr,
    start: tl.tensor = None,
) -> tl.tensor:
    """Return ``start + a[row, :depth] @ b[:depth, column]``, accumulated in at least float32."""
    operand: tl.constexpr = a.dtype.element_ty
    dtype: tl.constexpr = tl.float64 if operand == tl.float64 else tl.float32
    step = tl.arange(0, DEPTH)
    a += row.to(tl.int64)[:, None] * a_strides[0] + step.to(tl.int64)[None, :] * a_strides[1]
    b += step.to(tl.int64)[:, None] * b_strides[0] + column.to(tl.int64)[None, :] * b_strides[1]
    product = tl.zeros((row.shape[0], column.shape[0]), dtype) if start is None else start
    for done in range(0, depth, DEPTH):
        inside = step < depth - done
        left = tl.load(a, mask=row_exists[:, None] & inside[None, :], other=0.0)
        right = tl.load(b, mask=inside[:, None] & column_exists[None, :], other=0.0)
        if _INTERPRETED:
            left, right = left.to(dtype), right.to(dtype)
        precision: tl.constexpr = _FLOAT32_PRECISION if operand == tl.float32 else "ieee"
        product = tl.dot(left, right, product, input_precision=precision, out_dtype=dtype)
        a += DEPTH * tl.cast(a_strides[1], tl.int64)
        b += DEPTH * tl.cast(b_strides[0], tl.int64)
    return product


@triton.jit(do_not_specialize=["positions"])
def _add_to_hidden(
    grad_logits: tl.tensor,
    pitch: tl.tensor,
    weight: tl.tensor,
    weight_strides: tl.tuple,
    out: tl.tensor,
    live_rows: tl.tensor,
    positions: tl.tensor,
    width: tl.tensor,
    depth: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """``out[:live] += grad_logits[:live] @ weight``"""
    row_block, column_block = grouped_blocks(tl.cdiv(positions, ROWS), tl.cdiv(depth, COLUMNS))
    live = tl.load(live_rows)
    if row_block * ROWS < live:
        row, column = (
            row_block * ROWS + tl.arange(0, ROWS),
            column_block * COLUMNS + tl.arange(0, COLUMNS),
        )
        exists = (row < live)[:, None] & (column < depth)[None, :]
        out += (row_block * ROWS).to(tl.int64) * depth
        cells = tl.arange(0, ROWS)[:, None] * depth + column[None, :]
        total = tile_product(
            grad_logits,
            (pitch, 1),
            weight,
            weight_strides,
            row,
            row < live,
            column,
            column < depth,
            width,
            DEPTH,
            tl.load(out + cells, mask=exists, other=0.0),
        )
        tl.store(out + cells, total, mask=exists)


@triton.jit
def _write_to_weight(
    grad_logits: tl.tensor,
    pitch: tl.tensor,
    hidden: tl.tensor,
    out: tl.tensor,
    live_rows: tl.tensor,
    width: tl.tensor,
    depth: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """``out = grad_logits[:live].T @ hidden[:live]``"""
    row_block, column_block = grouped_blocks(tl.cdiv(width, ROWS), tl.cdiv(depth, COLUMNS))
    row, column = (
        row_block * ROWS + tl.arange(0, ROWS),
        column_block * COLUMNS + tl.arange(0, COLUMNS),
    )
    # Reading up to the pitch, which is a round number, lets the loads be vectors.
    product = tile_product(
        grad_logits,
        (1, pitch),
        hidden,
        (depth, 1),
        row,
        row < pitch,
        column,
        column < depth,
        tl.load(live_rows),
        DEPTH,
    )
    exists = (row < width)[:, None] & (column < depth)[None, :]
    tl.store(out + row.to(tl.int64)[:, None] * depth + column[None, :], product, mask=exists)


_HALF = [
    tiles(ROWS=128, COLUMNS=256, DEPTH=64, warps=8, stages=3),
    tiles(ROWS=128, COLUMNS=128, DEPTH=32, warps=4, stages=4),
]
add_to_hidden = by_element_size(_add_to_hidden, _HALF, key=["depth"], overwrites=["out"])
write_to_weight = by_element_size(_write_to_weight, _HALF, key=["depth"])
