"""`patch` and `unpatch`, for each kind of thing that they take."""

import warnings
from typing import TypeVar

from surescore._base.errors import InputError, SurescoreWarning
from surescore._base.extras import require

Target = TypeVar("Target")


def patch(target: Target, *, float32_logits: bool = False, share_tokens: bool = True) -> Target:
    """Make a model skip padding, run a shared prefix once, and train with a fused head.

    The model gives the numbers that it gave before, up to the order of sums, in every mode.
    ``outputs.logits`` is computed if and when it is read. A model that cannot be fused exactly
    runs as before, and a `SurescoreWarning` says why, once.

    Parameters
    ----------
    target
        A transformers or PEFT model, a ``transformers.Trainer``, or a trainer of TRL's. A
        trainer's reference and teachers are patched with its model, whichever of the two you pass.
    float32_logits
        Whether a model in half precision gives float32 logits, which are more accurate, in place
        of rounding them. This too holds in every mode, and in ``generate``.
    share_tokens
        Whether to skip padding and to run a prefix that rows share only once. Outputs keep the
        batch's shape, and only those at masked positions without a label may differ.

    Returns
    -------
    target
        The same object, changed in place. Patching it again does no harm.

    Examples
    --------
    >>> import torch, transformers
    >>> config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=16)
    >>> model = surescore.patch(transformers.GPT2LMHeadModel(config))
    >>> tokens = torch.randint(config.vocab_size, (2, 9))
    >>> model(tokens, labels=tokens).loss.backward()
    """
    require("hf", "torch", "transformers", purpose="surescore.patch")
    from surescore.training import _forward, _trainers

    for name, value in (("float32_logits", float32_logits), ("share_tokens", share_tokens)):
        if not isinstance(value, bool):
            raise TypeError(f"patch: {name} must be True or False, got {value!r}")
    model = _trainers.models_of(target)[0]
    forward, earlier = (
        _forward.Forward(model, float32_logits, share_tokens),
        _forward.patch_of(model),
    )
    if not _trainers.is_trainer(target):
        forward.install()
    elif getattr(target, "model_init", None) is not None:
        warnings.warn(
            f"surescore.patch left {type(target).__name__} alone: it makes a new model for each "
            "run, so patch the model that model_init returns",
            SurescoreWarning,
            stacklevel=2,
        )
    else:
        was_float32 = earlier is not None and earlier.float32_logits
        if float32_logits != was_float32 and _trainers.has_rounded_reference(target):
            raise InputError(
                f"patch: precompute_ref_log_probs has scored the reference with float32_logits="
                f"{was_float32}, so a change would shift every reward. Patch the model before you "
                "make the trainer"
            )
        forward.serve(target, again=True)
    return target


def unpatch(target: Target) -> Target:
    """Undo `patch`.

    Parameters
    ----------
    target
        A model or a trainer, as `patch` takes. One that is not patched is left as it is.

    Returns
    -------
    target
        The same object, changed in place.

    Examples
    --------
    >>> from transformers import AutoModelForCausalLM
    >>> model = surescore.patch(AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"))
    >>> surescore.unpatch(model) is model
    True
    """
    require("hf", "torch", "transformers", purpose="surescore.unpatch")
    from surescore.training import _forward, _smoothing, _trainers, _trl

    for model in _trainers.models_of(target):
        if (forward := _forward.patch_of(model)) is not None:
            forward.remove()
    if _trainers.is_trainer(target):
        _smoothing.remove(target)
        _trl.remove(target)
    return target
