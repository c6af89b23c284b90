"""Puts the fused functions in the place of TRL's, for patched models alone.

Nothing depends on TRL's version. A function is replaced where it exists and agrees with ours.
"""

import functools
import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, Protocol

import torch
from torch import Tensor

from surescore.logprobs._deferring import between_graphs, eagerly
from surescore.training import _trl_losses
from surescore.training._substitute import CheckedSubstitute


class Patched(Protocol):
    is_fused: bool
    float32_logits: bool

    def give_up(self, reason: str) -> None: ...


# The patched model that TRL is working on in this thread, and the labels that it is to score.
_served: ContextVar[tuple[Patched | None, Any]] = ContextVar("served", default=(None, None))
_METHODS = ("compute_loss", "concatenated_forward", "generalized_jsd_loss", "get_batch_logps")


class _Substitute:
    def __init__(self, name: str, own: Callable[..., Any], fused: Callable[..., Any]) -> None:
        self._name, self._own, self._fused = name, own, fused
        self._agreement = CheckedSubstitute(own, fused)
        self.is_surescores, self.n_calls = True, 0

    @eagerly
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        patched, _ = _served.get()
        self.n_calls += 1
        is_empty = any(torch.is_tensor(arg) and not arg.numel() for arg in args)
        if patched is not None and patched.is_fused and not is_empty:
            if not self._agreement.holds(args, kwargs):
                patched.give_up(f"TRL's {self._name} differs from the fused one on a small batch")
            elif (result := self._run(args, kwargs)) is not None:
                return result
            elif self._fused in (_trl_losses.per_token, _trl_losses.distillation):
                patched.give_up("the weights of its output layer are not a plain tensor")
        return self._own(*args, **kwargs)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        patched, labels = _served.get()
        if self._fused is not _trl_losses.per_token or patched is None:
            return self._fused(*args, **kwargs)
        # On the CPU, TRL scores token 0 where there is no label, and then discards the result.
        targets = args[3]
        labels = labels.flatten().to(targets.device)
        if labels.shape == targets.shape and torch.equal(labels.clamp(min=0), targets):
            targets = labels
        return self._fused(*args[:3], targets, *args[4:], rounded=not patched.float32_logits)


@eagerly
def _enter(patched: Patched | None, labels: Tensor | None) -> Any:
    return _served.set((patched, labels))


@eagerly
def _exit(token: Any) -> None:
    _served.reset(token)


@eagerly
def _head() -> Any:
    """Return the substitute for the head of ``add_fused_lm_head``, if TRL has that head."""
    module: Any = sys.modules.get("trl.trainer.utils")
    own = getattr(module, "_ChunkedLogProbFunction", None)
    if own is not None and not isinstance(own, SimpleNamespace):
        fused = _Substitute("head", lambda *args: own.apply(*args), _trl_losses.per_token)
        module._ChunkedLogProbFunction = SimpleNamespace(apply=fused)
    return None if own is None else module._ChunkedLogProbFunction.apply


@between_graphs
def per_token(patched: Patched, forward: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run a call with ``fused_lm_head=True``, which is TRL's own until it reaches the head."""
    head, labels = _head(), kwargs.get("shift_labels")
    n_calls = head and head.n_calls
    token = _enter(patched, kwargs["labels"][:, 1:] if labels is None else labels)
    try:
        output = forward(*args, **kwargs)
    finally:
        _exit(token)
    if n_calls == (head and head.n_calls) and patched.is_fused:
        patched.give_up("this version of TRL scores tokens with a head that it does not know")
    return output


def install(trainer: Any, find: Callable[[], Patched | None]) -> None:
    """Serve the trainers that have a loss of their own. `find` gives the model's patch."""
    modules = [base.__module__ for base in type(trainer).__mro__]
    for module in (sys.modules[name] for name in modules if name.startswith("trl.")):
        if own := getattr(module, "_chunked_divergence_loss", None):
            if not isinstance(own, _Substitute):
                fused = _Substitute("distillation loss", own, _trl_losses.distillation)
                vars(module)["_chunked_divergence_loss"] = fused
            _replace(trainer, "compute_loss", lambda own: _serving(own, find))
    for name, caller, ours in (
        ("generalized_jsd_loss", "compute_loss", _trl_losses.generalized_jsd),
        ("get_batch_logps", "concatenated_forward", _trl_losses.batch_logps),
    ):
        if hasattr(trainer, name) and hasattr(trainer, caller):
            _replace(trainer, name, functools.partial(_Substitute, name, fused=ours))
            _replace(trainer, caller, lambda own: _serving(own, find))
    if any(base.__name__ == "ORPOTrainer" for base in type(trainer).__mro__):
        vars(trainer)["concatenated_forward"].logs_means = True


def remove(trainer: Any) -> None:
    for name in _METHODS:
        if hasattr(vars(trainer).get(name), "is_surescores"):
            del vars(trainer)[name]


def _replace(trainer: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    if not hasattr(own := getattr(trainer, name), "is_surescores"):
        vars(trainer)[name] = wrap(own)


def _serving(method: Any, find: Callable[[], Patched | None]) -> Any:
    @functools.wraps(method)
    def served(*args: Any, **kwargs: Any) -> Any:
        token = _enter(find(), None)
        try:
            result = method(*args, **kwargs)
        finally:
            _exit(token)
        # ORPO passes its logits on only to log their means.
        return tuple(map(_trl_losses.mean_logit, result)) if vars(served)["logs_means"] else result

    vars(served).update(is_surescores=True, logs_means=False)
    return served
