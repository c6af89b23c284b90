"""Models of the transformers library: causal ones, which share prefixes, and encoder-decoders."""

import contextlib
import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from surescore._base.errors import InputError
from surescore._forest import _kernels
from surescore._forest._models import attends_by_mask, longest_row, rope_limits, running, setting
from surescore._forest._nodes import Forest
from surescore._forest._span import Past, Rows, Span
from surescore.scoring._head import Forward, reproduces
from surescore.scoring._model import Model, unwrap
from surescore.scoring._requests import Queries, Request

_LENGTH_SETTINGS = ("n_positions", "max_position_embeddings", "n_ctx", "max_seq_len")


def wrap_model(module: nn.Module, *, name: str | None, batch_tokens: int | None) -> Model:
    module = unwrap(module)
    core = find_core(module)
    if core is None:
        raise InputError(
            f"{type(module).__name__} is not a transformers model. "
            "Describe it with surescore.ModuleAdapter"
        )
    if not core.can_generate():
        raise InputError(f"{type(core).__name__} has no language-modelling head to score with")
    kind = _EncoderDecoder if core.config.is_encoder_decoder else Causal
    return kind(module, core, name=name, batch_tokens=batch_tokens)


def find_core(module: nn.Module) -> Any:
    """Return the transformers model that `module` is or wraps, or None."""
    return next((m for m in module.modules() if isinstance(m, transformers.PreTrainedModel)), None)


class TransformersModel(Model):
    """`module` is what gets called; `core` is the transformers model that it is or wraps."""

    def __init__(
        self, module: nn.Module, core: Any, *, name: str | None, batch_tokens: int | None
    ) -> None:
        self.core = core
        self._config = config = core.config.get_text_config(decoder=True)
        self._stated_length = _first_setting(config, *_LENGTH_SETTINGS)
        self.max_length = self._stated_length and _extended_length(config, self._stated_length)
        self._long_from, self._dynamic_from = rope_limits(config)
        self._adapters = getattr(module, "peft_config", None) or getattr(core, "peft_config", {})
        # An activated LoRA applies from the last place in a row where its invocation stands.
        self._is_activated = any(
            getattr(one, "alora_invocation_tokens", None) for one in self._adapters.values()
        )
        self.pads = not self._is_activated
        head = core.get_output_embeddings()
        super().__init__(
            module,
            name=name or core.name_or_path or type(core).__name__,
            batch_tokens=batch_tokens,
            output_layer=None if self._is_activated and type(head) is not nn.Linear else head,
        )

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        with super().evaluating(), setting("is_evaluating", True):
            yield

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"transformers": transformers.__version__}

    def _configuration(self) -> str:
        adapters = json.dumps(
            {name: one.to_dict() for name, one in self._adapters.items()},
            default=lambda value: sorted(value) if isinstance(value, set) else str(value),
        )
        return str(self.core.config.to_json_string()) + adapters + super()._configuration()


class Causal(TransformersModel):
    def row_logits(self, rows: Sequence[Request], queries: Queries) -> Tensor:
        logits = super().row_logits(rows, queries)
        if max(len(row.inputs) for row in rows) > self._dynamic_from:
            # Dynamic RoPE keeps the frequencies of its longest input, until it meets a short one.
            self._forward_rows([Request(rows[0].tokens[:2], 1)])()
        return logits

    def batch_logits(self, rows: Sequence[Request], queries: Queries) -> Tensor:
        width = max(len(row.inputs) for row in rows)
        like = torch.empty(1, dtype=self.dtype, device=self.device)
        if width > self.share_limit or not _kernels.takes(like):
            return self.row_logits(rows, queries)
        with running(Rows(width)):
            return self.row_logits(rows, queries)

    def branch_logits(
        self, tree: Forest, start: int, stop: int, queries: Queries, past: Past | None
    ) -> tuple[Tensor, Past]:
        span = Span(tree, start, stop, past)
        return self._logits(functools.partial(self.run, span), queries, stop - start), span.future

    def length_class(self, length: int) -> object:
        return length > self._long_from, max(length, self._dynamic_from)

    def _forward_rows(self, rows: Sequence[Request]) -> Forward:
        ids = self._pad([row.inputs for row in rows])
        # Without a mask, some models would take a token that equals the pad token for padding.
        mask = torch.ones_like(ids)
        return lambda: self._call(input_ids=ids, attention_mask=mask, use_cache=False)

    def _call(self, **inputs: Any) -> Tensor:
        logits: Tensor = self.module(**inputs, return_dict=True).logits
        return logits

    def run(self, nodes: Any) -> Tensor:
        """Return the ``[1, node, token]`` logits of a `Span` or a `Step`."""
        ids, positions = (
            torch.as_tensor(x, dtype=torch.long, device=self.device)[None]
            for x in (nodes.tokens, nodes.positions)
        )
        mask = ids.new_ones(1, nodes.length)
        with running(nodes):
            return self._call(
                input_ids=ids, position_ids=positions, attention_mask=mask, use_cache=False
            )

    def _attends_by_mask(self) -> bool:
        return attends_by_mask(self.core) and not self._is_activated

    def _probe_sharing(self, rows: list[Request], own: Tensor, tolerance: float) -> int:
        tree = Forest.of([row.inputs for row in rows])

        def run_tree() -> Tensor:
            middle = len(rows[0].inputs) - 1
            first = self.run(span := Span(tree, 0, middle, None))
            second = self.run(Span(tree, middle, len(tree), span.future))
            return torch.cat([first, second], dim=1)[0, np.concatenate(tree.paths)]

        # Unlike a head, a tree changes the rounding in every layer.
        most = min(8 * tolerance, 0.1)
        if not (self._attends_by_mask() and reproduces(run_tree, own.flatten(0, 1), most)):
            return 0
        by_index = max(1, longest_row(self._config) - self.batch_tokens)
        return min(self._long_from, self._dynamic_from, by_index)


class _EncoderDecoder(TransformersModel):
    def _forward_rows(self, rows: Sequence[Request]) -> Forward:
        sources = {row.source.tobytes(): row.source for row in rows}
        numbers = {key: number for number, key in enumerate(sources)}
        of_row = torch.tensor([numbers[row.source.tobytes()] for row in rows], device=self.device)
        source_ids = self._pad(list(sources.values()))
        mask = self._pad([np.ones_like(source) for source in sources.values()])
        ids = self._pad([row.inputs for row in rows])

        def forward() -> Tensor:
            encoded = self.core.get_encoder()(input_ids=source_ids, attention_mask=mask)
            logits: Tensor = self.module(
                encoder_outputs=type(encoded)(last_hidden_state=encoded.last_hidden_state[of_row]),
                attention_mask=mask[of_row],
                decoder_input_ids=ids,
                use_cache=False,
                return_dict=True,
            ).logits
            return logits

        return forward


def _extended_length(config: Any, stated: int) -> int:
    """Apply RoPE scaling. Other kinds, and those set by type of layer, state the full length."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") not in ("linear", "dynamic", "yarn"):
        return stated
    original = rope.get("original_max_position_embeddings") or stated
    return max(stated, int(original * (rope.get("factor") or 1)))


def _first_setting(config: Any, *names: str) -> Any:
    values = (getattr(config, name, None) for name in names)
    return next((value for value in values if isinstance(value, int | float) and value > 0), None)
