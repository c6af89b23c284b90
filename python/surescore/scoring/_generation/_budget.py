"""How much of each draft is worth verifying.

A pass costs ``fixed + per_token * tokens``, and a batch takes as many passes as its slowest
rollout. A drafted token costs `per_token`. If it is accepted, it saves that much later, and also
`fixed` if its rollout is the one that ends the batch. So it is verified when

    chance of acceptance * (per_token + fixed * chance of ending the batch) > per_token.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from surescore.ngrams._history import Guess

LONGEST_DRAFT = 16

# Each new observation multiplies the weight of the earlier ones by this.
_KEPT_OF_TIMINGS, _KEPT_OF_OUTCOMES = 0.97, 0.98
_PRIOR_OUTCOMES = 2
_USUAL_RATIO, _LEAST_RATIO, _GREATEST_RATIO = 32, 1, 1000  # Of `fixed` to `per_token`.
_PRIOR_VARIANCE = 4  # Until the passes' sizes vary by more, their times say little of that ratio.


class Budget:
    """Learns the cost of a pass and the acceptance of drafts while it is used."""

    def __init__(self) -> None:
        self._timings = np.zeros((2, 3))  # Sums of [1, tokens] times [1, tokens, seconds].
        # For each kind of guess, how many were right and how many were tried.
        self._outcomes: dict[tuple[int, ...], tuple[float, float]] = defaultdict(lambda: (0, 0))

    def lengths(self, drafts: Sequence[Sequence[Guess]], remaining: Sequence[float]) -> list[int]:
        """Choose how much of each draft to verify, given the tokens that each rollout has to go."""
        ratio, total = self.cost_ratio(), sum(left**2 for left in remaining)
        lengths = []
        for draft, left in zip(drafts, remaining, strict=True):
            worth, length = 1 + ratio * left**2 / total, 0
            for guess in draft:
                worth *= self._chance(guess)
                if worth <= 1:
                    break
                length += 1
            lengths.append(length)
        return lengths

    def note_outcome(self, draft: Sequence[Guess], tokens: Sequence[int]) -> None:
        """Compare a draft with the tokens that came. Its first is tested even if none was run."""
        for guess, token in zip(draft, tokens, strict=False):
            right, tried = self._outcomes[kind := _kind(guess)]
            self._outcomes[kind] = (
                _KEPT_OF_OUTCOMES * right + (guess[0] == token),
                _KEPT_OF_OUTCOMES * tried + 1,
            )

    def note_pass(self, tokens: int, seconds: float) -> None:
        self._timings *= _KEPT_OF_TIMINGS
        self._timings += np.outer((1, tokens), (1, tokens, seconds))

    def cost_ratio(self) -> float:
        """Estimate ``fixed / per_token`` by least squares, shrunk towards the usual ratio."""
        if not self._timings[0, 2]:
            return _USUAL_RATIO
        (_, tokens, seconds), (_, squares, products) = self._timings / self._timings[0, 0]
        # Slopes are relative to the mean time, so that the line passes through the means.
        usual, measured = 1 / (_USUAL_RATIO + tokens), products / seconds - tokens
        slope = (measured + _PRIOR_VARIANCE * usual) / (squares - tokens**2 + _PRIOR_VARIANCE)
        slope = max(slope, 1 / (_GREATEST_RATIO + tokens))
        return float(max(1 / slope - tokens, _LEAST_RATIO))

    def _chance(self, guess: Guess) -> float:
        _, matched, votes, voters = guess
        prior = matched / (matched + 2) * votes / (voters + 0.1)
        right, tried = self._outcomes[_kind(guess)]
        return (right + _PRIOR_OUTCOMES * prior) / (tried + _PRIOR_OUTCOMES)


def expected_remaining(earlier_lengths: Sequence[int], length: int, most: int) -> float:
    """Guess how many tokens a rollout has to go, from those of its prompt that got as far."""
    longer = [min(one, most) for one in earlier_lengths if one > length]
    return (sum(longer) / len(longer) if longer else min(2 * length + 32, most)) - length


def _kind(guess: Guess) -> tuple[int, ...]:
    _, matched, votes, voters = guess
    return min(matched.bit_length(), 5), min(votes.bit_length(), 3), 2 * votes // voters
