"""The table that every back end returns, and how tables for slices of a vocabulary are joined.

A summary is ``[FIELDS, positions]``. With ``u = logit + bias``, the softmax is taken of
``scale * capped(u)``, where ``capped(u)`` is ``cap * tanh(cap_slope * u)``, or ``u`` if cap is 0.
"""

from math import inf, nan
from typing import NamedTuple

import numpy as np

from surescore._base.arrays import AnyArray, namespace

# The first four are differentiable. The peak is the largest u, and the mass is the sum of
# exp(scale * (capped(u) - capped peak)); kept apart, they lose no digits on huge logits.
LOGPROB, ENTROPY, LOGSUMEXP, MEAN_LOGPROB, GREEDY, PEAK, CAPPED_PEAK, LOG_MASS = range(8)
FIELDS = 8

# A divergence's table has the divergence, then the capped peak and log mass of p and of q.
DIVERGENCE = 0
PAIR_FIELDS = 5


class Transform(NamedTuple):
    cap: float
    cap_slope: float
    scale: float


class SummaryRequest(NamedTuple):
    """What to summarise. The logits may be a slice of the vocabulary, from `first_token` on."""

    transform: Transform
    ignore_index: int
    first_token: int
    vocabulary: int
    details: bool  # Without it, ENTROPY is 0 and GREEDY is unspecified.
    mean_logprob: bool


def join(parts: AnyArray, shares: AnyArray, request: SummaryRequest) -> AnyArray:
    """Join ``[slices, FIELDS, positions]`` into the summary of all those slices.

    `shares` are the slices' shares of the joined tokens. Ignored positions come out unspecified.
    """
    xp = namespace(parts)
    scale = request.transform.scale
    with np.errstate(all="ignore"):
        peak, capped_peak = xp.amax(parts[:, PEAK], axis=0), xp.amax(parts[:, CAPPED_PEAK], axis=0)
        empty = parts[:, LOG_MASS] == -inf  # Every token of the slice is masked.
        gaps = scale * (parts[:, CAPPED_PEAK] - capped_peak)
        log_masses = xp.where(empty, -inf, gaps + parts[:, LOG_MASS])
        log_mass = xp.log(xp.exp(log_masses).sum(axis=0))
        log_shares = log_masses - log_mass  # NaN where every slice is empty, as it should be.

        logprob = xp.amax(xp.where(empty, 0.0, parts[:, LOGPROB]) + log_shares, axis=0)
        logsumexp = xp.where(log_mass == -inf, nan, scale * capped_peak + log_mass)
        entropy = mean_logprob = greedy = xp.zeros_like(peak)
        if request.details:
            weights = xp.exp(log_shares)
            terms = xp.where(weights == 0, 0.0, weights * (parts[:, ENTROPY] - log_shares))
            entropy = terms.sum(axis=0)
            at_peak = parts[:, PEAK] == peak
            first_at_peak = at_peak & (at_peak.cumsum(axis=0) == 1) & ~xp.isnan(log_shares)
            greedy = (parts[:, GREEDY] * first_at_peak).sum(axis=0)
        if request.mean_logprob:
            means = xp.where(empty, 0.0, parts[:, MEAN_LOGPROB]) + log_shares
            mean_logprob = (means * shares[:, None]).sum(axis=0)
    return xp.stack(
        [logprob, entropy, logsumexp, mean_logprob, greedy, peak, capped_peak, log_mass]
    )
