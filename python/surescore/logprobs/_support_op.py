"""The gradients of a few logits at each position."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from surescore.logprobs import _checks
from surescore.logprobs._support import gathered_products


class Products(torch.autograd.Function):
    @staticmethod
    def forward(hidden: Tensor, weight: Tensor, ids: Tensor) -> Any:
        with torch.autocast(hidden.device.type, enabled=False):
            return gathered_products(hidden, weight, ids)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        if not torch.compiler.is_compiling():
            _checks.refuse_second_derivative()
        hidden, weight, ids = (tensor.detach() for tensor in ctx.saved_tensors)
        gradient, grad_hidden, grad_weight = gradient.to(hidden.dtype), None, None
        if ctx.needs_input_grad[0]:
            grad_hidden = F.embedding_bag(ids, weight, mode="sum", per_sample_weights=gradient)
        if ctx.needs_input_grad[1]:  # Each token sums its own positions, so nothing is atomic.
            tokens, order = ids.flatten().sort(stable=True)
            starts = torch.searchsorted(tokens, torch.arange(len(weight), device=ids.device))
            grad_weight = F.embedding_bag(
                order // ids.shape[1],
                hidden,
                starts,
                mode="sum",
                per_sample_weights=gradient.flatten()[order],
            )
        return grad_hidden, grad_weight, None
