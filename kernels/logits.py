"""Summaries of stored logits, and their gradient. One program streams one row."""

import triton
import triton.language as tl

from surescore.kernels.launch import WARP, Launcher, tiles
from surescore.kernels.rows import (
    edges,
    find_body,
    find_row,
    load_logits,
    piece_tokens,
    program_piece,
    store_row,
)
from surescore.kernels.softmax import (
    add_tile,
    empty_sums,
    joined,
    local_targets,
    store_summary,
    tile_gradient,
    typed_transform,
)


@triton.jit(do_not_specialize=["rows", "inner"])
def _summarise(
    logits: tl.tensor,
    inner: tl.tensor,
    strides: tl.tuple,
    bias: tl.tensor,
    targets: tl.tensor,
    summary: tl.tensor,
    rows: tl.int64,
    width: tl.tensor,
    tokens: tl.tuple,
    cap: tl.float64,
    cap_slope: tl.float64,
    scale: tl.float64,
    CAPPED: tl.constexpr,
    DETAILS: tl.constexpr,
    MEAN: tl.constexpr,
    PEEL: tl.constexpr,
    ALIGNED: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Each thread is a lane with sums of its own, and meets the others only after the loop."""
    dtype: tl.constexpr = summary.dtype.element_ty
    VECTOR: tl.constexpr = 128 // logits.dtype.element_ty.primitive_bitwidth
    transform = typed_transform(cap, cap_slope, scale, dtype)
    row = tl.program_id(0)
    exists = row < rows
    target, live, valid = local_targets(targets + row, exists, tokens)
    source, n_read = find_row(logits, inner, strides, row), tl.where(live & valid, width, 0)
    first, length = find_body(source[0], n_read, PEEL)

    lane, step = tl.arange(0, LANES)[:, None] * VECTOR, LANES * VECTOR
    column = tl.arange(0, 4 * VECTOR)[None, :]
    offset = column % 4 * step + column // 4  # Where the interleaving puts each logit.
    lanes = empty_sums((LANES, 1), dtype)
    for done in range(0, length, 4 * step):
        start = done + lane
        vectors = ()  # type: tuple[tl.tensor, ...]
        for number in tl.static_range(4):
            place = start + number * step
            token = first + place + tl.arange(0, VECTOR)[None, :]
            vectors += (load_logits(source, bias, token, place < length, dtype, ALIGNED),)
        u = tl.interleave(
            tl.interleave(vectors[0], vectors[2]), tl.interleave(vectors[1], vectors[3])
        )
        before, in_body = offset < target - first - start, offset < length - start
        lanes = add_tile(lanes, u, before, in_body, transform, CAPPED, DETAILS, MEAN)
    sums = joined([tl.reshape(field, (LANES,)) for field in lanes], transform)

    edge, in_row = edges(first, length, n_read)
    at_edges = load_logits(source, bias, edge, in_row, dtype)
    sums = add_tile(sums, at_edges, edge < target, in_row, transform, CAPPED, DETAILS, MEAN)
    chosen = load_logits(source, bias, target, (target >= 0) & (target < n_read), dtype)
    store_summary(
        summary + row,
        rows,
        exists,
        live,
        valid,
        sums,
        chosen,
        width,
        transform,
        CAPPED,
        DETAILS,
        MEAN,
    )


@triton.jit(do_not_specialize=["rows", "inner"])
def _gradient(
    logits: tl.tensor,
    inner: tl.tensor,
    strides: tl.tuple,
    bias: tl.tensor,
    targets: tl.tensor,
    summary: tl.tensor,
    upstream: tl.tensor,
    out: tl.tensor,
    pitch: tl.tensor,
    rows: tl.int64,
    width: tl.tensor,
    tokens: tl.tuple,
    cap: tl.float64,
    cap_slope: tl.float64,
    scale: tl.float64,
    CAPPED: tl.constexpr,
    DETAILS: tl.constexpr,
    MEAN: tl.constexpr,
    PEEL: tl.constexpr,
    ALIGNED: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """The body is that of `out`, since a narrow store costs more than a narrow load."""
    dtype: tl.constexpr = summary.dtype.element_ty
    transform = typed_transform(cap, cap_slope, scale, dtype)
    row, piece = program_piece(width, TOKENS)
    target, live, _ = local_targets(targets + row, row < rows, tokens)
    source = find_row(logits, inner, strides, row)
    out += row.to(tl.int64) * pitch
    first, length = find_body(out, width, PEEL)
    for IN_BODY in tl.static_range(2):
        if IN_BODY or piece == 0:
            token, exists = piece_tokens(first, length, width, piece, TOKENS, IN_BODY)
            mask = tl.where(live, exists, False)
            u = load_logits(source, bias, token, mask, dtype, ALIGNED and IN_BODY)
            gradient = tile_gradient(
                u,
                token,
                target,
                summary + row,
                upstream + row,
                rows,
                live,
                tokens[2],
                transform,
                CAPPED,
                DETAILS,
                MEAN,
            )
            store_row(out, token, tl.where(live, gradient, 0.0), exists, IN_BODY)


summarise = Launcher(
    _summarise,
    [tiles(LANES=WARP * warps, warps=warps) for warps in (8, 4, 16)],
    key=["width", "CAPPED", "DETAILS"],
)
gradient = Launcher(
    _gradient,
    [tiles(TOKENS=4096, warps=4), tiles(TOKENS=4096, warps=8)],
    key=["CAPPED"],  # The width of a head's slab depends on the length of the batch.
    overwrites=["out"],
)
