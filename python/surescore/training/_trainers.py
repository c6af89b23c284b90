"""What a trainer adds to its model: a reference, teachers, and losses outside the model."""

import inspect
import sys
from typing import Any

import torch

from surescore._base.errors import InputError
from surescore.scoring._transformers import find_core

# A model meets its trainer in these methods of the trainer's.
_CALLERS = ("__init__", "compute_loss")


def is_trainer(target: object) -> bool:
    trainers = sys.modules.get("transformers.trainer")  # It is slow to import.
    return trainers is not None and isinstance(target, trainers.Trainer)


def calling(model: Any) -> tuple[Any, Any]:
    """Return the trainer that is setting up or running its `model` now, and its local variables."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        trainer: Any = frame.f_locals.get("self") if frame.f_code.co_name in _CALLERS else None
        if is_trainer(trainer) and (own := getattr(trainer, "model", None)) is not None:
            is_its = any(module is model for module in own.modules())
            return (trainer, [*frame.f_locals.values()]) if is_its else (None, [])
    return None, []


def models_of(target: Any) -> list[Any]:
    """Return a trainer's transformers models, with the one that it trains first."""
    if not is_trainer(target):
        return [_model_of(target)]
    others = [getattr(target, name, None) for name in ("ref_model", "teacher_model")]
    teachers = getattr(target, "teacher_models", None)
    others += teachers.values() if isinstance(teachers, dict) else ()
    found = [find_core(other) for other in others if isinstance(other, torch.nn.Module)]
    return list(dict.fromkeys([_model_of(target.model), *(x for x in found if x is not None)]))


def has_rounded_reference(trainer: Any) -> bool:
    """Say whether the trainer has stored log-probabilities from a model in half precision."""
    return bool(getattr(trainer.args, "precompute_ref_log_probs", False)) and (
        any(model.dtype.itemsize < 4 for model in models_of(trainer))
        or trainer.accelerator.mixed_precision != "no"
    )


def _model_of(module: object) -> Any:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"expected a model or a Trainer to patch, got {type(module).__name__}")
    if (model := find_core(module)) is None:
        raise InputError(
            f"{type(module).__name__} is not a transformers model, so it cannot be patched. "
            "Use surescore.training.nn.LMHead as its output layer"
        )
    return model
