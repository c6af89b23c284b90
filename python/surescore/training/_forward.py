"""The forward of a patched model: its own, run while its output layer defers the logits."""

import copy
import functools
import inspect
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch

from surescore._base.errors import SurescoreWarning
from surescore.logprobs._deferred import Outcome
from surescore.logprobs._deferring import Deferring, eagerly, is_transformed
from surescore.training import _smoothing, _trainers, _trl

_SLOT = "_surescore_forward"


class Forward:
    """Stands in for ``model.forward``. As an object, it copies and pickles with the model.

    A hook would not do, since PEFT calls ``forward`` directly.
    """

    def __init__(self, model: Any, float32_logits: bool) -> None:
        self.model, self.float32_logits = model, float32_logits
        self.is_installed = self.is_fused = True
        self.previous: Callable[..., Any] | None = None  # Another library's stand-in.
        self.trainer_id = 0

    @property
    def __wrapped__(self) -> Any:
        """The forward beneath. Trainer and ``generate`` read its signature through this name."""
        return self.previous or type(self.model).forward.__get__(self.model)

    @property
    def __code__(self) -> Any:
        """As a function has. ``torch.export`` names its source by this."""
        return type(self.model).forward.__code__

    @property
    def __func__(self) -> Any:
        """As a method has. accelerate wraps this in autocast, so a copied model runs itself."""

        def forward(model: Any, /, *args: Any, **kwargs: Any) -> Any:
            return (self if model is self.model else self.moved_to(model))(*args, **kwargs)

        vars(forward)["__signature__"] = inspect.signature(type(self.model).forward)
        return forward

    def moved_to(self, model: Any) -> "Forward":
        twin = copy.copy(self)
        twin.model = model
        if isinstance(self.previous, MethodType):
            twin.previous = MethodType(self.previous.__func__, model)
        return twin

    def install(self) -> None:
        """Patch the model, outside any stand-in that it has gained since an earlier patch."""
        earlier = patch_of(self.model)
        remove(self.model)
        self.previous = vars(self.model).get("forward")
        vars(self.model).update({_SLOT: self, "forward": self})
        vars(self.model).update(
            _replicate_for_data_parallel=self.replicate, add_model_tags=self.tag
        )
        if earlier is not None and not earlier.is_fused:
            self.is_fused = False  # It has said why.
        elif self.model.get_output_embeddings() is None:
            self.give_up("it has no language-modelling head")

    def serve(self, trainer: Any, *, again: bool) -> None:
        """Patch the rest of a trainer alike. With `again`, patch its patched models anew."""
        for model in _trainers.models_of(trainer):
            if again or patch_of(model) is None:
                Forward(model, self.float32_logits).install()
        _smoothing.install(trainer)
        _trl.install(trainer, functools.partial(patch_of, self.model))

    def tag(self, tags: list[str] | str) -> None:
        """Each of TRL's trainers tags its model, just after it has put its own head on it."""
        type(self.model).add_model_tags(self.model, tags)
        if (trainer := _trainers.calling(self.model)) is not None:
            self.serve(trainer, again=True)

    @eagerly
    def meet_trainer(self) -> None:
        trainer = _trainers.calling(self.model)
        if trainer is not None and id(trainer) != self.trainer_id:
            self.trainer_id = id(trainer)
            self.serve(trainer, again=False)

    def replicate(self) -> Any:
        """Give each of DataParallel's shallow copies a forward that runs that copy."""
        twin = self.moved_to(type(self.model)._replicate_for_data_parallel(self.model))
        if vars(twin.model)["forward"] is self:
            vars(twin.model)["forward"] = twin
        return twin.model

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_exporting():
            return self._run_outside_graph(*args, **kwargs)
        return (self._run if self.float32_logits else self.__wrapped__)(*args, **kwargs)

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        is_observed = is_transformed()
        if not self.is_installed or (is_observed and not self.float32_logits):
            return self.__wrapped__(*args, **kwargs)
        if not is_observed:
            self.meet_trainer()
        if kwargs.get("fused_lm_head"):
            return _trl.per_token(self, self.__wrapped__, args, kwargs)
        at_once = is_observed or not self.is_fused or _is_generating(kwargs)
        layer = self.model.get_output_embeddings()
        if layer is None or (at_once and not self.float32_logits):
            return self.__wrapped__(*args, **kwargs)
        rounded = not self.float32_logits
        with Deferring(layer, keep=True, rounded=rounded, at_once=at_once) as outcome:
            output = self.__wrapped__(*args, **kwargs)
        self.check(outcome)
        return output

    _run_outside_graph = torch.compiler.disable(_run, recursive=False)  # type: ignore[no-untyped-call]

    @eagerly
    def check(self, outcome: Outcome | None) -> None:
        if outcome is None or not self.is_fused:
            return
        if not outcome.is_linear:
            self.give_up("its logits do not come from a plain linear layer, on the CPU or CUDA")
        elif outcome.computed_for is not None:
            self.give_up(f"it applies `{outcome.computed_for}` to its logits, which is not fused")

    def give_up(self, reason: str) -> None:
        self.is_fused = False
        message = f"surescore.patch left {type(self.model).__name__} alone: {reason}"
        warnings.warn(message, SurescoreWarning, stacklevel=2)


def _is_generating(kwargs: dict[str, Any]) -> bool:
    """Say whether this is a step of ``generate``, which reads every logit that it asks for."""
    kept = kwargs.get("logits_to_keep")
    has_cache = any(kwargs.get(name) is not None for name in ("past_key_values", "cache_params"))
    is_last = isinstance(kept, int) and kept == 1
    return (has_cache or is_last) and not torch.is_grad_enabled() and kwargs.get("labels") is None


def patch_of(model: Any) -> Forward | None:
    forward: Forward | None = vars(model).get(_SLOT)
    return forward


def remove(model: Any) -> None:
    attributes = vars(model)
    forward = attributes.pop(_SLOT, None)
    if forward is None:
        return
    forward.is_installed = False  # Another library may have wrapped it, and will go on calling.
    del attributes["_replicate_for_data_parallel"], attributes["add_model_tags"]
    if attributes.get("forward") is forward:
        del attributes["forward"]
        if forward.previous is not None:
            attributes["forward"] = forward.previous
