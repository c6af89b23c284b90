"""The forward and backward pass of every op, on plain arrays. `_ops` shows them to torch."""

from typing import NamedTuple

import numpy as np

from surescore._base.arrays import AnyArray, cast, dtype_name, namespace, result_dtype
from surescore.logprobs._backends import empty
from surescore.logprobs._head import HeadPasses
from surescore.logprobs._measures import Logits
from surescore.logprobs._plan import Call, Job, LogitSource, plan_for


class Outputs(NamedTuple):
    table: AnyArray
    result: AnyArray
    saved: list[AnyArray]  # What the backward pass needs besides the call and the table.


def forward(call: Call) -> Outputs:
    models, keys, factors, job, _ = call
    measure, dtype, saved = job.measure(), result_dtype(models[0].values), []
    with np.errstate(all="ignore"):
        if models[0].weight is None:
            table = measure.table([Logits(values, bias) for values, _, bias in models], keys)
        else:
            plan = plan_for(call)
            head = HeadPasses(call, plan)
            if plan.early:
                slopes = _slopes(keys.new_ones(()), call, dtype)
                table, gradients = head.forward_with_gradients(slopes)
                saved = call.needed(gradients)
            else:
                saved = head.new_strips(plan.kept_rows)
                table = head.forward(saved)
        values = measure.values(table)
        result = reduced(values, keys, factors, job)
        # The values may be a row of the table, and the caller may change the result in place.
        return Outputs(table, cast(result, dtype, copy=result is values), saved)


def reduced(values: AnyArray, keys: AnyArray, factors: AnyArray, job: Job) -> AnyArray:
    """Weight the values at each position by the factors, and reduce them."""
    if factors is not None:
        values = values * factors
    if job.reduction == "none":
        return values
    return values.sum() / _count(keys, job) if job.reduction == "mean" else values.sum()


def _count(keys: AnyArray, job: Job) -> AnyArray:
    return job.measure().live(keys).sum().clip(1)


def _slopes(grad_result: AnyArray, call: Call, dtype: str) -> AnyArray:
    """Carry a gradient at the result back to each position's value."""
    slopes = cast(grad_result, dtype)
    if call.job.reduction == "mean":
        slopes = slopes / _count(call.keys, call.job)
    return slopes.expand(len(call.keys)) if call.factors is None else slopes * call.factors


def backward(
    call: Call,
    table: AnyArray,
    saved: list[AnyArray],
    grad_table: AnyArray,
    grad_result: AnyArray,
    *,
    is_last: bool = False,
) -> list[AnyArray]:
    """Return the needed gradients. Either upstream gradient may be None, but not both.

    If this pass `is_last`, it may write over the `saved` arrays, or drop them from the list.
    """
    measure, leaves = call.job.measure(), call.needed(call.models)
    plan = None if call.models[0].weight is None else plan_for(call)
    if plan is not None and plan.early and grad_table is None:
        live = measure.live(call.keys)
        # An ignored position has no gradient, even if NaN comes back to it.
        scale = grad_result.where(live, 0.0)[:, None] if grad_result.ndim else grad_result
        pairs = zip(saved, leaves, strict=True)
        return [
            total.mul_(scale)
            if is_last and total.dtype == leaf.dtype
            else _scaled(total, scale, leaf, plan.slab_logits)
            for total, leaf in pairs
        ]
    upstream = grad_table
    if grad_result is not None:
        slopes = _slopes(grad_result, call, dtype_name(table))
        upstream = measure.upstream(table, slopes)
        upstream = upstream if grad_table is None else upstream + grad_table
    if plan is None:
        found = _from_logits(call, table, upstream)
    else:
        head = HeadPasses(call, plan)
        kept = head.new_strips(0) if plan.early else saved
        found = head.backward(kept, table, upstream, may_free=is_last)
    pairs = zip(call.needed(found), leaves, strict=True)
    return [gradient.to(leaf.dtype) for gradient, leaf in pairs]


def _scaled(total: AnyArray, scale: AnyArray, leaf: AnyArray, most: int) -> AnyArray:
    """Round only after scaling, which keeps float16 in range, and with no large temporary."""
    out = empty(leaf, dtype_name(leaf), *leaf.shape)
    step = max(most // total[:1].numel(), 1) if len(total) else 1
    for start in range(0, len(total), step):
        rows = slice(start, start + step)
        namespace(total).mul(total[rows], scale[rows] if scale.ndim else scale, out=out[rows])
    return out


def _from_logits(call: Call, table: AnyArray, upstream: AnyArray) -> list[LogitSource]:
    found: list[LogitSource] = []
    outs: list[AnyArray] = []
    for (logits, _, _), needs in zip(call.models, call.needs_grad, strict=True):
        is_needed = needs.values or needs.bias
        gradient = empty(logits, dtype_name(logits), *logits.shape) if is_needed else None
        outs.append(None if gradient is None else gradient.view(-1, logits.shape[-1]))
        found.append(LogitSource(gradient, None, None))
    pairs = [Logits(values, bias) for values, _, bias in call.models]
    tables = (table.contiguous(), upstream.contiguous())
    call.job.measure().write_gradients(pairs, 0, call.keys, *tables, outs)
    if call.needs_grad[0].bias:  # A divergence of logits takes no bias.
        found[0] = found[0]._replace(bias=outs[0].sum(0, dtype=call.models[0].bias.dtype))
    return found
