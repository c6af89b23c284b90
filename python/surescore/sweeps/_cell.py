"""One benchmark's statistics: the cell of a sweep that needs its items."""

from dataclasses import astuple

import numpy as np
from scipy import special

from surescore._arrays import Floats
from surescore.ranking._shared import Board, Settings
from surescore.resampling._shared import Arrays, kernels
from surescore.results import Estimate
from surescore.sweeps._evenness import evenness
from surescore.sweeps._items import examine_items
from surescore.sweeps._models import mean_over_models, model_weights
from surescore.sweeps._subsets import order_items, smallest_subset

_POWER = 0.8
_LEAST_FOR_HALVES = 4
Statistics = dict[str, Estimate | None]


def examine(settings: Settings, target: float, board: Board) -> Arrays:
    """Return each statistic that the board allows as its estimate, low and high."""
    arrays: Arrays = {}
    with np.errstate(all="ignore"):
        found = _from_items(board, settings) if board.n_units > 1 else _from_totals(board, settings)
        if board.groups is not None and (even := evenness(board)) is not None:
            found["evenness"] = mean_over_models(even, settings)
            found["evenness_variance"] = mean_over_models((even - even.mean()) ** 2, settings)
        if board.items:
            scores = board.sign * board.item_scores()
            arrays |= examine_items(scores, settings)
            is_shared = ~np.isnan(scores).any(axis=1)
            full = board.sign * board.means[is_shared]
            arrays |= smallest_subset(scores[is_shared], full, order_items, target, settings)
    return arrays | {name: np.array(astuple(one)) for name, one in found.items() if one}


def _from_items(board: Board, settings: Settings) -> Statistics:
    means, size, n_units = board.means, len(board.models), board.n_units
    # What each unit adds to the error of each mean.
    influence = board.by_unit(board.totals - means[:, None] * board.weights)
    influence /= board.weights.sum(axis=1)
    pair_variance = 2 * influence.var(axis=1, ddof=min(1, size - 1))  # The mean over all pairs.
    terms = board.terms()
    sums = kernels.resampled_sums(np.column_stack([terms, pair_variance]), settings.draws())
    resampled = board.means_from(sums[:, :-1])
    found = {"saturation": _saturation(board, resampled, settings)}
    if size < 2:
        return found
    widening = settings.widening(n_units)
    errors = widening * kernels.column_distances(influence)
    found["separability"] = _separability(means, resampled, errors, settings)
    reach = settings.z * widening + special.ndtri(_POWER)
    found["detectable_difference"] = settings.interval(
        reach * pair_variance.sum() ** 0.5, reach * np.sqrt(sums[:, -1])
    )
    if min(size, n_units) >= _LEAST_FOR_HALVES:
        found["reliability"] = _reliability(board, terms, settings)
    return found


def _from_totals(board: Board, settings: Settings) -> Statistics:
    """Published errors stand in for items. They cannot pair models, so they tell fewer apart."""
    means, errors = board.means, board.errors
    if errors is None or len(means) < 2:
        return {"saturation": _saturation(board, np.full((1, len(means)), np.nan), settings)}
    noise = np.random.default_rng(settings.seed).normal(size=(settings.n_resamples, len(means)))
    resampled = means + errors * noise
    a, b = np.triu_indices(len(means), 1)
    reach = np.sqrt(2) * (settings.z + special.ndtri(_POWER))
    typical = np.sqrt((errors[:, None] ** 2 * model_weights(len(means), settings)).mean(axis=0))
    return {
        "saturation": _saturation(board, resampled, settings),
        "separability": _separability(means, resampled, np.hypot(errors[a], errors[b]), settings),
        "detectable_difference": settings.interval(reach * typical[0], reach * typical[1:]),
    }


def _separability(
    means: Floats, resampled: Floats, errors: Floats, settings: Settings
) -> Estimate | None:
    thresholds = settings.z * errors + 1e-12 * np.abs(means).max()
    shares = kernels.count_pairs_apart(np.vstack([means, resampled]), thresholds) / len(errors)
    # A resample's noise comes on top of the data's, and parts equal models: so recentre.
    return settings.interval(shares[0], (shares[1:] - shares[1:].mean() + shares[0]).clip(0, 1))


def _saturation(board: Board, resampled: Floats, settings: Settings) -> Estimate | None:
    """The best model's share of the full mark."""
    if (ceiling := board.ceiling()) is None:
        return None
    shares = np.vstack([board.means, resampled]) / ceiling
    best = np.fmax.reduce(shares if board.sign > 0 else 1 - shares, axis=1).clip(0, 1)
    if best[0] in (0, 1) and board.n_units > 1:  # No resample differs, so use Wilson's interval.
        doubt = settings.z**2 / (board.n_units + settings.z**2)
        return Estimate(float(best[0]), max(best[0] - doubt, 0), min(best[0] + doubt, 1))
    return settings.interval(best[0], best[1:])


def _reliability(board: Board, terms: Floats, settings: Settings) -> Estimate | None:
    """Spearman and Brown's step up from halves. A resample draws new halves and new models."""
    half = kernels.half_sums(terms, settings.draws())
    x, y = board.means_from(half).T, board.means_from(terms.sum(axis=0) - half).T
    is_present = np.isfinite(x) & np.isfinite(y)
    centre = board.means.mean()
    x, y = np.where(is_present, x - centre, 0), np.where(is_present, y - centre, 0)
    floor = (1e-9 * np.abs(board.means).max()) ** 2

    def correlation(weights: Floats) -> Floats:
        total = weights.sum(axis=0)
        dx, dy = (one - np.einsum("mb,mb->b", weights, one) / total for one in (x, y))
        xx, yy, xy = (
            np.einsum("mb,mb,mb->b", weights, *pair) / total
            for pair in ((dx, dx), (dy, dy), (dx, dy))
        )
        return np.where(np.minimum(xx, yy) > floor, xy / np.sqrt(xx * yy), np.nan)

    plain = correlation(is_present.astype(float))
    drawn = correlation(is_present * model_weights(len(x), settings)[:, 1:])
    r = np.append(np.nansum(plain) / np.isfinite(plain).sum(), drawn).clip(0, 1)
    stepped = 2 * r / (1 + r)
    return settings.interval(stepped[0], stepped[1:])
