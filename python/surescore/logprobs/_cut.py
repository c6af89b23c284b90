"""The tokens that sampling with top-k and top-p leaves out."""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np

from surescore._base.arrays import AnyArray, cast, is_observed, is_tensor, namespace, result_dtype
from surescore._base.errors import InputError
from surescore.logprobs import _checks
from surescore.logprobs._inputs import Options, from_logits

_FIRST_CANDIDATES = 256
_LOGITS_AT_ONCE = 2**22


def is_cut(scaled: AnyArray, top_k: int | None, top_p: float) -> AnyArray:
    """Say which of the ``[N, V]`` logits top-k and then top-p leave out. Ties are all kept."""
    xp, vocabulary = namespace(scaled), scaled.shape[1]
    if top_k and top_k < vocabulary:
        scaled = xp.where(scaled < _largest(scaled, top_k)[:, -1:], -math.inf, scaled)
    if top_p == 1:
        return scaled == -math.inf
    peak = xp.amax(scaled, 1)[:, None]
    least_mass = top_p * cast(xp.exp(scaled - peak).sum(1), "float64")[:, None]
    # Sorting the whole vocabulary is slow, and its best few usually hold enough.
    count = vocabulary if is_tensor(scaled) and is_observed() else _FIRST_CANDIDATES
    while True:
        best = _largest(scaled, min(count, vocabulary))
        is_short = xp.exp(best - peak).cumsum(1, dtype=xp.float64) < least_mass
        if count >= vocabulary or not is_short[:, -1].any():
            break
        count *= 16
    is_reached = xp.concatenate([xp.ones_like(is_short[:, :1]), is_short[:, :-1]], 1)
    return scaled < xp.amin(xp.where(is_reached, best, math.inf), 1)[:, None]


def _largest(values: AnyArray, count: int) -> AnyArray:
    if is_tensor(values):
        return values.topk(count).values
    return np.sort(np.partition(values, -count)[:, -count:])[:, ::-1]


def cut_logits(
    op: str, logits: AnyArray, targets: AnyArray, options: Options, top_k: Any, top_p: Any
) -> tuple[AnyArray, Options]:
    """Return the logits with ``-inf`` outside the cut, and the options that are still to apply."""
    if top_k is not None and (not isinstance(top_k, int | np.integer) or isinstance(top_k, bool)):
        raise TypeError(f"{op}: top_k must be an integer, got {type(top_k).__name__}")
    if top_k is not None and top_k < 0:
        raise InputError(f"{op}: top_k must be positive, or None or 0 for no cut, got {top_k}")
    top_p = 1.0 if top_p is None else _checks.number(op, "top_p", top_p, low=0, high=1)
    if top_p == 0:
        raise InputError(f"{op}: top_p must be above 0")
    top_k = int(top_k or 0)
    if not top_k and top_p == 1:
        return logits, options
    if options.shard is not None:
        raise InputError(f"{op}: top_k and top_p need the whole vocabulary, and not a shard")
    logits = _checks.vectors(op, "logits", logits)
    checked = from_logits(op, logits, targets, options)
    bias = None if options.bias is None else checked.bias
    wide, xp = result_dtype(logits), namespace(logits)
    if bias is not None or options.logit_scale != 1 or options.softcap is not None:
        logits = transformed(cast(logits, wide), bias, options._replace(temperature=1.0))
        options = options._replace(bias=None, logit_scale=1.0, softcap=None)
    rows = (logits.detach() if is_tensor(logits) else logits).reshape(-1, logits.shape[-1])
    is_whole = is_tensor(rows) and is_observed()
    step = max(len(rows) if is_whole else _LOGITS_AT_ONCE // rows.shape[1], 1)
    with nullcontext() if is_tensor(rows) else np.errstate(invalid="ignore"):
        parts = [
            is_cut(cast(rows[start : start + step], wide) / options.temperature, top_k, top_p)
            for start in range(0, max(len(rows), 1), step)
        ]
    return xp.where(xp.concatenate(parts).reshape(logits.shape), -math.inf, logits), options


def transformed(logits: AnyArray, bias: AnyArray, options: Options) -> AnyArray:
    """Apply the bias, the scale, the cap and the temperature."""
    logits = logits if bias is None else logits + bias
    logits = logits if options.logit_scale == 1 else logits * options.logit_scale
    if options.softcap is not None:
        logits = namespace(logits).tanh(logits / options.softcap) * options.softcap
    return logits if options.temperature == 1 else logits / options.temperature
