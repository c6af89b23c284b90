"""A short way for the plainest calls, on float32 CPU logits: the full checks outlast the kernel.

Each function returns None for a call that it does not serve.
"""

import sys
from functools import cache
from typing import Any

import numpy as np

from surescore._base.arrays import AnyArray, is_observed
from surescore._base.gpu import is_gpu
from surescore._base.native import core
from surescore.logprobs._checks import in_forward_mode, refuse_second_derivative
from surescore.logprobs._summary import LOGPROB

_NO_TRANSFORM = (0.0, 0.0, 1.0)
_MOST_LOGITS = 1 << 20


def _views(logits: AnyArray, targets: AnyArray) -> tuple[AnyArray, AnyArray] | None:
    torch = sys.modules.get("torch")
    if torch is None or not (type(logits) is type(targets) is torch.Tensor) or is_observed():
        return None
    if logits.dtype is not torch.float32 or targets.dtype is not torch.int64:
        return None
    if is_gpu(logits.device) or in_forward_mode(logits):
        return None
    try:
        values, tokens = logits.data.numpy(), targets.numpy()
    except (TypeError, RuntimeError):  # Not dense, or not on the CPU.
        return None
    fits = values.ndim and 0 < values.size <= _MOST_LOGITS and values.shape[:-1] == tokens.shape
    return (values, tokens) if fits else None


def logprobs(logits: AnyArray, targets: AnyArray) -> AnyArray:
    if not (views := _views(logits, targets)) or logits.requires_grad:
        return None
    values, tokens = views
    width = values.shape[-1]
    summary = core.summarise(values, tokens, None, _NO_TRANSFORM, -100, 0, width, False, False)
    return sys.modules["torch"].from_numpy(summary[LOGPROB].astype("f").reshape(tokens.shape))


def cross_entropy(logits: AnyArray, targets: AnyArray, is_mean: bool) -> AnyArray:
    if not (views := _views(logits, targets)):
        return None
    torch = sys.modules["torch"]
    is_tracked = logits.requires_grad and torch.is_grad_enabled()
    gradient = np.empty(views[0].shape, np.float32) if is_tracked else None
    loss = core.cross_entropy(*views, -100, is_mean, gradient)
    return _with_gradient()(logits, loss, gradient) if is_tracked else torch.from_numpy(loss)


@cache
def _with_gradient() -> Any:
    import torch

    class KnownGradient(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, logits: AnyArray, loss: AnyArray, gradient: AnyArray) -> AnyArray:
            ctx.save_for_backward(torch.from_numpy(gradient))
            return torch.from_numpy(loss)

        @staticmethod
        def backward(ctx: Any, grad_loss: AnyArray) -> tuple[AnyArray, None, None]:
            refuse_second_derivative()
            return ctx.saved_tensors[0] * grad_loss, None, None

    # Function.apply would only look again for the transforms that `_views` has ruled out.
    return super(torch.autograd.Function, KnownGradient).apply
