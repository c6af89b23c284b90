"""The two passes as torch sees them: ``torch.library`` operators, or a quick autograd function.

Both take their tensors in one flat row. Nothing outside this module and `_sharded_ops` does.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from surescore._base.arrays import is_observed, result_dtype
from surescore.logprobs import _passes
from surescore.logprobs._backends import table_dtype
from surescore.logprobs._checks import refuse_second_derivative
from surescore.logprobs._head import padded
from surescore.logprobs._passes import Outputs
from surescore.logprobs._plan import Call, Job, LogitSource, plan_for
from surescore.logprobs._summary import SummaryRequest, Transform

_PLAIN = (Tensor, torch.nn.Parameter)
_N_FLAT = 6  # The values, weight and bias of two models.


def run(call: Call) -> tuple[Tensor, Tensor]:
    """Return the table and the result, both differentiable."""
    arrays = flatten(call.models)
    if _needs_operator(arrays):
        table, result, *_ = _forward(*_pack(call))
    elif any(map(any, call.needs_grad)):
        table, result = _Direct.apply(call, *arrays)  # type: ignore[no-untyped-call]
    else:
        table, result, _ = _passes.forward(call)
    return table, result


def forward(call: Call) -> Outputs:
    """Run the forward pass inside an autograd function of the caller's."""
    if not _needs_operator(flatten(call.models)):
        return _passes.forward(call)
    table, result, *saved = _forward(*_pack(call))
    return Outputs(table, result, saved)


def _needs_operator(tensors: Sequence[Tensor | None]) -> bool:
    """The dispatcher costs more than a small call does, so only a call that needs it goes there."""
    return is_observed() or any(
        tensor is not None and (type(tensor) not in _PLAIN or tensor.is_meta) for tensor in tensors
    )


def call_of(models: Sequence[LogitSource], keys: Tensor, factors: Tensor | None, job: Job) -> Call:
    """Complete a call with the gradients that autograd will ask for."""
    is_tracked = torch.is_grad_enabled()
    needs_grad = [
        LogitSource(*[is_tracked and array is not None and array.requires_grad for array in model])
        for model in models
    ]
    return Call(models, keys, factors, job, needs_grad)


def flatten(models: Sequence[LogitSource], absent: object = None) -> tuple[Any, ...]:
    """Put the fields of two models in a row. Those of a missing second model are `absent`."""
    return (*models[0], *(models[1] if len(models) > 1 else (absent,) * 3))


def _unflatten(flat: Sequence[Any], n_models: int) -> list[LogitSource]:
    return [LogitSource(*flat[3 * number : 3 * number + 3]) for number in range(n_models)]


def save(ctx: Any, call: Call, table: Tensor, saved: Sequence[Tensor]) -> None:
    ctx.save_for_backward(call.keys, call.factors, table, *flatten(call.models), *saved)
    ctx.needs_grad, ctx.job = call.needs_grad, call.job
    ctx.set_materialize_grads(False)


def gradients(
    ctx: Any, grad_table: Tensor | None, grad_result: Tensor | None
) -> list[Tensor | None]:
    """Return the gradients of the flattened models."""
    refuse_second_derivative()
    if grad_table is None and grad_result is None:
        return [None] * _N_FLAT
    keys, factors, table, *saved = ctx.saved_tensors
    arrays, saved = saved[:_N_FLAT], saved[_N_FLAT:]
    call = Call(_unflatten(arrays, len(ctx.needs_grad)), keys, factors, ctx.job, ctx.needs_grad)
    if _needs_operator((*arrays, grad_table, grad_result)):
        found = _backward(*_pack(call), table, saved, grad_table, grad_result)
    else:
        # Unless the graph is retained, this pass takes over what was saved.
        is_last = not torch._C._autograd._get_current_graph_task_keep_graph()
        ctx.maybe_clear_saved_tensors()
        found = _passes.backward(call, table, saved, grad_table, grad_result, is_last=is_last)
    remaining = iter(found)
    return [next(remaining) if needed else None for needed in flatten(call.needs_grad)]


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *_: Tensor | None) -> tuple[Tensor, Tensor]:
        """The models' tensors are passed again after the call, so that autograd sees them."""
        table, result, saved = _passes.forward(call)
        save(ctx, call, table, saved)
        return table, result

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        return (None, *gradients(ctx, *upstream))


# torch.compile keeps graphs on disk that call these operators, so their order must not change.
_ARGUMENTS = (
    "Tensor values, Tensor? weight, Tensor? bias, "
    "Tensor? other_values, Tensor? other_weight, Tensor? other_bias, Tensor keys, Tensor? factors, "
    "bool[] needs_grad, str kind, str reduction, float[] floats, SymInt[] integers, "
    "str rounding, str other_rounding"
)


def _pack(call: Call) -> tuple[Any, ...]:
    """Spell a call as `_ARGUMENTS`, in the types that an operator's schema allows."""
    job = call.job
    transform, *tokens, details, mean_logprob = job.request
    floats = [*transform, *job.parameters]
    integers = [*tokens, int(details), int(mean_logprob), -1 if job.budget is None else job.budget]
    tensors = (*flatten(call.models), call.keys, call.factors)
    needs_grad = list(flatten(call.needs_grad, False))
    return (*tensors, needs_grad, job.kind, job.reduction, floats, integers, *job.roundings)


def _unpack(packed: Sequence[Any]) -> Call:
    *arrays, keys, factors, needs_grad, kind, reduction, floats, integers, rounding, other = packed
    cap, cap_slope, scale, *parameters = floats
    ignore_index, first_token, vocabulary, details, mean_logprob, budget = integers
    tokens, fields = (ignore_index, first_token, vocabulary), (bool(details), bool(mean_logprob))
    request = SummaryRequest(Transform(cap, cap_slope, scale), *tokens, *fields)
    most = None if budget < 0 else budget
    job = Job(kind, request, tuple(parameters), reduction, most, (rounding, other))
    models = [model for model in _unflatten(arrays, 2) if model.values is not None]
    return Call(models, keys, factors, job, _unflatten(needs_grad, len(models)))


@torch.library.custom_op(
    "surescore::forward", mutates_args=(), schema=f"({_ARGUMENTS}) -> Tensor[]"
)
def _forward(*packed: Any) -> list[Tensor]:
    table, result, saved = _passes.forward(_unpack(packed))
    return [output.contiguous() for output in (table, result, *saved)]


@_forward.register_fake
def _(*packed: Any) -> list[Tensor]:
    call = _unpack(packed)
    job, (values, weight, _) = call.job, call.models[0]
    sums = result_dtype(values)
    outputs = [
        ((job.measure().fields(), call.keys.shape[0]), table_dtype(values)),
        (() if job.reduction != "none" else call.keys.shape[:1], sums),
    ]
    if weight is not None and (plan := plan_for(call)).early:
        outputs += [(leaf.shape, sums) for leaf in call.needed(call.models)]
    elif weight is not None:
        strip = (plan.kept_rows, padded(weight.shape[0]))
        outputs += [(strip, dtype) for dtype in job.logits_dtypes(call.models)]
    return [values.new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in outputs]


_SAVED = "Tensor table, Tensor[] saved, Tensor? grad_table, Tensor? grad_result"


@torch.library.custom_op(
    "surescore::backward", mutates_args=(), schema=f"({_ARGUMENTS}, {_SAVED}) -> Tensor[]"
)
def _backward(*arguments: Any) -> list[Tensor]:
    *packed, table, saved, grad_table, grad_result = arguments
    return _passes.backward(_unpack(packed), table, saved, grad_table, grad_result)


@_backward.register_fake
def _(*arguments: Any) -> list[Tensor]:
    *packed, _table, _saved, _grad_table, _grad_result = arguments
    call = _unpack(packed)
    return [leaf.new_empty(leaf.shape) for leaf in call.needed(call.models)]


def _set_up(ctx: Any, inputs: Sequence[Any], output: list[Tensor]) -> None:
    table, _, *saved = output
    save(ctx, _unpack(inputs), table, saved)
    ctx.mark_non_differentiable(*saved)
    ctx.n_settings = len(inputs) - _N_FLAT


def _differentiate(ctx: Any, upstream: list[Tensor | None]) -> tuple[Tensor | None, ...]:
    grad_table, grad_result, *_ = upstream
    return (*gradients(ctx, grad_table, grad_result), *[None] * ctx.n_settings)


_forward.register_autograd(_differentiate, setup_context=_set_up)
