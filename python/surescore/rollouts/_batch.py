"""The loop of one batch: draft, verify in one pass, and keep what the model agrees with."""

import math
import time
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

from surescore._base.errors import InputError
from surescore._forest._slots import Cache
from surescore.ngrams._history import Guess
from surescore.rollouts._budget import LONGEST_DRAFT, expected_remaining
from surescore.rollouts._decoder import Decoder
from surescore.rollouts._drafter import SuffixDrafter
from surescore.rollouts._sampling import Sampler


@dataclass
class Rollout:
    number: int
    prompt: tuple[int, ...]
    key: Hashable
    most: int  # New tokens.
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)

    @property
    def cached(self) -> int:
        """The tokens that the model has read: all but the last."""
        return len(self.prompt) + len(self.tokens) - 1


@dataclass
class Batch:
    decoder: Decoder
    sampler: Sampler
    drafter: SuffixDrafter | None
    stops: Collection[int]
    n_passes: int = 0
    n_drafted: int = 0
    n_accepted: int = 0

    def run(self, rollouts: Sequence[Rollout]) -> None:
        longest = [one.cached + one.most for one in rollouts]
        cache = Cache([one.cached for one in rollouts], longest, self.decoder.device)
        self.decoder.read(cache, [one.prompt[:-1] for one in rollouts])
        while members := cache.members:
            self._step(cache, [rollouts[number] for number in members])
            lengths = [one.cached for one in rollouts]
            for number in reversed(members):
                one = rollouts[number]
                if len(one.tokens) >= one.most or one.tokens[-1] in self.stops:
                    cache.release(number, lengths)
                    if self.drafter is not None:
                        self.drafter.add(one.key, one.tokens)

    def _step(self, cache: Cache, slots: Sequence[Rollout]) -> None:
        drafts, lengths = self._drafts(slots)
        chunks = [
            [(one.tokens or one.prompt)[-1], *(guess[0] for guess in draft[:length])]
            for one, draft, length in zip(slots, drafts, lengths, strict=True)
        ]
        places = [
            (one.number, len(one.tokens) + offset)
            for one, chunk in zip(slots, chunks, strict=True)
            for offset in range(len(chunk))
        ]
        began = time.perf_counter()
        with self.decoder.products.for_rows(len(places)):
            logits = self.decoder.advance(cache, [one.cached for one in slots], chunks)
            drawn = self.sampler.draw(logits, places)
        if self.drafter is not None:
            self.drafter._budget.note_pass(len(places), time.perf_counter() - began)
        self.n_passes += 1
        self.n_drafted += sum(lengths)
        start = 0
        for one, draft, chunk in zip(slots, drafts, chunks, strict=True):
            before = len(one.tokens)
            self._accept(one, chunk[1:], drawn[start : start + len(chunk)])
            start += len(chunk)
            if self.drafter is not None:
                self.drafter._budget.note_outcome(draft, one.tokens[before:])

    def _drafts(self, slots: Sequence[Rollout]) -> tuple[list[list[Guess]], list[int]]:
        """Return each rollout's draft, and how much of it to verify."""
        if self.drafter is None:
            return [[] for _ in slots], [0] * len(slots)
        drafts, remaining = [], []
        for one in slots:
            history, length = self.drafter._histories.get(one.key), len(one.tokens)
            room = min(LONGEST_DRAFT, one.most - length - 1)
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
        return drafts, self.drafter._budget.lengths(drafts, remaining)

    def _accept(self, one: Rollout, draft: list[int], drawn: list[tuple[int, float]]) -> None:
        """Keep the drawn tokens as far as the first that the draft did not foresee."""
        for (token, logprob), drafted in zip(drawn, [*draft, None], strict=True):
            if not math.isfinite(logprob):
                raise InputError(
                    f"the model's logits are not finite, at new token {len(one.tokens)} "
                    f"of prompts[{one.number}]"
                )
            one.tokens.append(token)
            one.logprobs.append(logprob)
            if token != drafted:
                return
            self.n_accepted += 1
