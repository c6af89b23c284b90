"""Log-probabilities over a few given tokens at each position, with work in their number alone."""

import math

import numpy as np

from surescore._base.arrays import AnyArray, cast, is_observed, is_tensor, namespace, result_dtype
from surescore._base.errors import InputError
from surescore.logprobs import _checks
from surescore.logprobs._backends import uses_core
from surescore.logprobs._cut import transformed
from surescore.logprobs._inputs import Options, masked_head

_WEIGHTS_AT_ONCE = {True: 2**19, False: 2**27}  # The CPU's should stay in its cache.


def supported_logprobs(
    op: str,
    hidden: AnyArray,
    weight: AnyArray,
    targets: AnyArray,
    support: AnyArray,
    options: Options,
) -> AnyArray:
    if options.shard is not None:
        raise InputError(f"{op}: support needs the whole vocabulary, and not a shard")
    inputs = masked_head(op, hidden, weight, None, options)
    values, positions, xp = inputs.values, tuple(inputs.positions), namespace(inputs.values)
    support = _checks.integers(op, "support", support, values)
    width = max(support.shape[-1], 1) if support.ndim else 1
    _checks.shape(op, "support", support, (*positions, width), "some tokens for each position")
    targets = _checks.integers(op, "targets", targets, values)
    k = tuple(targets.shape[len(positions) :][:1])
    _checks.shape(op, "targets", targets, (*positions, *k), "one or k for each position")
    vocabulary, ignored = inputs.request.vocabulary, inputs.request.ignore_index
    check_ids(op, "targets", targets, vocabulary, ignored, f"ignore_index ({ignored})")
    check_ids(op, "support", support, vocabulary, -1, "-1")

    chosen = targets.reshape(len(values), math.prod(k))
    is_ignored = chosen == ignored
    is_unused = is_ignored.all(1)[:, None]  # Such a position may hold NaN.
    ids = distinct(support.reshape(len(values), width))
    rows = ids.clip(0, vocabulary - 1)
    logits = products(xp.where(is_unused, 0, values), inputs.weight, rows)
    logits = transformed(logits, None if inputs.bias is None else inputs.bias[rows], options)
    logprobs = logits - normaliser(logits, ids)
    is_target = (ids[:, None, :] == chosen[:, :, None]) & (ids >= 0)[:, None, :]
    found = xp.where(is_target, logprobs[:, None, :], 0).sum(2)
    found = xp.where(is_target.any(2), found, -math.inf)
    # A GPU is not made to wait for a check, so a token that does not exist gives NaN there.
    is_bad = ((ids < -1) | (ids >= vocabulary)).any(1)[:, None]
    found = xp.where(is_bad | (chosen < 0) | (chosen >= vocabulary), math.nan, found)
    return xp.where(is_ignored, 0, found).reshape(targets.shape)


def check_ids(op: str, name: str, ids: AnyArray, vocabulary: int, pad: int, padding: str) -> None:
    if not uses_core(ids) or (is_tensor(ids) and is_observed()):
        return
    if len(bad := ids[((ids < 0) | (ids >= vocabulary)) & (ids != pad)]):
        raise InputError(
            f"{op}: {name} must be from 0 to {vocabulary - 1} or {padding}, got {int(bad[0])}"
        )


def distinct(ids: AnyArray) -> AnyArray:
    """Sort each row of ``[N, K]`` ids, and put -1 in place of the repeats."""
    xp = namespace(ids)
    ids = ids.sort().values if is_tensor(ids) else np.sort(ids)
    return xp.concatenate([ids[:, :1], xp.where(ids[:, 1:] == ids[:, :-1], -1, ids[:, 1:])], 1)


def normaliser(logits: AnyArray, ids: AnyArray) -> AnyArray:
    """Return the ``[N, 1]`` logsumexp of the logits whose ids are not padding."""
    xp = namespace(logits)
    is_padding = (ids < 0) & (ids >= 0).any(1)[:, None]  # An empty row must not spread NaN.
    logits = xp.where(is_padding, -math.inf, logits)
    return (logits.logsumexp(1) if is_tensor(logits) else np.logaddexp.reduce(logits, 1))[:, None]


def products(hidden: AnyArray, weight: AnyArray, ids: AnyArray) -> AnyArray:
    """Return the ``[N, K]`` entries of ``hidden @ weight.T`` at `ids`, in float32 or float64."""
    if not is_tensor(hidden):
        return gathered_products(hidden, weight, ids)
    from surescore.logprobs._support_op import Products

    return Products.apply(hidden, weight, ids)  # type: ignore[no-untyped-call]


def gathered_products(hidden: AnyArray, weight: AnyArray, ids: AnyArray) -> AnyArray:
    wide, xp = result_dtype(hidden), namespace(hidden)
    step = _WEIGHTS_AT_ONCE[uses_core(hidden)] // max(ids.shape[1] * hidden.shape[1], 1)
    if is_tensor(hidden) and xp.compiler.is_compiling():  # It fuses the gather with the sum.
        step = len(ids)
    parts = []
    for start in range(0, max(len(ids), 1), max(step, 1)):
        block = slice(start, start + max(step, 1))
        rows = xp.embedding(weight, ids[block]) if is_tensor(weight) else weight[ids[block]]
        rows = cast(rows, wide)
        rows *= cast(hidden[block], wide)[:, None, :]  # A matrix product might round to TF32.
        parts.append(rows.sum(2))
    return xp.concatenate(parts)
