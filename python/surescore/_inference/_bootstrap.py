"""Resampled scores, for the summaries that have no formula for their uncertainty."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from surescore._base.arrays import Floats, divide
from surescore._base.errors import quietly
from surescore._inference._options import StudyOptions
from surescore._inference._scores import Scores, estimate_scores, ratio_of
from surescore._panel import Panel, encode, run_scores, terms
from surescore._small_samples import Spread, widening
from surescore.resampling import bootstrap
from surescore.resampling._draws import Draws
from surescore.resampling._ranking import resampled_sums


@dataclass(frozen=True)
class SamplingErrors:
    """One benchmark's part in a summary of several.

    Attributes:
        scores: The models' scores and intervals, in the order of `errors`.
        errors: For each model, draws of its score's sampling error. All models share the draws.
        runs: For each model, the score of each training seed, or else its one score.
        source: Equal for benchmarks whose errors go together, as they share items or seeds.
        limits: What no score can pass.
    """

    scores: Scores
    errors: dict[str, Floats]
    runs: dict[str, Floats]
    source: object
    limits: tuple[float, float]


def _seed_for(options: StudyOptions, names: Sequence[str]) -> int:
    digest = hashlib.blake2b(repr([options.seed, *names]).encode(), digest_size=6).digest()
    return int.from_bytes(digest)


def normal_draws(options: StudyOptions, names: Sequence[str]) -> Floats:
    """Standard normal values that depend on the seed and on `names` alone."""
    return np.random.default_rng(_seed_for(options, names)).standard_normal(options.n_resamples)


def resample_ratios(totals: Floats, weights: Floats, n_resamples: int, seed: int) -> Floats:
    """Resample the columns. Returns each row's ratio of sums, ``[rows, draws]``."""
    estimate = totals.sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    if totals.shape[1] < 2:
        return np.repeat(estimate, n_resamples, axis=1)
    with quietly():
        found = bootstrap(
            (totals.T, weights.T), "ratio", n_resamples=n_resamples, method="percentile", rng=seed
        )
    draws = np.asarray(found.bootstrap_distribution)
    return np.where(np.isfinite(draws), draws, estimate)  # A draw can miss all of a model's items.


def resample_errors(panel: Panel, options: StudyOptions) -> SamplingErrors:
    scores, scale = estimate_scores(panel, options.alpha), panel.scale
    if panel.errors is not None:
        noise = [normal_draws(options, [panel.benchmark, model]) for model in panel.models]
        errors = (scores.high - scores.low)[:, None] / (2 * options.z) * np.array(noise)
        runs = list(scores.estimate[:, None])
    else:
        errors, runs = _errors_of_items(panel, options)
    source = _seed_for(options, panel.items or [panel.benchmark])
    is_bounded = scale.is_bounded.all() and panel.metric.transform is None
    return SamplingErrors(
        scores=scores,
        errors=dict(zip(panel.models, errors, strict=True)),
        runs=dict(zip(panel.models, runs, strict=True)),
        source=source if panel.seed_df is None else "seeds",
        limits=(scale.low.min(), scale.high.max()) if is_bounded else (-np.inf, np.inf),
    )


def _errors_of_items(panel: Panel, options: StudyOptions) -> tuple[Floats, list[Floats]]:
    # Benchmarks with the same items, such as one and its harder tests, get the same draws.
    seed, spread = _seed_for(options, panel.items), Spread.of(ratio_of(panel))
    centre = spread.estimate[:, None]
    totals, weights = map(panel.sum_clusters, (panel.totals, panel.weights))
    errors = resample_ratios(totals, weights, options.n_resamples, seed) - centre
    errors *= widening(options.alpha, spread.n_units, spread.df)[:, None]
    errors += np.transpose(unseen_shifts(panel, Draws(seed, 0, 0, options.n_resamples)))
    runs = list(centre)
    if panel.seed_variance is not None and panel.seed_df is not None:
        df = panel.seed_df
        pooled = np.sqrt(divide(panel.seed_variance @ (df * (df + 1)), df.sum()))
        run, labels = encode(panel.rows, "run")
        scores, owner = run_scores(panel.row_model, run, *terms(panel.rows, panel.metric))
        runs = np.split(scores, np.flatnonzero(np.diff(owner)) + 1)
        for index, (name, own) in enumerate(zip(panel.models, runs, strict=True)):
            # A lucky seed is lucky on every benchmark, so its multipliers depend on its name alone.
            codes = np.unique(run[panel.row_model == index])
            noise = [normal_draws(options, [name, *labels[code : code + 1]]) for code in codes]
            moves = widening(options.alpha, len(own)) * (own - own.mean()) / len(own)
            if len(own) == 1:  # It is taken to vary as one of the other models' seeds does.
                moves += pooled * widening(options.alpha, 2**53, df.sum())
            errors[index] += moves @ noise
    if panel.metric.transform == "exp":
        return np.exp(centre) * np.expm1(errors), [np.exp(one) for one in runs]
    return errors, runs


def unit_sums(panel: Panel) -> Floats:
    """Return ``[units, columns]`` to resample: totals, then weights, once if all models agree."""
    weights = panel.weights[:1] if (panel.weights == panel.weights[0]).all() else panel.weights
    return np.ascontiguousarray(panel.sum_clusters(np.vstack([panel.totals, weights])).T)


def resampled_means(panel: Panel, sums: Floats) -> Floats:
    """From each resample's sums of `unit_sums` to each model's mean."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return sums[:, : len(panel.models)] / sums[:, len(panel.models) :]


def resample_means(panel: Panel, draws: Draws) -> Floats:
    """Return ``[resamples, models]``, with the allowance for unseen scores."""
    sums = resampled_sums(unit_sums(panel), draws)
    return resampled_means(panel, sums) + unseen_shifts(panel, draws)


def mirrored_interval(values: Floats, alpha: float, limits: tuple[float, float] = (0, 1)) -> Scores:
    """Intervals for rows of ``[observed, draws...]``: the percentile one, and its mirror image.

    Noise pulls a win rate toward a half, so the draws lie to one side and the truth to the other.
    """
    observed = values[:, 0].copy()
    ends = np.quantile(values[:, 1:], [alpha / 2, 1 - alpha / 2], axis=1)
    margin = np.abs(ends - observed).max(axis=0)
    low, high = np.clip([observed - margin, observed + margin], *limits)
    return Scores(observed, low, high, "")


def unseen_shifts(panel: Panel, draws: Draws) -> Floats | float:
    """Return what unseen scores add to each resampled mean, as ``[resamples, models]``.

    Each model gets half an extra observation at each bound, with a random weight, as in a
    Bayesian bootstrap. Passes and failures need none, since they lie at the bounds already.
    """
    if not (steps := _steps(panel)).any():
        return 0.0
    stream = np.random.PCG64([draws.seed, draws.sample]).advance(draws.first * steps.size)
    uniform = np.random.Generator(stream).random((draws.size, *steps.shape))
    weights = special.erfinv(uniform) ** 2 - 0.5  # Gamma(1/2), centred.
    return np.asarray(weights[:, 1] * steps[1] - weights[:, 0] * steps[0])


def unseen_variance(panel: Panel) -> Floats:
    """Return the variance of each model's `unseen_shifts`."""
    return np.asarray((_steps(panel) ** 2).sum(axis=0) / 2)


def _steps(panel: Panel) -> Floats:
    """How far one more unit, at the lower or at the upper bound, would move each mean."""
    reach = panel.scale.reach(panel.means) * ~panel.scale.is_binary
    return np.asarray(reach / np.count_nonzero(panel.sum_clusters(panel.weights), axis=1))
