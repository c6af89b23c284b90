"""The summary of a vocabulary that is split over ranks: one all-gather, and one all-reduce back."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from surescore.logprobs import _ops
from surescore.logprobs._plan import Call
from surescore.logprobs._shard import VocabShard
from surescore.logprobs._summary import join


def table(call: Call, shard: VocabShard) -> Tensor:
    summary: Tensor = _Summarise.apply(call, shard, *_ops.flatten(call.models))  # type: ignore[no-untyped-call]
    return summary


class _Summarise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, shard: VocabShard, *_: Tensor | None) -> Tensor:
        local, _result, saved = _ops.forward(call)
        local = local.contiguous()
        parts = [torch.empty_like(local) for _ in shard._sizes]
        dist.all_gather(parts, local, group=shard._group)
        shares = torch.stack(
            [local.new_full((), size / shard._vocabulary) for size in shard._sizes]
        )
        joined = join(torch.stack(parts), shares, call.job.request)
        summary = torch.where(call.keys != call.job.request.ignore_index, joined, 0.0)
        _ops.save(ctx, call, summary, saved)
        ctx.shard, ctx.shares_values = shard, call.models[0].weight is not None
        return summary

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        grad_values, *others = _ops.gradients(ctx, upstream, None)
        if grad_values is not None and ctx.shares_values:
            grad_values = grad_values.to(torch.promote_types(grad_values.dtype, torch.float32))
            dist.all_reduce(grad_values, group=ctx.shard._group)
        return (None, None, grad_values, *others)
