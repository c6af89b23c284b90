"""A test of each coefficient of a regression: the wild cluster bootstrap, with the null imposed.

The residuals of the fit without that column change sign, cluster by cluster. Each refit is divided
by its own jackknife standard error (MacKinnon, Nielsen and Webb, 2023). That alone rejects far too
often when a few large clusters carry a coefficient, so the jackknife's t test has to agree.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import special

from surescore._base.arrays import Floats, divide
from surescore.resampling._arrangements import Residuals
from surescore.resampling._design import Design
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._nulls import Null, all_subset_sums
from surescore.resampling._samples import Samples
from surescore.resampling._statistics._regression import (
    LeastSquares,
    Leverage,
    refit_with_signs,
    with_random_signs,
)

_LEAST_VARIANCE = 1e-12  # Of that which the residuals under the null show. Less is rounding.


class WildT(Null):
    """Values are t statistics times the data's standard errors, so they read as coefficients."""

    def __init__(self, samples: Samples, residuals: Residuals) -> None:
        x, y = samples.columns()
        fit, cluster = LeastSquares().fit([x, y]), residuals.cluster
        design = Design.simple(len(x)) if cluster is None else Design.of_clusters(cluster)
        self._fit, self._design, self._leverage = fit, design, Leverage(fit, design)
        self.shape, self.observed = samples.shape, fit.coefficients.T.flatten()
        self.count = 2**design.n_units if design.n_units < 50 else math.inf

        # The coefficients in the basis, in units that keep squares in range.
        size, scales = np.abs(y * 1.0).max(axis=0), fit.directions()[1]
        self._effects = divide(fit.coefficients.T / scales[:, None], size)
        self._residuals = divide(fit.residuals, size)
        left = np.hypot(self._effects, np.linalg.norm(self._residuals, axis=0))
        self.observed[left.ravel() < 1e-13 * math.sqrt(len(x))] = np.nan  # The others fit exactly.

        parts = self._refits(lambda values: values.sum(axis=0, keepdims=True), 1)
        errors, floors = np.hstack([(error[0], floor) for _, error, floor in parts])
        self._is_lost = self._leverage.is_lost.any(axis=0).repeat(y.shape[1])
        self.unit = np.where(errors > 0, errors * np.outer(scales, size).ravel(), 1)
        noise = 1e-9 + 0.01 * divide(floors, errors) ** 2
        self._tolerance = noise * np.abs(self.observed) + 1e-9 * self.unit
        if len(lost := np.flatnonzero(self._leverage.is_lost.any(axis=0))):
            self.cautions = [
                f"Coefficients that rest on one {'item' if cluster is None else 'cluster'} cannot "
                f"be tested, and have a p-value of 1: {len(lost):,}, from column {lost[0]} of x."
            ]

    def sample(self, draws: Draws) -> Floats:
        return self._distribution(partial(with_random_signs, draws=draws), draws.size)

    def list_all(self) -> Floats:
        return self._distribution(
            lambda values: values.sum(axis=0) - 2 * all_subset_sums(values), int(self.count)
        )

    def tolerance(self, distribution: Floats) -> Floats:
        return np.asarray(self._tolerance)

    def least_p_values(self, side: int) -> Floats:
        shares = self._design.by_unit(self._leverage.item_weights()).T
        df = self._leverage.degrees_of_freedom(shares).repeat(self._effects.shape[1])
        t, df = self.observed / self.unit, np.maximum(df, 1)
        return np.asarray(special.stdtr(df, -side * t) if side else 2 * special.stdtr(df, -abs(t)))

    def _distribution(self, flip: Callable[[Floats], Floats], count: int) -> Floats:
        found = np.hstack([divide(move, error) for move, error, _ in self._refits(flip, count)])
        found *= self.unit
        found[:, self._is_lost] = self.observed[self._is_lost]
        return found

    def _refits(
        self, flip: Callable[[Floats], Floats], count: int
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield coefficients, their errors and the least error, for some outputs at a time."""
        basis, by_unit, n_units = self._fit.basis, self._design.by_unit, self._design.n_units
        step = batch_size(basis.shape[1] * max(len(basis), count))
        for direction, effects in zip(self._leverage.directions, self._effects, strict=True):
            weights = self._leverage.without_each(np.tile(direction, (n_units, 1, 1)))[:, 0]
            for start in range(0, len(effects), step):
                part = slice(start, start + step)
                restricted = self._residuals[:, part] + np.outer(basis @ direction, effects[part])
                scores = by_unit(basis[:, None] * restricted[..., None])
                moves, variance = refit_with_signs(scores, weights, weights - direction, flip)
                floor = _LEAST_VARIANCE * (np.vecdot(scores, weights[:, None]) ** 2).sum(axis=0)
                errors = np.sqrt(np.maximum(variance, floor))
                yield np.einsum("bmk,k->bm", moves, direction), errors, np.sqrt(floor)
