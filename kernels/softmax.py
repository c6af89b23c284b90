"""Device functions on a tile of logits, shared by every log-likelihood kernel.

A tile is ``[tokens]`` with scalars for its row, or ``[rows, tokens]`` with ``[rows, 1]`` columns.
`u` is a logit plus its bias, and ``-inf`` past the end of the vocabulary. `transform` is
``(cap, cap_slope, scale)``. A summary's fields are those of ``surescore.logprobs._summary``.
"""

import math

import triton
import triton.language as tl

INFINITY = tl.constexpr(float("inf"))
_LOG2_E = tl.constexpr(math.log2(math.e))
_UNDERFLOW = tl.constexpr(-2048.0)  # 2 to this power is 0 in every type.
LOGPROB, ENTROPY, LOGSUMEXP, MEAN_LOGPROB, GREEDY, PEAK, CAPPED_PEAK, LOG_MASS = (
    tl.constexpr(field) for field in range(8)
)


@triton.jit
def row_max(tile: tl.tensor) -> tl.tensor:
    return tl.max(tile, len(tile.shape) - 1, keep_dims=len(tile.shape) > 1)


@triton.jit
def row_sum(tile: tl.tensor) -> tl.tensor:
    return tl.sum(tile, len(tile.shape) - 1, keep_dims=len(tile.shape) > 1)


@triton.jit
def in_bits(nats: tl.tensor) -> tl.tensor:
    """For `tl.exp2`, which is one instruction where `tl.exp` is five."""
    return nats * tl.full((), _LOG2_E, nats.dtype)


@triton.jit
def typed_transform(
    cap: tl.tensor, cap_slope: tl.tensor, scale: tl.tensor, dtype: tl.constexpr
) -> tl.tuple:
    return tl.full((), cap, dtype), tl.full((), cap_slope, dtype), tl.full((), scale, dtype)


@triton.jit
def capped(u: tl.tensor, transform: tl.tuple, CAPPED: tl.constexpr) -> tl.tensor:
    if CAPPED:
        cap, slope, _ = transform
        decay = tl.exp2(tl.abs(u) * in_bits(-2 * slope))
        if u.dtype == tl.float32:
            # A division would check its range, and this divisor is between 1 and 2.
            size = (cap - cap * decay) * tl.rsqrt((1 + decay) * (1 + decay))
            sign = u.to(tl.uint32, bitcast=True) >> 31 << 31
            z = (size.to(tl.uint32, bitcast=True) | sign).to(tl.float32, bitcast=True)
            # Near 0 the subtraction cancels, and a large cap would show it.
            x = u * slope
            s = x * x
            series = cap * (2 / 15) + s * (cap * (-17 / 315) + s * (cap * (62 / 2835)))
            z = tl.where(s < 0.0625, x * (cap + s * (cap * (-1 / 3) + s * series)), z)
        else:
            z = cap * tl.where(u < 0, decay - 1, 1 - decay) / (1 + decay)
        u = tl.where(u == -INFINITY, u, z)
    return u


@triton.jit
def through_transform(
    gradient: tl.tensor, z: tl.tensor, transform: tl.tuple, CAPPED: tl.constexpr
) -> tl.tensor:
    """Carry a gradient at the softmax's input back to the logit whose capped value is z."""
    cap, cap_slope, scale = transform
    if CAPPED:
        ratio = tl.maximum(z * (1 / cap), -1.0)
        gradient *= cap * cap_slope * (1 - ratio * ratio)
    return gradient * scale


@triton.jit
def below(z: tl.tensor, top: tl.tensor, rate: tl.tensor) -> tl.tensor:
    """Return the scaled gap below the capped peak.

    One multiply-add would save an instruction, but would lose every digit on huge logits.
    """
    return (z - tl.where(top == -INFINITY, 0.0, top)) * rate


@triton.jit
def empty_sums(shape: tl.constexpr, dtype: tl.constexpr) -> tl.tuple:
    """Peak, capped peak, the peak before the target, mass, moment (in bits) and total."""
    lowest, zero = tl.full(shape, -INFINITY, dtype), tl.full(shape, 0, dtype)
    return lowest, lowest, lowest, zero, zero, zero


@triton.jit
def _rebased(sums: tl.tuple, top: tl.tensor, rate: tl.tensor) -> tl.tuple:
    """Return the mass and the moment about a higher capped peak."""
    change = below(sums[1], top, rate)
    factor = tl.exp2(change)
    return factor * sums[3], factor * (sums[4] + tl.maximum(change, _UNDERFLOW) * sums[3])


@triton.jit
def add_tile(
    sums: tl.tuple,
    u: tl.tensor,
    before_target: tl.tensor,
    in_range: tl.tensor,
    transform: tl.tuple,
    CAPPED: tl.constexpr,
    DETAILS: tl.constexpr,
    MEAN: tl.constexpr,
) -> tl.tuple:
    peak, _, earlier, _, moment, total = sums
    peak, rate = tl.maximum(peak, row_max(u)), in_bits(transform[2])
    top, z = capped(peak, transform, CAPPED), capped(u, transform, CAPPED)
    gap = below(z, top, rate)
    term = tl.exp2(gap)
    mass, old_moment = _rebased(sums, top, rate)
    if DETAILS:
        moment = old_moment + row_sum(term * tl.maximum(gap, _UNDERFLOW))
        earlier = tl.maximum(earlier, row_max(tl.where(before_target, u, -INFINITY)))
    if MEAN:
        total += row_sum(tl.where(in_range, z, 0.0))
    return peak, top, earlier, mass + row_sum(term), moment, total


@triton.jit
def joined(sums: tl.tuple, transform: tl.tuple) -> tl.tuple:
    """Join the sums of a row's parts, which lie along the last axis."""
    peak, top, earlier = row_max(sums[0]), row_max(sums[1]), row_max(sums[2])
    mass, moment = _rebased(sums, top, in_bits(transform[2]))
    return peak, top, earlier, row_sum(mass), row_sum(moment), row_sum(sums[5])


@triton.jit
def store_summary(
    out: tl.tensor,
    stride: tl.tensor,
    exists: tl.tensor,
    live: tl.tensor,
    valid: tl.tensor,
    sums: tl.tuple,
    chosen: tl.tensor,
    width: tl.tensor,
    transform: tl.tuple,
    CAPPED: tl.constexpr,
    DETAILS: tl.constexpr,
    MEAN: tl.constexpr,
) -> None:
    """`chosen` is u at the target. A row that is not `live` gets 0, and one not `valid` NaN."""
    peak, top, earlier, mass, moment, total = sums
    scale, zero = transform[2], tl.full(mass.shape, 0, mass.dtype)
    stored_log_mass = tl.where(valid, tl.log(mass), float("nan"))
    defined = valid & (mass > 0)
    log_mass = tl.where(defined, stored_log_mass, float("nan"))
    fields = (
        scale * (capped(chosen, transform, CAPPED) - top) - log_mass,
        log_mass - moment / in_bits(mass) if DETAILS else zero,
        scale * top + log_mass,
        scale * (total / width - top) - log_mass if MEAN else zero,
        (defined & (chosen == peak) & (earlier < peak)).to(mass.dtype),
        peak,
        top,
        stored_log_mass,
    )
    for field in tl.static_range(8):
        tl.store(out + field * stride, tl.where(live, fields[field], 0.0), mask=exists)


@triton.jit
def load_field(
    table: tl.tensor, stride: tl.tensor, field: tl.constexpr, exists: tl.tensor
) -> tl.tensor:
    return tl.load(table + field * stride, mask=exists, other=0.0)


@triton.jit
def tile_gradient(
    u: tl.tensor,
    token: tl.tensor,
    target: tl.tensor,
    summary: tl.tensor,
    upstream: tl.tensor,
    stride: tl.tensor,
    exists: tl.tensor,
    vocabulary: tl.tensor,
    transform: tl.tuple,
    CAPPED: tl.constexpr,
    DETAILS: tl.constexpr,
    MEAN: tl.constexpr,
) -> tl.tensor:
    z = capped(u, transform, CAPPED)
    logprob = (z - load_field(summary, stride, CAPPED_PEAK, exists)) * transform[2]
    logprob -= load_field(summary, stride, LOG_MASS, exists)
    prob = tl.exp2(in_bits(logprob))
    grad_logprob = load_field(upstream, stride, LOGPROB, exists)
    gradient = tl.where(token == target, grad_logprob, 0.0)
    per_prob = load_field(upstream, stride, LOGSUMEXP, exists) - grad_logprob
    if MEAN:
        grad_mean = load_field(upstream, stride, MEAN_LOGPROB, exists)
        per_prob -= grad_mean
        gradient += grad_mean / vocabulary
    if DETAILS:
        surprise = tl.where(prob > 0, logprob, 0.0) + load_field(summary, stride, ENTROPY, exists)
        gradient -= prob * surprise * load_field(upstream, stride, ENTROPY, exists)
    return through_transform(gradient + prob * per_prob, z, transform, CAPPED)


@triton.jit
def local_targets(targets: tl.tensor, exists: tl.tensor, tokens: tl.tuple) -> tl.tuple:
    """Return each target's place in this slice, whether it counts, and whether it is a token."""
    ignored, first_token, vocabulary = tokens
    target = tl.load(targets, mask=exists, other=0)
    valid = (target >= 0) & (target < vocabulary)
    return (
        tl.where(valid, target - first_token, -1).to(tl.int32),
        exists & (target != ignored),
        valid,
    )
