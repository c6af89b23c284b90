"""What a score costs, and which models no other beats on both score and cost."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from surescore._base.arrays import Floats, Indices, divide
from surescore._base.errors import InputError
from surescore._base.notes import Notes, counted
from surescore._inference import Scores, estimate_scores, normal_draws, resample_ratios
from surescore._panel import Panel, numbers, sum_by
from surescore._small_samples import Influence, Spread
from surescore.comparison._breakdowns import Cost
from surescore.comparison._options import CompareOptions
from surescore.comparison._systems import Systems

_ROUNDING = 1e-5


class _Priced(NamedTuple):
    """The `rows` that have a cost. Their scores and prices are ``[rows, 1 + resamples]``."""

    rows: Indices
    per_item: Scores
    per_solved: Scores | None
    scores: Floats
    prices: Floats


def estimate_costs(systems: Systems, options: CompareOptions, notes: Notes) -> tuple[Cost, ...]:
    panel = systems.panel
    cost = numbers(panel.rows, "cost") if panel.costs is None else panel.costs
    if (n_unknown := np.count_nonzero(np.isnan(cost))) == len(cost):
        return ()
    if np.any((cost < 0) | (cost > 1e60)):
        raise InputError("a cost must be finite and not negative")
    if n_unknown:
        notes.add(f"no cost on {counted(n_unknown, 'row')}, which costs leave out")
    scores = estimate_scores(panel, options.alpha)
    options = options.holding(2 * len(panel.models), notes)
    if panel.costs is None:
        priced = _of_items(panel, cost, options)
    else:
        priced = _of_totals(panel, cost, scores, options, notes)
    is_known = np.isfinite(priced.scores).all()
    pareto, hull = _frontiers(
        panel.sign * priced.scores[:, : None if is_known else 1], priced.prices
    )
    model, variant = np.divmod(
        systems.row_of.argsort(axis=None)[-len(panel.models) :], len(systems.variants)
    )
    return tuple(
        Cost(
            model=systems.whole.models[model[row]],
            variant=systems.variants[variant[row]],
            score=scores.at(row),
            per_item=priced.per_item.at(i),
            per_solved=priced.per_solved.at(i) if priced.per_solved else None,
            on_frontier=bool(pareto[i, 0]),
            frontier_probability=float(pareto[i, 1:].mean()) if is_known else np.nan,
            on_hull=bool(hull[i, 0]),
            hull_probability=float(hull[i, 1:].mean()) if is_known else np.nan,
        )
        for i, row in sorted(enumerate(priced.rows), key=lambda x: priced.per_item.estimate[x[0]])
    )


def _of_items(panel: Panel, cost: Floats, options: CompareOptions) -> _Priced:
    known = ~np.isnan(cost)
    counts, spent, earned = (
        sum_by(panel.row_cell[known], values[known], panel.totals.size).reshape(panel.totals.shape)
        for values in (known, cost, panel.rows["score"].to_numpy())
    )
    rows = np.flatnonzero(counts.any(axis=1))
    spent, earned = divide(spent, counts)[rows], divide(earned, counts)[rows]
    priced = (counts[rows] > 0).astype(float)
    spent, earned, priced = map(panel.sum_clusters, (spent, earned, priced))
    spread = Spread.of(Influence.of(spent, priced))
    low, high = spread.interval(options.alpha)
    per_solved = None
    if panel.metric.ceiling is not None and panel.metric.higher_is_better:
        per_solved = _per_solved(spent, earned / panel.metric.ceiling, priced, options.alpha)
    totals = np.vstack([panel.sum_clusters(panel.totals[rows]), spent])
    weights = np.vstack([panel.sum_clusters(panel.weights[rows]), priced])
    drawn = resample_ratios(totals, weights, options.n_resamples, options.seed)
    scores, prices = np.split(np.column_stack([totals.sum(1) / weights.sum(1), drawn]), 2)
    per_item = Scores(spread.estimate, np.maximum(low, 0), high, "")
    return _Priced(rows, per_item, per_solved, scores, prices)


def _of_totals(
    panel: Panel, cost: Floats, scores: Scores, options: CompareOptions, notes: Notes
) -> _Priced:
    """A total does not show how its cost varies over items, so the cost is taken as it stands."""
    rows = np.flatnonzero(~np.isnan(cost))
    price, sizes, per_solved = cost[rows], panel.n_items[rows], None
    value, low, high = scores.estimate[rows], scores.low[rows], scores.high[rows]
    if not sizes.all():
        notes.add(
            "some totals have no n_items, so each cost is that of a whole run, not of an item"
        )
    else:
        price = price / sizes
        if panel.metric.ceiling is not None and panel.metric.higher_is_better:
            rates = np.clip(np.array([value, high, low]) / panel.metric.ceiling, 0, 1)
            estimate, least, most = np.where(rates > 0, divide(price, rates), np.inf)
            per_solved = Scores(estimate, least, most, "")
    noise = np.array([normal_draws(options, [panel.models[row]]) for row in rows.tolist()])
    drawn = value[:, None] + ((high - low) / (2 * options.z))[:, None] * noise
    per_item = Scores(price, price, price, "")
    return _Priced(rows, per_item, per_solved, np.column_stack([value, drawn]), price[:, None])


def _per_solved(spent: Floats, solved: Floats, priced: Floats, alpha: float) -> Scores:
    """Total cost over items solved, with a t interval on the log scale."""
    cost, rate = Influence.of(spent, priced), Influence.of(solved, priced)
    influence = divide(cost.influence, cost.estimate[:, None])
    influence -= divide(rate.influence, rate.estimate[:, None])
    spread = Spread.of(Influence(cost.estimate, cost.shares, influence))
    factor = np.exp(np.minimum(spread.critical(alpha) * np.sqrt(spread.variance), 100))
    estimate = np.where(rate.estimate > 0, divide(cost.estimate, rate.estimate), np.inf)
    is_bounded = (rate.estimate > 0) & (spread.df > 0)
    low, high = estimate / factor, estimate * factor
    return Scores(estimate, np.where(is_bounded, low, 0), np.where(is_bounded, high, np.inf), "")


def _frontiers(merit: Floats, price: Floats) -> NDArray[np.bool_]:
    """In each column, mark the rows that no other row beats, and those that no mix of rows does."""
    merit, price = np.broadcast_arrays(merit.astype(np.float32), price.astype(np.float32))
    order = np.lexsort((-merit, price), axis=0)
    merit, price = (np.take_along_axis(one, order, axis=0) for one in (merit, price))
    pareto, hull = found = np.zeros((2, *merit.shape), bool)
    pareto[0] = hull[0] = True
    pareto[1:] = merit[1:] > np.maximum.accumulate(merit)[:-1]
    # Walk along the hull from the cheapest row, each time by the steepest step.
    rows, columns = np.arange(len(merit))[:, None], np.arange(merit.shape[1])
    at = np.zeros_like(columns)
    while (is_ahead := pareto[:, columns] & (rows > at)).any():
        rise, run = (one[:, columns] - one[at, columns] for one in (merit, price))
        slopes = np.where(is_ahead, divide(rise, run), -1)
        is_going, steepest = is_ahead.any(axis=0), slopes >= slopes.max(axis=0) * (1 - _ROUNDING)
        at, columns = steepest.argmax(axis=0)[is_going], columns[is_going]
        hull[at, columns] = True
    for row in range(1, len(merit)):  # Equal rows share a fate.
        is_twin = (merit[row] == merit[row - 1]) & (price[row] == price[row - 1])
        found[:, row] |= is_twin & found[:, row - 1]
    return np.take_along_axis(found, order.argsort(axis=0)[None], axis=1)
