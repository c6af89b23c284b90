"""From the logits of scored positions to their scores."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from surescore.logprobs import token_kl, token_stats
from surescore.logprobs._deferred import DeferredLogits
from surescore.logprobs._matmul import multiply
from surescore.scoring._requests import PAIRED_TOKEN_SCORE, TOKEN_SCORE, Tokens, TokenScores

_LOGITS_PER_STRIP = 2**24


def measure(targets: Tokens, logits: Tensor, reference: Tensor | None = None) -> TokenScores:
    """Score `targets`. With a reference's logits, also say how far the model is from it."""
    if reference is None:
        return _score(targets, logits, TOKEN_SCORE)
    own, theirs = _strips_of(logits), _strips_of(reference)
    width = min(logits.shape[1], reference.shape[1])  # One vocabulary may be padded further.
    step = max(_LOGITS_PER_STRIP // width, 1)
    parts = [np.empty(0, PAIRED_TOKEN_SCORE)]
    for start in range(0, len(targets), step):
        rows = slice(start, start + step)
        p, q = theirs(rows), own(rows)
        scores = _score(targets[rows], q, PAIRED_TOKEN_SCORE)
        scores["reference"] = _score(targets[rows], p, TOKEN_SCORE)
        p, q = p.to(q.device)[:, :width], q[:, :width]
        scores["kl"] = token_kl(p, q).cpu().numpy()
        scores["agrees"] = (p.argmax(1) == q.argmax(1)).cpu().numpy()
        parts.append(scores)
    return np.concatenate(parts)


def _score(targets: Tokens, logits: Tensor, dtype: np.dtype[np.void]) -> TokenScores:
    stats = token_stats(logits, torch.from_numpy(targets).long().to(logits.device))
    scores = np.empty(len(targets), dtype)
    scores["logprob"] = stats.logprob.cpu().numpy()
    scores["is_greedy"] = stats.is_greedy.cpu().numpy()
    return scores


def _strips_of(logits: Tensor) -> Callable[[slice], Tensor]:
    """Return a way to some rows of the logits, which computes no others if they are deferred."""
    if not isinstance(logits, DeferredLogits) or not (head := logits.operands()) or head.rounding:
        return logits.__getitem__

    def compute(rows: slice) -> Tensor:
        hidden = head.hidden[rows]
        dtype = torch.promote_types(hidden.dtype, torch.float32)
        strip = hidden.new_empty(len(hidden), len(head.weight), dtype=dtype)
        multiply(hidden, head.weight, strip)
        if head.bias is not None:
            strip += head.bias
        if head.logit_scale != 1:
            strip *= head.logit_scale
        return strip.div_(head.softcap).tanh_().mul_(head.softcap) if head.softcap else strip

    return compute
