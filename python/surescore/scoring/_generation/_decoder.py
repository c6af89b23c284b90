"""A transformers model that takes any number of new tokens for each rollout in one pass."""

import sys
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from surescore._base.errors import InputError
from surescore._forest._models import longest_row
from surescore._forest._nodes import Forest
from surescore._forest._slots import Cache, DecodingStep
from surescore._forest._span import Past, Span
from surescore.scoring._head import SelectiveHead, reproduces
from surescore.scoring._model import unwrap
from surescore.scoring._requests import Request, as_tokens
from surescore.scoring._transformers import Causal, find_core

# The models that passed the probe, with the sizes of their vocabularies.
_PROBED: weakref.WeakKeyDictionary[nn.Module, int] = weakref.WeakKeyDictionary()


class Decoder(Causal):
    """`longest` is the most tokens that a rollout, with its prompt, can give the model to read."""

    _is_decoding = True

    def __init__(self, model: Any) -> None:
        core = find_core(model) if isinstance(model, nn.Module) else None
        if core is None or not core.can_generate() or core.config.is_encoder_decoder:
            raise InputError(
                "model must be a loaded causal language model of the transformers library, "
                f"got {type(model).__name__}"
            )
        super().__init__(unwrap(model), core, name=None, batch_tokens=None)
        # Past either limit of RoPE, a token's rotation depends on the others in its pass.
        self.longest = min(self.max_length or sys.maxsize, self._long_from, self._dynamic_from)

    def probe(self) -> None:
        self._output_layer = None  # Its logits are needed whole, so it is a layer like any other.
        if self._is_sharded:  # Its ranks would wait for each other's passes for ever.
            raise InputError(f"{self.name} is sharded. Generate with a whole copy on each rank")
        if self.module not in _PROBED:
            with self.evaluating():
                self.vocab_size, tolerance = self._probe_output()
                is_by_index = longest_row(self._config) < sys.maxsize
                if is_by_index or not (self._attends_by_mask() and self._matches(tolerance)):
                    raise InputError(
                        f"drafts cannot be verified on {type(self.module).__name__}: it keeps a "
                        "state, adds tokens, or has attention or positions of a special kind. "
                        "Use its own `generate`"
                    )
            _PROBED[self.module] = self.vocab_size
        self.vocab_size = _PROBED[self.module]

    def advance(
        self, cache: Cache, starts: Sequence[int], chunks: Sequence[Sequence[int]]
    ) -> Tensor:
        """Run each slot's chunk after its first `starts` tokens. Return logits for every token."""
        return self.run(DecodingStep(cache, starts, chunks))[0]

    def read(
        self,
        cache: Cache,
        texts: Sequence[Sequence[int]],
        n_common: int = 0,
        stem: Past | None = None,
    ) -> Past:
        """Fill each slot from its start, a batch of tokens at a time, with next to no logits.

        Return the `stem`: the keys and values of the first `n_common` tokens, which all the texts
        have and go on from. Given to a later call, it spares reading those again.
        """
        head, last = SelectiveHead(self.core.get_output_embeddings()), torch.tensor([-1])
        forest = Forest.of([as_tokens(text) for text in texts])

        def run(first: int, end: int, past: Past) -> Past:
            for start in range(first, end, self.batch_tokens):
                stop = min(start + self.batch_tokens, end)
                span = Span(forest, start, stop, past, cache.filler(forest, start, stop))
                head.logits(partial(self.run, span), (last, last))
                past = span.future
            return past

        if stem is None:
            stem = run(0, n_common, [])
        else:
            store = cache.filler(forest, 0, n_common)
            for number, tensor in enumerate(stem):
                store(number, tensor)
        run(n_common, len(forest), stem)
        return stem

    def _matches(self, tolerance: float) -> bool:
        """Run two rollouts at different paces, and compare with the model's usual pass."""
        first, second = ([(7 * n + shift) % self.vocab_size for n in range(5)] for shift in (5, 8))
        own = self._forward_rows([Request(as_tokens([*row, 0]), 1) for row in (first, second)])()
        if own.isnan().any():
            raise InputError("the model's logits are not finite")

        def attempt() -> Tensor:
            cache = Cache([4, 2], [5, 5], self.device)
            self.read(cache, [second[:4], first[:2]])
            return self.advance(cache, [4, 2], [second[4:], first[2:]])

        return reproduces(attempt, torch.cat([own[1, 4:], own[0, 2:]]), min(8 * tolerance, 0.1))
