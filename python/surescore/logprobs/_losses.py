"""Cross-entropy losses."""

from typing import Literal, TypeAlias

from surescore._base.arrays import AnyArray, Array, ArrayLike
from surescore.logprobs import _checks, _shortcut
from surescore.logprobs._inputs import Inputs, Options, from_deferred, from_head, from_logits
from surescore.logprobs._shard import VocabShard

Reduction: TypeAlias = Literal["mean", "sum", "none"]


def cross_entropy(
    logits: Array,
    targets: ArrayLike,
    *,
    reduction: Reduction = "mean",
    position_weights: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    bias: ArrayLike | None = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    ignore_index: int = -100,
    shard: VocabShard | None = None,
) -> Array:
    """Return the cross-entropy of `logits`, whose classes are on the last axis.

    Parameters
    ----------
    logits
        ``[..., V]``, a NumPy array or a tensor, with any strides. ``-inf`` masks a token.
    targets
        ``[...]`` token ids. They are not shifted.
    reduction
        ``"mean"``, ``"sum"`` or ``"none"``. The mean is over positions that are not ignored, and is
        0 if there are none.
    position_weights
        Multiply each position's loss. A mean still divides by their number.
    label_smoothing
        The share of the target's probability that is spread over all tokens.
    z_loss
        Adds this times the squared logsumexp to each position's loss.
    bias, logit_scale, softcap, temperature, ignore_index, shard
        As in `token_logprobs`.

    Returns
    -------
    array
        The loss, or with ``reduction="none"``, one for each position.

    Examples
    --------
    >>> round(float(surescore.cross_entropy(np.zeros((3, 2)), np.array([0, 1, -100]))), 4)
    0.6931
    """
    op = "cross_entropy"
    objective = _objective(op, reduction, label_smoothing, z_loss)
    options = Options(bias, logit_scale, softcap, temperature, ignore_index, shard)
    is_plain = position_weights is None and reduction != "none" and not any(objective)
    if is_plain and options.are_default():
        found = _shortcut.cross_entropy(logits, targets, reduction == "mean")
        if found is not None:
            return found
    inputs = from_logits(op, logits, targets, options, mean=label_smoothing > 0)
    return _loss(op, inputs, objective, reduction, position_weights)


def linear_cross_entropy(
    hidden: Array,
    weight: ArrayLike,
    targets: ArrayLike,
    *,
    reduction: Reduction = "mean",
    position_weights: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    z_loss: float = 0.0,
    bias: ArrayLike | None = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    ignore_index: int = -100,
    shard: VocabShard | None = None,
    memory_budget: int | None = None,
) -> Array:
    """Return ``cross_entropy(hidden @ weight.T, targets)`` without storing all the logits.

    Parameters
    ----------
    hidden
        The hidden states, ``[..., D]``.
    weight
        The head's weight, ``[V, D]``, as in ``torch.nn.Linear``.
    targets
        ``[...]`` token ids. They are not shifted.
    reduction
        ``"mean"``, ``"sum"`` or ``"none"``. The mean is over positions that are not ignored, and is
        0 if there are none.
    position_weights, label_smoothing, z_loss
        As in `cross_entropy`.
    bias, logit_scale, softcap, temperature, ignore_index, shard
        As in `token_logprobs`.
    memory_budget
        The bytes of logits that may be held at once, as in `linear_logprobs`.

    Returns
    -------
    array
        The loss, or with ``reduction="none"``, one for each position.

    Examples
    --------
    >>> import torch
    >>> hidden, weight = torch.randn(2, 5, 16, requires_grad=True), torch.randn(100, 16)
    >>> targets = torch.randint(100, (2, 5))
    >>> surescore.linear_cross_entropy(hidden, weight, targets).backward()
    >>> hidden.grad.shape
    torch.Size([2, 5, 16])
    """
    op = "linear_cross_entropy"
    objective = _objective(op, reduction, label_smoothing, z_loss)
    options = Options(bias, logit_scale, softcap, temperature, ignore_index, shard, memory_budget)
    inputs = from_head(op, hidden, weight, targets, options, mean=label_smoothing > 0)
    return _loss(op, inputs, objective, reduction, position_weights)


def deferred_cross_entropy(
    logits: AnyArray, targets: AnyArray, reduction: str, ignore_index: int, label_smoothing: float
) -> AnyArray:
    """Return the cross-entropy of deferred logits, or None if it cannot be fused."""
    op, options = "cross_entropy", Options(None, 1.0, None, 1.0, ignore_index, None)
    objective = _objective(op, reduction, label_smoothing, 0.0)
    inputs = from_deferred(op, logits, targets, options, mean=label_smoothing > 0)
    return None if inputs is None else _loss(op, inputs, objective, reduction, None)


def _objective(op: str, reduction: str, label_smoothing: float, z_loss: float) -> tuple[float, ...]:
    _checks.reduction(op, reduction)
    return (
        _checks.number(op, "label_smoothing", label_smoothing, low=0, high=1),
        _checks.number(op, "z_loss", z_loss, low=0),
    )


def _loss(
    op: str,
    inputs: Inputs,
    objective: tuple[float, ...],
    reduction: str,
    position_weights: AnyArray,
) -> AnyArray:
    factors = inputs.factors(op, position_weights)
    return inputs.run("cross_entropy", *objective, reduction=reduction, factors=factors)[1]
