"""The forward of a patched model: its own, run while its output layer defers the logits."""

import functools
import warnings
from typing import Any

import torch

from surescore._base.errors import SurescoreWarning
from surescore._forest._models import setting, thread
from surescore.logprobs._deferred import Outcome
from surescore.logprobs._deferring import Deferring, between_graphs, eagerly, is_transformed
from surescore.training import _smoothing, _trainers, _trl
from surescore.training._sharing import Sharing, body_of, call, has_cache
from surescore.training._stand_in import SLOT, StandIn


class Forward(StandIn):
    def __init__(self, model: Any, float32_logits: bool, share_tokens: bool) -> None:
        super().__init__(model)
        self.float32_logits, self.share_tokens = float32_logits, share_tokens
        self.is_fused, self.trainer_id = True, 0

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"add_model_tags": self.tag}

    def install(self) -> None:
        earlier = patch_of(self.model)
        super().install()
        if self.share_tokens and (body := body_of(self.model)) is not None:
            Sharing(body, self.model).install()
        if earlier is not None and not earlier.is_fused:
            # The earlier patch has warned of the reason.
            self.is_fused = False
        elif self.model.get_output_embeddings() is None:
            self.give_up("it has no language-modelling head")

    def remove(self) -> None:
        super().remove()
        if (body := body_of(self.model)) is not None and SLOT in vars(body):
            vars(body)[SLOT].remove()

    def serve(self, trainer: Any, *, again: bool) -> None:
        """Patch the rest of a trainer alike. With `again`, patch its patched models anew."""
        for model in _trainers.models_of(trainer):
            if again or patch_of(model) is None:
                Forward(model, self.float32_logits, self.share_tokens).install()
        _smoothing.install(trainer)
        _trl.install(trainer, functools.partial(patch_of, self.model))

    def tag(self, tags: list[str] | str) -> None:
        """Each of TRL's trainers tags its model, just after it has put its own head on it."""
        type(self.model).add_model_tags(self.model, tags)
        if (trainer := _trainers.calling(self.model)[0]) is not None:
            self.serve(trainer, again=True)

    @between_graphs
    def run(self, *args: Any, **kwargs: Any) -> Any:
        if is_transformed():
            return self.run_plainly(*args, **kwargs)
        with setting("labels", self._meet_trainer(kwargs), call), setting("has_gaps", False, call):
            if kwargs.get("fused_lm_head"):
                return _trl.per_token(self, self.__wrapped__, args, kwargs)
            if thread.is_evaluating or not self.is_fused or _is_generating(kwargs):
                return self._run_plainly_between_graphs(*args, **kwargs)
            layer = self.model.get_output_embeddings()
            with Deferring(layer, keep=True, rounded=not self.float32_logits) as outcome:
                output = self.__wrapped__(*args, **kwargs)
            self._check(outcome)
        return output

    def run_plainly(self, *args: Any, **kwargs: Any) -> Any:
        """Run with logits that are computed at once, as export, transforms and generation need."""
        if not self.float32_logits or (layer := self.model.get_output_embeddings()) is None:
            return self.__wrapped__(*args, **kwargs)
        with Deferring(layer, keep=False, rounded=False, at_once=True) as outcome:
            output = self.__wrapped__(*args, **kwargs)
        self._check(outcome)
        return output

    _run_plainly_between_graphs = between_graphs(run_plainly)

    @eagerly
    def _meet_trainer(self, kwargs: dict[str, Any]) -> Any:
        """Serve the trainer that makes this call, and return the labels, which it may hold back."""
        trainer, held = _trainers.calling(self.model)
        if trainer is not None and id(trainer) != self.trainer_id:
            self.trainer_id = id(trainer)
            self.serve(trainer, again=False)
        for name in ("shift_labels", "labels"):
            if kwargs.get(name) is not None:
                return kwargs[name]
        form = (getattr(kwargs.get("attention_mask"), "shape", None), torch.long)
        held = [x for x in held if torch.is_tensor(x) and (x.shape, x.dtype) == form]
        held = [x.cpu() for x in held if not any(x is given for given in kwargs.values())]
        return torch.stack(held).amax(0) if held else None

    @eagerly
    def _check(self, outcome: Outcome | None) -> None:
        if outcome is None or not self.is_fused:
            return
        outcome.has_gaps = call.has_gaps
        if not outcome.is_linear:
            self.give_up("its logits do not come from a plain linear layer, on the CPU or CUDA")
        elif outcome.computed_for is not None:
            self.give_up(f"it applies `{outcome.computed_for}` to its logits, which is not fused")

    def give_up(self, reason: str) -> None:
        self.is_fused = False
        message = f"surescore.patch left the head of {type(self.model).__name__} alone: {reason}"
        warnings.warn(message, SurescoreWarning, stacklevel=2)


def _is_generating(kwargs: dict[str, Any]) -> bool:
    """Say whether this is a step of ``generate``, which reads every logit that it asks for."""
    kept = kwargs.get("logits_to_keep")
    is_last = isinstance(kept, int) and kept == 1
    is_step = has_cache(kwargs) or is_last
    return is_step and not torch.is_grad_enabled() and kwargs.get("labels") is None


def patch_of(model: Any) -> Forward | None:
    forward = vars(model).get(SLOT)
    return forward if isinstance(forward, Forward) else None
