"""Estimates a benchmark's mean from a few items, drawn in the light of a predictor.

This is active inference (Zrnic and Candès, 2024), without replacement. Each item is drawn with a
known chance, and its error corrects the prediction of all the rest. So each draw gives an unbiased
estimate, however wrong the predictor is.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from surescore._base.arrays import Floats, Indices
from surescore.sweeps._predictor import Predictor

# The least share of a uniform probability. Rarer draws would widen the interval too much.
_LEAST_CHANCE = 0.75
_WARM_UP = 2  # The first draws count for less, since the predictor knows nothing of the model.


class ActiveSample:
    """Scores run from 0 to 1."""

    def __init__(self, history: Floats, generator: np.random.Generator, alpha: float) -> None:
        self._predictor, self._generator, self._alpha = Predictor(history), generator, alpha
        self._is_left, self._total = np.ones(history.shape[1], bool), 0.0
        self._terms: list[tuple[float, float, float]] = []  # An estimate, and how far it might err.
        self.n_seen, self.n_items = 0, history.shape[1]
        # The unbiased estimate with its margins below and above, and the ends of what is possible.
        self.unclipped, self.possible = (0.5, 0.5, 0.5), (0.0, 1.0)

    @property
    def interval(self) -> tuple[float, float, float]:
        return mean_interval([self])

    @property
    def width(self) -> float:
        return self.interval[2] - self.interval[1]

    def draw(self, count: int) -> Indices:
        """Draw the next items, whose scores `learn` is then given."""
        left = np.flatnonzero(self._is_left)
        spread = self._predictor.spread[left]
        spread = spread / spread.mean() - 1
        self._odds = np.zeros(self.n_items)
        self._odds[left] = 1 + spread * (1 - _LEAST_CHANCE) / max(-spread.min(), 1 - _LEAST_CHANCE)
        # The order of exponential clocks is that of successive draws.
        clocks = self._generator.exponential(size=len(left)) / self._odds[left]
        return left[np.argsort(clocks)[:count]]

    def learn(self, items: Indices, scores: Floats) -> None:
        for item, score in zip(items.tolist(), scores.tolist(), strict=True):
            left, predicted = self._is_left, self._predictor.scores
            scale = self._odds[left].sum() / self.n_items
            guess = (self._total + predicted[left].sum()) / self.n_items
            self._terms.append(
                (
                    guess + scale * (score - predicted[item]) / self._odds[item],
                    scale * (predicted[left] / self._odds[left]).max(),
                    scale * ((1 - predicted[left]) / self._odds[left]).max(),
                )
            )
            self._is_left[item], self._total = False, self._total + score
            self._predictor.learn(item, score)
        self.n_seen += len(items)
        least = self._total / self.n_items
        self.possible = least, least + (self.n_items - self.n_seen) / self.n_items
        self.unclipped = (least, 0, 0) if self.n_seen == self.n_items else self._estimate()

    def _estimate(self) -> tuple[float, float, float]:
        estimates, below, above = np.transpose(self._terms)
        turns = np.arange(1, self.n_seen + 1)
        left = self.n_items - turns
        weights = turns / (turns + _WARM_UP) / (left * (left + 1.0))  # Later draws err less.
        weights /= weights.mean()
        estimate = float((weights * estimates).mean())
        errors = weights * (estimates - estimate)
        return (
            estimate,
            _margin(-errors, (weights * below).mean(), self._alpha),
            _margin(errors, (weights * above).mean(), self._alpha),
        )


def mean_interval(samples: Sequence[ActiveSample]) -> tuple[float, float, float]:
    """The samples are independent, so their margins add in squares.

    Only the mean is clipped to what is possible. To clip each would give a bias that adds up.
    """
    estimates, below, above = np.transpose([one.unclipped for one in samples])
    least, most = np.mean([one.possible for one in samples], axis=0).tolist()
    estimate = min(max(float(estimates.mean()), least), most)
    down, up = (float(np.linalg.norm(margins)) / len(samples) for margins in (below, above))
    return estimate, max(least, estimate - down), min(most, estimate + up)


def _margin(errors: Floats, reach: float, alpha: float) -> float:
    """Return how far the mean may lie above theirs, if an error as large as `reach` went unseen.

    It is the largest mean that passes Pearson's chi-squared test, which for scores of 0 and 1 is
    Wilson's bound. With no errors at all, it is close to the rule of three.
    """
    squared = special.ndtri(alpha / 2) ** 2
    inflation = 1 + squared / len(errors)
    top = max(reach * min(1, -math.log(alpha) / squared), errors.max() + 1e-9)

    def excess(pole: float) -> float:
        roots = np.sqrt(pole - errors)
        return float(roots.mean() * (1 / roots).mean() - inflation)

    if excess(top) > 0:
        top = optimize.brentq(excess, top, top + np.ptp(errors) / (inflation - 1))
    return float(top - np.sqrt(top - errors).mean() ** 2 / inflation)
