"""A local model's responses: from our engine, or else from the model's own `generate`."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from surescore._base.errors import InputError
from surescore.ngrams._history import History
from surescore.scoring._asking import Ask, Decoding, Drafts, Response
from surescore.scoring._batcher import check_vocabulary, halved
from surescore.scoring._generation._batch import Batch, Rollout
from surescore.scoring._generation._budget import Budget
from surescore.scoring._generation._decoder import Decoder
from surescore.scoring._generation._sampling import Sampler
from surescore.scoring._requests import as_tokens
from surescore.scoring._transformers import TransformersModel

_HELD_PER_BATCH_TOKEN = 64  # A token in the cache takes far less memory than one in a pass.
# Settings of a generation_config that change greedy output, and that only `generate` follows.
_OWN_RULES = (
    *("no_repeat_ngram_size", "bad_words_ids", "sequence_bias", "min_length", "min_new_tokens"),
    *("suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id"),
    *("exponential_decay_length_penalty", "guidance_scale", "watermarking_config"),
)


class Writer:
    """It verifies any `drafts` that an earlier model left for a prompt, and leaves its own."""

    def __init__(self, model: TransformersModel, tokenizer: Any, drafts: Drafts) -> None:
        self._model, self._tokenizer, self._drafts = model, tokenizer, drafts
        self._config, self._batch_tokens = model.core.generation_config, model.batch_tokens
        ends = [*np.ravel(self._config.eos_token_id).tolist(), tokenizer.eos_token_id]
        self._ends = {token for token in ends if token is not None}
        self._budget = Budget()

    def write(self, asks: Sequence[Ask], done: Callable[[int, Response], None]) -> None:
        """Call `done` with the number of each of the `asks` and its response, in any order."""
        groups: dict[Decoding, list[Rollout]] = {}
        for number, ask in enumerate(asks):
            check_vocabulary(ask.prompt, self._model.vocab_size)
            rollout = Rollout(number, tuple(ask.prompt.tolist()), ask.stream, ask.how.most)
            groups.setdefault(ask.how, []).append(rollout)
        for how, rollouts in groups.items():
            left = {one.number: one for one in sorted(rollouts, key=_longest_first)}
            while left:
                try:
                    self._write_group(how, left, asks, done)
                except (MemoryError, RuntimeError) as error:
                    size = max(one.size for one in left.values())
                    can_split = self._batch_tokens * _HELD_PER_BATCH_TOKEN > size
                    tokens = self._batch_tokens if can_split else size
                    self._batch_tokens = halved(error, tokens, can_split=can_split and tokens > 1)

    def _write_group(
        self,
        how: Decoding,
        left: dict[int, Rollout],
        asks: Sequence[Ask],
        done: Callable[[int, Response], None],
    ) -> None:
        def finish(one: Rollout) -> None:
            self._drafts[asks[one.number].key] = as_tokens(one.tokens)
            text = self._tokenizer.decode(one.tokens, skip_special_tokens=True)
            text = None if one.is_broken else how.before_stop(text)
            done(one.number, Response(text, one.tokens, len(one.tokens), not one.is_stopped))
            del left[one.number]

        def fresh() -> list[Rollout]:
            return [Rollout(one.number, one.prompt, one.stream, one.most) for one in left.values()]

        @functools.lru_cache(self._batch_tokens)
        def history_of(number: int) -> History | None:
            if not len(draft := self._drafts.get(asks[number].key, ())):
                return None
            history = History()
            history.add(np.asarray(draft, np.int64))
            return history

        sampler = Sampler(how.temperature, how.top_k, how.top_p, how.seed)
        decoder = None if how.options.keys() - {"repetition_penalty"} else self._decoder
        if decoder and (fitting := [one for one in fresh() if one.size <= decoder.longest]):
            has_drafts = any(asks[one.number].key in self._drafts for one in fitting)
            decoder.batch_tokens = self._batch_tokens
            batch = Batch(
                decoder,
                sampler,
                self._ends,
                self._budget if has_drafts else None,
                lambda one: history_of(one.number),
                ends=functools.partial(self._has_stop, how),
                room=self._batch_tokens * _HELD_PER_BATCH_TOKEN,
                width=self._batch_tokens,
                penalty=how.options.get("repetition_penalty", self._config.repetition_penalty) or 1,
            )
            with decoder.evaluating():
                for one in batch.run(fitting):
                    if not one.is_broken:  # No mask stops a NaN, so it may be a neighbour's.
                        finish(one)
        with self._model.evaluating():
            for rows in self._unpadded(fresh()):
                self._own_generate(rows, how, sampler)
                for one in rows:
                    finish(one)

    @functools.cached_property
    def _decoder(self) -> Decoder | None:
        if any(getattr(self._config, name, None) for name in _OWN_RULES):
            return None
        try:
            return Decoder(self._model.module)
        except InputError:
            return None

    def _has_stop(self, how: Decoding, tokens: list[int]) -> bool:
        """Special tokens are read too, since a stop may name one."""
        if not how.stop:
            return False
        n_read = max(len(stop.encode()) for stop in how.stop) + 1
        tail = self._tokenizer.decode(tokens[-n_read:])
        return any(stop in tail for stop in how.stop)

    def _unpadded(self, rollouts: list[Rollout]) -> Iterator[list[Rollout]]:
        """Batch only prompts of one length, since padding changes some models' output."""
        for length, group in itertools.groupby(rollouts, key=lambda one: len(one.prompt)):
            rows, step = (
                list(group),
                max(self._batch_tokens // length, 1) if self._model.pads else 1,
            )
            yield from (rows[start : start + step] for start in range(0, len(rows), step))

    def _own_generate(self, rows: list[Rollout], how: Decoding, sampler: Sampler) -> None:
        """The model applies its own rules, and then our sampler chooses, with the usual noise."""

        def choose(_: Tensor, scores: Tensor) -> Tensor:
            drawn = sampler.draw(scores, [(one.stream, len(one.tokens)) for one in rows])
            forced = torch.full_like(scores, -math.inf)
            for row, (one, (token, logprob)) in enumerate(zip(rows, drawn, strict=True)):
                if not (one.is_stopped or one.is_broken):
                    one.is_broken = not math.isfinite(logprob)
                    one.tokens += [] if one.is_broken else [token]
                    one.is_stopped = token in self._ends or self._has_stop(how, one.tokens)
                forced[row, 0 if one.is_broken else token] = 0
            return forced

        def is_over(ids: Tensor, *_: Any, **__: Any) -> Tensor:
            return torch.tensor([one.is_stopped or one.is_broken for one in rows]).to(ids.device)

        ids = torch.tensor([one.prompt for one in rows], device=self._model.device)
        module: Any = self._model.module
        (module if hasattr(module, "generate") else self._model.core).generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=how.most,
            do_sample=False,
            num_beams=1,
            num_return_sequences=1,
            pad_token_id=0,
            logits_processor=LogitsProcessorList([choose]),
            stopping_criteria=StoppingCriteriaList([is_over]),
            **{"use_cache": True} | how.options,
        )


def _longest_first(one: Rollout) -> tuple[int, tuple[int, ...]]:
    return -len(one.prompt), one.prompt
