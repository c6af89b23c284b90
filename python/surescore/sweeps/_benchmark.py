"""One benchmark's statistics, from its items or from its published totals."""

from dataclasses import astuple
from functools import partial

import numpy as np
from scipy import special

from surescore._base.arrays import Floats
from surescore._inference import (
    Arrays,
    StudyOptions,
    kernels,
    resampled_means,
    unit_sums,
    unseen_shifts,
    unseen_variance,
)
from surescore._panel import Panel
from surescore._small_samples import widening, wilson_interval
from surescore.resampling import adjust_p_values
from surescore.results import Estimate
from surescore.sweeps._models import mean_over_models, model_weights
from surescore.sweeps._subsets import choose_items, find_subset

_POWER = 0.8
_LEAST_FOR_HALVES = 4
Statistics = dict[str, Estimate | None]


def examine(options: StudyOptions, size: int | None, target: float, panel: Panel) -> Arrays:
    """Return each statistic that the panel allows as its estimate, low and high."""
    arrays: Arrays = {}
    with np.errstate(all="ignore"):
        found = _from_items(panel, options) if panel.n_units > 1 else _from_totals(panel, options)
        if panel.groups is not None and (even := evenness(panel)) is not None:
            found["evenness"] = mean_over_models(even, options)
            found["evenness_variance"] = mean_over_models((even - even.mean()) ** 2, options)
        if panel.has_items:
            scores = panel.sign * panel.item_scores()
            arrays |= examine_items(scores, options)
            arrays["item_values"][:, 0] *= panel.sign
            # Scores whose plain mean is each model's score, even if the items have weights.
            means = panel.means[:, None]
            even = means + (panel.totals - means * panel.weights) / panel.weights.mean(1)[:, None]
            complete = panel.sign * even[panel.present.all(axis=1)]
            arrays |= find_subset(
                complete, partial(choose_items, options.seed), size, target, options
            )
    return arrays | {name: np.array(astuple(one)) for name, one in found.items() if one}


def _from_items(panel: Panel, options: StudyOptions) -> Statistics:
    means, size, n_units = panel.means, len(panel.models), panel.n_units
    # What each unit adds to the error of each mean.
    influence = np.ascontiguousarray(
        panel.sum_clusters(panel.totals - means[:, None] * panel.weights).T
    )
    influence /= panel.weights.sum(axis=1)
    pair_variance = 2 * influence.var(axis=1, ddof=min(1, size - 1))  # The mean over all pairs.
    terms = unit_sums(panel)
    sums = kernels.resampled_sums(np.column_stack([terms, pair_variance]), options.draws())
    resampled = resampled_means(panel, sums[:, :-1]) + unseen_shifts(panel, options.draws())
    found = {"saturation": _saturation(panel, resampled, options)}
    if size < 2:
        return found
    factor = widening(options.alpha, n_units)
    errors, unseen = factor * kernels.column_distances(influence), unseen_variance(panel)
    if unseen.any():
        a, b = np.triu_indices(size, 1)
        errors = np.sqrt(errors**2 + unseen[a] + unseen[b])
    found["separability"] = _separability(means, resampled, errors, options)
    reach = options.z * factor + special.ndtri(_POWER)
    found["detectable_difference"] = options.interval(
        reach * np.sqrt(pair_variance.sum() + 2 * unseen.mean()),
        reach * np.sqrt(sums[:, -1] + 2 * unseen.mean()),
    )
    if min(size, n_units) >= _LEAST_FOR_HALVES:
        found["reliability"] = _reliability(panel, terms, options)
    return found


def _from_totals(panel: Panel, options: StudyOptions) -> Statistics:
    """Published errors stand in for items. They cannot pair models, so they tell fewer apart."""
    means, errors = panel.means, panel.errors
    if errors is None or not np.isfinite(errors).all() or len(means) < 2:
        return {"saturation": _saturation(panel, np.full((1, len(means)), np.nan), options)}
    noise = np.random.default_rng(options.seed).normal(size=(options.n_resamples, len(means)))
    resampled = means + errors * noise
    a, b = np.triu_indices(len(means), 1)
    reach = np.sqrt(2) * (options.z + special.ndtri(_POWER))
    typical = np.sqrt((errors[:, None] ** 2 * model_weights(len(means), options)).mean(axis=0))
    return {
        "saturation": _saturation(panel, resampled, options),
        "separability": _separability(means, resampled, np.hypot(errors[a], errors[b]), options),
        "detectable_difference": options.interval(reach * typical[0], reach * typical[1:]),
    }


def _separability(
    means: Floats, resampled: Floats, errors: Floats, options: StudyOptions
) -> Estimate | None:
    thresholds = options.z * errors + 1e-12 * np.abs(means).max()
    shares = kernels.count_pairs_apart(np.vstack([means, resampled]), thresholds) / len(errors)
    # A resample's noise comes on top of the data's, and parts equal models: so recentre.
    return options.interval(shares[0], (shares[1:] - shares[1:].mean() + shares[0]).clip(0, 1))


def _saturation(panel: Panel, resampled: Floats, options: StudyOptions) -> Estimate | None:
    """The best model's share of the full mark."""
    if (ceiling := panel.metric.full_mark) is None:
        return None
    shares = np.vstack([panel.means, resampled]) / ceiling
    shares = shares if panel.sign > 0 else 1 - shares
    best = np.fmax.reduce(shares, axis=1).clip(0, 1)
    if (found := options.interval(best[0], best[1:])) is None or np.isnan(found.low):
        return found
    # The best of several close models is partly lucky: by as much as the luckiest of them could be.
    luck = np.nan_to_num(shares[0] - shares[1:])
    level = 1 - options.alpha / 2
    is_close = shares[0] >= best[0] - 2 * np.quantile(luck.max(axis=1), level)
    lucky = float(np.quantile(luck[:, is_close].max(axis=1), level))
    low, high = min(found.low, found.estimate - lucky), found.high
    if panel.n_units > 1 and (panel.scale.is_binary.all() or best[0] in (0, 1)):
        alpha = options.alpha / np.array([np.count_nonzero(is_close), 1])
        n = np.array(float(panel.n_units if best[0] in (0, 1) else len(panel.items)))
        ends = [wilson_interval(best[0], n, -special.ndtri(one / 2), one) for one in alpha]
        low, high = min(low, float(ends[0][0])), max(high, float(ends[1][1]))
    return Estimate(found.estimate, float(max(low, 0)), float(min(high, 1)))


def _reliability(panel: Panel, terms: Floats, options: StudyOptions) -> Estimate | None:
    """Spearman and Brown's step up from halves. A resample draws new halves and new models."""
    half = kernels.half_sums(terms, options.draws())
    x, y = resampled_means(panel, half).T, resampled_means(panel, terms.sum(axis=0) - half).T
    is_present = np.isfinite(x) & np.isfinite(y)
    centre = panel.means.mean()
    x, y = np.where(is_present, x - centre, 0), np.where(is_present, y - centre, 0)
    floor = (1e-9 * np.abs(panel.means).max()) ** 2

    def correlation(weights: Floats) -> Floats:
        total = weights.sum(axis=0)
        dx, dy = (one - np.einsum("mb,mb->b", weights, one) / total for one in (x, y))
        xx, yy, xy = (
            np.einsum("mb,mb,mb->b", weights, *pair) / total
            for pair in ((dx, dx), (dy, dy), (dx, dy))
        )
        return np.where(np.minimum(xx, yy) > floor, xy / np.sqrt(xx * yy), np.nan)

    plain = correlation(is_present.astype(float))
    drawn = correlation(is_present * model_weights(len(x), options)[:, 1:])
    r = np.append(np.nansum(plain) / np.isfinite(plain).sum(), drawn).clip(0, 1)
    stepped = 2 * r / (1 + r)
    return options.interval(stepped[0], stepped[1:])


_LEAST_BANDWIDTH = 0.02
_MAD_TO_SD = 1.4826


def evenness(panel: Panel) -> Floats | None:
    """Return a value from 0 to 1 for each model with every subdomain, or None if undefined."""
    assert panel.groups is not None
    members = [panel.groups == group for group in np.unique(panel.groups[panel.groups >= 0])]
    if len(members) < 2 or (ceiling := panel.metric.full_mark) is None:
        return None
    totals, sizes = (
        np.column_stack([grid[:, chosen].sum(axis=1) for chosen in members])
        for grid in (panel.totals, panel.weights)
    )
    is_whole = (sizes > 0).all(axis=1)
    if not is_whole.any():
        return None
    accuracy, sizes = totals[is_whole] / sizes[is_whole] / ceiling, sizes[is_whole]
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    gaps = np.abs(accuracy - (shares * accuracy).sum(axis=1, keepdims=True))
    bandwidth = np.maximum(_LEAST_BANDWIDTH, _MAD_TO_SD * np.median(gaps, axis=1, keepdims=True))
    mass = shares * np.exp(-((gaps / bandwidth) ** 2))
    entropy = special.entr(mass / mass.sum(axis=1, keepdims=True)).sum(axis=1)
    return np.asarray(entropy / np.log(len(members)))


_LEAST_MODELS = 8


def examine_items(scores: Floats, options: StudyOptions) -> Arrays:
    """`scores` is ``[models, items]``, with NaN for a gap, and higher is better.

    An item is suspect if Fisher's test finds its correlation with the rest below zero, after
    Benjamini and Hochberg's allowance for the number of items.
    """
    is_present = ~np.isnan(scores)
    counts = is_present.sum(axis=0)
    is_constant = np.fmax.reduce(scores) == np.fmin.reduce(scores)
    own = np.where(is_present, scores, 0)
    own -= own.sum(axis=0) / counts * is_present
    others = np.maximum(is_present.sum(axis=1, keepdims=True) - 1, 1)
    rest = (np.nansum(own, axis=1, keepdims=True) - own) / others * is_present
    rest -= rest.sum(axis=0) / counts * is_present
    products = [np.einsum("mi,mi->i", *pair) for pair in ((own, rest), (own, own), (rest, rest))]
    r = (products[0] / np.sqrt(products[1] * products[2])).clip(-1, 1)
    low, high = np.tanh(np.arctanh(r) + np.outer([-1, 1], options.z / np.sqrt(counts - 3)))
    tested = np.flatnonzero((counts >= _LEAST_MODELS) & ~is_constant & np.isfinite(r))
    p_values = special.ndtr(np.arctanh(r) * np.sqrt(counts - 3))[tested]
    suspects = tested[adjust_p_values(p_values, method="bh") <= options.alpha / 2]
    suspects = suspects[np.argsort(high[suspects], kind="stable")]
    return {
        "item_order": np.argsort(np.where(is_constant, np.inf, r), kind="stable"),
        "item_values": np.column_stack(
            [np.nanmean(scores, axis=0), np.where(is_constant, np.nan, r)]
        ),
        "uninformative": np.flatnonzero(is_constant & (counts > 1)),
        "suspects": suspects,
        "suspect_correlations": np.column_stack([r, low, high])[suspects],
    }
