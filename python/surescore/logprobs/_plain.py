"""The row kernels in plain array operations, for devices that have no kernels of ours."""

from collections.abc import Iterator
from math import inf, nan

from surescore._base.arrays import AnyArray, cast, is_tensor, namespace, result_dtype
from surescore.logprobs._summary import (
    CAPPED_PEAK,
    DIVERGENCE,
    ENTROPY,
    LOG_MASS,
    LOGPROB,
    LOGSUMEXP,
    MEAN_LOGPROB,
    SummaryRequest,
    Transform,
)

# Each operation makes a temporary of a block's size. A CPU keeps those in its cache.
_CPU_BLOCK, _DEVICE_BLOCK = 1 << 18, 1 << 24


def blocks(logits: AnyArray) -> Iterator[slice]:
    """Cut ``[rows, tokens]`` into blocks of rows. No rows make one empty block."""
    most = _DEVICE_BLOCK if is_tensor(logits) and not logits.is_cpu else _CPU_BLOCK
    step = max(most // logits.shape[1], 1)
    return (slice(start, start + step) for start in range(0, max(len(logits), 1), step))


def biased(logits: AnyArray, bias: AnyArray) -> AnyArray:
    logits = cast(logits, result_dtype(logits))
    return logits if bias is None else logits + bias


def capped(u: AnyArray, transform: Transform) -> AnyArray:
    if not transform.cap:
        return u
    xp = namespace(u)
    return xp.where(u == -inf, u, transform.cap * xp.tanh(transform.cap_slope * u))


def log_softmax(
    z: AnyArray, capped_peak: AnyArray, log_mass: AnyArray, transform: Transform
) -> AnyArray:
    """Normalise capped logits, which may be any of their row's tokens."""
    dtype = result_dtype(z)
    gaps = (z - cast(capped_peak, dtype)[:, None]) * transform.scale
    return gaps - cast(log_mass, dtype)[:, None]


def through_transform(gradient: AnyArray, z: AnyArray, transform: Transform) -> AnyArray:
    """Carry a gradient at the softmax's input back to the logits whose capped values are z."""
    if transform.cap:
        ratio = (z / transform.cap).clip(-1, None)
        gradient = gradient * (transform.cap * transform.cap_slope) * (1 - ratio * ratio)
    return gradient * transform.scale


def weighted(probs: AnyArray, values: AnyArray) -> AnyArray:
    """Multiply, where a token with no probability gives 0 even if its value is infinite."""
    return probs * namespace(probs).where(probs == 0, 0.0, values)


def _normalisers(z: AnyArray, transform: Transform) -> tuple[AnyArray, AnyArray]:
    peak = z.amax(1)
    shift = peak.where(peak != -inf, 0.0)
    return peak, ((z - shift[:, None]) * transform.scale).exp().sum(1).log()


def _flat(logits: AnyArray) -> AnyArray:
    return logits.reshape(-1, logits.shape[-1])


def summarise(
    logits: AnyArray, weight: None, bias: AnyArray, targets: AnyArray, request: SummaryRequest
) -> AnyArray:
    torch, logits, transform = namespace(logits), _flat(logits), request.transform
    parts = []
    for rows in blocks(logits):
        u, target = biased(logits[rows], bias), targets[rows]
        z, place = capped(u, transform), target - request.first_token
        top, stored_log_mass = _normalisers(z, transform)
        stored_log_mass = stored_log_mass.where((target >= 0) & (target < request.vocabulary), nan)
        log_mass = stored_log_mass.where(stored_log_mass != -inf, nan)
        inside = place.clamp(0, z.shape[1] - 1)
        chosen = z.gather(1, inside[:, None]).where((inside == place)[:, None], -inf)
        entropy = mean = greedy = torch.zeros_like(top)
        if request.details or request.mean_logprob:
            logprobs = log_softmax(z, top, log_mass, transform)
        if request.details:
            entropy = -weighted(logprobs.exp(), logprobs).sum(1)
            greedy = ((u.argmax(1) == place) & ~log_mass.isnan()).to(top.dtype)
        if request.mean_logprob:
            mean = logprobs.mean(1)
        logprob = log_softmax(chosen, top, log_mass, transform)[:, 0]
        logsumexp = transform.scale * top + log_mass
        fields = [logprob, entropy, logsumexp, mean, greedy, u.amax(1), top, stored_log_mass]
        parts.append(torch.stack(fields).where(target != request.ignore_index, 0.0))
    return torch.cat(parts, 1)


def write_gradient(
    logits: AnyArray,
    bias: AnyArray,
    targets: AnyArray,
    request: SummaryRequest,
    summary: AnyArray,
    upstream: AnyArray,
    out: AnyArray,
) -> None:
    torch, logits, transform = namespace(logits), _flat(logits), request.transform
    tokens = request.first_token + torch.arange(logits.shape[1], device=logits.device)
    for rows in blocks(logits):
        z, target = capped(biased(logits[rows], bias), transform), targets[rows, None]
        logprobs = log_softmax(z, summary[CAPPED_PEAK, rows], summary[LOG_MASS, rows], transform)
        probs, at = logprobs.exp(), upstream[:, rows, None]
        gradient = probs * (at[LOGSUMEXP] - at[LOGPROB] - at[MEAN_LOGPROB])
        gradient += at[LOGPROB].where(tokens == target, 0.0) + at[MEAN_LOGPROB] / request.vocabulary
        if request.details:
            gradient -= at[ENTROPY] * weighted(probs, logprobs + summary[ENTROPY, rows, None])
        gradient = through_transform(gradient, z, transform)
        out[rows] = gradient.where(target != request.ignore_index, 0.0)


def divergence(p: AnyArray, q: AnyArray, kept: AnyArray, transform: Transform) -> AnyArray:
    torch, p, q = namespace(p), _flat(p), _flat(q)
    parts = []
    for rows in blocks(p):
        z_p, z_q = (capped(biased(logits[rows], None), transform) for logits in (p, q))
        of_p, of_q = _normalisers(z_p, transform), _normalisers(z_q, transform)
        log_p, log_q = log_softmax(z_p, *of_p, transform), log_softmax(z_q, *of_q, transform)
        value = weighted(log_p.exp(), log_p - log_q).sum(1).clamp(min=0)
        value = value.where(~((z_q == -inf) & (z_p != -inf)).any(1), inf)
        value = value.where((of_p[1] + of_q[1]).isfinite(), nan)
        parts.append(torch.stack([value, *of_p, *of_q]).where(kept[rows], 0.0))
    return torch.cat(parts, 1)


def write_divergence_gradients(
    p: AnyArray,
    q: AnyArray,
    kept: AnyArray,
    transform: Transform,
    table: AnyArray,
    upstream: AnyArray,
    out_p: AnyArray,
    out_q: AnyArray,
) -> None:
    p, q = _flat(p), _flat(q)
    for rows in blocks(p):
        z_p, z_q = (capped(biased(logits[rows], None), transform) for logits in (p, q))
        log_p = log_softmax(z_p, table[1, rows], table[2, rows], transform)
        log_q = log_softmax(z_q, table[3, rows], table[4, rows], transform)
        at, live = upstream[rows, None], kept[rows, None]
        if out_p is not None:
            slope = weighted(log_p.exp(), log_p - log_q - table[DIVERGENCE, rows, None])
            out_p[rows] = through_transform(at * slope, z_p, transform).where(live, 0.0)
        if out_q is not None:
            slope = log_q.exp() - log_p.exp()
            out_q[rows] = through_transform(at * slope, z_q, transform).where(live, 0.0)
