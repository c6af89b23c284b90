"""Resampled scores, for the summaries that have no formula for their uncertainty."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from surescore._arrays import Floats
from surescore._errors import quietly
from surescore.comparison._arrange import Arrangement, terms
from surescore.comparison._jackknife import Ratio, Spread, divide, t_factor
from surescore.comparison._rows import encode
from surescore.comparison._runs import run_scores
from surescore.comparison._settings import Settings
from surescore.resampling import bootstrap

N_DRAWS = 999


@dataclass(frozen=True)
class Evidence:
    """One benchmark's part in a summary of several.

    Attributes:
        errors: For each model, draws of its score's sampling error. All models share the draws.
        runs: For each model, the score of each training seed, or else its one score.
        is_share: Whether the scores lie from 0 to 1.
    """

    errors: dict[str, Floats]
    runs: dict[str, Floats]
    is_share: bool


Gather = Callable[[], Evidence]


def _seed_for(settings: Settings, names: Sequence[str]) -> int:
    digest = hashlib.blake2b(repr([settings.seed, *names]).encode(), digest_size=6).digest()
    return int.from_bytes(digest)


def normal_draws(settings: Settings, names: Sequence[str]) -> Floats:
    """Standard normal values that depend on the seed and on `names` alone."""
    return np.random.default_rng(_seed_for(settings, names)).standard_normal(N_DRAWS)


def resample_ratios(totals: Floats, weights: Floats, seed: int) -> Floats:
    """Resample the columns. Returns each row's ratio of sums, ``[rows, draws]``."""
    estimate = totals.sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    if totals.shape[1] < 2:
        return np.repeat(estimate, N_DRAWS, axis=1)
    with quietly():
        found = bootstrap(
            (totals.T, weights.T), "ratio", n_resamples=N_DRAWS, method="percentile", rng=seed
        )
    draws = np.asarray(found.bootstrap_distribution)
    return np.where(np.isfinite(draws), draws, estimate)  # A draw can miss all of a model's items.


def resample_panel(arranged: Arrangement, settings: Settings) -> Evidence:
    # Benchmarks with the same items, such as one and its harder tests, get the same draws.
    seed = _seed_for(settings, arranged.items)
    panel = arranged.panel
    spread = Spread.of(Ratio.of_panel(panel))
    centre = spread.estimate[:, None]
    totals, weights = map(panel.sum_clusters, (panel.totals, panel.weights))
    errors = resample_ratios(totals, weights, seed) - centre
    # With few units the bootstrap is too narrow, by Bessel's factor and by t against normal.
    stretch = np.sqrt(divide(spread.n_units, spread.n_units - 1)) * t_factor(
        spread.df, settings.alpha
    )
    errors *= stretch[:, None]
    runs = list(centre)
    if panel.seed_df is not None:
        run, labels = encode(arranged.table, "run")
        scores, owner = run_scores(arranged.model, run, *terms(arranged.table, panel.metric))
        runs = np.split(scores, np.flatnonzero(np.diff(owner)) + 1)
        factors = t_factor(panel.seed_df, settings.alpha)
        for index, (name, own) in enumerate(zip(arranged.models, runs, strict=True)):
            # A lucky seed is lucky on every benchmark, so its multipliers depend on its name alone.
            codes = np.unique(run[arranged.model == index])
            names = ([name, *labels[code : code + 1]] for code in codes)
            noise = np.array([normal_draws(settings, one) for one in names])
            scale = factors[index] / np.sqrt(max(len(own) * (len(own) - 1), 1))
            errors[index] += scale * (own - own.mean()) @ noise
    if panel.metric.transform == "exp":
        errors, runs = np.exp(centre) * np.expm1(errors), [np.exp(one) for one in runs]
    return Evidence(
        errors=dict(zip(arranged.models, errors, strict=True)),
        runs=dict(zip(arranged.models, runs, strict=True)),
        is_share=panel.ceiling == 1,
    )
