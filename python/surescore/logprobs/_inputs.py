"""One checked call of an op, on logits or on a head."""

from collections.abc import Sequence
from typing import NamedTuple

from surescore._base.arrays import (
    AnyArray,
    cast,
    dtype_name,
    is_observed,
    is_tensor,
    namespace,
    result_dtype,
)
from surescore._base.errors import InputError
from surescore._base.gpu import is_capturing
from surescore.logprobs import _backends, _checks, _passes
from surescore.logprobs._plan import NO_GRADIENTS, Call, Job, LogitSource
from surescore.logprobs._shard import VocabShard, local_head, whole
from surescore.logprobs._summary import SummaryRequest


class Options(NamedTuple):
    bias: AnyArray
    logit_scale: float
    softcap: float | None
    temperature: float
    ignore_index: int
    shard: VocabShard | None
    memory_budget: int | None = None
    rounding: str = ""  # Only deferred logits bring one.

    def are_default(self) -> bool:
        # An array in place of a number is for the checks to refuse, and cannot be compared.
        return tuple(map(type, self)) == tuple(map(type, _DEFAULTS)) and self == _DEFAULTS


_DEFAULTS = Options(None, 1.0, None, 1.0, -100, None)


class Inputs(NamedTuple):
    """Without a weight, `values` are logits; with one, they are ``[positions, depth]``."""

    values: AnyArray
    weight: AnyArray
    bias: AnyArray
    targets: AnyArray  # Flat.
    request: SummaryRequest
    shard: VocabShard | None
    positions: tuple[int, ...]
    budget: int | None
    rounding: str

    def run(
        self, kind: str, *parameters: float, reduction: str = "none", factors: AnyArray = None
    ) -> tuple[AnyArray, AnyArray]:
        """Return the table of a measure, and its values, weighted and reduced."""
        job = Job(kind, self.request, parameters, reduction, self.budget, (self.rounding, ""))
        model = LogitSource(self.values, self.weight, self.bias)
        table, result = run([model], self.targets, factors, job, self.shard)
        is_shaped = reduction != "none" or len(self.positions) == 1
        return table, result if is_shaped else result.reshape(self.positions)

    def factors(self, op: str, position_weights: AnyArray) -> AnyArray:
        """Return the weights flat, and 0 where a position is ignored: padding may hold NaN."""
        if position_weights is None:
            return None
        factors = _checks.array(op, "position_weights", position_weights, self.values)
        if dtype_name(factors).startswith("complex"):
            raise TypeError(f"{op}: position_weights must be real, got {factors.dtype}")
        _checks.shape(op, "position_weights", factors, self.positions, "one for each position")
        factors = cast(factors, result_dtype(self.values)).reshape(-1)
        return namespace(factors).where(self.targets == self.request.ignore_index, 0, factors)

    def per_position(self, values: AnyArray) -> AnyArray:
        # A copy, so that the caller may change it in place without disturbing the backward pass.
        return cast(values, result_dtype(self.values), copy=True).reshape(self.positions)


def run(
    models: Sequence[LogitSource],
    keys: AnyArray,
    factors: AnyArray,
    job: Job,
    shard: VocabShard | None = None,
) -> tuple[AnyArray, AnyArray]:
    """Return a job's table and result."""
    if not is_tensor(keys):
        call = Call(models, keys, factors, job, [NO_GRADIENTS] * len(models))
        table, result, _ = _passes.forward(call)
        return table, result
    if models[0].weight is None or (live := _live_positions(keys, job)) is None:
        return _run_tensors(models, keys, factors, job, shard)
    job = job._replace(is_all_live=True)
    if len(live) == len(keys):
        return _run_tensors(models, keys, factors, job, shard)
    fewer = [model._replace(values=model.values.index_select(0, live)) for model in models]
    factors = None if factors is None else factors[live]
    table, result = _run_tensors(fewer, keys[live], factors, job, shard)
    table = table.new_zeros(len(table), len(keys)).index_copy(1, live, table)
    return table, result.new_zeros(len(keys)).index_copy(0, live, result) if result.ndim else result


def _live_positions(keys: AnyArray, job: Job) -> AnyArray:
    """Return the positions that count, if there are any and an accelerator may be waited for.

    That wait costs far less than their products. The CPU's passes leave them out themselves.
    """
    if _backends.uses_core(keys) or keys.is_meta or is_observed() or is_capturing(keys.device):
        return None
    live = job.measure().live(keys).nonzero()[:, 0]
    return live if len(live) else None


def _run_tensors(
    models: Sequence[LogitSource],
    keys: AnyArray,
    factors: AnyArray,
    job: Job,
    shard: VocabShard | None,
) -> tuple[AnyArray, AnyArray]:
    from surescore.logprobs import _ops

    is_sharded = shard is not None and len(shard._sizes) > 1
    if not is_sharded and (factors is None or not factors.requires_grad):
        return _ops.run(_ops.call_of(models, keys, factors, job))
    # The weighting and the reduction are left to autograd.
    call = _ops.call_of(models, keys, None, job._replace(reduction="none"))
    if shard is not None and is_sharded:
        from surescore.logprobs import _sharded_ops

        table = _sharded_ops.table(call, shard)
        values = job.measure().values(table)
    else:
        table, values = _ops.run(call)
    result = _passes.reduced(values, keys, factors, job)
    return table, cast(result, result_dtype(models[0].values), copy=True)


def from_logits(
    op: str,
    logits: AnyArray,
    targets: AnyArray,
    options: Options,
    *,
    details: bool = False,
    mean: bool = False,
) -> Inputs:
    if inputs := from_deferred(op, logits, targets, options, details=details, mean=mean):
        return inputs
    logits = _checks.vectors(op, "logits", logits)
    return _complete(op, logits, None, _checks.targets(op, targets, logits), options, details, mean)


def from_head(
    op: str,
    hidden: AnyArray,
    weight: AnyArray,
    targets: AnyArray,
    options: Options,
    *,
    details: bool = False,
    mean: bool = False,
) -> Inputs:
    hidden, weight, bias = local_head(hidden, weight, options.bias, options.shard)
    options = options._replace(bias=bias)
    hidden = _checks.vectors(op, "hidden", hidden)
    weight = _checks.head(op, weight, hidden)
    targets = _checks.targets(op, targets, hidden)
    hidden, weight = _common_dtype(hidden.reshape(-1, hidden.shape[-1]), weight)
    return _complete(op, hidden, weight, targets, options, details, mean)


def from_deferred(
    op: str, logits: AnyArray, targets: AnyArray, options: Options, **fields: bool
) -> Inputs | None:
    if (head := deferred_head(logits, options)) is None:
        return None
    hidden, weight, options = head
    # The deferred head's operands already have the types that autocast gave them.
    with namespace(logits).autocast(logits.device.type, enabled=False):
        return from_head(op, hidden, weight, targets, options, **fields)


def deferred_head(
    logits: AnyArray, options: Options, *, as_steps: bool = False
) -> tuple[AnyArray, AnyArray, Options] | None:
    """Return the head behind a patched model's logits, if the options can join its own."""
    if not hasattr(logits, "operands") or options.bias is not None or options.shard is not None:
        return None
    is_plain = (options.logit_scale, options.softcap) == (1, None)
    if not is_plain or (head := logits.operands(as_steps=as_steps)) is None:
        return None
    hidden, weight, bias, scale, cap, rounding = head
    return (
        hidden,
        weight,
        options._replace(bias=bias, logit_scale=scale, softcap=cap, rounding=rounding),
    )


def masked_head(
    op: str, hidden: AnyArray, weight: AnyArray, mask: AnyArray, options: Options
) -> Inputs:
    """Check a head that has no targets. Token 0 stands in for one where a position counts."""
    hidden = _checks.vectors(op, "hidden", whole(hidden))
    kept = _checks.mask(op, mask, hidden, hidden.shape[:-1])
    targets = namespace(kept).where(kept, 0, options.ignore_index)
    return from_head(op, hidden, weight, targets, options)


def _common_dtype(hidden: AnyArray, weight: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Cast as ``torch.nn.functional.linear`` would under autocast; otherwise promote."""
    if "float64" in (result_dtype(hidden), result_dtype(weight)):
        return cast(hidden, "float64"), cast(weight, "float64")
    if is_tensor(hidden) and not hidden.is_meta:
        torch, device = namespace(hidden), hidden.device.type
        if torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
            return hidden.to(dtype), weight.to(dtype)
    if hidden.dtype == weight.dtype:
        return hidden, weight
    return cast(hidden, "float32"), cast(weight, "float32")


def _complete(
    op: str,
    values: AnyArray,
    weight: AnyArray,
    targets: AnyArray,
    options: Options,
    details: bool,
    mean: bool,
) -> Inputs:
    width = values.shape[-1] if weight is None else weight.shape[0]
    bias, shard = options.bias, options.shard
    if bias is not None:
        bias = _checks.floats(op, "bias", bias, values)
        _checks.shape(op, "bias", bias, (width,), "one for each token")
        bias = cast(bias, result_dtype(values))
    if shard is not None:
        if not isinstance(shard, VocabShard) or not is_tensor(values):
            raise TypeError(f"{op}: shard must be a VocabShard, and needs tensors")
        if shard._size != width:
            raise InputError(f"{op}: this rank's shard has {shard._size} tokens, but got {width}")
    request = SummaryRequest(
        _checks.transform(op, options.logit_scale, options.softcap, options.temperature),
        _checks.ignore_index(op, options.ignore_index),
        0 if shard is None else shard._first_token,
        width if shard is None else shard._vocabulary,
        details,
        mean,
    )
    budget = _checks.memory_budget(op, options.memory_budget)
    flat = targets if targets.ndim == 1 else targets.reshape(-1)
    return Inputs(
        values, weight, bias, flat, request, shard, targets.shape, budget, options.rounding
    )
