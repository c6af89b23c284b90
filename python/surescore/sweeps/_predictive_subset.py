"""The few benchmarks that predict the rest best, judged on real scores of held-out models."""

from dataclasses import astuple
from typing import Any

import numpy as np

from surescore._base.arrays import Floats, Indices
from surescore._inference import Arrays, StudyOptions, kernels
from surescore.sweeps._factors import FactorFit, fit_factors
from surescore.sweeps._models import kendall, mean_over_models, model_weights, summarised
from surescore.sweeps._table import Link, best_predictors

_FOLDS, _RANDOM_DRAWS = 3, 20


def most_predictive(
    table: Floats, link: Link, fit: FactorFit, size: int, allowed: Any, options: StudyOptions
) -> Arrays:
    """`table` is ``[models, benchmarks]`` with gaps, and `fit` is of all of it."""
    values, is_known = link.forward(table), ~np.isnan(table)
    generator, (n_models, n_columns) = np.random.default_rng(options.seed), table.shape
    usual = np.nanmedian(table, axis=0)
    # Benchmarks that are drawn as often as they are run are a fair rival.
    odds = is_known.sum(axis=0) / is_known.sum()
    draws = [generator.choice(n_columns, size, replace=False, p=odds) for _ in range(_RANDOM_DRAWS)]

    def judge(held_out: Indices) -> Floats:
        """Return ``[choice, model]`` of the error, and the predicted and real lead on the rest."""
        own = fit_factors(np.delete(values, held_out, axis=0), options.seed)
        chosen = best_predictors(
            own.covariance, np.delete(is_known, held_out, axis=0), size, allowed
        )
        found = np.full((3, 1 + len(draws), len(held_out)), np.nan)
        for number, columns in enumerate([np.array(chosen), *draws]):
            for at, model in enumerate(held_out):
                shown = is_known[model] & np.isin(np.arange(n_columns), columns)
                if not (rest := is_known[model] & ~shown).any():
                    continue
                across, seen = own.covariance[shown], (values[model] - own.level)[shown]
                guess = link.back(own.level + np.linalg.solve(across[:, shown], seen) @ across)
                gaps = np.array([guess - table[model], guess - usual, table[model] - usual])
                gaps = gaps[:, rest] / link.scale[rest]
                found[:, number, at] = abs(gaps[0]).mean(), *gaps[1:].mean(axis=1)
        return found

    folds = np.array_split(generator.permutation(n_models), _FOLDS)
    judged = np.concatenate([judge(fold) for fold in folds], axis=2)
    errors, guesses, leads = judged[:, :, np.isfinite(judged[0, 0])]
    if (error := mean_over_models(errors[0], options)) is None:
        return {}
    taus = kernels.correlations(guesses[0], leads[0], model_weights(errors.shape[1], options))[0]
    if (tau := summarised(taus, errors.shape[1], options)) is None:
        return {}
    stronger = judge(np.argsort(-fit.centre.mean(axis=1))[: n_models // _FOLDS])[0]
    pairs = zip(guesses[1:], leads[1:], strict=True)
    baselines = [
        np.nanmean([kendall(x[np.isfinite(x)], y[np.isfinite(x)]) for x, y in pairs]),
        np.nanmean(errors[1:]),
        np.nanmean(stronger[0]),
        np.nanmean(stronger[1:]),
    ]
    return {
        "chosen": np.array(best_predictors(fit.covariance, is_known, size, allowed)),
        "weights": np.full(size, 1 / size),
        "judged": np.array([*astuple(tau), *astuple(error), *baselines, errors.shape[1]]),
    }
