"""Per-token log-probabilities and statistics."""

import math
from typing import Any, Generic, NamedTuple

from surescore._base.arrays import AnyArray, Array, ArrayLike, namespace
from surescore.logprobs import _shortcut
from surescore.logprobs._cut import cut_logits
from surescore.logprobs._inputs import Inputs, Options, from_head, from_logits
from surescore.logprobs._shard import VocabShard
from surescore.logprobs._summary import ENTROPY, GREEDY, LOGSUMEXP
from surescore.logprobs._support import supported_logprobs
from surescore.logprobs._top_k import chosen_logprobs


class TokenStats(NamedTuple, Generic[Array]):
    """Arrays of the targets' shape, in nats. All but `is_greedy` are differentiable.

    Attributes
    ----------
    logprob
        The target's log-probability.
    entropy
        The entropy of the whole distribution.
    logsumexp
        The log of the softmax's denominator.
    is_greedy
        Whether the target is the likeliest token.

    Examples
    --------
    >>> logprob, entropy, logsumexp, is_greedy = surescore.token_stats(np.eye(3), np.arange(3))
    >>> is_greedy
    array([ True,  True,  True])
    """

    logprob: Array
    entropy: Array
    logsumexp: Array
    is_greedy: Array


def token_logprobs(
    logits: Array,
    targets: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    ignore_index: int = -100,
    shard: VocabShard | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
) -> Array:
    """Return ``log_softmax(logits)`` at each target, reading the logits once.

    Parameters
    ----------
    logits
        ``[..., V]``, a NumPy array or a tensor, with any strides. ``-inf`` masks a token.
    targets
        ``[...]`` token ids. They are not shifted.
    bias
        ``[V]``, added to the logits first.
    logit_scale
        Multiplies the logits next.
    softcap
        Then maps each logit ``x`` to ``softcap * tanh(x / softcap)``.
    temperature
        Divides the logits last.
    ignore_index
        A target that gives 0, has no gradient and costs no work.
    shard
        Says that the logits and bias are this rank's slice of the vocabulary.
    top_k, top_p
        Normalise over the tokens that a sampler with these settings draws from: the `top_k`
        likeliest, and of those the fewest that hold `top_p` of the probability, after the
        temperature. Ties are all kept. A target outside them gives ``-inf``, with no gradient.

    Returns
    -------
    array
        ``[...]``, of the same kind as `logits`. It is float32, or float64 for float64 input. A row
        that holds NaN or ``+inf``, or has every token masked, gives NaN.

    Examples
    --------
    >>> np.exp(surescore.token_logprobs(np.log([[1.0, 3.0]]), np.array([1])))
    array([0.75])
    """
    options = Options(bias, logit_scale, softcap, temperature, ignore_index, shard)
    if top_k is not None or top_p is not None:
        logits, options = cut_logits("token_logprobs", logits, targets, options, top_k, top_p)
        return _possible(_logprobs(from_logits("token_logprobs", logits, targets, options)))
    if options.are_default():
        found = _shortcut.logprobs(logits, targets)
        if found is not None:
            return found
    return _logprobs(from_logits("token_logprobs", logits, targets, options))


def token_stats(
    logits: Array,
    targets: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    ignore_index: int = -100,
    shard: VocabShard | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
) -> TokenStats[Array]:
    """Return each position's log-probability, entropy, logsumexp and greedy match, in one pass.

    Parameters
    ----------
    logits
        ``[..., V]``, a NumPy array or a tensor, with any strides. ``-inf`` masks a token.
    targets
        ``[...]`` token ids. They are not shifted.
    bias, logit_scale, softcap, temperature, ignore_index, shard, top_k, top_p
        As in `token_logprobs`.

    Returns
    -------
    TokenStats
        The four arrays. Of equal maxima, the first is the greedy token.

    Examples
    --------
    >>> stats = surescore.token_stats(np.zeros((1, 8)), np.array([0]))
    >>> np.exp(stats.entropy), stats.is_greedy
    (array([8.]), array([ True]))
    """
    options = Options(bias, logit_scale, softcap, temperature, ignore_index, shard)
    if top_k is None and top_p is None:
        return _stats(from_logits("token_stats", logits, targets, options, details=True))
    logits, options = cut_logits("token_stats", logits, targets, options, top_k, top_p)
    stats = _stats(from_logits("token_stats", logits, targets, options, details=True))
    return stats._replace(logprob=_possible(stats.logprob))


def linear_logprobs(
    hidden: Array,
    weight: ArrayLike,
    targets: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    ignore_index: int = -100,
    shard: VocabShard | None = None,
    memory_budget: int | None = None,
    support: ArrayLike | None = None,
) -> Array:
    """Return ``token_logprobs(hidden @ weight.T, targets)`` without storing all the logits.

    Parameters
    ----------
    hidden
        The hidden states, ``[..., D]``.
    weight
        The head's weight, ``[V, D]``, as in ``torch.nn.Linear``.
    targets
        ``[...]`` token ids, or ``[..., k]`` for k tokens at each position.
    bias, logit_scale, softcap, temperature, ignore_index, shard
        As in `token_logprobs`.
    memory_budget
        The bytes of logits that may be held at once, to save computing them again for the
        gradients. The default is 200 MiB on the CPU and 1 GiB on other devices.
    support
        ``[..., K]`` token ids, padded with -1, such as those that a sampler drew from. Each
        position is normalised over these alone, so the work grows with K and not with V. A target
        outside them gives ``-inf``, with no gradient.

    Returns
    -------
    array
        The log-probabilities, in the shape of `targets`.

    Examples
    --------
    >>> import torch
    >>> hidden, weight = torch.randn(2, 5, 16, requires_grad=True), torch.randn(100, 16)
    >>> targets = torch.randint(100, (2, 5))
    >>> surescore.linear_logprobs(hidden, weight, targets).shape
    torch.Size([2, 5])
    """
    options = Options(bias, logit_scale, softcap, temperature, ignore_index, shard, memory_budget)
    if support is not None:
        return supported_logprobs("linear_logprobs", hidden, weight, targets, support, options)
    if getattr(targets, "ndim", 0) == getattr(hidden, "ndim", -1):
        return chosen_logprobs("linear_logprobs", hidden, weight, targets, options)
    return _logprobs(from_head("linear_logprobs", hidden, weight, targets, options))


def linear_token_stats(
    hidden: Array,
    weight: ArrayLike,
    targets: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    ignore_index: int = -100,
    shard: VocabShard | None = None,
    memory_budget: int | None = None,
) -> TokenStats[Array]:
    """Return ``token_stats(hidden @ weight.T, targets)`` without storing all the logits.

    Parameters
    ----------
    hidden
        The hidden states, ``[..., D]``.
    weight
        The head's weight, ``[V, D]``, as in ``torch.nn.Linear``.
    targets
        ``[...]`` token ids. They are not shifted.
    bias, logit_scale, softcap, temperature, ignore_index, shard
        As in `token_logprobs`.
    memory_budget
        The bytes of logits that may be held at once, as in `linear_logprobs`.

    Returns
    -------
    TokenStats
        Each position's log-probability, entropy, logsumexp and greedy match.

    Examples
    --------
    >>> import torch
    >>> hidden, weight = torch.randn(2, 5, 16, requires_grad=True), torch.randn(100, 16)
    >>> targets = torch.randint(100, (2, 5))
    >>> stats = surescore.linear_token_stats(hidden, weight, targets)
    >>> (-stats.logprob - 0.01 * stats.entropy).mean().backward()
    """
    options = Options(bias, logit_scale, softcap, temperature, ignore_index, shard, memory_budget)
    return _stats(from_head("linear_token_stats", hidden, weight, targets, options, details=True))


def _logprobs(inputs: Inputs) -> AnyArray:
    return inputs.run("summary")[1]


def _possible(logprobs: AnyArray) -> AnyArray:
    """Stop the gradient at a target that cannot be drawn."""
    return namespace(logprobs).where(logprobs == -math.inf, -math.inf, logprobs)


def _stats(inputs: Inputs) -> TokenStats[Any]:
    summary, logprobs = inputs.run("summary")
    return TokenStats(
        logprobs,
        inputs.per_position(summary[ENTROPY]),
        inputs.per_position(summary[LOGSUMEXP]),
        (summary[GREEDY] != 0).reshape(inputs.positions),
    )
