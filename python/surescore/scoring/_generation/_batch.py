"""The loop of a batch: draft, verify in one pass, and keep what the model agrees with."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from surescore._forest._nodes import shared_length
from surescore._forest._slots import Cache
from surescore.ngrams._history import Guess, History
from surescore.scoring._generation._budget import LONGEST_DRAFT, Budget, expected_remaining
from surescore.scoring._generation._decoder import Decoder
from surescore.scoring._generation._sampling import Sampler
from surescore.scoring._requests import as_tokens

_WAVES = 4  # Rows join when one part in so many is free, since each wave attends by itself.


@dataclass
class Rollout:
    number: int
    prompt: tuple[int, ...]
    stream: int  # Which of the seed's streams of noise it draws from.
    most: int  # New tokens.
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    is_stopped: bool = False
    is_broken: bool = False  # The model's logits were not finite.

    @property
    def cached(self) -> int:
        """The tokens that the model has read: all but the last."""
        return len(self.prompt) + len(self.tokens) - 1

    @property
    def size(self) -> int:
        return len(self.prompt) + self.most


@dataclass
class Batch:
    """Rollouts that share their passes.

    Attributes:
        stops: The tokens that end a rollout. `ends` may end one after any other token.
        history: Gives the sequences from which a rollout's drafts come, if there is a `budget`.
        room: The most tokens that the rows may come to hold together.
        width: The most tokens in a pass.
        penalty: The ``repetition_penalty`` of transformers.
    """

    decoder: Decoder
    sampler: Sampler
    stops: Collection[int]
    budget: Budget | None
    history: Callable[[Rollout], History | None]
    ends: Callable[[list[int]], bool] = lambda _: False
    room: float = math.inf
    width: float = math.inf
    penalty: float = 1.0
    n_passes: int = 0
    n_drafted: int = 0
    n_accepted: int = 0

    def run(self, rollouts: Sequence[Rollout]) -> Iterator[Rollout]:
        """Yield each rollout as it ends. Those that wait take its place, in their order."""
        cache, n_joined = Cache([], [], self.decoder.device), 0
        prompts = [one.prompt for one in rollouts]
        n_common = shared_length(as_tokens(min(prompts)[:-2]), as_tokens(max(prompts)[:-2]))
        n_common = min(n_common, max(min(map(len, prompts)) - 2, 0))
        stem = None
        while cache.members or n_joined < len(rollouts):
            if wave := self._wave([rollouts[at] for at in cache.members], rollouts, n_joined):
                lengths, longest = [one.cached for one in wave], [one.size - 1 for one in wave]
                new = Cache(lengths, longest, self.decoder.device)
                stem = self.decoder.read(new, [one.prompt[:-1] for one in wave], n_common, stem)
                cache.absorb(new, n_joined)
                n_joined += len(wave)
            members = cache.members
            self._step(cache, [rollouts[number] for number in members])
            held = {number: rollouts[number].cached for number in members}
            for number in reversed(members):
                one = rollouts[number]
                if one.is_stopped or one.is_broken or len(one.tokens) >= one.most:
                    cache.release(number, held)
                    yield one

    def _wave(self, busy: list[Rollout], rollouts: Sequence[Rollout], start: int) -> list[Rollout]:
        free, stop = self.room - sum(one.size for one in busy), start
        while stop < len(rollouts) and len(busy) + stop - start < self.width:
            if (free := free - rollouts[stop].size) < 0 and (busy or stop > start):
                break
            stop += 1
        is_worth_it = stop == len(rollouts) or (stop - start) * (_WAVES - 1) >= len(busy)
        return list(rollouts[start:stop]) if is_worth_it else []

    def _step(self, cache: Cache, slots: Sequence[Rollout]) -> None:
        drafts, lengths = self._drafts(slots)
        chunks = [
            [(one.tokens or one.prompt)[-1], *(guess[0] for guess in draft[:length])]
            for one, draft, length in zip(slots, drafts, lengths, strict=True)
        ]
        places = [
            (one.stream, len(one.tokens) + offset)
            for one, chunk in zip(slots, chunks, strict=True)
            for offset in range(len(chunk))
        ]
        began = time.perf_counter()
        logits = self.decoder.advance(cache, [one.cached for one in slots], chunks)
        if self.penalty != 1:
            logits = self._penalised(logits.float(), slots, chunks)
        drawn = self.sampler.draw(logits, places)
        if self.budget is not None:
            self.budget.note_pass(len(places), time.perf_counter() - began)
        self.n_passes += 1
        self.n_drafted += sum(lengths)
        start = 0
        for one, draft, chunk in zip(slots, drafts, chunks, strict=True):
            before = len(one.tokens)
            self._accept(one, chunk[1:], drawn[start : start + len(chunk)])
            start += len(chunk)
            if self.budget is not None:
                self.budget.note_outcome(draft, one.tokens[before:])

    def _penalised(
        self, logits: Tensor, slots: Sequence[Rollout], chunks: Sequence[list[int]]
    ) -> Tensor:
        is_seen, row = torch.zeros(logits.shape, dtype=torch.bool), 0
        for one, chunk in zip(slots, chunks, strict=True):
            end = row + len(chunk)
            is_seen[row:end, as_tokens(one.prompt, one.tokens)] = True
            for offset, token in enumerate(chunk):
                is_seen[row + offset : end, token] = True
            row = end
        lowered = torch.where(logits < 0, logits * self.penalty, logits / self.penalty)
        return lowered.where(is_seen.to(logits.device), logits)

    def _drafts(self, slots: Sequence[Rollout]) -> tuple[list[list[Guess]], list[int]]:
        """Return each rollout's draft, and how much of it to verify."""
        if self.budget is None:
            return [[] for _ in slots], [0] * len(slots)
        drafts, remaining = [], []
        longest = int(min(LONGEST_DRAFT, self.width / len(slots) - 1))
        for one in slots:
            history, length = self.history(one), len(one.tokens)
            room = min(longest, one.most - length - 1)
            draft = history.guess(one.tokens, room) if history else []
            # Nothing follows a stop, and another model's history may hold tokens that ours lacks.
            ends = (
                place
                for place, (token, *_) in enumerate(draft)
                if token in self.stops or token >= self.decoder.vocab_size
            )
            drafts.append(draft[: next(ends, room)])
            earlier = history.lengths() if history else []
            remaining.append(expected_remaining(earlier, length, one.most))
        return drafts, self.budget.lengths(drafts, remaining)

    def _accept(self, one: Rollout, draft: list[int], drawn: list[tuple[int, float]]) -> None:
        """Keep the drawn tokens as far as the first that the draft did not foresee."""
        for (token, logprob), drafted in zip(drawn, [*draft, None], strict=True):
            if not math.isfinite(logprob):
                one.is_broken = True
                return
            one.tokens.append(token)
            one.logprobs.append(logprob)
            one.is_stopped = token in self.stops or self.ends(one.tokens)
            if token != drafted or one.is_stopped:
                return
            self.n_accepted += 1
