"""The two passes as torch sees them: ``torch.library`` operators, or a quick autograd function."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from surescore._base.arrays import is_observed, result_dtype
from surescore.logprobs import _passes
from surescore.logprobs._backends import table_dtype
from surescore.logprobs._checks import refuse_second_derivative
from surescore.logprobs._head import padded
from surescore.logprobs._plan import Job, plan_for
from surescore.logprobs._summary import Request, Transform

_PLAIN = (Tensor, torch.nn.Parameter)


def run(
    inputs: Sequence[Tensor | None], keys: Tensor, factors: Tensor | None, job: Job
) -> Sequence[Tensor]:
    """Return the table and the result, both differentiable, and then what they saved."""
    wanted = wanted_of(inputs)
    if any(wanted) and not _needs_operator(inputs):
        return _Direct.apply(*inputs, keys, factors, wanted, job)  # type: ignore[no-untyped-call]
    return forward(inputs, keys, factors, wanted, job)


def forward(
    inputs: Sequence[Any], keys: Tensor, factors: Tensor | None, wanted: list[bool], job: Job
) -> list[Tensor]:
    if _needs_operator(inputs):
        return _forward(*inputs, keys, factors, wanted, *_pack(job))
    return _passes.forward(inputs, keys, factors, wanted, job)


def _needs_operator(tensors: Sequence[Tensor | None]) -> bool:
    """The dispatcher costs more than a small call does, so only a call that needs it goes there."""
    return is_observed() or any(
        tensor is not None and (type(tensor) not in _PLAIN or tensor.is_meta) for tensor in tensors
    )


def wanted_of(inputs: Sequence[Tensor | None]) -> list[bool]:
    tracked = torch.is_grad_enabled()
    return [tracked and tensor is not None and tensor.requires_grad for tensor in inputs]


def save(ctx: Any, arguments: Sequence[Any], job: Job, outputs: Sequence[Tensor]) -> None:
    """`arguments` are the six inputs, the keys, the factors and which gradients are wanted."""
    ctx.save_for_backward(*arguments[:8], outputs[0], *outputs[2:])
    ctx.wanted, ctx.job = arguments[8], job
    ctx.set_materialize_grads(False)


def gradients(ctx: Any, at_table: Tensor | None, at_result: Tensor | None) -> list[Tensor | None]:
    """Return the gradients of the six inputs."""
    refuse_second_derivative()
    if at_table is None and at_result is None:
        return [None] * 6
    tensors, upstream = ctx.saved_tensors, (at_table, at_result)
    inputs, (keys, factors, table), saved = tensors[:6], tensors[6:9], list(tensors[9:])
    if not _needs_operator((*inputs, *upstream)):
        # Unless the graph is retained, this pass takes over what was saved.
        is_last = not torch._C._autograd._get_current_graph_task_keep_graph()
        del tensors
        ctx.maybe_clear_saved_tensors()
        found = _passes.backward(
            inputs, keys, factors, ctx.wanted, ctx.job, table, saved, *upstream, is_last=is_last
        )
    else:
        settings = (ctx.wanted, *_pack(ctx.job))
        found = _backward(*inputs, keys, factors, *settings, table, saved, *upstream)
    remaining = iter(found)
    return [next(remaining) if needed else None for needed in ctx.wanted]


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        outputs = _passes.forward(arguments[:6], *arguments[6:])
        save(ctx, arguments, arguments[9], outputs)
        return outputs[0], outputs[1]

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        return (*gradients(ctx, *upstream), *(None,) * 4)


def _pack(job: Job) -> tuple[str, str, list[float], list[int], str, str]:
    """Spell a job in the types that an operator's schema allows."""
    transform, *tokens, details, mean_logprob = job.request
    integers = [*tokens, int(details), int(mean_logprob), -1 if job.budget is None else job.budget]
    return job.kind, job.reduction, [*transform, *job.parameters], integers, *job.roundings


def _unpack(packed: Sequence[Any]) -> Job:
    kind, reduction, floats, integers, *roundings = packed
    ignore_index, first_token, vocabulary, details, mean_logprob, budget = integers
    tokens, fields = (ignore_index, first_token, vocabulary), (bool(details), bool(mean_logprob))
    request = Request(Transform(*floats[:3]), *tokens, *fields)
    most = None if budget < 0 else budget
    return Job(kind, request, tuple(floats[3:]), reduction, most, tuple(roundings))


_ARGUMENTS = (
    "Tensor values, Tensor? weight, Tensor? bias, "
    "Tensor? other_values, Tensor? other_weight, Tensor? other_bias, Tensor keys, Tensor? factors, "
    "bool[] wanted, str kind, str reduction, float[] floats, SymInt[] integers, "
    "str rounding, str other_rounding"
)


@torch.library.custom_op(
    "surescore::forward", mutates_args=(), schema=f"({_ARGUMENTS}) -> Tensor[]"
)
def _forward(*arguments: Any) -> list[Tensor]:
    outputs = _passes.forward(arguments[:6], *arguments[6:9], _unpack(arguments[9:]))  # type: ignore[call-arg]
    return [output.contiguous() for output in outputs]


@_forward.register_fake
def _(*arguments: Any) -> list[Tensor]:
    models, (keys, _, wanted) = _passes.models_of(arguments[:6]), arguments[6:9]
    job, (values, weight, _) = _unpack(arguments[9:]), models[0]
    sums = result_dtype(values)
    outputs = [
        ((job.measure().fields(), keys.shape[0]), table_dtype(values)),
        (() if job.reduction != "none" else keys.shape[:1], sums),
    ]
    if weight is not None and (plan := plan_for(models, wanted, job)).early:
        outputs += [(x.shape, sums) for x, needed in zip(arguments, wanted, strict=False) if needed]
    elif weight is not None:
        strip = (plan.kept_rows, padded(weight.shape[0]))
        outputs += [(strip, dtype) for dtype in job.logits_dtypes(models)]
    return [values.new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in outputs]


_SAVED = "Tensor table, Tensor[] saved, Tensor? at_table, Tensor? at_result"


@torch.library.custom_op(
    "surescore::backward", mutates_args=(), schema=f"({_ARGUMENTS}, {_SAVED}) -> Tensor[]"
)
def _backward(*arguments: Any) -> list[Tensor]:
    job = _unpack(arguments[9:15])
    return _passes.backward(arguments[:6], *arguments[6:9], job, *arguments[15:])  # type: ignore[call-arg, arg-type]


@_backward.register_fake
def _(*arguments: Any) -> list[Tensor]:
    pairs = zip(arguments, arguments[8], strict=False)
    return [tensor.new_empty(tensor.shape) for tensor, needed in pairs if needed]


def _set_up(ctx: Any, inputs: Sequence[Any], output: list[Tensor]) -> None:
    save(ctx, inputs, _unpack(inputs[9:]), output)
    ctx.mark_non_differentiable(*output[2:])


_forward.register_autograd(
    lambda ctx, upstream: (*gradients(ctx, *upstream[:2]), *(None,) * 9), setup_context=_set_up
)
