"""A few items or benchmarks that stand for all of them, judged on models that were held out."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import astuple

import numpy as np

from surescore._base.arrays import Floats, Indices, Values
from surescore._inference import Arrays, StudyOptions, kernels
from surescore.results import Estimate
from surescore.sweeps._models import kendall, mean_over_models, model_weights, summarised
from surescore.sweeps._result import Subset

LEAST_MODELS = 15  # To find a size.
LEAST_FOR_A_SIZE = 6
_FOLDS, _SIZES, _RANDOM_DRAWS = 3, 32, 20
_DIGITS = 10
_CANDIDATES = 64

# From ``[models, columns]`` and a size to some columns and their weights.
Choose = Callable[[Floats, int], tuple[Indices, Floats]]


def find_subset(
    scores: Floats,
    choose: Choose,
    size: int | None,
    target: float,
    options: StudyOptions,
    most: int | None = None,
) -> Arrays:
    """Choose among the columns of ``[models, columns]``, to estimate each row's mean.

    Without a `size`, it is the least that reaches a Kendall's tau of `target` on held-out models.
    """
    (n_models, n_columns), full = scores.shape, scores.mean(axis=1)
    if n_models < (LEAST_FOR_A_SIZE if size else LEAST_MODELS):
        return {}
    generator, scale = np.random.default_rng(options.seed), np.abs(scores).max() or 1.0

    def tied(values: Floats) -> Floats:
        """Keep equal sums equal, in whatever order they were added."""
        return np.asarray(np.round(values / scale, _DIGITS), np.float64)

    def estimate(held_out: Indices, count: int) -> Floats:
        chosen, weights = choose(np.delete(scores, held_out, axis=0), count)
        return np.asarray(scores[np.ix_(held_out, chosen)] @ weights)

    def agreement(estimates: Floats, models: Indices) -> float:
        return float(np.nan_to_num(kendall(tied(estimates), tied(full[models]))))

    if size is None:
        folds = np.array_split(generator.permutation(n_models), _FOLDS)
        sizes = np.unique(np.geomspace(1, most or n_columns, _SIZES).round().astype(int)).tolist()

        def reached(count: int) -> float:
            return sum(agreement(estimate(fold, count), fold) for fold in folds) / _FOLDS

        size = sizes[bisect.bisect_left(sizes[:-1], target, key=reached)]
    size = min(size, n_columns)
    # New folds, since the first ones favour the size that they chose.
    folds = np.array_split(generator.permutation(n_models), _FOLDS)
    estimates, taus = np.empty(n_models), []
    for fold in folds:
        estimates[fold] = estimate(fold, size)
        pair = tied(estimates[fold]), tied(full[fold])
        taus.append(kernels.correlations(*pair, model_weights(len(fold), options))[0])
    is_known = np.isfinite(taus)
    mean_taus = np.nansum(taus, axis=0) / is_known.sum(axis=0)
    tau = summarised(mean_taus, n_models, options)
    if tau is None or (error := mean_over_models(np.abs(estimates - full), options)) is None:
        return {}
    draws = [generator.choice(n_columns, size, replace=False) for _ in range(_RANDOM_DRAWS)]
    by_chance = np.array([scores[:, drawn].mean(axis=1) for drawn in draws])
    best = np.argsort(-full, kind="stable")[: n_models // _FOLDS]
    baselines = [
        np.mean([agreement(one[fold], fold) for one in by_chance for fold in folds]),
        np.abs(by_chance - full).mean(),
        np.abs(estimate(best, size) - full[best]).mean(),
        np.abs(by_chance - full)[:, best].mean(),
    ]
    chosen, weights = choose(scores, size)
    judged = np.array([*astuple(tau), *astuple(error), *baselines, n_models])
    draws = list(stratified(scores, size, generator, _RANDOM_DRAWS))
    by_strata = np.mean([np.abs(scores[:, drawn].mean(axis=1) - full) for drawn in draws])
    return {
        "chosen": chosen,
        "weights": weights,
        "judged": judged,
        "stratified": np.array(by_strata),
    }


def as_subset(found: Arrays, names: Sequence[str]) -> Subset | None:
    if "chosen" not in found:
        return None
    judged = found["judged"].tolist()
    return Subset(
        names=tuple(names[index] for index in found["chosen"]),
        weights=tuple(found["weights"].tolist()),
        out_of=len(names),
        kendall=Estimate(*judged[:3]),
        error=Estimate(*judged[3:6]),
        random_kendall=judged[6],
        random_error=judged[7],
        stronger_error=judged[8],
        stronger_random_error=judged[9],
        n_held_out=int(judged[10]),
        stratified_error=float(found["stratified"]) if "stratified" in found else None,
    )


def stratified(scores: Floats, size: int, generator: np.random.Generator, count: int) -> Indices:
    """Draw `count` subsets, each with one random item from each of `size` bands of difficulty."""
    order = np.argsort(scores.mean(axis=0), kind="stable")
    edges = np.arange(size + 1) * len(order) // size
    return order[generator.integers(edges[:-1], edges[1:], (count, size))]


def choose_items(seed: int, scores: Floats, size: int) -> tuple[Indices, Floats]:
    """Of some stratified draws, take the one that estimates the known models' scores best.

    It stays close to a random sample with equal weights, so it suits a model of a new kind too,
    and the usual intervals hold on it.
    """
    draws = stratified(scores, size, np.random.default_rng(seed), _CANDIDATES)
    items, full = np.ascontiguousarray(scores.T), scores.mean(axis=1)
    errors = [np.square(items[drawn].mean(axis=0) - full).sum() for drawn in draws]
    return draws[np.argmin(errors)], np.full(size, 1 / size)


def choose_benchmarks(allowed: Values, scores: Floats, size: int) -> tuple[Indices, Floats]:
    """Add, each time, the allowed column that brings the sum closest to the whole."""
    columns = scores - scores.mean(axis=0)
    gram = np.einsum("mi,mj->ij", columns, columns)
    toward, chosen = gram.mean(axis=1), list[int]()
    overlap, length = np.zeros(len(gram)), 0.0
    for _ in range(size):
        lengths = length + 2 * overlap + np.diag(gram)
        fit = (toward[chosen].sum() + toward) / np.sqrt(np.maximum(lengths, 1e-300))
        fit[chosen] = fit[~allowed] = -np.inf
        chosen.append(int(fit.argmax()))
        overlap, length = overlap + gram[chosen[-1]], lengths[chosen[-1]]
    return np.array(chosen), np.full(size, 1 / size)
