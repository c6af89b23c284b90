"""The forward and backward pass of every op, on plain arrays. `_ops` shows them to torch."""

from collections.abc import Sequence

import numpy as np

from surescore._base.arrays import AnyArray, cast, dtype_name, namespace, result_dtype
from surescore.logprobs._backends import empty
from surescore.logprobs._head import Head
from surescore.logprobs._measures import Logits
from surescore.logprobs._plan import Job, Model, plan_for


def models_of(inputs: Sequence[AnyArray]) -> list[Model]:
    """`inputs` are the fields of two models in a row. Those of the second may be None."""
    return [Model(*inputs[at : at + 3]) for at in (0, 3) if inputs[at] is not None]


def forward(
    inputs: Sequence[AnyArray], keys: AnyArray, factors: AnyArray, wanted: Sequence[bool], job: Job
) -> list[AnyArray]:
    """Return the table and the result, then what the backward pass needs besides the inputs."""
    models, measure, saved = models_of(inputs), job.measure(), []
    with np.errstate(all="ignore"):
        if models[0].weight is None:
            table = measure.table([Logits(values, bias) for values, _, bias in models], keys)
        else:
            plan = plan_for(models, wanted, job)
            head = Head(models, keys, job, plan)
            if plan.early:
                slopes = _slopes(keys.new_ones(()), keys, factors, result_dtype(inputs[0]), job)
                table, gradients = head.forward_with_gradients(slopes, wanted)
                saved = [gradient for gradient in gradients if gradient is not None]
            else:
                saved = head.new_strips(plan.kept_rows)
                table = head.forward(saved)
        values = measure.values(table)
        result = reduced(values, keys, factors, job)
        # The values may be a row of the table, and the caller may change the result in place.
        return [table, cast(result, result_dtype(inputs[0]), copy=result is values), *saved]


def reduced(values: AnyArray, keys: AnyArray, factors: AnyArray, job: Job) -> AnyArray:
    """Weight the values at each position by the factors, and reduce them."""
    if factors is not None:
        values = values * factors
    if job.reduction == "none":
        return values
    return values.sum() / _count(keys, job) if job.reduction == "mean" else values.sum()


def _count(keys: AnyArray, job: Job) -> AnyArray:
    return job.measure().live(keys).sum().clip(1)


def _slopes(
    at_result: AnyArray, keys: AnyArray, factors: AnyArray, dtype: str, job: Job
) -> AnyArray:
    """Carry a gradient at the result back to each position's value."""
    slopes = cast(at_result, dtype)
    if job.reduction == "mean":
        slopes = slopes / _count(keys, job)
    return slopes.expand(len(keys)) if factors is None else slopes * factors


def backward(
    inputs: Sequence[AnyArray],
    keys: AnyArray,
    factors: AnyArray,
    wanted: Sequence[bool],
    job: Job,
    table: AnyArray,
    saved: list[AnyArray],
    at_table: AnyArray,
    at_result: AnyArray,
    *,
    is_last: bool = False,
) -> list[AnyArray]:
    """Return the wanted gradients. Either upstream gradient may be None, but not both.

    If this pass `is_last`, it may write over the `saved` arrays, or drop them from the list.
    """
    models, measure = models_of(inputs), job.measure()
    leaves = [tensor for tensor, needed in zip(inputs, wanted, strict=True) if needed]
    plan = None if models[0].weight is None else plan_for(models, wanted, job)
    if plan is not None and plan.early and at_table is None:
        live = measure.live(keys)
        # An ignored position has no gradient, even if NaN comes back to it.
        scale = at_result.where(live, 0.0)[:, None] if at_result.ndim else at_result
        pairs = zip(saved, leaves, strict=True)
        return [
            total.mul_(scale)
            if is_last and total.dtype == leaf.dtype
            else _scaled(total, scale, leaf, plan.slab_logits)
            for total, leaf in pairs
        ]
    upstream = at_table
    if at_result is not None:
        slopes = _slopes(at_result, keys, factors, dtype_name(table), job)
        upstream = measure.upstream(table, slopes)
        upstream = upstream if at_table is None else upstream + at_table
    if plan is None:
        found = _from_logits(models, keys, wanted, job, table, upstream)
    else:
        head = Head(models, keys, job, plan)
        kept = head.new_strips(0) if plan.early else saved
        found = head.backward(kept, table, upstream, wanted, may_free=is_last)
    found = [gradient for gradient, needed in zip(found, wanted, strict=False) if needed]
    return [gradient.to(leaf.dtype) for gradient, leaf in zip(found, leaves, strict=True)]


def _scaled(total: AnyArray, scale: AnyArray, leaf: AnyArray, most: int) -> AnyArray:
    """Round only after scaling, which keeps float16 in range, and with no large temporary."""
    out = empty(leaf, dtype_name(leaf), *leaf.shape)
    step = max(most // total[:1].numel(), 1) if len(total) else 1
    for start in range(0, len(total), step):
        rows = slice(start, start + step)
        namespace(total).mul(total[rows], scale[rows] if scale.ndim else scale, out=out[rows])
    return out


def _from_logits(
    models: Sequence[Model],
    keys: AnyArray,
    wanted: Sequence[bool],
    job: Job,
    table: AnyArray,
    upstream: AnyArray,
) -> list[AnyArray]:
    found: list[AnyArray] = []
    outs: list[AnyArray] = []
    for (logits, _, _), (values, _, bias) in zip(models, (wanted[:3], wanted[3:]), strict=False):
        gradient = empty(logits, dtype_name(logits), *logits.shape) if values or bias else None
        outs.append(None if gradient is None else gradient.view(-1, logits.shape[-1]))
        found += [gradient, None, None]
    pairs = [Logits(values, bias) for values, _, bias in models]
    job.measure().write_gradients(pairs, 0, keys, table.contiguous(), upstream.contiguous(), outs)
    if wanted[2]:
        found[2] = outs[0].sum(0, dtype=models[0].bias.dtype)
    return found
