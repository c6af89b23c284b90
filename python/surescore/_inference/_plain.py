"""The studies' intervals for a bare list of scores, which belongs to no table."""

import math

import numpy as np
from scipy import special

from surescore._base.arrays import Floats, Integers
from surescore._base.checks import Bounds
from surescore._inference._scores import estimate_scores
from surescore._panel import Panel
from surescore._small_samples import Spread, margins_of_difference, wilson_interval
from surescore.results import Estimate, Metric

UNDEFINED = Estimate(math.nan, math.nan, math.nan)
_ALPHA = 0.05


def share(successes: float, trials: float) -> Estimate:
    """Wilson's interval, which keeps a width at 0% and 100%."""
    if not trials:
        return UNDEFINED
    rate = np.array(successes / trials)
    ends = wilson_interval(rate, np.array(float(trials)), -special.ndtri(_ALPHA / 2), _ALPHA)
    return Estimate(float(rate), *map(float, ends))


def mean_score(
    scores: Floats, bounds: Bounds | None = None, clusters: Integers | None = None
) -> Estimate:
    """The interval that `compare` would give one model."""
    starts = None
    if clusters is not None:
        order = np.argsort(clusters, kind="stable")
        scores, starts = scores[order], np.unique(clusters[order], return_index=True)[1]
    ones = np.ones((1, len(scores)))
    panel = Panel(
        totals=scores * ones,
        weights=ones,
        present=ones > 0,
        metric=Metric(bounds=bounds),
        cluster_starts=starts,
    )
    return estimate_scores(panel, _ALPHA).at(0)


def interval_of(spread: Spread) -> Estimate:
    return Estimate(*(one.item() for one in (spread.estimate, *spread.interval(_ALPHA))))


def difference_of(a: Estimate, b: Estimate) -> Estimate:
    """For independent estimates."""
    margins = (np.array([one.estimate - one.low, one.high - one.estimate]) for one in (a, b))
    gap, (down, up) = a.estimate - b.estimate, margins_of_difference(*margins).tolist()
    return Estimate(gap, gap - down, gap + up)
