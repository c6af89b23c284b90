"""Two-parameter item response theory, by alternating Newton steps on the posterior.

An item's log odds are ``slope * ability + intercept``. Passes are Bernoulli; other scores, on the
logit scale, have normal noise. Abilities have mean 0 and standard deviation 1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from surescore._base.arrays import Floats, Integers
from surescore._base.errors import InputError
from surescore._base.notes import Notes, listed
from surescore._inference import Arrays, Draws, StudyOptions, kernels, spread
from surescore._panel import Panel, mixed_scales
from surescore.ranking._items import Items, pool, require_connected
from surescore.ranking._result import ItemParameters
from surescore.ranking._standings import Ratings
from surescore.resampling import Workers
from surescore.results import Estimate

# The priors: slopes are normal about 1, and intercepts about 0.
_SLOPE_PRECISION, _INTERCEPT_PRECISION = 1 / 0.75**2, 1 / 3**2
_MOST_STEPS, _TOLERANCE, _LONGEST_STEP = 300, 1e-4, 1.0
_LEAST_VARIANCE = 1e-6
Grid = NDArray[Any]


class _Responses:
    """``[items, models]``, in single precision, which halves the time of a step."""

    def __init__(self, scores: Floats) -> None:
        is_present = ~np.isnan(scores)
        self.is_binary = bool(((scores == 0) | (scores == 1) | ~is_present).all())
        values = scores if self.is_binary else special.logit(0.998 * scores + 0.001)
        self.values = np.where(is_present, values, 0).astype(np.float32)
        self.present = is_present.astype(np.float32)

    def slopes(self, items: Floats, ability: Floats) -> tuple[Grid, Grid]:
        """The log-likelihood's slope and curvature in each cell's log odds."""
        powers = np.vstack([ability, np.ones_like(ability)]).astype(np.float32)
        odds = items.astype(np.float32) @ powers
        if not self.is_binary:
            residual = (self.values - odds) * self.present
            count = float(self.present.sum(dtype=float))
            freedom = max(count - items.size - len(ability), count / 10)
            variance = max(float(np.square(residual).sum(dtype=float)) / freedom, _LEAST_VARIANCE)
            return residual / variance, self.present / variance
        chance = (0.5 + 0.5 * np.tanh(0.5 * odds)) * self.present
        return self.values - chance, chance * (1 - chance)


def irt(
    panels: Sequence[Panel], options: StudyOptions, workers: Workers | None, notes: Notes
) -> Ratings:
    items = pool(panels, [_shares(panel) for panel in panels], options)
    mixed_scales({panel.benchmark: panel.metric.full_mark for panel in panels}, notes)
    require_connected(~np.isnan(items.scores), items.models)
    responses = _Responses(items.scores)
    parameters, ability = _calibrate(responses, notes)
    residual, curvature = responses.slopes(parameters, ability)
    slope = parameters[:, :1]
    terms = _by_unit(np.hstack([residual * slope, curvature * slope**2]), items)
    shifts = spread(workers, _ability_shifts, options.draws(), terms, items.strata)["values"]
    shifts = shifts * _overfit(responses, items, shifts)
    unbounded = (np.nanmin(items.scores, axis=0) == 1) * 1 - (np.nanmax(items.scores, axis=0) == 0)
    if unbounded.any():
        names = listed([items.models[index] for index in np.flatnonzero(unbounded)])
        notes.add(f"every item right, or none, so only the prior bounds: {names}")
    return Ratings(
        models=items.models,
        estimate=ability,
        resampled=ability + shifts,
        scale="ability",
        unit=items.unit,
        n_units=items.n_units,
        sizes=np.bincount(items.unit_of_item),
        unbounded=unbounded,
        items=_describe(items, parameters, _covariance(curvature, ability), options.z),
    )


def _shares(panel: Panel) -> Floats:
    if (ceiling := panel.metric.full_mark) is None:
        raise InputError(
            f"irt needs scores from 0 to 1, or percentages, and {panel.benchmark or 'this table'} "
            "has others; try plackett-luce"
        )
    shares = np.minimum(panel.item_scores() / ceiling, 1)  # An error rate can pass its full mark.
    return shares if panel.sign > 0 else 1 - shares


def _calibrate(responses: _Responses, notes: Notes) -> tuple[Floats, Floats]:
    """Return each item's slope and intercept, and each model's ability."""
    values, present = responses.values, responses.present
    counts = present.sum(axis=1, dtype=float)
    easiness = values.sum(axis=1, dtype=float) / np.maximum(counts, 1)
    ability = _standardised((values - easiness[:, None] * present).sum(0) / present.sum(0))
    if responses.is_binary:
        easiness = special.logit((easiness * counts + 0.5) / (counts + 1))
    items = np.column_stack([np.ones(len(values)), easiness])
    for _ in range(_MOST_STEPS):
        residual, curvature = responses.slopes(items, ability)
        powers = np.column_stack([ability, np.ones_like(ability)]).astype(np.float32)
        gradient = residual @ powers - (items - [1, 0]) * [_SLOPE_PRECISION, _INTERCEPT_PRECISION]
        step = np.einsum("ijk,ik->ij", _covariance(curvature, ability), gradient)
        if responses.is_binary:
            step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        items += step
        residual, curvature = responses.slopes(items, ability)
        slope = items[:, 0].astype(np.float32)
        move = (slope @ residual - ability) / (slope**2 @ curvature + 1)
        before, ability = ability, _standardised(ability + move.clip(-_LONGEST_STEP, _LONGEST_STEP))
        if max(np.abs(ability - before).max(), np.abs(step).max() / 10) < _TOLERANCE:
            break
    else:
        notes.add(f"the fit had not settled after {_MOST_STEPS} steps")
    return items, ability


def _standardised(ability: Floats) -> Floats:
    centred = ability - ability.mean()
    return np.asarray(centred / centred.std() if centred.std() > 1e-6 else centred, np.float64)


def _covariance(curvature: Grid, ability: Floats) -> Floats:
    """``[items, 2, 2]``, of the slope and the intercept."""
    powers = np.vander(ability, 3).astype(np.float32)
    aa, ab, bb = (curvature @ powers + np.array([_SLOPE_PRECISION, 0, _INTERCEPT_PRECISION])).T
    return np.asarray(np.array([[bb, -ab], [-ab, aa]]) / (aa * bb - ab**2)).transpose(2, 0, 1)


def _ability_shifts(terms: Floats, strata: Integers, draws: Draws) -> Arrays:
    """One Newton step on each resample, with the items' parameters held."""
    slope, curvature = np.hsplit(kernels.resampled_sums(terms, draws, strata), 2)
    return {"values": (slope - terms.sum(axis=0)[: slope.shape[1]]) / (curvature + 1)}


def _by_unit(values: Grid, items: Items) -> Grid:
    if items.n_units == len(values):
        return values
    return np.add.reduceat(values, np.flatnonzero(np.diff(items.unit_of_item, prepend=-1)))


def _overfit(responses: _Responses, items: Items, shifts: Floats) -> float:
    """How many times too small the shifts are.

    With few or similar models the slopes fit their noise, and would part even equal models. Plain
    means fit nothing, so abilities get at least their error, in units of their true spread.
    """
    values, present = responses.values, responses.present
    easiness = values.sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True).clip(1)
    leads, counts = values - easiness * present, present.sum(axis=0, dtype=float)
    means = leads.sum(axis=0, dtype=float) / counts
    errors = _by_unit(leads - means.astype(np.float32) * present, items)
    noise = np.square(errors).sum(axis=0, dtype=float) / counts**2
    signal = max(means.var() - noise.mean(), means.var() / 4, _LEAST_VARIANCE)
    own = np.median((shifts - shifts.mean(axis=1, keepdims=True)).var(axis=0))
    return max(float(np.median(noise) / signal / max(own, _LEAST_VARIANCE)) ** 0.5, 1)


def _describe(
    items: Items, parameters: Floats, covariance: Floats, z: float
) -> tuple[ItemParameters, ...]:
    slope, intercept = parameters.T
    with np.errstate(divide="ignore", invalid="ignore"):
        difficulty = -intercept / slope
        change = np.column_stack([difficulty, np.ones_like(slope)]) / slope[:, None]
        reach = z * np.sqrt(np.einsum("ij,ijk,ik->i", change, covariance, change))
    margin = z * np.sqrt(covariance[:, 0, 0])
    reach[np.abs(slope) <= margin] = np.inf  # A flat item could lie anywhere.
    columns = (one.tolist() for one in (slope, margin, difficulty, reach))
    return tuple(
        ItemParameters(
            benchmark=benchmark,
            item=item,
            discrimination=Estimate(a, a - da, a + da),
            difficulty=Estimate(b, b - db, b + db),
        )
        for (benchmark, item), a, da, b, db in zip(items.names, *columns, strict=True)
    )
