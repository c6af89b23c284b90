"""Each model's score, with its interval."""

from dataclasses import dataclass, replace
from typing import SupportsIndex

import numpy as np
from numpy.typing import NDArray
from scipy import special

from surescore._base.arrays import Floats, Indices, divide
from surescore._panel import Panel, Scale
from surescore._small_samples import (
    Influence,
    Spread,
    allowing_for_unseen,
    share_interval,
    wilson_interval,
)
from surescore.results import Estimate


@dataclass(frozen=True)
class Scores:
    """Each model's score.

    Attributes:
        is_risky: The scores that are too skewed, with no bounds, to trust their interval.
        plain: The margin of a t interval, with no allowance for skew or for unseen scores.
    """

    estimate: Floats
    low: Floats
    high: Floats
    method: str
    is_risky: NDArray[np.bool_] | bool = False
    plain: Floats | float = np.inf

    def at(self, index: SupportsIndex) -> Estimate:
        return Estimate(*(float(one[index]) for one in (self.estimate, self.low, self.high)))

    def ranking(self, higher_is_better: bool) -> Indices:
        """The indices from best to worst."""
        return np.argsort(-self.estimate if higher_is_better else self.estimate, kind="stable")


def ratio_of(panel: Panel) -> Influence:
    return Influence.of(panel.sum_clusters(panel.totals), panel.sum_clusters(panel.weights))


def is_too_skewed(spread: Spread, scale: Scale) -> NDArray[np.bool_]:
    """Whether a tail is too long for so few units, and has no bound."""
    is_open = ~scale.has_known_bounds | np.isinf(
        np.where(spread.skewness > 0, scale.high, scale.low)
    )
    return np.asarray(is_open & spread.is_skewed)


def estimate_scores(panel: Panel, alpha: float) -> Scores:
    if panel.errors is not None:
        return _published_scores(panel, alpha)
    scale, is_binomial, n_items = panel.scale, panel.is_binomial, panel.present.sum(axis=1)
    estimate, (low, high) = panel.means, np.empty((2, len(n_items)))
    methods, is_risky = [], np.zeros(len(n_items), bool)
    z, share = -special.ndtri(alpha / 2), _shares(estimate, scale)
    plain = (
        z * np.where(is_binomial, scale.span, 0) * np.sqrt(divide(share - share**2, n_items - 1))
    )
    if not is_binomial.all():
        spread = Spread.of(ratio_of(panel)).of_binary_scores(scale.is_binary)
        is_risky = is_too_skewed(spread, scale)
        if panel.seed_variance is not None and panel.seed_df is not None:
            spread = spread.plus(panel.seed_variance, panel.seed_df)
        low, high = _jackknife_ends(panel, spread, alpha)
        plain = np.where(is_binomial, plain, spread.margin(alpha))
        methods.append(name_jackknife(panel, scale, "Wilson"))
    if is_binomial.any():
        ends = _wilson_ends(estimate, scale, n_items, z, alpha)
        low, high = np.where(is_binomial, ends, (low, high))
        methods.append("Wilson")
    found = np.array([estimate, low, high])
    found = np.exp(found) if panel.metric.transform == "exp" else found
    low, high = found[1:].clip(*panel.metric.limits)
    plain = plain * found[0] if panel.metric.transform == "exp" else plain
    return Scores(found[0], low, high, " or ".join(methods), is_risky, plain)


def _jackknife_ends(panel: Panel, spread: Spread, alpha: float) -> tuple[Floats, Floats]:
    scale, n_items = panel.scale, panel.present.sum(axis=1)
    estimate, critical, (low, high) = (
        spread.estimate,
        spread.critical(alpha),
        spread.interval(alpha),
    )
    floor, span = (np.where(scale.is_bounded, one, 0) for one in (scale.low, scale.span))
    shares = replace(spread * divide(1, span), estimate=_shares(estimate, scale))
    most = np.where(panel.is_two_valued, n_items, np.inf)
    lower, upper = floor + span * share_interval(shares, alpha, most)
    low = np.where(scale.is_binary, np.minimum(low, lower), low)
    high = np.where(scale.is_binary, np.maximum(high, upper), high)
    # No scores within the bounds vary more than passes and failures do.
    lower, upper = _wilson_ends(estimate, scale, spread.n_units, critical, alpha)
    is_capped = (
        scale.is_bounded & ~scale.is_binary & (spread.df > 0) & (panel.seed_variance is None)
    )
    low = np.where(is_capped, np.maximum(low, lower), low)
    high = np.where(is_capped, np.minimum(high, upper), high)
    n = rare_units(scale, spread, n_items)
    low, high = allowing_for_unseen(estimate, low, high, scale.reach(estimate), n, alpha)
    is_cut = scale.has_known_bounds | (
        spread.df > 0
    )  # A guess at the scale bounds no score by itself.
    low, high = np.where(is_cut, np.clip([low, high], scale.low, scale.high), [low, high])
    return low, high


def _shares(estimate: Floats, scale: Scale) -> Floats:
    """Return how far up its scale each score is, or 0 where the scale is open."""
    return divide(estimate - np.where(scale.is_bounded, scale.low, 0), scale.span).clip(0, 1)


def _wilson_ends(
    estimate: Floats, scale: Scale, n: Floats, critical: Floats | float, alpha: float
) -> Floats:
    ends = np.array(wilson_interval(_shares(estimate, scale), n, critical, alpha))
    return (
        np.where(scale.is_bounded, scale.low, 0) + np.where(scale.is_bounded, scale.span, 0) * ends
    )


def name_jackknife(panel: Panel, scale: Scale, score_interval: str) -> str:
    unit = "items" if panel.cluster_starts is None else "clusters"
    seeds = "" if panel.seed_variance is None else " and training seeds"
    name = f"skew-corrected jackknife t over {unit}{seeds}"
    if scale.is_binary.all():
        return f"{name}, at least as wide as {score_interval}'s"
    if not scale.has_known_bounds.any():
        return name
    inferred = "inferred " if panel.metric.bounds_inferred else ""
    return f"{name}, allowing for unseen scores at the {inferred}bounds"


def rare_units(scale: Scale, spread: Spread, n_items: Floats) -> Floats:
    """How many chances the sample had to show a rare score.

    For passes and failures that is every item: allowing for clusters that are wholly reversed
    would hide any difference of under five points on a benchmark of 60 subjects.
    """
    return np.where(scale.is_binary, n_items, spread.n_units)


def _published_scores(panel: Panel, alpha: float) -> Scores:
    """A share gets Wilson's interval, at the size that its standard error implies."""
    assert panel.errors is not None
    assert panel.sizes is not None
    value, error, critical = panel.means, panel.errors, -special.ndtri(alpha / 2)
    margin = np.where(error > 0, critical * error, np.inf)
    found = np.array([value, value - margin, value + margin])
    if panel.metric.ceiling == 1:
        n = np.where(error > 0, divide(value * (1 - value), error**2), panel.sizes)
        ends = wilson_interval(value, np.where(n > 0, n, 1), critical, alpha)
        found[1:] = np.where(n > 0, ends, found[1:])
    is_cut = np.isfinite(margin)
    found = np.where(is_cut, found.clip(panel.scale.low, panel.scale.high), found)
    found = np.exp(found) if panel.metric.transform == "exp" else found
    found = np.where(is_cut, found.clip(*panel.metric.limits), found)
    if panel.itemised is not None:
        own = estimate_scores(panel.itemised, alpha)
        found[:, np.isin(panel.models, panel.itemised.models)] = own.estimate, own.low, own.high
    return Scores(found[0], found[1], found[2], "the harness's standard error")
