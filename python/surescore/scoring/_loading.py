"""From what a user passes as a model and a tokenizer to what the engine runs."""

import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surescore._base.checks import flag, whole_number
from surescore._base.errors import InputError
from surescore._base.extras import require
from surescore._forest._nodes import shared_length
from surescore.scoring._adapter import ModuleAdapter
from surescore.scoring._chat import ChatTemplate
from surescore.scoring._encoder import Encoder
from surescore.scoring._requests import as_tokens

if TYPE_CHECKING:
    from surescore.scoring._model import Model

# For a model that states no limit, such as a recurrent one. lm-eval chooses the same.
_USUAL_MAX_LENGTH = 2048
# For each model in memory, the tokenizers that came from the hub, by name.
_fetched_tokenizers: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


def open_model(
    model: Any,
    *,
    name: str | None = None,
    device: Any = None,
    dtype: Any = None,
    batch_tokens: int | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
    model_kwargs: Mapping[str, Any] | None = None,
) -> "Model":
    """Load `model` if it is a name or a folder, and probe it. `score` describes the options."""
    if batch_tokens is not None:
        batch_tokens = whole_number("batch_tokens", batch_tokens)
    flag("trust_remote_code", trust_remote_code)
    is_loaded = not isinstance(model, str | os.PathLike)
    extra = keywords("model_kwargs", model_kwargs)
    if own := sorted({"dtype", "revision", "trust_remote_code"}.intersection(extra)):
        raise InputError(f"{own[0]} is an option of its own, so leave it out of model_kwargs")
    if is_loaded and (extra or (device, dtype, revision) != (None, None, None)):
        raise InputError(
            "device, dtype, revision and model_kwargs apply when a model is loaded from a name or "
            "a folder. A loaded model is scored as it is: move it with model.to(...)"
        )
    if isinstance(model, ModuleAdapter):
        from surescore.scoring._model import AdaptedModel

        return AdaptedModel(model, name=name, batch_tokens=batch_tokens)

    require("hf", "torch", "transformers", purpose="Scoring a Hugging Face model")
    import torch

    from surescore.scoring._hub import load_model
    from surescore.scoring._transformers import wrap_model

    if not is_loaded:
        source = os.fspath(model)
        name = name or (f"{source}@{revision}" if revision else source)
        model = load_model(
            source,
            device=device,
            dtype=dtype,
            revision=revision,
            trust_remote_code=trust_remote_code,
            **extra,
        )
    if not isinstance(model, torch.nn.Module):
        raise InputError(
            "model must be a name, a folder, a transformers model or a ModuleAdapter, "
            f"not a {type(model).__name__}"
        )
    return wrap_model(model, name=name, batch_tokens=batch_tokens)


def keywords(name: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if given is not None and not (
        isinstance(given, Mapping) and all(isinstance(key, str) for key in given)
    ):
        raise InputError(f"{name} must be a dict of keywords, not a {type(given).__name__}")
    return dict(given or {})


def window_length(max_length: int | None, limit: int | None) -> int | None:
    """Return the most tokens to read at once, if either the user or the model has a limit."""
    if max_length is not None:
        max_length = whole_number("max_length", max_length)
        if max_length > (limit or max_length):
            raise InputError(f"max_length is {max_length}, but the model reads {limit}")
    return max_length or limit


def open_tokenizer(model: Any, tokenizer: Any = None, **options: Any) -> Any:
    """Return `tokenizer`, loaded if it is a name, or else that of `model`, with its `options`."""
    from surescore.scoring._hub import load_tokenizer

    is_named = isinstance(model, str | os.PathLike)
    if isinstance(tokenizer, str | os.PathLike):
        source, options = tokenizer, {"trust_remote_code": options.get("trust_remote_code", False)}
    elif tokenizer is not None:
        if not hasattr(tokenizer, "bos_token_id"):
            raise InputError(f"tokenizer must be a transformers tokenizer, not {type(tokenizer)}")
        return tokenizer
    elif not (source := model if is_named else model.name_or_path):
        raise InputError("this model was not loaded from a name or a folder: pass tokenizer=")
    source = os.fspath(source)
    # A model that is loaded anew may have changed on the hub, and a folder may be written over.
    if is_named or Path(source).exists():
        return load_tokenizer(source, **options)
    fetched = _fetched_tokenizers.setdefault(model, {})
    if source not in fetched:
        fetched[source] = load_tokenizer(source, **options)
    return fetched[source]


def plain_encoder(
    adapter: ModuleAdapter | None, *, max_length: int | None, bos: bool | None
) -> Encoder:
    """Describe an adapter's `encode`. With none, the encoder serves only for ids."""
    return Encoder(
        tokenize=lambda texts: [adapter.encode(text) for text in texts] if adapter else [],
        chat=ChatTemplate(),
        start=(adapter.start_token,) if adapter else (),
        bos=bos,
        max_length=max_length or _USUAL_MAX_LENGTH,
    )


def describe_tokenizer(
    tokenizer: Any,
    model: Any,
    *,
    max_length: int | None,
    bos: bool | None,
    chat_options: Mapping[str, Any],
) -> Encoder:
    """Pair a tokenizer with a transformers model, or with None for a causal one elsewhere."""

    def tokenize(texts: list[str]) -> Any:
        return tokenizer(
            texts, add_special_tokens=False, return_attention_mask=False, verbose=False
        )["input_ids"]

    if max_length is None:
        stated = tokenizer.model_max_length  # A huge number stands for none.
        max_length = int(stated) if stated < 10**9 else _USUAL_MAX_LENGTH
    # Tokenizers do not reliably say which special tokens they add, so watch one do it.
    bare, dressed = tokenize(["a"])[0], tokenizer("a")["input_ids"]
    offsets = range(len(dressed) - len(bare) + 1)
    offset = max(offsets, key=lambda at: shared_length(as_tokens(dressed[at:]), as_tokens(bare)))
    opening = tuple(dressed[:offset])
    specials = [one for one in (tokenizer.bos_token_id, tokenizer.eos_token_id) if one is not None]
    if not (start := opening or tuple(specials[:1])):
        raise InputError("the tokenizer has no BOS or EOS token to begin a text with")

    decoder_start = None
    if model is not None and model.config.is_encoder_decoder:
        settings = [model.generation_config, model.config]
        found = [getattr(one, "decoder_start_token_id", None) for one in settings]
        decoder_start = next((token for token in found if token is not None), start[0])
    return Encoder(
        tokenize=tokenize,
        decode=lambda tokens: str(tokenizer.decode(tokens, clean_up_tokenization_spaces=False)),
        chat=ChatTemplate(tokenizer, chat_options),
        start=start,
        bos=bos,
        opening=opening,
        closing=tuple(dressed[offset + len(bare) :]),
        decoder_start=decoder_start,
        max_length=max_length,
    )
