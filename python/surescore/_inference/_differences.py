"""Paired differences between models, each with an interval and a p-value that agree."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from surescore._base.arrays import Floats, Indices, divide
from surescore._base.errors import quietly
from surescore._inference._options import StudyOptions
from surescore._inference._pair_moments import moments_of_all_pairs, suits_all_pairs
from surescore._inference._scores import (
    Scores,
    estimate_scores,
    is_too_skewed,
    name_jackknife,
    rare_units,
)
from surescore._inference._sign_flips import least_p_values, sign_flip_p_values
from surescore._panel import Panel, Scale, overlaps
from surescore._small_samples import (
    Influence,
    Spread,
    allowing_for_unseen,
    difference_of_shares,
    margins_of_difference,
    margins_of_sum,
    mcnemar_p_value,
    tango_interval,
    tango_statistic,
    unseen_p_value,
)
from surescore.resampling import adjust_p_values, all_pairs
from surescore.resampling._pairs import LEAST_UNITS_FOR_MAX_T

_BLOCK_CELLS = 2**15  # The temporaries of one block of pairs stay in cache.


@dataclass(frozen=True)
class Differences:
    """`plain` is the margin of a t interval with `df` degrees of freedom, and no allowances."""

    estimate: Floats
    low: Floats
    high: Floats
    p_value: Floats
    method: str
    test: str
    is_risky: NDArray[np.bool_] | bool = False
    plain: Floats | float = np.inf
    df: Floats | float = np.inf

    @classmethod
    def joined(cls, parts: Sequence[tuple[Indices, "Differences"]]) -> "Differences":
        """Put each part's pairs in their places."""
        order, found = (
            np.argsort(np.concatenate([at for at, _ in parts])),
            [one for _, one in parts],
        )
        rows = [
            np.broadcast_arrays(x.estimate, x.low, x.high, x.p_value, x.is_risky, x.plain, x.df)
            for x in found
        ]
        estimate, low, high, p_value, is_risky, plain, df = np.hstack(rows)[:, order]
        method = " or ".join(sorted({one.method for one in found}))
        test = " or ".join(sorted({one.test for one in found}))
        return cls(estimate, low, high, p_value, method, test, is_risky > 0, plain, df)


def estimate_differences(
    panel: Panel, a: Indices, b: Indices, alpha: float, *, flips: bool = True
) -> Differences:
    """Estimate model `a[i]` less model `b[i]` on the items that both have.

    A caller that needs only the intervals can spare the `flips` of signs.
    """
    if panel.errors is not None:
        return unpaired_differences(estimate_scores(panel, alpha), a, b, alpha)
    scale, parts = panel.scale[a] | panel.scale[b], []
    is_binomial = scale.is_binary & panel.is_binomial[a] & panel.is_binomial[b]
    if len(at := np.flatnonzero(is_binomial)):
        parts.append((at, _binomial_differences(panel, a[at], b[at], scale.span[at], alpha)))
    if len(at := np.flatnonzero(~is_binomial)):
        parts.append((at, _jackknife_differences(panel, a[at], b[at], scale[at], alpha, flips)))
    return Differences.joined(parts)


def _jackknife_differences(
    panel: Panel, a: Indices, b: Indices, scale: Scale, alpha: float, flips: bool
) -> Differences:
    sums = _summarise_all(panel, a, b, flips)
    spread = Spread(*(sums[name] for name in ("estimate", "variance", "df", "skewness", "n_units")))
    spread = spread.of_binary_scores(scale.is_binary)
    is_risky, seed_variance = is_too_skewed(spread, scale) & ~scale.is_bounded, np.zeros(len(a))
    if panel.seed_variance is not None and panel.seed_df is not None:
        seed_variance, df = _between_seeds(panel.seed_variance, panel.seed_df, a, b)
        spread = spread.plus(seed_variance, df)
        is_known = panel.seed_df[a] + panel.seed_df[b] > 0
        spread = dataclasses.replace(spread, df=spread.df * is_known)

    estimate, (low, high), implied = spread.estimate, spread.interval(alpha), spread.p_value()
    if (counts := scale.is_binary).any():
        span = np.where(counts, scale.span, 1)
        most = np.where(panel.is_two_valued[a] & panel.is_two_valued[b], sums["n_items"], np.inf)
        lower, upper, tail = difference_of_shares(
            spread * (1 / span), sums["changed"] / span, alpha, most
        )
        low = np.where(counts, np.minimum(low, span * lower), low)
        high = np.where(counts, np.maximum(high, span * upper), high)
        implied = np.maximum(implied, counts * tail)
    # On an unseen item, one model may be at one bound while the other is at the other.
    reach = (
        scale.reach(sums["level"] + estimate / 2) + scale.reach(sums["level"] - estimate / 2)[::-1]
    )
    n = rare_units(scale, spread, sums["n_items"])
    low, high = allowing_for_unseen(estimate, low, high, reach, n, alpha)
    implied = np.maximum(implied, unseen_p_value(estimate, reach, n))
    span = np.where(scale.is_bounded, scale.span, np.inf)
    low, high = np.maximum(low, -span), np.minimum(high, span)
    plain = spread.margin(alpha)
    if panel.metric.transform == "exp":
        plain = np.full(len(a), np.inf)
        level_variance = sums["level_variance"] + seed_variance / 4
        estimate, low, high = _exponentiate(
            spread, low, high, alpha, sums["level"], level_variance, sums["level_covariance"]
        )
    p_value = np.maximum(implied, sums["flipped"])
    low, high = _reach_zero(low, high, p_value > alpha)
    test = "paired sign flip, or the interval's own p-value if that is larger"
    method = "paired " + name_jackknife(panel, scale, "Tango")
    return Differences(estimate, low, high, p_value, method, test, is_risky, plain, spread.df)


def _between_seeds(variance: Floats, df: Floats, a: Indices, b: Indices) -> tuple[Floats, Floats]:
    """Return what seeds add to the variance of each difference, and its degrees of freedom.

    Each model has seeds of its own, so this is Welch's problem. A model with one seed is taken to
    vary as much as one of the other's does.
    """
    total, noise = variance[a] + variance[b], divide(variance**2, df)
    borrowed = np.where(df[a] * df[b] == 0, total * (df[a] + df[b] + 1), 0)
    return total + borrowed, divide(total**2, noise[a] + noise[b])


def unpaired_differences(scores: Scores, a: Indices, b: Indices, alpha: float) -> Differences:
    """Combine two intervals by their margins, as Newcombe (1998) does."""
    margins = np.array([scores.estimate - scores.low, scores.high - scores.estimate])
    gap = scores.estimate[a] - scores.estimate[b]
    down, up = margins_of_difference(margins[:, a], margins[:, b])
    statistic = -special.ndtri(alpha / 2) * divide(np.abs(gap), np.where(gap > 0, down, up))
    p_value = 2 * special.ndtr(-statistic)
    return Differences(gap, gap - down, gap + up, p_value, "unpaired Newcombe", "unpaired z")


def _binomial_differences(
    panel: Panel, a: Indices, b: Indices, span: Floats, alpha: float
) -> Differences:
    passed = panel.present & (panel.totals == panel.scale.high[:, None])
    failed = panel.present & ~passed
    n_gained, n_lost = (overlaps(passed, failed, *pair).astype(float) for pair in ((a, b), (b, a)))
    n = overlaps(panel.present, panel.present, a, b).astype(float)
    gained, lost = n_gained / n, n_lost / n
    low, high = tango_interval(gained, lost, n, -special.ndtri(alpha / 2))
    p_value = mcnemar_p_value(n_gained, n_lost)
    # Only at very high confidence can the exact test reject where the interval does not.
    implied = 2 * special.ndtr(-np.abs(tango_statistic(gained, lost, n)))
    p_value = np.where((p_value <= alpha) & (implied > alpha), implied, p_value)
    low, high = _reach_zero(span * low, span * high, p_value > alpha)
    net = (n_gained - n_lost) / n
    plain = -special.ndtri(alpha / 2) * span * np.sqrt(divide(gained + lost - net**2, n - 1))
    return Differences(span * net, low, high, p_value, "Tango", "exact McNemar", plain=plain)


def _summarise_all(panel: Panel, a: Indices, b: Indices, flips: bool) -> dict[str, Any]:
    sums: dict[str, Any] = {}
    direct = np.arange(len(a))
    if suits_all_pairs(panel, len(a)):
        sums, direct = moments_of_all_pairs(panel, a, b)
    step = max(1, _BLOCK_CELLS // panel.totals.shape[1])
    for start in range(0, len(direct), step):
        pairs = direct[start : start + step]
        for name, values in _summarise(panel, a[pairs], b[pairs], flips).items():
            if name not in sums:
                sums[name] = np.zeros(len(a))
            sums[name][pairs] = values
    return sums


def _summarise(panel: Panel, a: Indices, b: Indices, flips: bool) -> dict[str, Any]:
    """Reduce a block of pairs to a few numbers each."""
    shared = panel.present[a] & panel.present[b]
    grids = [panel.totals[a], panel.weights[a], panel.totals[b], panel.weights[b]]
    if not shared.all():
        grids = [grid * shared for grid in grids]
    totals_a, weights_a, totals_b, weights_b = map(panel.sum_clusters, grids)
    first, second = Influence.of(totals_a, weights_a), Influence.of(totals_b, weights_b)
    difference = first - second
    level = (first.estimate + second.estimate) / 2
    sums = vars(Spread.of(difference)) | {"n_items": shared.sum(axis=1), "level": level}

    # What each unit adds to the difference. Swapping the models on a unit flips its sign.
    weight_a, weight_b = weights_a.sum(axis=1, keepdims=True), weights_b.sum(axis=1, keepdims=True)
    terms = (totals_a - level[:, None] * weights_a) / weight_a
    terms -= (totals_b - level[:, None] * weights_b) / weight_b
    sums["flipped"] = (
        sign_flip_p_values(terms) if flips else least_p_values(np.count_nonzero(terms, axis=1))
    )

    if panel.scale.is_binary.any():
        sums["changed"] = np.abs(grids[0] / weight_a - grids[2] / weight_b).sum(axis=1)
    if panel.metric.transform is not None:
        influence = (first.influence + second.influence) / 2
        sums["level_variance"] = np.vecdot(influence, influence)
        sums["level_covariance"] = np.vecdot(influence, difference.influence)
    return sums


def _reach_zero(low: Floats, high: Floats, undecided: Any) -> tuple[Floats, Floats]:
    """An interval must not rule out a difference of zero unless the test does."""
    return np.where(undecided & (low > 0), 0, low), np.where(undecided & (high < 0), 0, high)


def _exponentiate(
    spread: Spread,
    low: Floats,
    high: Floats,
    alpha: float,
    level: Floats,
    level_variance: Floats,
    covariance: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Carry an interval for ``x - y`` over to ``exp(x) - exp(y)``, keeping the signs of its ends.

    That is ``exp(level) * 2 * sinh((x - y) / 2)``, where `level` is the mean of x and y. Both
    factors are uncertain, and their margins combine on the log scale (Zou and Donner, 2008).
    """
    estimate = 2 * np.exp(level) * np.sinh(spread.estimate / 2)
    level_margin = spread.critical(alpha) * np.sqrt(level_variance)
    correlation = np.clip(divide(covariance, np.sqrt(level_variance * spread.variance)), -1, 1)
    ends = []
    for side, gap in ((-1, low), (1, high)):
        end = 2 * np.exp(level) * np.sinh(gap / 2)
        same_sign = (np.sign(end) * np.sign(estimate) > 0) & np.isfinite(end)
        margin = np.abs(np.log(np.where(same_sign, end, 1) / np.where(same_sign, estimate, 1)))
        cross = 2 * correlation * np.sign(estimate) * margin * level_margin
        margin = np.sqrt(np.maximum(margin**2 + level_margin**2 + cross, 0))
        ends.append(np.where(same_sign, estimate * np.exp(side * np.sign(estimate) * margin), end))
    return estimate, ends[0], ends[1]


def mean_of_differences(
    parts: Sequence[Differences], weights: Floats, overlap: Floats, alpha: float
) -> Differences:
    """Average the same pairs' differences on several benchmarks.

    `overlap` is the factor by which shared items or seeds widen each pair's interval.
    """
    estimate, low, high, plain, df = np.stack(
        [np.broadcast_arrays(x.estimate, x.low, x.high, x.plain, x.df) for x in parts], axis=-1
    )
    margins = weights * np.array([estimate - low, high - estimate])
    down, up = overlap * margins_of_sum(margins, weights * plain)
    gap, squares = estimate @ weights, np.nan_to_num(margins.min(axis=0), posinf=0) ** 2
    doubt = divide(np.vecdot(squares, 1 / np.maximum(df, 1)), squares.sum(axis=1))
    pooled = Spread.normal(gap, 1, 1 / np.maximum(doubt, 1e-9))
    p_value = pooled.tail(pooled.critical(alpha) * divide(gap, np.where(gap > 0, down, up)))
    return Differences(gap, gap - down, gap + up, p_value, "the benchmarks' own, combined", "t")


def why_not_max_t(panel: Panel) -> str | None:
    if panel.errors is not None:
        return "it needs per-item scores"
    if not panel.present.all():
        return "the models do not have the same items"
    if panel.has_unequal_variants:
        return "the models do not have the same variants"
    if panel.seed_variance is not None:
        return "it leaves out the variation between seeds"
    weights = panel.sum_clusters(panel.weights)
    if (weights.sum(axis=1) ** 2 / np.vecdot(weights, weights)).min() < LEAST_UNITS_FOR_MAX_T:
        return f"it needs the equivalent of {LEAST_UNITS_FOR_MAX_T} independent items"
    return None


def max_t_p_values(
    panel: Panel,
    a: Indices,
    b: Indices,
    p_values: Floats,
    options: StudyOptions,
    baseline: int | None,
) -> Floats:
    """Multiply each p-value by the factor that max-T puts on the large-sample t test's.

    Exact tests are stricter than that t test when few items differ, and this keeps them so.
    """
    with quietly():
        found = all_pairs(
            panel.sum_clusters(panel.totals).T,
            weights=panel.sum_clusters(panel.weights).T,
            baseline=baseline,
            n_resamples=options.n_resamples,
            rng=options.seed,
        )
    factors = np.ones((len(panel.models),) * 2)
    factors[found.a, found.b] = factors[found.b, found.a] = found.p_adjusted / found.p_value
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate((p_values * factors[a, b])[order])
    return np.minimum(adjusted, adjust_p_values(p_values))
