"""Each model's score, with its interval."""

from dataclasses import dataclass, replace
from typing import SupportsIndex

import numpy as np
from scipy import special

from surescore._arrays import Floats, Indices
from surescore.comparison._jackknife import Ratio, Spread
from surescore.comparison._panel import Panel
from surescore.comparison._proportions import wilson_interval
from surescore.results import Estimate

_ROUNDING = 1e-14
# The least and greatest values of the metrics that `score` and the harnesses report.
_RANGES = {
    "logprob": (-np.inf, 0.0),
    "brier": (0.0, 2.0),
    "bits_per_byte": (0.0, np.inf),
    **{f"{unit}perplexity": (1.0, np.inf) for unit in ("", "token_", "word_", "byte_")},
}


@dataclass(frozen=True)
class Scores:
    estimate: Floats
    low: Floats
    high: Floats
    method: str

    def at(self, index: SupportsIndex) -> Estimate:
        return Estimate(*(float(one[index]) for one in (self.estimate, self.low, self.high)))

    def within_range(self, metric: str) -> "Scores":
        """Cut intervals at a known metric's limits, unless the scores show it to be another."""
        least, most = _RANGES.get(metric, (-np.inf, np.inf))
        if np.any((self.estimate < least) | (self.estimate > most)):
            return self
        return replace(self, low=np.maximum(self.low, least), high=np.minimum(self.high, most))

    def ranking(self, higher_is_better: bool) -> Indices:
        """The indices from best to worst."""
        return np.argsort(-self.estimate if higher_is_better else self.estimate, kind="stable")


def estimate_scores(panel: Panel, alpha: float) -> Scores:
    if panel.is_binomial:
        return _binomial_scores(panel, alpha)
    spread = Spread.of(Ratio.of_panel(panel)).suited_to(panel)
    if panel.seed_variance is not None and panel.seed_df is not None:
        spread = spread.plus(panel.seed_variance, panel.seed_df)
    estimate, (low, high) = spread.estimate, spread.interval(alpha)
    method = name_jackknife(panel)
    if (ceiling := panel.ceiling) is not None:
        share = np.clip(estimate / ceiling, 0, 1)
        n = effective_size(panel, spread, share * (1 - share), panel.present.sum(axis=1))
        # Units that all score alike, such as battles that all tie, cannot show their spread either.
        n = np.where(spread.variance > _ROUNDING**2, n, np.minimum(n, spread.n_units))
        lower, upper = wilson_interval(share, n, spread.critical(alpha), alpha)
        low = np.clip(np.minimum(low, ceiling * lower), 0, ceiling)
        high = np.clip(np.maximum(high, ceiling * upper), 0, ceiling)
        method += ", at least as wide as Wilson's"
    if panel.metric.transform == "exp":
        estimate, low, high = np.exp(estimate), np.exp(low), np.exp(high)
    return Scores(estimate, low, high, method)


def name_jackknife(panel: Panel) -> str:
    unit = "items" if panel.cluster_starts is None else "clusters"
    seeds = "" if panel.seed_variance is None else " and training seeds"
    return f"skew-corrected jackknife t over {unit}{seeds}"


def effective_size(panel: Panel, spread: Spread, item_variance: Floats, n_items: Floats) -> Floats:
    """How many independent pass/fail items would give the variance that was seen.

    If every item passed, or none did, the data say nothing of how alike a cluster's items are, so
    each cluster counts once.
    """
    assert panel.ceiling is not None
    n = item_variance / np.maximum(spread.variance / panel.ceiling**2, 1e-100)
    if panel.is_pass_fail:
        n = np.minimum(n, n_items)
    return np.where(item_variance > 1e-15, n, spread.n_units)


def _binomial_scores(panel: Panel, alpha: float) -> Scores:
    assert panel.ceiling is not None
    n = panel.weights.sum(axis=1)
    estimate = panel.totals.sum(axis=1) / n
    low, high = wilson_interval(estimate / panel.ceiling, n, -special.ndtri(alpha / 2), alpha)
    return Scores(estimate, panel.ceiling * low, panel.ceiling * high, "Wilson")
