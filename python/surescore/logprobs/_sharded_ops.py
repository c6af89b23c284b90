"""The summary of a vocabulary that is split over ranks: one all-gather, and one all-reduce back."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from surescore.logprobs import _ops
from surescore.logprobs._shard import VocabShard
from surescore.logprobs._summary import Request, join


def summarise(
    values: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    targets: Tensor,
    request: Request,
    shard: VocabShard,
) -> Tensor:
    summary: Tensor = _Summarise.apply(values, weight, bias, targets, request, shard)  # type: ignore[no-untyped-call]
    return summary


class _Summarise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        targets: Tensor,
        request: Request,
        shard: VocabShard,
    ) -> Tensor:
        local = _ops.summarise(values, weight, bias, targets, request)
        parts = [torch.empty_like(local) for _ in shard._sizes]
        dist.all_gather(parts, local, group=shard._group)
        shares = torch.stack(
            [local.new_full((), size / shard._vocabulary) for size in shard._sizes]
        )
        joined = join(torch.stack(parts), shares, request)
        summary = torch.where(targets != request.ignore_index, joined, 0.0)
        inputs = (values, weight, bias, targets, *_ops.pack(request))
        _ops.save_for_gradients(ctx, inputs, summary)
        ctx.shard, ctx.shares_values = shard, weight is not None
        return summary

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        at_values, at_weight, at_bias = _ops.input_gradients(ctx, upstream)
        if at_values is not None and ctx.shares_values:
            at_values = at_values.to(torch.promote_types(at_values.dtype, torch.float32))
            dist.all_reduce(at_values, group=ctx.shard._group)
        return at_values, at_weight, at_bias, None, None, None
