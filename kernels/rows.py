"""Device functions that read and write a row of logits in 16-byte vectors, wherever it starts.

A row's body is its whole groups of `GRAIN` logits that start on a round address. The few logits
before and after the body are its edges, and are read one by one. With `PEEL` false, the body starts
at the first logit. `ALIGNED` says that an array's addresses are round where those groups start.
"""

import triton
import triton.language as tl

GRAIN = tl.constexpr(8)


@triton.jit
def find_row(logits: tl.tensor, inner: tl.tensor, strides: tl.tuple, row: tl.tensor) -> tl.tuple:
    """Return a row's start and step in ``[outer, inner, tokens]`` logits. Offsets pass 2^31."""
    offset = (row // inner).to(tl.int64) * strides[0] + (row % inner).to(tl.int64) * strides[1]
    return logits + offset, strides[2]


@triton.jit
def find_body(start: tl.tensor, width: tl.tensor, PEEL: tl.constexpr) -> tl.tuple:
    """Return the body's first token and its length."""
    first = 0
    if PEEL:
        size: tl.constexpr = start.dtype.element_ty.primitive_bitwidth // 8
        first = tl.minimum((-start.to(tl.int64) & (GRAIN * size - 1)).to(tl.int32) // size, width)
    return first, (width - first) // GRAIN * GRAIN


@triton.jit
def edges(first: tl.tensor, length: tl.tensor, width: tl.tensor) -> tl.tuple:
    """Return the tokens outside the body, and which of them exist."""
    place = tl.arange(0, 2 * GRAIN)
    token = tl.where(place < first, place, place + length)
    return token, token < width


@triton.jit
def program_piece(width: tl.tensor, TOKENS: tl.constexpr) -> tl.tuple:
    """Return this program's row and its piece of that row. Neighbours share pages of memory."""
    pieces = tl.cdiv(width, TOKENS)
    return tl.program_id(0) // pieces, tl.program_id(0) % pieces


@triton.jit
def piece_tokens(
    first: tl.tensor,
    length: tl.tensor,
    width: tl.tensor,
    piece: tl.tensor,
    TOKENS: tl.constexpr,
    IN_BODY: tl.constexpr,
) -> tl.tuple:
    """Return the tokens of one piece of the body, or else the edges, and which of them exist."""
    if IN_BODY:
        place = piece * TOKENS + tl.arange(0, TOKENS)
        token, exists = first + place, place < length
    else:
        token, exists = edges(first, length, width)
    return token, exists


@triton.jit
def _cells(row: tl.tuple, token: tl.tensor, ALIGNED: tl.constexpr) -> tl.tensor:
    cells = row[0] + token.to(tl.int64) * row[1]
    if ALIGNED:
        cells = tl.multiple_of(cells, [1, 16] if len(token.shape) == 2 else [16])
    return cells


@triton.jit
def load_logits(
    row: tl.tuple,
    bias: tl.tensor,
    token: tl.tensor,
    mask: tl.tensor,
    dtype: tl.constexpr,
    ALIGNED: tl.constexpr = False,
) -> tl.tensor:
    """Return each logit plus its bias, and ``-inf`` for those masked out."""
    u = tl.load(_cells(row, token, ALIGNED), mask=mask, other=float("-inf")).to(dtype)
    if bias is not None:
        u += tl.load(bias + token, mask=mask, other=0.0)
    return u


@triton.jit
def store_row(
    start: tl.tensor, token: tl.tensor, values: tl.tensor, exists: tl.tensor, ALIGNED: tl.constexpr
) -> None:
    tl.store(_cells((start, 1), token, ALIGNED), values, mask=exists)
