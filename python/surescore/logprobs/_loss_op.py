"""A summed loss on a CPU head as a ``torch.library`` operator that finds its gradients at once.

That takes three matrix products, as plain torch does, where a separate backward pass takes four.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from surescore._arrays import result_dtype, uses_triton
from surescore.logprobs import _cpu_head
from surescore.logprobs._objective import Objective
from surescore.logprobs._ops import pack, refuse_second_derivative, spread, unpack, wanted_of
from surescore.logprobs._summary import Request


def applies(hidden: Tensor, weight: Tensor, bias: Tensor | None, factors: Tensor | None) -> bool:
    if factors is not None and factors.requires_grad:
        return False
    tracked = torch.is_grad_enabled() and any(_wanted(hidden, weight, bias))
    return tracked and hidden.is_cpu and not uses_triton(hidden.device)


def total_loss(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    request: Request,
    objective: Objective,
    factors: Tensor | None,
) -> Tensor:
    wanted = _wanted(hidden, weight, bias)
    settings = (list(objective), *pack(request))
    total: Tensor = _loss(hidden, weight, bias, wanted, targets, factors, *settings)[0]
    return total


def _wanted(*tensors: Tensor | None) -> list[bool]:
    return [tensor is not None and tensor.requires_grad for tensor in tensors]


@torch.library.custom_op("surescore::head_loss", mutates_args=())
def _loss(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    wanted: Sequence[bool],
    targets: Tensor,
    factors: Tensor | None,
    objective: Sequence[float],
    transform: Sequence[float],
    tokens: Sequence[int],
    fields: Sequence[bool],
) -> list[Tensor]:
    """Return the loss, then its wanted gradients."""
    request = unpack(transform, tokens, fields)
    total, gradients = _cpu_head.loss_and_gradients(
        hidden, weight, bias, targets, request, Objective(*objective), factors, wanted
    )
    return [hidden.new_tensor(total, dtype=torch.float64), *wanted_of(gradients, wanted)]


@_loss.register_fake
def _(
    hidden: Tensor, weight: Tensor, bias: Tensor, wanted: Sequence[bool], *rest: object
) -> list[Tensor]:
    dtype = getattr(torch, result_dtype(hidden))
    inputs = wanted_of((hidden, weight, bias), wanted)
    gradients = [tensor.new_empty(tensor.shape, dtype=dtype) for tensor in inputs]
    return [hidden.new_empty((), dtype=torch.float64), *gradients]


def _save(ctx: Any, inputs: Sequence[Any], output: list[Tensor]) -> None:
    ctx.wanted = inputs[3]
    ctx.save_for_backward(*output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, upstream: list[Tensor | None]) -> tuple[Tensor | None, ...]:
    refuse_second_derivative()
    if upstream[0] is None:
        return (None,) * 10
    # Autograd casts each to its input's type, after the scaling that keeps float16 in range.
    gradients = [gradient * upstream[0] for gradient in ctx.saved_tensors]
    return (*spread(gradients, ctx.wanted), *(None,) * 7)


_loss.register_autograd(_backward, setup_context=_save)
