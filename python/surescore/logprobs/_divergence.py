"""Divergences between two models' next-token distributions."""

from surescore._base.arrays import AnyArray, Array, ArrayLike, cast, namespace, result_dtype
from surescore._base.errors import InputError
from surescore.logprobs import _checks
from surescore.logprobs._inputs import Options, deferred_head, masked_head, run
from surescore.logprobs._losses import Reduction
from surescore.logprobs._plan import Job, LogitSource
from surescore.logprobs._summary import SummaryRequest


def token_kl(
    logits_p: Array,
    logits_q: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
) -> Array:
    """Return KL(p || q) over the whole vocabulary at each position, differentiable in both.

    Parameters
    ----------
    logits_p
        ``[..., V]``.
    logits_q
        The same shape; its dtype may differ.
    mask
        ``[...]``. Where it is false or 0 the result is 0, and costs no work.
    logit_scale, softcap, temperature
        As in `token_logprobs`. They apply to both sides.

    Returns
    -------
    array
        ``[...]``, in nats. It is infinite where q masks a token that p does not.

    Examples
    --------
    >>> surescore.token_kl(np.array([[0.0, -np.inf]]), np.zeros((1, 2))).round(4)
    array([0.6931])
    """
    op = "token_kl"
    p = _checks.vectors(op, "logits_p", logits_p)
    q = _checks.vectors(op, "logits_q", logits_q, p)
    _checks.shape(op, "logits_q", q, p.shape, "like logits_p")
    kept = _checks.mask(op, mask, p, p.shape[:-1]).reshape(-1)
    transform = _checks.transform(op, logit_scale, softcap, temperature)
    if result_dtype(p) != result_dtype(q):
        p, q = cast(p, "float64"), cast(q, "float64")
    job = Job(
        "kl", SummaryRequest(transform, -1, 0, p.shape[-1], details=False, mean_logprob=False)
    )
    keys = cast(kept, "int64") - 1
    models = [LogitSource(logits, None, None) for logits in (p, q)]
    return run(models, keys, None, job)[1].reshape(p.shape[:-1])


def linear_kl(
    hidden_p: Array,
    weight_p: ArrayLike,
    hidden_q: ArrayLike,
    weight_q: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    reduction: Reduction = "none",
    position_weights: ArrayLike | None = None,
    bias_p: ArrayLike | None = None,
    bias_q: ArrayLike | None = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    memory_budget: int | None = None,
) -> Array:
    """Return KL(p || q) between two heads at each position, without storing all their logits.

    Parameters
    ----------
    hidden_p
        ``[..., D]``. In distillation, p is usually the teacher.
    weight_p
        ``[V, D]``.
    hidden_q
        ``[..., E]``, at the same positions. Its width and dtype may differ.
    weight_q
        ``[V, E]``.
    mask
        ``[...]``. Where it is false or 0 the result is 0, and there is no gradient.
    reduction
        With ``"mean"`` or ``"sum"`` over the positions that count, the gradients are found in the
        forward pass, so no logit is computed twice.
    position_weights
        Multiply each position's value. A mean still divides by their number.
    bias_p
        ``[V]``, added to the logits of p.
    bias_q
        The same for q.
    logit_scale, softcap, temperature
        As in `token_logprobs`. They apply to both sides.
    memory_budget
        The bytes of logits that may be held at once, as in `linear_logprobs`.

    Returns
    -------
    array
        The divergence at each position in nats, or its mean or sum. It is differentiable in both
        heads, and is not multiplied by the squared temperature.

    Examples
    --------
    >>> import torch
    >>> hidden, weight = torch.randn(2, 5, 16, requires_grad=True), torch.randn(100, 16)
    >>> teacher = torch.randn(2, 5, 32), torch.randn(100, 32)
    >>> surescore.linear_kl(*teacher, hidden, weight, reduction="mean").backward()
    """
    options = Options(None, logit_scale, softcap, temperature, -1, None, memory_budget)
    p = hidden_p, weight_p, options._replace(bias=bias_p)
    q = hidden_q, weight_q, options._replace(bias=bias_q)
    return _between("linear_kl", (p, q), 0.0, mask, reduction, position_weights)


def linear_jsd(
    hidden_p: Array,
    weight_p: ArrayLike,
    hidden_q: ArrayLike,
    weight_q: ArrayLike,
    *,
    beta: float = 0.5,
    mask: ArrayLike | None = None,
    reduction: Reduction = "none",
    position_weights: ArrayLike | None = None,
    bias_p: ArrayLike | None = None,
    bias_q: ArrayLike | None = None,
    logit_scale: float = 1.0,
    softcap: float | None = None,
    temperature: float = 1.0,
    memory_budget: int | None = None,
) -> Array:
    """Return the generalised Jensen-Shannon divergence between two heads at each position.

    With ``m = beta * p + (1 - beta) * q``, it is ``beta * KL(p || m) + (1 - beta) * KL(q || m)``.

    Parameters
    ----------
    hidden_p, weight_p, hidden_q, weight_q
        The two heads, as in `linear_kl`.
    beta
        From 0 to 1. The formula is 0 at both ends, so as is usual in distillation, 0 gives KL(p ||
        q) and 1 gives KL(q || p).
    mask, reduction, position_weights, bias_p, bias_q
        As in `linear_kl`.
    logit_scale, softcap, temperature
        As in `token_logprobs`. They apply to both sides.
    memory_budget
        The bytes of logits that may be held at once, as in `linear_logprobs`.

    Returns
    -------
    array
        The divergence at each position in nats, or its mean or sum.

    Examples
    --------
    >>> import torch
    >>> hidden, weight = torch.randn(2, 5, 16, requires_grad=True), torch.randn(100, 16)
    >>> teacher = torch.randn(2, 5, 32), torch.randn(100, 32)
    >>> bool((surescore.linear_jsd(*teacher, hidden, weight) < np.log(2) + 1e-4).all())
    True
    """
    beta = _checks.number("linear_jsd", "beta", beta, low=0, high=1)
    options = Options(None, logit_scale, softcap, temperature, -1, None, memory_budget)
    p = hidden_p, weight_p, options._replace(bias=bias_p)
    q = hidden_q, weight_q, options._replace(bias=bias_q)
    return _between("linear_jsd", (p, q), beta, mask, reduction, position_weights)


def summed_jsd(
    p: AnyArray, q: AnyArray, beta: float, mask: AnyArray, temperature: float
) -> AnyArray:
    """Return the sum of `linear_jsd` between two deferred logits, or None if they do not fuse."""
    options = Options(None, 1.0, None, temperature, -1, None)
    # The kernels apply one scale and one cap to both, so each head applies its own beforehand.
    first, second = (deferred_head(one, options, as_steps=True) for one in (p, q))
    if first is None or second is None:
        return None
    # The deferred head's operands already have the types that autocast gave them.
    with namespace(p).autocast(p.device.type, enabled=False):
        return _between("linear_jsd", (first, second), beta, mask, "sum", None)


def _between(
    op: str,
    heads: tuple[tuple[AnyArray, AnyArray, Options], ...],
    beta: float,
    mask: AnyArray,
    reduction: str,
    position_weights: AnyArray,
) -> AnyArray:
    _checks.reduction(op, reduction)
    p, q = (
        masked_head(f"{op}, for {name}", hidden, weight, mask, options)
        for name, (hidden, weight, options) in zip("pq", heads, strict=True)
    )
    _checks.array(op, "hidden_q", q.values, p.values)
    if p.positions != q.positions or p.request.vocabulary != q.request.vocabulary:
        shapes = [(*one.positions, one.request.vocabulary) for one in (p, q)]
        raise InputError(
            f"{op}: the two heads must give logits of one shape, got {shapes[0]} and {shapes[1]}. "
            "If one vocabulary is only padded further, slice that weight."
        )
    p, q = (q, p) if beta == 1 else (p, q)
    models = [LogitSource(head.values, head.weight, head.bias) for head in (p, q)]
    if result_dtype(p.values) != result_dtype(q.values):
        models = [
            LogitSource(*(x if x is None else cast(x, "float64") for x in one)) for one in models
        ]
    kind, parameters = ("jsd", (beta,)) if 0 < beta < 1 else ("kl", ())
    job = Job(kind, p.request, parameters, reduction, p.budget, (p.rounding, q.rounding))
    result = run(models, p.targets, p.factors(op, position_weights), job)[1]
    return result.reshape(p.positions) if reduction == "none" else result
