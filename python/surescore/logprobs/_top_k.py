"""The log-probabilities of several tokens at each position: the likeliest, or given ones."""

from typing import Generic, NamedTuple

import numpy as np

from surescore._base.arrays import AnyArray, Array, ArrayLike, cast, result_dtype
from surescore._base.errors import InputError
from surescore.logprobs import _checks
from surescore.logprobs._inputs import Inputs, Options, masked_head
from surescore.logprobs._support import check_ids

_MOST_TOKENS = 1 << 24  # Their ids travel in a table of float32.


class TopK(NamedTuple, Generic[Array]):
    """The likeliest tokens at each position.

    Attributes
    ----------
    logprobs
        ``[..., k]``, best first, and differentiable.
    indices
        The tokens' ids, in the same order.

    Examples
    --------
    >>> surescore.linear_top_k(np.array([[1.0, 3.0, 2.0]]), np.eye(3), 2).indices
    array([[1, 2]])
    """

    logprobs: Array
    indices: Array


def linear_top_k(
    hidden: Array,
    weight: ArrayLike,
    k: int,
    *,
    mask: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    memory_budget: int | None = None,
) -> TopK[Array]:
    """Return the k likeliest tokens at each position, without storing all the logits.

    The log-probabilities are those of the whole vocabulary, and are not normalised again over the k
    tokens. Equally likely tokens come in no particular order. To train a student on the result,
    pass its ``indices`` to `linear_logprobs` as the targets.

    Parameters
    ----------
    hidden
        The hidden states, ``[..., D]``.
    weight
        The head's weight, ``[V, D]``, as in ``torch.nn.Linear``.
    k
        From 1 to the size of the vocabulary.
    mask
        ``[...]``. Where it is false or 0 the log-probabilities are 0, and the indices are -100,
        which `linear_logprobs` ignores.
    bias, logit_scale, softcap, temperature
        As in `token_logprobs`.
    memory_budget
        The bytes of logits that may be held at once, as in `linear_logprobs`.

    Returns
    -------
    TopK
        The tokens and their log-probabilities, best first.

    Examples
    --------
    >>> import torch
    >>> hidden, weight = torch.randn(2, 5, 16, requires_grad=True), torch.randn(100, 16)
    >>> surescore.linear_top_k(hidden, weight, 3).indices.shape
    torch.Size([2, 5, 3])
    """
    op = "linear_top_k"
    options = Options(bias, logit_scale, softcap, temperature, -100, None, memory_budget)
    inputs = masked_head(op, hidden, weight, mask, options)
    if not isinstance(k, int | np.integer) or isinstance(k, bool):
        raise TypeError(f"{op}: k must be an integer, got {type(k).__name__}")
    if not 1 <= k <= inputs.request.vocabulary:
        raise InputError(f"{op}: k must be from 1 to {inputs.request.vocabulary}, got {k}")
    logprobs, table = _logprobs(op, "top_k", inputs, int(k))
    # The table is 0 where a position does not count.
    indices = cast(table[k : 2 * k].T, "int64") + inputs.targets[:, None]
    return TopK(logprobs, indices.reshape(*inputs.positions, k))


def chosen_logprobs(
    op: str, hidden: AnyArray, weight: AnyArray, tokens: AnyArray, options: Options
) -> AnyArray:
    """Return the log-probabilities of ``[..., k]`` tokens."""
    inputs = masked_head(op, hidden, weight, None, options)
    tokens = _checks.integers(op, "targets", tokens, inputs.values)
    k = max(tokens.shape[-1], 1)
    _checks.shape(op, "targets", tokens, (*inputs.positions, k), "or one for each position")
    if inputs.shard is not None:
        raise InputError(f"{op}: a head that is split over ranks takes one target at each position")
    vocabulary, ignored = inputs.request.vocabulary, inputs.request.ignore_index
    check_ids(op, "targets", tokens, vocabulary, ignored, f"ignore_index ({ignored})")
    return _logprobs(op, "chosen", inputs._replace(targets=tokens.reshape(-1, k)), k)[0]


def _logprobs(op: str, kind: str, inputs: Inputs, k: int) -> tuple[AnyArray, AnyArray]:
    if inputs.request.vocabulary > _MOST_TOKENS:
        raise InputError(f"{op}: the vocabulary may have at most {_MOST_TOKENS:,} tokens")
    table = inputs.run(kind, float(k))[0]
    logprobs = cast(table[:k].T, result_dtype(inputs.values), copy=True)
    return logprobs.reshape(*inputs.positions, k), table
