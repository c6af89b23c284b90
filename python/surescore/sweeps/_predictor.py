"""Predicts a new model's score on each item from earlier models' scores and its own so far."""

import numpy as np

from surescore._base.arrays import Floats

_MOST_PATTERNS = 48
_PATTERN_SHARE = 0.5  # Of the history's covariance between items, the rest being chance.
_LEAST_NOISE = 0.02


class Predictor:
    """Bayesian linear regression, over items, on the patterns of a ``[models, items]`` history.

    Scores run from 0 to 1, and NaN is a gap. Nothing that must hold relies on its being right.
    """

    def __init__(self, history: Floats) -> None:
        is_known = ~np.isnan(history)
        means = np.nansum(history, axis=0) / np.maximum(is_known.sum(axis=0), 1)
        means = np.where(is_known.any(axis=0), means, np.nanmean(history))
        centred = np.where(is_known, history - means, 0) / np.sqrt(len(history))
        _, sizes, patterns = np.linalg.svd(centred, full_matrices=False)
        shares = np.full(len(sizes), _PATTERN_SHARE)
        shares[0] = 1  # The first pattern is overall skill.
        patterns = (patterns.T * sizes * np.sqrt(shares))[:, :_MOST_PATTERNS]
        # These two let a model be better at every item, or care less about their difficulty.
        general = np.column_stack([np.full(len(means), 0.05), 0.2 * (means - means.mean())])
        self._features = np.hstack([patterns, general])
        self._noise = (centred**2).sum(axis=0) - patterns[:, 0] ** 2 + _LEAST_NOISE
        self._covariance = np.eye(self._features.shape[1])
        self._means = means

    @property
    def scores(self) -> Floats:
        return np.asarray(self._means.clip(0, 1))

    @property
    def spread(self) -> Floats:
        """How far each item's score is likely to lie from its prediction."""
        return np.asarray(np.sqrt(self.scores * (1 - self.scores) + self._noise / 2))

    def learn(self, item: int, score: float) -> None:
        direction = self._covariance @ self._features[item]
        variance = self._features[item] @ direction + self._noise[item]
        gain = self._features @ direction / variance
        self._means = self._means + gain * (score - self._means[item])
        self._covariance = self._covariance - np.outer(direction, direction / variance)
