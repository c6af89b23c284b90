"""The back end of a GPU: each Triton kernel that agrees with the plain one on a small input.

Triton compiles a kernel anew for each type and set of options, so each such variant is checked.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from surescore._base.arrays import result_dtype
from surescore._base.gpu import fall_back, uses_triton
from surescore.logprobs import _plain
from surescore.logprobs._summary import (
    ENTROPY,
    FIELDS,
    GREEDY,
    MEAN_LOGPROB,
    SummaryRequest,
    Transform,
)

_ROWS, _ROW_TOKENS = 3, 8448  # Wider than a kernel's tile, so that its loop goes round.
_HEAD_ROWS, _HEAD_TOKENS, _HEAD_DEPTH = 20, 528, 144


class _Variant(NamedTuple):
    dtype: torch.dtype
    other_dtype: torch.dtype  # Of a gradient, or of a second model's logits.
    is_odd: bool  # Whether the rows start on uneven addresses.
    is_capped: bool
    has_bias: bool = False
    details: bool = False
    mean_logprob: bool = False

    def request(self, tokens: int) -> SummaryRequest:
        transform = Transform(5.0 * self.is_capped, 0.2 * self.is_capped, 0.75)
        return SummaryRequest(transform, -100, 0, tokens, self.details, self.mean_logprob)


def _variant(values: Tensor, other: Tensor, transform: Transform, *options: bool) -> _Variant:
    is_odd = values.shape[-1] % 16 != 0
    return _Variant(values.dtype, other.dtype, is_odd, transform.cap != 0, *options)


def _summary_variant(
    values: Tensor, other: Tensor, bias: Tensor | None, request: SummaryRequest
) -> _Variant:
    options = (bias is not None, request.details, request.mean_logprob)
    return _variant(values, other, request.transform, *options)


def summarise(
    logits: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    targets: Tensor,
    request: SummaryRequest,
) -> Tensor:
    """With a weight, the caller has asked `has_fused_head`."""
    if weight is not None:
        return _triton().summarise(logits, weight, bias, targets, request)
    variant = _summary_variant(logits, logits, bias, request)
    return _run("summarise", _check_summary, variant, logits, None, bias, targets, request)


def write_gradient(
    logits: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    request: SummaryRequest,
    *tables_and_out: Tensor,
) -> None:
    variant = _summary_variant(logits, tables_and_out[-1], bias, request)
    _run(
        "write_gradient", _check_gradient, variant, logits, bias, targets, request, *tables_and_out
    )


def divergence(p: Tensor, q: Tensor, kept: Tensor, transform: Transform) -> Tensor:
    variant = _variant(p, q, transform)
    return _run("divergence", _check_divergence, variant, p, q, kept, transform)


def write_divergence_gradients(
    p: Tensor, q: Tensor, kept: Tensor, transform: Transform, *tables_and_outs: Tensor | None
) -> None:
    variant = _variant(p, q, transform)
    arguments = (p, q, kept, transform, *tables_and_outs)
    _run("write_divergence_gradients", _check_divergence_gradient, variant, *arguments)


def has_fused_head(
    weight: Tensor, bias: Tensor | None, request: SummaryRequest, *, backward: bool
) -> bool:
    check = _check_head_gradient if backward else _check_head
    return uses_triton(weight.device, check, _summary_variant(weight, weight, bias, request))


def _run(name: str, check: Callable[..., bool], variant: _Variant, *arguments: Any) -> Any:
    device = arguments[0].device
    if uses_triton(device, check, variant):
        try:
            return getattr(_triton(), name)(*arguments)
        except Exception as error:  # These strides may need code that the check did not.
            fall_back(device, error)
    return getattr(_plain, name)(*arguments)


@cache
def _triton() -> Any:
    from surescore.logprobs import _gpu

    return _gpu


class _Sample:
    """The inputs of a check, which leave the caller's random state alone."""

    def __init__(self, device: torch.device, variant: _Variant, rows: int, tokens: int) -> None:
        self._rng, self._device = np.random.default_rng(0), device
        tokens += variant.is_odd
        self.request = variant.request(tokens)
        self.logits = self.normal(variant.dtype, rows, tokens, scale=3)
        sums = getattr(torch, result_dtype(self.logits))
        self.bias = self.normal(sums, tokens) if variant.has_bias else None
        self.targets = self.logits.argmax(1)
        self.targets[1:3] = torch.tensor([-100, tokens - 1], device=device)
        self.upstream = self.normal(sums, FIELDS, rows)
        self.upstream[ENTROPY] *= variant.details
        self.upstream[MEAN_LOGPROB] *= variant.mean_logprob

    def normal(self, dtype: torch.dtype, *shape: int, scale: float = 1) -> Tensor:
        return torch.from_numpy(self._rng.normal(0, scale, shape)).to(self._device, dtype)


def _agree(pairs: Iterable[tuple[Tensor, Tensor]], *dtypes: torch.dtype) -> bool:
    """Allow a thousandth of each row's largest value, or a few roundings in the given types."""
    tolerance = max([1e-3, *(4 * torch.finfo(dtype).eps for dtype in dtypes)])
    return all(
        ((found - plain).abs() <= tolerance * plain.abs().amax(-1, keepdim=True) + 1e-6).all()
        for found, plain in pairs
    )


def _summaries_agree(found: Tensor, plain: Tensor, request: SummaryRequest) -> bool:
    fields = [field for field in range(FIELDS) if request.details or field != GREEDY]
    return _agree([(found[fields], plain[fields])])


def _check_summary(device: torch.device, variant: _Variant) -> bool:
    given = _Sample(device, variant, _ROWS, _ROW_TOKENS)
    arguments = (given.logits, None, given.bias, given.targets, given.request)
    found, plain = _triton().summarise(*arguments), _plain.summarise(*arguments)
    return _summaries_agree(found, plain, given.request)


def _check_gradient(device: torch.device, variant: _Variant) -> bool:
    given = _Sample(device, variant, _ROWS, _ROW_TOKENS)
    arguments = (given.bias, given.targets, given.request)
    summary = _plain.summarise(given.logits, None, *arguments)
    found, plain = (torch.ones_like(given.logits, dtype=variant.other_dtype) for _ in range(2))
    for backend, out in ((_triton(), found), (_plain, plain)):
        backend.write_gradient(given.logits, *arguments, summary, given.upstream, out)
    return _agree([(found, plain)], variant.other_dtype)


def _pair(given: _Sample, variant: _Variant) -> tuple[Tensor, Tensor, Tensor, Transform]:
    q = given.normal(variant.other_dtype, *given.logits.shape, scale=3)
    return given.logits, q, given.targets >= 0, given.request.transform


def _check_divergence(device: torch.device, variant: _Variant) -> bool:
    pair = _pair(_Sample(device, variant, _ROWS, _ROW_TOKENS), variant)
    return _agree([(_triton().divergence(*pair), _plain.divergence(*pair))])


def _check_divergence_gradient(device: torch.device, variant: _Variant) -> bool:
    given = _Sample(device, variant, _ROWS, _ROW_TOKENS)
    pair = _pair(given, variant)
    tables = (_plain.divergence(*pair), given.upstream[0])
    found, plain = ([torch.ones_like(logits) for logits in pair[:2]] for _ in range(2))
    for backend, outs in ((_triton(), found), (_plain, plain)):
        backend.write_divergence_gradients(*pair, *tables, *outs)
    return _agree(zip(found, plain, strict=True), variant.dtype, variant.other_dtype)


def _head(device: torch.device, variant: _Variant) -> tuple[_Sample, Tensor, Tensor, Tensor]:
    """Return a sample whose logits are a head's, the head, and the plain summary."""
    given = _Sample(device, variant, _HEAD_ROWS, _HEAD_TOKENS)
    hidden = given.normal(variant.dtype, _HEAD_ROWS, _HEAD_DEPTH)
    weight = given.normal(variant.dtype, given.request.vocabulary, _HEAD_DEPTH, scale=0.25)
    given.logits = (hidden.double() @ weight.double().T).to(given.upstream.dtype)
    summary = _plain.summarise(given.logits, None, given.bias, given.targets, given.request)
    return given, hidden, weight, summary


def _check_head(device: torch.device, variant: _Variant) -> bool:
    given, hidden, weight, plain = _head(device, variant)
    found = _triton().summarise(hidden, weight, given.bias, given.targets, given.request)
    return _summaries_agree(found, plain, given.request)


def _check_head_gradient(device: torch.device, variant: _Variant) -> bool:
    given, hidden, weight, summary = _head(device, variant)
    arguments = (given.bias, given.targets, given.request, summary, given.upstream)
    found = _triton().head_gradients(hidden, weight, *arguments, (True, True, False), 1 << 20)
    grad_logits = torch.empty_like(given.logits, dtype=torch.float64)
    _plain.write_gradient(given.logits, *arguments, grad_logits)
    plain = (grad_logits @ weight.double(), grad_logits.T @ hidden.double())
    pairs = [(a.flatten(), b.flatten()) for a, b in zip(found, plain, strict=False)]
    return _agree(pairs, variant.dtype)
