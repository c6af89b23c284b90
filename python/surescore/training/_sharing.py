"""The forward of a patched model's body, which skips padding and runs a shared prefix once."""

import threading
import warnings
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from surescore._base.errors import SurescoreWarning
from surescore._forest._models import longest_row, rope_limits, thread
from surescore._forest._packing import CACHE_NAMES, Packing
from surescore.logprobs._deferring import between_graphs, eagerly, is_transformed
from surescore.training._stand_in import StandIn
from surescore.training._survey import Survey, Surveyor

_LEAST_SAVING = 0.03  # Below this share of the tokens, packing costs more than it saves.
_NOTABLE_SAVING = 0.1
_UNDERSTOOD = (
    "input_ids",
    "inputs_embeds",
    "attention_mask",
    "position_ids",
    "labels",
    "shift_labels",
    "num_items_in_batch",
    "logits_to_keep",
)


class _Call(threading.local):
    """What the patched model and its body tell each other about the call that is running."""

    labels: Any = None
    has_gaps = False  # Some positions were left out, and hold zeros.


call = _Call()


def body_of(model: Any) -> Any:
    """Return the part of a causal model that lies beneath its head, or None."""
    if model.config.is_encoder_decoder or model.get_output_embeddings() is None:
        return None
    body = getattr(model, "model", None) if model.base_model is model else model.base_model
    body = getattr(body, "decoder", body)  # OPT's and BART's heads call that directly.
    return body if isinstance(body, transformers.PreTrainedModel) else None


class Sharing(StandIn):
    def __init__(self, body: Any, model: Any) -> None:
        super().__init__(body)
        self._name, self._surveyor = type(model).__name__, Surveyor(model)
        self._said: set[str | None] = set()

    @between_graphs
    def run(self, *args: Any, **kwargs: Any) -> Any:
        if (plan := self._plan(args, kwargs)) is None:
            return self.__wrapped__(*args, **kwargs)
        packing, name, options = plan
        return packing.run(self.model, self.__wrapped__, name, options)

    @eagerly
    def _plan(
        self, args: Any, kwargs: dict[str, Any]
    ) -> tuple[Packing, str, dict[str, Any]] | None:
        body, options = self.model, kwargs | dict(zip(["input_ids"], args, strict=False))
        name = "inputs_embeds" if options.get("input_ids") is None else "input_ids"
        is_own = thread.is_evaluating or thread.current is not None or is_transformed()
        if is_own or len(args) > 1 or not _is_whole_batch(options, name):
            return None
        inputs = options[name]
        survey = self._surveyor.survey(body, self.__wrapped__, inputs.device)
        if options.get("use_cache") is None:
            options["use_cache"] = getattr(body.config.get_text_config(), "use_cache", False)
        if options["use_cache"] and body.training and any(map(_checkpoints, body.modules())):
            options["use_cache"] = False
        reason = _obstacle(body, survey, options)
        # With an obstacle, the batch is packed only to see whether the loss deserves a warning.
        if (reason and reason in self._said) or (arrays := _arrays(options, name)) is None:
            return None
        tokens, positions, is_real = arrays
        is_read = _read_by_loss(is_real, body.config._attn_implementation == "sdpa")
        packing = Packing(tokens, positions, is_real, is_read)
        if packing.n_nodes > (1 - _LEAST_SAVING) * tokens.size:
            return None
        fewest = packing.n_nodes
        if survey.is_random:
            packing = Packing(_rows(tokens.shape), positions, is_real, is_read)
        reason = reason or _packing_obstacle(body, packing, positions)
        is_plain = reason or packing.n_nodes > (1 - _LEAST_SAVING) * tokens.size
        if fewest < (1 - _NOTABLE_SAVING) * (tokens.size if is_plain else packing.n_nodes):
            self._say(reason)
        if is_plain:
            return None
        # NEFTune scales its noise by the length of a row, so it runs before packing.
        if survey.has_neftune and name == "input_ids":
            name, embeddings = "inputs_embeds", body.get_input_embeddings()(inputs)
            options |= {"input_ids": None, name: embeddings}
        call.has_gaps = packing.has_gaps
        return packing, name, options

    def _say(self, reason: str | None) -> None:
        message = (
            f"surescore.patch runs every token of {self._name}'s batch: {reason}"
            if reason
            else f"surescore.patch skips padding, but shares no prefix in {self._name}: "
            "dropout or other noise is drawn for each row"
        )
        if reason not in self._said:
            self._said.add(reason)
            warnings.warn(message, SurescoreWarning, stacklevel=2)


def _checkpoints(layer: Any) -> bool:
    return any(vars(layer).get(f"{kind}_checkpointing") for kind in ("activation", "gradient"))


def has_cache(options: dict[str, Any]) -> bool:
    return any(options.get(name) is not None for name in (*CACHE_NAMES, "cache_params"))


def _is_whole_batch(options: dict[str, Any], name: str) -> bool:
    """Say whether a call has rows of tokens, and does not continue a cache."""
    inputs = options.get(name)
    return (
        type(inputs) is Tensor
        and not inputs.is_meta
        and inputs.ndim == 2 + (name == "inputs_embeds")
        and not has_cache(options)
    )


def _arrays(options: dict[str, Any], name: str) -> tuple[Any, Any, Any] | None:
    """Return the tokens, the positions and the mask, unless rows are laid out in another way."""
    shape = tuple(options[name].shape[:2])
    mask, given = options.get("attention_mask"), options.get("position_ids")
    if not (mask is None or (type(mask) is Tensor and mask.shape == shape)):
        return None
    if not (given is None or (type(given) is Tensor and given.shape in (shape, (1, shape[1])))):
        return None
    positions = np.arange(shape[1]) if given is None else given.long().cpu().numpy()
    ones = np.ones(shape) if mask is None else mask.detach().float().cpu().numpy()
    is_packed = mask is None and (np.diff(positions) != 1).any()
    if is_packed or not ones.any() or ((ones != 0) & (ones != 1)).any():
        return None
    # Each row of embeddings needs a gradient of its own, even where two are equal.
    tokens = options[name].cpu().numpy() if name == "input_ids" else _rows(shape)
    return tokens, np.broadcast_to(positions, shape), ones == 1


def _rows(shape: tuple[int, ...]) -> Any:
    return np.indices(shape)[0]


def _read_by_loss(is_real: Any, can_run_masked: bool) -> Any:
    """Say which positions a loss may read. Some models shift their labels, and some do not."""
    # Labels that lie on real tokens change nothing, so a pass without them has the same rounding.
    is_target = is_real & (can_run_masked or call.labels is None)
    if isinstance(call.labels, Tensor) and call.labels.shape == is_real.shape:
        is_target |= (call.labels != -100).cpu().numpy()
    elif call.labels is not None:
        is_target[:] = True
    return is_target | np.pad(is_target[:, 1:], ((0, 0), (0, 1)))


def _obstacle(body: Any, survey: Survey, options: dict[str, Any]) -> str | None:
    """Say why no batch can be packed in this call, if there is a reason."""
    if survey.obstacle:
        return survey.obstacle
    config = body.config.get_text_config()
    for name, value in options.items():
        is_setting = (
            isinstance(value, bool | int | float | str | None) or getattr(value, "ndim", 1) == 0
        )
        if not is_setting and name not in _UNDERSTOOD:
            return f"it was given {name}"
    reasons = {
        "it was asked for its attention weights": options.get("output_attentions")
        or config.output_attentions,
        "gradients may be wanted at its hidden states": torch.is_grad_enabled()
        and (options.get("output_hidden_states") or config.output_hidden_states),
        "it is not causal": False in (options.get("is_causal"), getattr(config, "is_causal", None)),
        "it was asked for a tuple": options.get("return_dict") is False or not config.return_dict,
        "its cache cannot be unpacked, so pass use_cache=False": options["use_cache"]
        and not survey.takes_cache,
        "NEFTune needs the shape of the batch": survey.has_neftune and not survey.takes_embeddings,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def _packing_obstacle(body: Any, packing: Packing, positions: Any) -> str | None:
    config, last = body.config.get_text_config(), positions.max()
    reasons = {
        "masked positions have labels or predict a token, and it has no sdpa": packing.has_masked
        and config._attn_implementation != "sdpa",
        "its positions depend on the length of a row": (
            max(packing.n_nodes, positions.shape[1]) > longest_row(config)
            or (last >= min(rope_limits(config)) and packing.positions.max() < last)
        ),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)
