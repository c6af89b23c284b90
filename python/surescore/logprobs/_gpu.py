"""The Triton back end. Nothing here makes the host wait for the device."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from surescore.kernels import divergence as divergence_kernels
from surescore.kernels import head as head_kernels
from surescore.kernels import logits as logits_kernels
from surescore.kernels import matmul
from surescore.kernels.launch import Grid, cdiv
from surescore.kernels.rows import GRAIN
from surescore.logprobs._summary import FIELDS, PAIR_FIELDS, SummaryRequest, Transform

_WIDEST_TILE = 256
# So many programs keep every multiprocessor of any card busy to the end.
_PROGRAMS = 2048
_GRAIN: int = GRAIN.value
_ROUND = (0, 1, 0, 0)  # The phase of rows that all start on a round address.


def _table(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=like.dtype if like.dtype is torch.float64 else torch.float32)


class _Rows(NamedTuple):
    """Logits as ``[outer, inner, tokens]``, in the order of the kernels' arguments."""

    logits: Tensor
    inner: int
    strides: tuple[int, int, int]

    def phase(self) -> tuple[int, ...] | None:
        """Arrays of one phase have round addresses at the same tokens. With gaps there is none."""
        logits, inner, (outer_stride, inner_stride, step) = self
        if step != 1:
            return None
        if inner > 1 and (outer_stride - inner * inner_stride) % _GRAIN == 0:
            inner, outer_stride, inner_stride = 1, inner_stride, 0
        first = logits.data_ptr() // logits.element_size()
        return first % _GRAIN, inner, outer_stride % _GRAIN, inner_stride % _GRAIN


def _rows(logits: Tensor) -> _Rows:
    """Only four or more ill-strided axes need a copy."""
    if logits.is_contiguous():
        return _Rows(logits, 1, (logits.shape[-1], 0, 1))
    if logits.ndim < 3:
        return _Rows(logits, 1, (logits.stride(0), 0, logits.stride(-1)))
    logits = logits.flatten(0, -3)
    inner, (outer_stride, inner_stride, step) = logits.shape[1], logits.stride()
    return _Rows(logits, inner, (outer_stride, inner_stride if inner > 1 else 0, step))


def _dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _settings(request: SummaryRequest, first_token: int = 0) -> dict[str, Any]:
    tokens = (request.ignore_index, request.first_token + first_token, request.vocabulary)
    fields = {"DETAILS": request.details, "MEAN": request.mean_logprob}
    return {"tokens": tokens, **_transform(request.transform), **fields}


def _transform(transform: Transform) -> dict[str, Any]:
    cap, cap_slope, scale = transform
    return {"cap": cap, "cap_slope": cap_slope, "scale": scale, "CAPPED": cap != 0}


def _row_pieces(rows: int, width: int) -> Grid:
    return lambda tile: (rows * cdiv(width, tile["TOKENS"]),)


def _blocks(rows: int, columns: int) -> Grid:
    return lambda tile: (cdiv(rows, tile["ROWS"]) * cdiv(columns, tile["COLUMNS"]),)


def summarise(
    values: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    targets: Tensor,
    request: SummaryRequest,
) -> Tensor:
    if weight is not None:
        return _summarise_head(values, weight, _dense(bias), targets, request)
    rows, width, source = targets.shape[0], values.shape[-1], _rows(values)
    summary, phase = _table(values, FIELDS, rows), source.phase()
    inputs = (*source, _dense(bias), targets.contiguous(), summary, rows, width)
    layout = {"PEEL": phase not in (None, _ROUND), "ALIGNED": phase is not None}
    logits_kernels.summarise(lambda _: (rows,), *inputs, **_settings(request), **layout)
    return summary


def write_gradient(
    logits: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    request: SummaryRequest,
    summary: Tensor,
    upstream: Tensor,
    out: Tensor,
) -> None:
    """Write the gradient at the logits to `out`, ``[rows, width]`` with any stride between rows.

    `out` is the logits themselves, or shares no memory with them and may be of a narrower type.
    """
    (rows, width), source, phase = out.shape, _rows(logits), _rows(out).phase()
    by_row = (targets.contiguous(), summary.contiguous(), upstream.contiguous())
    inputs = (*source, _dense(bias), *by_row, out, out.stride(0), rows, width)
    layout = {"PEEL": phase != _ROUND, "ALIGNED": source.phase() == phase}
    logits_kernels.gradient(_row_pieces(rows, width), *inputs, **_settings(request), **layout)


def _live_first(targets: Tensor, request: SummaryRequest) -> tuple[Tensor, Tensor]:
    """Return an order that puts ignored positions last, and the number of the others."""
    live = (targets != request.ignore_index).view(torch.uint8)
    return live.argsort(stable=True, descending=True), live.sum(dtype=torch.int32)


def _summarise_head(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, request: SummaryRequest
) -> Tensor:
    rows, (width, depth), settings = targets.shape[0], weight.shape, _settings(request)
    n_parts = min(cdiv(_PROGRAMS, cdiv(rows, 128) or 1), head_kernels.MOST_PARTS)
    span = cdiv(width, n_parts * _WIDEST_TILE) * _WIDEST_TILE
    count, targets = cdiv(width, span), targets.contiguous()
    parts = _table(hidden, head_kernels.PART_FIELDS, rows, count)
    summary = _table(hidden, FIELDS, rows)

    def grid(tile: Mapping[str, Any]) -> tuple[int]:
        return (cdiv(rows, tile["ROWS"]) * count,)

    inputs = (hidden.contiguous(), weight, weight.stride(), bias, targets)
    head_kernels.summarise[hidden.element_size()](
        grid, *inputs, *_live_first(targets, request), parts, rows, width, depth, span, **settings
    )
    head_kernels.join(lambda _: (rows,), parts, targets, summary, rows, count, width, **settings)
    return summary


def head_gradients(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    request: SummaryRequest,
    summary: Tensor,
    upstream: Tensor,
    needs_grad: Sequence[bool],
    slab_logits: int,
    is_all_live: bool = False,
) -> list[Tensor | None]:
    """Go over the vocabulary in strips. Each tile has one writer, so results are reproducible."""
    rows, (tokens, depth), size = len(targets), weight.shape, hidden.element_size()
    order, live = _live_first(targets, request)
    hidden = hidden.contiguous() if is_all_live else hidden.index_select(0, order)
    by_row = (targets[order], live, summary.index_select(1, order), upstream.index_select(1, order))
    pitch = min(max(slab_logits // max(rows, 1) // _WIDEST_TILE, 1), cdiv(tokens, _WIDEST_TILE))
    pitch *= _WIDEST_TILE
    strip = hidden.new_zeros((rows, pitch))  # Ignored rows are never written.
    grad_hidden = _table(hidden, rows, depth).zero_() if needs_grad[0] else None
    grad_weight = weight.new_empty(weight.shape) if needs_grad[1] else None
    grad_bias = _table(hidden, tokens) if needs_grad[2] else None
    for first in range(0, tokens, pitch):
        part = slice(first, first + pitch)
        weights = (weight[part], weight.stride())
        width, part_bias = len(weights[0]), None if bias is None else bias[part].contiguous()
        head_kernels.gradient[size](
            _blocks(rows, width),
            hidden,
            *weights,
            part_bias,
            *by_row,
            strip,
            pitch,
            rows,
            width,
            depth,
            **_settings(request, first),
        )
        if grad_hidden is not None:
            matmul.add_to_hidden[size](
                _blocks(rows, depth), strip, pitch, *weights, grad_hidden, live, rows, width, depth
            )
        if grad_weight is not None:
            matmul.write_to_weight[size](
                _blocks(width, depth), strip, pitch, hidden, grad_weight[part], live, width, depth
            )
        if grad_bias is not None:
            torch.sum(strip[:, :width], 0, dtype=grad_bias.dtype, out=grad_bias[part])
    if grad_hidden is not None and not is_all_live:
        grad_hidden = torch.empty_like(hidden).index_copy_(0, order, grad_hidden.to(hidden.dtype))
    return [grad_hidden, grad_weight, grad_bias]


def _pair_layout(p: _Rows, q: _Rows, phase: tuple[int, ...] | None) -> dict[str, bool]:
    return {
        "PEEL": phase != _ROUND,
        "P_ALIGNED": p.phase() == phase,
        "Q_ALIGNED": q.phase() == phase,
    }


def divergence(p: Tensor, q: Tensor, kept: Tensor, transform: Transform) -> Tensor:
    rows, width, rows_p, rows_q = kept.shape[0], p.shape[-1], _rows(p), _rows(q)
    table, phase = _table(p, PAIR_FIELDS, rows), rows_p.phase() or _ROUND
    inputs = (*rows_p, *rows_q, kept.contiguous(), table, rows, width)
    layout = _pair_layout(rows_p, rows_q, phase)
    divergence_kernels.divergence(lambda _: (rows,), *inputs, **_transform(transform), **layout)
    return table


def write_divergence_gradients(
    p: Tensor,
    q: Tensor,
    kept: Tensor,
    transform: Transform,
    table: Tensor,
    upstream: Tensor,
    out_p: Tensor | None,
    out_q: Tensor | None,
) -> None:
    rows, width, rows_p, rows_q = kept.shape[0], p.shape[-1], _rows(p), _rows(q)
    phases = [_rows(out).phase() for out in (out_p, out_q) if out is not None]
    inputs = (*rows_p, *rows_q, kept.contiguous(), table, upstream.contiguous(), out_p, out_q)
    layout = _pair_layout(rows_p, rows_q, phases[0]) | {"OUT_Q_ALIGNED": phases[-1] == phases[0]}
    divergence_kernels.gradient(
        _row_pieces(rows, width), *inputs, rows, width, **_transform(transform), **layout
    )
