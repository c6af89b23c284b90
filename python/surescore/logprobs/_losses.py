"""Cross-entropy losses."""

from typing import Literal, TypeAlias

from surescore._arrays import Array, cast, dtype_name, is_tensor, namespace, result_dtype
from surescore._errors import InputError
from surescore.logprobs import _checks
from surescore.logprobs._inputs import Inputs, Options, from_head, from_logits
from surescore.logprobs._objective import Objective
from surescore.logprobs._shard import VocabShard

Reduction: TypeAlias = Literal["mean", "sum", "none"]


def cross_entropy(
    logits: Array,
    targets: Array,
    *,
    reduction: Reduction = "mean",
    position_weights: Array = None,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    bias: Array = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    ignore_index: int = -100,
    shard: VocabShard | None = None,
) -> Array:
    """Return the cross-entropy of `logits`, whose classes are on the last axis.

    Args:
        reduction: The mean is over positions that are not ignored, and is 0 if there are none.
        position_weights: Multiply each position's loss. A mean still divides by their number.
        label_smoothing: The share of the target's probability that is spread over all tokens.
        z_loss: Adds this times the squared logsumexp to each position's loss.

    Other arguments are those of `token_logprobs`.
    """
    op = "cross_entropy"
    objective = _objective(op, reduction, label_smoothing, z_loss)
    options = Options(bias, logit_scale, softcap, temperature, ignore_index, shard)
    inputs = from_logits(op, logits, targets, options, mean=label_smoothing > 0)
    return _loss(inputs, objective, reduction, _factors(op, position_weights, inputs))


def linear_cross_entropy(
    hidden: Array,
    weight: Array,
    targets: Array,
    *,
    reduction: Reduction = "mean",
    position_weights: Array = None,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    bias: Array = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    ignore_index: int = -100,
    shard: VocabShard | None = None,
) -> Array:
    """Return ``cross_entropy(hidden @ weight.T, targets)`` without storing the logits."""
    op = "linear_cross_entropy"
    objective = _objective(op, reduction, label_smoothing, z_loss)
    options = Options(bias, logit_scale, softcap, temperature, ignore_index, shard)
    inputs = from_head(op, hidden, weight, targets, options, mean=label_smoothing > 0)
    factors = _factors(op, position_weights, inputs)
    if reduction != "none" and shard is None and is_tensor(inputs.values):
        from surescore.logprobs import _loss_op

        if _loss_op.applies(inputs.values, inputs.weight, inputs.bias, factors):
            arguments = (inputs.values, inputs.weight, inputs.bias, inputs.targets, inputs.request)
            return _reduce(_loss_op.total_loss(*arguments, objective, factors), inputs, reduction)
    return _loss(inputs, objective, reduction, factors)


def _objective(op: str, reduction: str, label_smoothing: float, z_loss: float) -> Objective:
    if reduction not in ("mean", "sum", "none"):
        raise InputError(f"{op}: reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    return Objective(
        _checks.number(op, "label_smoothing", label_smoothing, low=0, high=1),
        _checks.number(op, "z_loss", z_loss, low=0),
    )


def _factors(op: str, position_weights: Array, inputs: Inputs) -> Array:
    """Return the weights flat, and 0 where a position is ignored: padding may hold NaN."""
    if position_weights is None:
        return None
    factors = _checks.array(op, "position_weights", position_weights, inputs.values)
    if dtype_name(factors).startswith("complex"):
        raise TypeError(f"{op}: position_weights must be real, got {factors.dtype}")
    _checks.shape(op, "position_weights", factors, inputs.positions, "one for each position")
    factors = cast(factors, result_dtype(inputs.values)).reshape(-1)
    return namespace(factors).where(inputs.targets == inputs.request.ignore_index, 0, factors)


def _loss(inputs: Inputs, objective: Objective, reduction: Reduction, factors: Array) -> Array:
    losses = objective.losses(inputs.summarise())
    if factors is not None:
        losses = losses * factors
    if reduction == "none":
        return inputs.per_position(losses)
    return _reduce(losses.sum(), inputs, reduction)


def _reduce(total: Array, inputs: Inputs, reduction: Reduction) -> Array:
    if reduction == "mean":
        total = total / (inputs.targets != inputs.request.ignore_index).sum().clip(1)
    return cast(total, result_dtype(inputs.values))
