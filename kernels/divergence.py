"""KL(p || q) between two arrays of logits, and its gradient."""

import triton
import triton.language as tl

from surescore.kernels.launch import Launcher, tiles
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
    INFINITY,
    below,
    capped,
    in_bits,
    through_transform,
    typed_transform,
)


@triton.jit
def _add_pair(
    sums: tl.tuple, u_p: tl.tensor, u_q: tl.tensor, transform: tl.tuple, CAPPED: tl.constexpr
) -> tl.tuple:
    """The last of the sums is p's largest logit among the tokens that q has masked."""
    old_p, old_q, mass_p, mass_q, moment, unsupported = sums
    z_p, z_q, scale = capped(u_p, transform, CAPPED), capped(u_q, transform, CAPPED), transform[2]
    top_p, top_q = tl.maximum(old_p, tl.max(z_p)), tl.maximum(old_q, tl.max(z_q))
    gap_p, gap_q = below(z_p, top_p, scale), below(z_q, top_q, scale)
    change_p, change_q = below(old_p, top_p, scale), below(old_q, top_q, scale)
    weight, factor = tl.exp2(in_bits(gap_p)), tl.exp2(in_bits(change_p))
    moment = tl.where(factor == 0, 0.0, factor * (moment + (change_p - change_q) * mass_p))
    moment += tl.sum(tl.where(weight > 0, weight * (gap_p - gap_q), 0.0))
    mass_p = mass_p * factor + tl.sum(weight)
    mass_q = mass_q * tl.exp2(in_bits(change_q)) + tl.sum(tl.exp2(in_bits(gap_q)))
    unsupported = tl.maximum(unsupported, tl.max(tl.where(u_q == -INFINITY, u_p, -INFINITY)))
    return top_p, top_q, mass_p, mass_q, moment, unsupported


@triton.jit(do_not_specialize=["rows", "inner_p", "inner_q"])
def _divergence(
    p: tl.tensor,
    inner_p: tl.tensor,
    strides_p: tl.tuple,
    q: tl.tensor,
    inner_q: tl.tensor,
    strides_q: tl.tuple,
    kept: tl.tensor,
    table: tl.tensor,
    rows: tl.int64,
    width: tl.tensor,
    cap: tl.float64,
    cap_slope: tl.float64,
    scale: tl.float64,
    CAPPED: tl.constexpr,
    PEEL: tl.constexpr,
    P_ALIGNED: tl.constexpr,
    Q_ALIGNED: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    dtype: tl.constexpr = table.dtype.element_ty
    transform = typed_transform(cap, cap_slope, scale, dtype)
    row = tl.program_id(0)
    counts = tl.load(kept + row)
    row_p, row_q = find_row(p, inner_p, strides_p, row), find_row(q, inner_q, strides_q, row)
    n_read = tl.where(counts, width, 0)
    first, length = find_body(row_p[0], n_read, PEEL)
    lowest, zero = tl.full((), -INFINITY, dtype), tl.full((), 0, dtype)
    sums = (lowest, lowest, zero, zero, zero, lowest)
    for piece in range(tl.cdiv(length, TOKENS)):
        token, exists = piece_tokens(first, length, n_read, piece, TOKENS, True)
        u_p = load_logits(row_p, None, token, exists, dtype, P_ALIGNED)
        u_q = load_logits(row_q, None, token, exists, dtype, Q_ALIGNED)
        sums = _add_pair(sums, u_p, u_q, transform, CAPPED)
    edge, in_row = edges(first, length, n_read)
    edge_p, edge_q = (
        load_logits(row_p, None, edge, in_row, dtype),
        load_logits(row_q, None, edge, in_row, dtype),
    )
    sums = _add_pair(sums, edge_p, edge_q, transform, CAPPED)
    top_p, top_q, mass_p, mass_q, moment, unsupported = sums
    value = moment / mass_p + (tl.log(mass_q) - tl.log(mass_p))
    value = tl.where(unsupported > -INFINITY, INFINITY, tl.where(value < 0, 0.0, value))
    value = tl.where((mass_p > 0) & (mass_q > 0), value, float("nan"))
    fields = (value, top_p, tl.log(mass_p), top_q, tl.log(mass_q))
    for field in tl.static_range(5):
        tl.store(table + field * rows + row, tl.where(counts, fields[field], 0.0))


@triton.jit(do_not_specialize=["rows", "inner_p", "inner_q"])
def _gradient(
    p: tl.tensor,
    inner_p: tl.tensor,
    strides_p: tl.tuple,
    q: tl.tensor,
    inner_q: tl.tensor,
    strides_q: tl.tuple,
    kept: tl.tensor,
    table: tl.tensor,
    upstream: tl.tensor,
    out_p: tl.tensor,
    out_q: tl.tensor,
    rows: tl.int64,
    width: tl.tensor,
    cap: tl.float64,
    cap_slope: tl.float64,
    scale: tl.float64,
    CAPPED: tl.constexpr,
    PEEL: tl.constexpr,
    P_ALIGNED: tl.constexpr,
    Q_ALIGNED: tl.constexpr,
    OUT_Q_ALIGNED: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    dtype: tl.constexpr = table.dtype.element_ty
    transform = typed_transform(cap, cap_slope, scale, dtype)
    row, piece = program_piece(width, TOKENS)
    counts, slope = tl.load(kept + row), tl.load(upstream + row)
    row_p, row_q = find_row(p, inner_p, strides_p, row), find_row(q, inner_q, strides_q, row)
    offset = row.to(tl.int64) * width
    first, length = find_body((out_q if out_p is None else out_p) + offset, width, PEEL)
    table += row
    for IN_BODY in tl.static_range(2):
        if IN_BODY or piece == 0:
            token, exists = piece_tokens(first, length, width, piece, TOKENS, IN_BODY)
            mask = tl.where(counts, exists, False)
            u_p = load_logits(row_p, None, token, mask, dtype, P_ALIGNED and IN_BODY)
            u_q = load_logits(row_q, None, token, mask, dtype, Q_ALIGNED and IN_BODY)
            z_p, z_q = capped(u_p, transform, CAPPED), capped(u_q, transform, CAPPED)
            log_p = (z_p - tl.load(table + rows)) * transform[2] - tl.load(table + 2 * rows)
            log_q = (z_q - tl.load(table + 3 * rows)) * transform[2] - tl.load(table + 4 * rows)
            prob = tl.exp2(in_bits(log_p))
            if out_p is not None:
                grad_p = prob * tl.where(prob > 0, log_p - log_q - tl.load(table), 0.0)
                grad_p = tl.where(
                    counts, through_transform(grad_p * slope, z_p, transform, CAPPED), 0.0
                )
                store_row(out_p + offset, token, grad_p, exists, IN_BODY)
            if out_q is not None:
                grad_q = (tl.exp2(in_bits(log_q)) - prob) * slope
                grad_q = tl.where(counts, through_transform(grad_q, z_q, transform, CAPPED), 0.0)
                store_row(out_q + offset, token, grad_q, exists, OUT_Q_ALIGNED and IN_BODY)


divergence = Launcher(
    _divergence, [tiles(TOKENS=4096, warps=4), tiles(TOKENS=4096, warps=8)], key=["width", "CAPPED"]
)
gradient = Launcher(_gradient, [tiles(TOKENS=2048, warps=4)])
