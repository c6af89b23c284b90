"""Fused versions of the functions with which TRL scores tokens. Each has TRL's arguments.

One that returns None leaves the call to TRL.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from surescore.logprobs import _deferred, _support, token_logprobs, token_stats
from surescore.logprobs._cut import transformed
from surescore.logprobs._deferred import DeferredLogits, Outcome
from surescore.logprobs._deferring import is_plain
from surescore.logprobs._divergence import summed_jsd
from surescore.logprobs._inputs import Options, from_logits
from surescore.logprobs._summary import ENTROPY, GREEDY, LOGSUMEXP, MEAN_LOGPROB

IGNORED = -100


def per_token(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    temperature: float,
    chunk_size: int,
    softcap: float | None,
    logit_scale: float,
    outputs: Sequence[str],
    support_ids: Tensor | None = None,
    score_ids: Tensor | None = None,
    *,
    rounded: bool = True,
) -> tuple[Tensor | None, ...] | None:
    """``ChunkedLogProbFunction``, the head of every trainer that calls ``add_fused_lm_head``."""
    if not is_plain(weight):
        return None
    hidden, weight, bias = _cast(hidden, weight, bias)
    dtype = hidden.dtype if rounded else torch.promote_types(hidden.dtype, torch.float32)
    options = Options(None, 1.0, None, temperature, IGNORED, None)
    steps = Options(None, logit_scale, softcap, 1.0, IGNORED, None)

    def finish(products: Tensor, bias: Tensor | None) -> Any:
        return transformed((products if bias is None else products + bias).float(), None, steps)

    def few(ids: Tensor) -> Any:
        products = _support.products(hidden, weight, ids := ids.clamp(min=0)).to(dtype)
        return finish(products, None if bias is None else bias[ids]) / temperature

    found: dict[str, Tensor] = {}
    logprobs = scores = None
    with torch.autocast(hidden.device.type, enabled=False):
        logits = finish(_deferred.linear(hidden, weight, None, dtype, Outcome()), bias)
        if support_ids is None or set(outputs) - {"log_probs"}:
            fields = {"details": True, "mean": "mean_logits" in outputs}
            inputs = from_logits("patch", logits, targets, options, **fields)
            table, logprobs = inputs.run("summary")
            total = table[LOGSUMEXP].detach()
            found["entropy"], found["is_top1"] = table[ENTROPY].float(), table[GREEDY] != 0
            found["mean_logits"] = (table[MEAN_LOGPROB].detach() + total).float()
            if "log_sum_sq_probs" in outputs:
                squared = token_stats(logits.detach(), targets, temperature=temperature / 2)
                found["log_sum_sq_probs"] = (squared.logsumexp - 2 * total).float()
        if support_ids is not None:  # The target is always taken to be in the support.
            support = _support.distinct(support_ids)
            others = support.masked_fill(support == targets[:, None], -1)
            ids = torch.cat([targets.clamp(min=0)[:, None], others], 1)
            chosen = few(ids)
            logprobs = chosen[:, 0] - _support.normaliser(chosen, ids)[:, 0]
            if score_ids is not None:
                scores = few(score_ids) - _support.normaliser(few(support), support)
        elif score_ids is not None:
            scores = few(score_ids) - table[LOGSUMEXP][:, None].float()
    if scores is not None and score_ids is not None:
        scores = scores.masked_fill(score_ids < 0, 0)
    names = ("entropy", "log_sum_sq_probs", "mean_logits", "is_top1")
    return logprobs, *(found[name] if name in outputs else None for name in names), scores


def distillation(
    student_hidden_states: Tensor,
    teacher_hidden_states: Tensor,
    student_lm_head_weight: Tensor,
    teacher_lm_head_weight: Tensor,
    completion_mask: Tensor,
    beta: float,
    num_items_in_batch: Any = None,
    student_lm_head_bias: Tensor | None = None,
    teacher_lm_head_bias: Tensor | None = None,
    student_logit_scale: float = 1.0,
    teacher_logit_scale: float = 1.0,
    student_final_logit_softcapping: float | None = None,
    teacher_final_logit_softcapping: float | None = None,
    temperature: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor] | None:
    """The loss of ``DistillationTrainer``, which does not round its logits."""
    if not (is_plain(student_lm_head_weight) and is_plain(teacher_lm_head_weight)):
        return None
    student = _unrounded(
        (student_hidden_states, student_lm_head_weight, student_lm_head_bias),
        student_logit_scale,
        student_final_logit_softcapping,
    )
    with torch.no_grad():
        teacher = _unrounded(
            (teacher_hidden_states, teacher_lm_head_weight, teacher_lm_head_bias),
            teacher_logit_scale,
            teacher_final_logit_softcapping,
        )
    mask = completion_mask != 0
    if (total := summed_jsd(teacher, student, beta, mask, temperature)) is None:
        return None
    stats = token_stats(student.detach(), torch.where(mask, 0, IGNORED), temperature=temperature)
    return _averaged(total, mask, num_items_in_batch), stats.entropy.sum(), mask.sum()


def generalized_jsd(
    student_logits: Tensor,
    teacher_logits: Tensor,
    labels: Tensor | None = None,
    beta: float = 0.5,
    temperature: float = 1.0,
    reduction: str = "batchmean",
    num_items_in_batch: Any = None,
) -> Tensor | None:
    """The loss of ``GKDTrainer``."""
    if labels is None or reduction != "batchmean":
        return None
    mask = labels != IGNORED
    total = summed_jsd(teacher_logits, student_logits, beta, mask, temperature)
    if total is None:
        return None
    return _averaged(total, mask, num_items_in_batch).to(student_logits.dtype)


def batch_logps(
    logits: Tensor, labels: Tensor, average_log_prob: bool = False, is_encoder_decoder: bool = False
) -> Tensor | None:
    """The log-probability of each answer, for ``ORPOTrainer``."""
    if not isinstance(logits, DeferredLogits):
        return None
    scored, targets = (logits, labels) if is_encoder_decoder else (logits[:, :-1], labels[:, 1:])
    sums = token_logprobs(scored, targets).to(logits.dtype).sum(-1)
    return sums / (targets != IGNORED).sum(-1) if average_log_prob else sums


def mean_logit(logits: Any) -> Any:
    """Return the mean of logits that are deferred, and anything else as it is."""
    head = logits.detach().operands() if hasattr(logits, "operands") else None
    if head is None:
        return logits
    if head.softcap is not None:  # That takes another pass over the vocabulary.
        targets = torch.zeros(logits.shape[:-1], dtype=torch.long, device=logits.device)
        options = Options(None, 1.0, None, 1.0, IGNORED, None)
        table, _ = from_logits("patch", logits.detach(), targets, options, mean=True).run("summary")
        return (table[MEAN_LOGPROB] + table[LOGSUMEXP]).mean().to(logits.dtype)
    hidden, weight = (x.flatten(0, -2).mean(0, dtype=torch.float32) for x in head[:2])
    bias = 0 if head.bias is None else head.bias.float().mean()
    return (head.logit_scale * ((hidden * weight).sum() + bias)).to(logits.dtype)


def _cast(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor, Any]:
    device = hidden.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
    return hidden.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)


def _unrounded(
    head: tuple[Tensor, Tensor, Tensor | None], scale: float, softcap: float | None
) -> Any:
    hidden, weight, _ = _cast(*head)
    with torch.autocast(hidden.device.type, enabled=False):
        logits = _deferred.linear(hidden, weight, None, torch.float32, Outcome())
        bias = None if head[2] is None else head[2].float()
        return transformed(logits, bias, Options(None, scale, softcap, 1.0, IGNORED, None))


def _averaged(total: Tensor, mask: Tensor, count: Any) -> Tensor:
    count = mask.sum().clamp(min=1) if count is None else count
    return total / torch.as_tensor(count, device=total.device)
