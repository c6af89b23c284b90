"""A Bayesian factor model of a ``[models, benchmarks]`` table with gaps, by Gibbs sampling."""

from typing import NamedTuple

import numpy as np

from surescore._base.arrays import Floats
from surescore._base.errors import InputError

_RANK = 6
_WARM_UP, _DRAWS, _IMPUTATIONS = 100, 200, 10
_TAILS = 4  # The degrees of freedom of the noise: published scores have outliers.
_MOST_CELLS, _MOST_BENCHMARKS = 10**6, 1000


class FactorFit(NamedTuple):
    """What the model believes of each cell, and of a new model's scores."""

    centre: Floats
    spread: Floats
    level: Floats
    covariance: Floats
    imputations: list[Floats]  # Tables whose gaps hold draws, and so vary as real scores would.


def is_too_large(table: Floats) -> bool:
    return table.size > _MOST_CELLS or table.shape[1] > _MOST_BENCHMARKS


def check_size(table: Floats) -> None:
    if is_too_large(table):
        raise InputError(
            f"a prediction takes at most {_MOST_BENCHMARKS:,} benchmarks and {_MOST_CELLS:,} "
            f"cells, not {len(table):,} models by {table.shape[1]:,} benchmarks"
        )


def fit_factors(table: Floats, seed: int) -> FactorFit:
    """The benchmarks' loadings and noise share a prior, so one with few scores borrows from all."""
    generator, is_known = np.random.default_rng(seed), ~np.isnan(table)
    values, (n_models, n_columns) = np.where(is_known, table, 0), table.shape
    counts = is_known.sum(axis=0)

    def regress(
        design: Floats, targets: Floats, weights: Floats, mean: Floats, prior: Floats
    ) -> Floats:
        """Draw the coefficients of each row of `targets`."""
        size = design.shape[1]
        outer = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
        precision = (weights @ outer).reshape(-1, size, size) + np.diag(prior)
        noise = np.linalg.cholesky(precision) @ generator.normal(size=(len(targets), size, 1))
        pull = ((weights * targets) @ design + prior * mean)[:, :, None]
        return np.asarray(np.linalg.solve(precision, pull + noise)[:, :, 0], np.float64)

    # The first coefficient of a benchmark is its level, and the second its loading on skill.
    mean, prior = np.eye(_RANK + 1)[1] * 0.7, np.array([0.5, 4, *[25] * (_RANK - 1)], float)
    loadings = np.tile(mean, (n_columns, 1))
    loadings[:, 0] = values.sum(axis=0) / np.maximum(counts, 1)
    precision, rate, weights = np.full(n_columns, 4.0), 0.25, is_known * 1.0
    sums, squares = np.zeros((2, *table.shape))
    noise, covariance = np.zeros(n_columns), np.zeros((n_columns, n_columns))
    level, imputations = np.zeros(n_columns), []
    for turn in range(_WARM_UP + _DRAWS):
        trust = weights * precision
        skills = regress(
            loadings[:, 1:], values - loadings[:, 0], trust, np.zeros(_RANK), np.ones(_RANK)
        )
        design = np.column_stack([np.ones(n_models), skills])
        loadings = regress(design, values.T, trust.T, mean, prior)
        mean[:2] = generator.normal(loadings[:, :2].mean(axis=0), (n_columns * prior[:2]) ** -0.5)
        prior = generator.gamma(
            1 + n_columns / 2, 1 / (0.02 + ((loadings - mean) ** 2).sum(axis=0) / 2)
        )
        fitted = design @ loadings.T
        errors = (values - fitted) ** 2 * is_known
        precision = generator.gamma(2 + counts / 2, 1 / (rate + (weights * errors).sum(axis=0) / 2))
        rate = generator.gamma(1 + 2 * n_columns, 1 / (1 + precision.sum())) + 1e-6
        weights[is_known] = generator.gamma(
            (_TAILS + 1) / 2, 2 / (_TAILS + (errors * precision)[is_known])
        )
        if turn >= _WARM_UP:
            if turn % (_DRAWS // _IMPUTATIONS) == 0:
                scatter = generator.standard_t(_TAILS, table.shape) / np.sqrt(precision)
                imputations.append(np.where(is_known, table, fitted + scatter))
            level += loadings[:, 0] / _DRAWS
            sums += fitted
            squares += fitted**2
            noise += _TAILS / (_TAILS - 2) / precision
            covariance += loadings[:, 1:] @ loadings[:, 1:].T
    centre = sums / _DRAWS
    variance = ((squares + noise) / _DRAWS - centre**2).clip(0)
    return FactorFit(
        centre, np.sqrt(variance), level, (covariance + np.diag(noise)) / _DRAWS, imputations
    )
