"""Finds out how much of a batch a model's body can skip without changing its mathematics."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from surescore._forest._models import attends_by_mask
from surescore._forest._packing import Packing
from surescore.scoring._model import leaving_no_trace

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
# The hooks of these modules, and those with this name, do not care about the shape of a batch.
_SAFE_HOOKS = (
    "torch.distributed.fsdp",
    "torch.distributed._composable",
    "torch.utils.module_tracker",
    "transformers.utils.output_capturing",
)
_SAFE_HOOK = "make_inputs_require_grad"
_SAFE_FORWARDS = ("accelerate.", "liger_kernel.", "torch.", "transformers.")
_RATES = ("p", "dropout", "attention_dropout", "jitter_noise")


class Survey(NamedTuple):
    obstacle: str | None = None  # Why every token must be run.
    is_random: bool = False  # Then each row needs its own draws, though padding can go.
    takes_cache: bool = False
    takes_embeddings: bool = False  # They give the same output as their ids.
    has_neftune: bool = False


class Surveyor:
    """Its probes depend on the model alone, so all the ranks of a sharded one run them together."""

    def __init__(self, model: Any) -> None:
        attends = attends_by_mask(model)
        self._found = None if attends else Survey("it keeps a state, or has attention of its own")
        self._is_random: dict[object, bool] = {}

    def survey(self, body: Any, forward: Any, device: torch.device) -> Survey:
        if self._found is not None and self._found.obstacle:
            return self._found
        layers = list(body.modules())
        tables = [getattr(layer, name) for layer in layers[1:] for name in _HOOKS]
        tables += [getattr(nn.modules.module, f"_global{name}") for name in _HOOKS]
        hooks = {_name(hook) for table in tables if table for hook in table.values()}
        hooks = {
            name for name in hooks if not name.startswith(_SAFE_HOOKS) and _SAFE_HOOK not in name
        }
        neftune = {name for name in hooks if name.endswith(".neftune_post_forward_hook")}
        if hooks - neftune:
            return Survey(f"the hook {min(hooks - neftune)} expects the shape of the batch")
        if changed := next(filter(_has_own_forward, layers[1:]), None):
            return Survey(f"the forward of a {type(changed).__name__} in it has been replaced")
        if self._found is None:
            with _probing(device), _evaluating(layers):
                self._found = _probe(body, forward, device)
        modes = (*neftune, *(vars(x).get(name, 0) for x in layers if x.training for name in _RATES))
        mode = tuple(one for one in modes if isinstance(one, str | int | float))
        if mode and not self._found.obstacle and mode not in self._is_random:
            with _probing(device):
                before = _random_state(device)
                forward(
                    input_ids=torch.ones(1, 2, dtype=torch.long, device=device), use_cache=False
                )
                self._is_random[mode] = not _random_state(device).equal(before)
        is_random = self._is_random.get(mode, False)
        return self._found._replace(is_random=is_random, has_neftune=bool(neftune))


def _has_own_forward(layer: nn.Module) -> bool:
    forward = vars(layer).get("forward")
    if forward is None or hasattr(layer, "kernel_layer_name"):  # A hub kernel has the same meaning.
        return False
    home = getattr(getattr(forward, "func", forward), "__globals__", {}).get("__name__", "")
    return not home.startswith(_SAFE_FORWARDS)


def _name(hook: Any) -> str:
    hook = getattr(hook, "func", hook)
    return f"{hook.__module__}.{getattr(hook, '__qualname__', type(hook).__name__)}"


def _random_state(device: torch.device) -> Tensor:
    if device.type == "cpu":
        return torch.get_rng_state()
    return torch.cat([torch.get_rng_state(), torch.get_device_module(device).get_rng_state(device)])


@contextlib.contextmanager
def _probing(device: torch.device) -> Iterator[None]:
    with leaving_no_trace(device), warnings.catch_warnings(action="ignore"):
        yield


@contextlib.contextmanager
def _evaluating(layers: list[nn.Module]) -> Iterator[None]:
    """Set the flags alone. A layer's ``train()`` may do more, and a step is under way."""
    training = [layer for layer in layers if layer.training]
    try:
        for layer in training:
            layer.training = False
        yield
    finally:
        for layer in training:
            layer.training = True


def _probe(body: Any, forward: Any, device: torch.device) -> Survey:
    """Run a batch with padding on both sides and a shared prefix, packed and as it is."""
    tokens = np.array(
        [[0, 0, 0, 5, 12, 19, 7], [6, 13, 20, 9, 4, 11, 8], [6, 13, 20, 15, 10, 0, 0]]
    )
    positions, is_real = np.broadcast_to(np.arange(7), tokens.shape), tokens > 0
    packing = Packing(tokens, positions, is_real, is_real)
    ids, mask = (torch.from_numpy(array).to(device) for array in (tokens, is_real))
    given = {"input_ids": ids, "attention_mask": mask.long(), "use_cache": False}
    is_half = body.dtype.itemsize < 4 or torch.is_autocast_enabled(device.type)
    tolerance = 0.1 if is_half else 1e-3 if device.type == "cpu" else 1e-2  # A GPU may use TF32.

    def vectors(output: Any) -> list[Tensor]:
        """Return each position's hidden state, and the whole cache: only its layout is in doubt."""
        found = [output.last_hidden_state[mask.to(output.last_hidden_state.device)].float()]
        for cache in (value for value in output.values() if hasattr(value, "layers")):
            held = (x.transpose(1, 2) for layer in cache.layers for x in (layer.keys, layer.values))
            parts = (x[mask[:, -x.shape[1] :].to(x.device)].float().flatten().cpu() for x in held)
            found.append(torch.cat([part / part.norm().clamp(min=1e-9) for part in parts])[None])
        return found

    def agree(tolerance: float, changes: Any, is_packed: bool = False, **both: Any) -> bool:
        try:
            expected, options = vectors(forward(**given | both)), given | both | changes()
            output = (
                packing.run(body, forward, "input_ids", options)
                if is_packed
                else forward(**options)
            )
            pairs = zip(vectors(output), expected, strict=True)
            return all(((a - b).norm(dim=1) <= tolerance * b.norm(dim=1)).all() for a, b in pairs)
        except torch.OutOfMemoryError:
            raise
        except Exception:  # A model can refuse a shortcut in any way.
            return False

    def embedded() -> dict[str, Any]:
        return {"input_ids": None, "inputs_embeds": body.get_input_embeddings()(ids)}

    if not agree(tolerance / 20, lambda: {"position_ids": torch.arange(7, device=device)[None]}):
        return Survey("it numbers its positions in a way of its own")
    takes_cache = agree(tolerance, dict, True, use_cache=True)
    if not (takes_cache or agree(tolerance, dict, True)):
        return Survey("a small batch of it gives other numbers when it is packed")
    return Survey(takes_cache=takes_cache, takes_embeddings=agree(tolerance / 20, embedded))
