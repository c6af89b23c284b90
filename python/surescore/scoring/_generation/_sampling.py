"""Choosing tokens from logits, with noise that depends only on the seed, rollout and position.

A drafted token is accepted when it equals the token that is drawn anyway. So drafts decide how many
positions a pass settles, and never what they are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from surescore.logprobs._cut import is_cut

_LOGITS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Sampler:
    temperature: float
    top_k: int | None
    top_p: float
    seed: int

    def draw(self, logits: Tensor, places: Sequence[tuple[int, int]]) -> list[tuple[int, float]]:
        """Return a token and its log-probability for each row, at its rollout and position."""
        step = max(_LOGITS_AT_ONCE // logits.shape[1], 1)
        drawn: list[tuple[int, float]] = []
        for start in range(0, len(logits), step):
            part = logits[start : start + step]
            part = part.to(torch.promote_types(part.dtype, torch.float32))
            if self.temperature:
                logprobs = self._distribution(part)
                tokens = self._race(logprobs.exp(), places[start : start + step])
            else:
                logprobs, tokens = part.log_softmax(1), part.argmax(1)
            chosen = logprobs.gather(1, tokens[:, None])[:, 0]
            drawn += zip(tokens.tolist(), chosen.tolist(), strict=True)
        return drawn

    def _distribution(self, logits: Tensor) -> Tensor:
        temperature = max(self.temperature, torch.finfo(logits.dtype).tiny)
        scaled = (logits - logits.amax(1, keepdim=True)).div_(temperature)
        if self.top_k or self.top_p < 1:
            scaled.masked_fill_(is_cut(scaled, self.top_k, self.top_p), -math.inf)
        return scaled.log_softmax(1)

    def _race(self, probabilities: Tensor, places: Sequence[tuple[int, int]]) -> Tensor:
        """Draw a block of tokens and then one in it, each by a race of exponential clocks.

        That needs little noise. And unlike a cumulative sum's, its winner is seldom changed by the
        rounding of the logits, which differs with the size of a pass.
        """
        rows, vocabulary = probabilities.shape
        side = math.isqrt(vocabulary - 1) + 1
        blocks = nn.functional.pad(probabilities, (0, side**2 - vocabulary)).view(rows, side, side)
        streams = (np.random.Philox(key=self.seed, counter=[0, 0, *place]) for place in places)
        noise = np.stack([np.random.Generator(s).standard_exponential((2, side)) for s in streams])
        clocks = torch.from_numpy(noise).to(blocks.device).clamp_(min=1e-300)
        block = (blocks.sum(2) / clocks[:, 0]).argmax(1)
        within = (blocks[torch.arange(rows), block] / clocks[:, 1]).argmax(1)
        return block * side + within
