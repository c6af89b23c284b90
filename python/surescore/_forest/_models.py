"""Which transformers models can run a forest, and how their attention is handed to a pass."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from surescore._forest._attention import SoftmaxOptions
from surescore.logprobs._deferring import eagerly

# The model's own rule for whether a query sees a key, by batch, head and their two places.
Rule = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

_MASKED_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
_IGNORED_TENSORS = (
    "position_ids",
    "cache_position",
    "num_items_in_batch",
    "labels",
    "shift_labels",
)


class Mask(NamedTuple):
    """What a layer gets for its mask. So a checkpoint that runs the layer again has it too."""

    attend: Callable[[Any, Tensor, Tensor, Tensor, SoftmaxOptions], Tensor]
    layout: Any


class Pass(Protocol):
    def mask(self, rule: Rule, device: torch.device) -> Mask: ...


class _Thread(threading.local):  # Unlike a ContextVar, torch.compile can read this.
    current: Pass | None = None
    is_evaluating = False  # Then a patched model is being run by the library itself.


thread = _Thread()


@contextlib.contextmanager
def setting(name: str, value: object, state: object = thread) -> Iterator[None]:
    before = getattr(state, name)
    setattr(state, name, value)
    try:
        yield
    finally:
        setattr(state, name, before)


@eagerly
def running(current: Pass) -> contextlib.AbstractContextManager[None]:
    """Within the block, a model that this thread calls attends through `current`.

    Give that model an attention mask of ones, as long as the row and as any sequence. Without one,
    transformers adds a rule for packed rows, and it sizes the tables of its other rules by it.
    """
    _plug()
    return setting("current", current)


_lock = threading.Lock()


def _plug() -> None:
    """Stand in front of transformers' masks and attention. Other calls go straight through."""
    masks, attention = ALL_MASK_ATTENTION_FUNCTIONS, ALL_ATTENTION_FUNCTIONS
    with _lock:
        for name, own in list(masks.items()):
            if getattr(own, "func", None) is not _mask:
                masks[name] = functools.partial(_mask, own)
        vars(attention).setdefault("get_interface", _get_interface)


def _mask(own: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if thread.current is None:
        return own(*args, **kwargs)
    return thread.current.mask(kwargs["mask_function"], kwargs.get("device", "cpu"))


def _get_interface(name: str, default: Callable[..., Any]) -> Callable[..., Any]:
    own = type(ALL_ATTENTION_FUNCTIONS).get_interface(ALL_ATTENTION_FUNCTIONS, name, default)

    def attention(*args: Any, **kwargs: Any) -> Any:
        mask = args[4] if len(args) > 4 else kwargs.get("attention_mask")
        if not isinstance(mask, Mask):
            if thread.current is not None:
                raise NotImplementedError("a layer has a mask of its own")
            return own(*args, **kwargs)
        sinks = kwargs.pop("s_aux", kwargs.pop("sinks", None))
        for key, value in kwargs.items():
            if isinstance(value, Tensor) and key not in _IGNORED_TENSORS:
                raise NotImplementedError(f"its attention takes {key}")
        options = SoftmaxOptions(
            kwargs.get("scaling"), kwargs.get("softcap"), sinks, kwargs.get("dropout", 0.0)
        )
        return mask.attend(mask.layout, args[1], args[2], args[3], options), None

    return attention


def attends_by_mask(model: Any) -> bool:
    """Rule out the models that keep a state or place tokens by their index.

    A probe is too short, and in half precision too coarse, to expose them all.
    """
    config = model.config.get_text_config(decoder=True)
    return (
        getattr(model, "_supports_attention_backend", False)
        and not getattr(model, "_is_stateful", False)
        and not getattr(config, "expert_capacity", None)
        and _MASKED_LAYERS.issuperset(getattr(config, "layer_types", None) or ())
    )


def longest_row(config: Any) -> int:
    """Llama 4 scales a query by its index in the row, from this index on."""
    is_by_index = getattr(config, "attn_temperature_tuning", False)
    return int(config.floor_scale) - 1 if is_by_index else sys.maxsize


def rope_limits(config: Any) -> tuple[int, int]:
    """Return the lengths past which LongRoPE, and dynamic RoPE, go by a pass's last position."""
    rope = getattr(config, "rope_parameters", None) or {}  # The model's, or each type of layer's.
    ropes = [one for one in (rope, *rope.values()) if isinstance(one, dict) and "rope_type" in one]
    long = (
        one["original_max_position_embeddings"] for one in ropes if one["rope_type"] == "longrope"
    )
    is_dynamic = any(one["rope_type"] == "dynamic" for one in ropes)
    return min(
        long, default=sys.maxsize
    ), config.max_position_embeddings if is_dynamic else sys.maxsize
