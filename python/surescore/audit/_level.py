"""An audit's confidence level, and the intervals and verdicts that follow from it."""

import math

import numpy as np
from scipy import special

from surescore._base.arrays import Floats, Integers
from surescore._base.checks import Bounds, fraction
from surescore._inference import estimate_scores
from surescore._panel import Panel
from surescore._small_samples import Spread, wilson_interval
from surescore.results import Estimate, Metric

UNDEFINED = Estimate(math.nan, math.nan, math.nan)


class Level:
    def __init__(self, confidence_level: float) -> None:
        self.confidence = fraction("confidence_level", confidence_level)
        self.alpha = float(f"{1 - self.confidence:.12g}")  # In floats, 1 - 0.9 is under 0.1.
        self.z = float(-special.ndtri(self.alpha / 2))

    def share(self, successes: float, trials: float) -> Estimate:
        """Wilson's interval, which keeps a width at 0% and 100%."""
        if not trials:
            return UNDEFINED
        rate = np.array(successes / trials)
        ends = wilson_interval(rate, np.array(float(trials)), self.z, self.alpha)
        return Estimate(float(rate), *map(float, ends))

    def mean(
        self, scores: Floats, bounds: Bounds | None = None, clusters: Integers | None = None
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
        return estimate_scores(panel, self.alpha).at(0)

    def interval(self, spread: Spread) -> Estimate:
        return Estimate(*(one.item() for one in (spread.estimate, *spread.interval(self.alpha))))

    def verdict(self, p_value: float, significant: str, otherwise: str) -> str:
        return significant if p_value <= self.alpha else otherwise
