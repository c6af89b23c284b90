"""Trainer's label smoothing, which it applies outside the model."""

from typing import Any

import torch
from torch import Tensor

from surescore.logprobs._deferred import DeferredLogits


class _FusedSmoother:
    """Says the same as `own` with one call of ``cross_entropy``, which deferred logits fuse."""

    def __init__(self, own: Any) -> None:
        self.own = own

    def __call__(
        self, output: Any, labels: Tensor, shift_labels: bool = False, **options: Any
    ) -> Any:
        logits = output["logits"] if isinstance(output, dict) else output[0]
        if not isinstance(logits, DeferredLogits):
            return self.own(output, labels, shift_labels, **options)
        scored, targets = (
            (logits[..., :-1, :], labels[..., 1:]) if shift_labels else (logits, labels)
        )
        total = torch.nn.functional.cross_entropy(
            scored.float().flatten(0, -2),
            targets.flatten().to(logits.device),
            reduction="sum",
            label_smoothing=self.own.epsilon,
            ignore_index=self.own.ignore_index,
        )
        count = options.get("num_items_in_batch")
        count = (targets != self.own.ignore_index).sum() if count is None else count
        return total / torch.as_tensor(count, device=total.device)


def install(trainer: Any) -> None:
    from transformers.trainer_pt_utils import LabelSmoother

    if type(trainer.label_smoother) is LabelSmoother:
        trainer.label_smoother = _FusedSmoother(trainer.label_smoother)


def remove(trainer: Any) -> None:
    if isinstance(trainer.label_smoother, _FusedSmoother):
        trainer.label_smoother = trainer.label_smoother.own
