"""Intervals and tails that several audits use."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import special

from surescore._base.arrays import Floats, Integers
from surescore._base.checks import Rng
from surescore._base.errors import SurescoreWarning, quietly
from surescore._base.notes import Notes
from surescore._inference import Options
from surescore._small_samples import widening, wilson_interval
from surescore.audit._result import LEVEL
from surescore.resampling import bootstrap, permutation_test
from surescore.results import Estimate

Z = float(special.ndtri(0.975))
UNDEFINED = Estimate(math.nan, math.nan, math.nan)


class Resampler:
    """Runs an audit's resampling under one seed, and gathers its warnings."""

    def __init__(self, n_resamples: int, rng: Rng) -> None:
        options = Options.checked(1 - LEVEL, n_resamples, rng, resamples=(1, 10**9))
        self.n_resamples, self.seed, self.notes = options.n_resamples, options.seed, Notes()

    def bootstrap(self, data: Any, statistic: Any = "mean", **options: Any) -> Any:
        result = self._run(bootstrap, data, statistic, **options)
        # An audit may widen the interval, and `Audit` names any that still has no width.
        self.notes.add(*(note for note in result.warnings if note != result._no_width))
        return result

    def interval(self, data: Any, statistic: Any = "mean", **options: Any) -> Estimate:
        found = self.bootstrap(data, statistic, **options)
        return Estimate(float(found.estimate), float(found.low), float(found.high))

    def test(self, data: Any, statistic: Any, **options: Any) -> Any:
        result = self._run(permutation_test, data, statistic, **options)
        self.notes.add(*result.warnings)
        return result

    def record(self) -> dict[str, Any]:
        """Return the fields that say how the result was drawn."""
        return {
            "n_resamples": self.n_resamples,
            "seed": self.seed,
            "warnings": self.notes.warnings(),
        }

    def _run(self, function: Any, data: Any, statistic: Any, **options: Any) -> Any:
        with quietly():
            return function(data, statistic, n_resamples=self.n_resamples, rng=self.seed, **options)


def void_warning(message: str) -> str:
    """Warn at once, as well as in the result: a void test must not pass unseen."""
    warnings.warn(message, SurescoreWarning, stacklevel=3)
    return message


def share(successes: float, trials: float) -> Estimate:
    """Wilson's interval, which keeps a width at 0% and 100%."""
    if not trials:
        return UNDEFINED
    rate = np.array(successes / trials)
    low, high = wilson_interval(rate, np.array(float(trials)), Z, 0.05)
    return Estimate(float(rate), float(low), float(high))


def clustered_share(passed: Floats, clusters: Integers, resampler: Resampler) -> Estimate:
    """Where the clusters cannot show their spread, each counts as one response."""
    rate, count = float(passed.mean()), len(np.unique(clusters))
    size = float(count)
    if count > 1 and 0 < rate < 1:
        error = resampler.bootstrap(passed, clusters=clusters, method="basic").standard_error
        variance = (error * widening(LEVEL, count)) ** 2
        size = min(rate * (1 - rate) / variance, len(passed)) if variance else len(passed)
    return share(rate * size, size)


def allowing_for_unseen(found: Estimate, n: int, least: float, most: float) -> Estimate:
    """Widen the interval of a bounded mean, since `n` items can miss a share of either extreme."""
    unseen, mean = share(0, n).high, found.estimate
    low, high = mean - unseen * (mean - least), mean + unseen * (most - mean)
    return Estimate(mean, min(found.low, low), max(found.high, high))


def t_interval(estimate: float, error: float, freedom: float) -> Estimate:
    margin = special.stdtrit(freedom, 0.975) * error
    return Estimate(float(estimate), float(estimate - margin), float(estimate + margin))


def welch(variances: Any, freedoms: Any) -> tuple[float, float]:
    """Return the standard error of a sum of independent terms, and its degrees of freedom."""
    total = float(np.sum(variances))
    if not total:
        return 0.0, 1.0
    return math.sqrt(total), float(1 / np.sum(np.square(np.divide(variances, total)) / freedoms))


def log10_t_tail(t: float, freedom: float) -> float:
    """Return log10 P(T >= t), even where that probability underflows."""
    if (tail := special.stdtr(freedom, -t)) > 1e-280:
        return math.log10(tail)
    # The tail is half an incomplete beta function, whose series is all but geometric out here.
    a, log_x = freedom / 2, -math.log1p(t * t / freedom)
    log_tail = (
        a * log_x + 0.5 * math.log(-math.expm1(log_x)) - math.log(2 * a) - special.betaln(a, 0.5)
    )
    return float(log_tail - math.log1p(-math.exp(log_x) * (a + 0.5) / (a + 1))) / math.log(10)


def as_p_value(log10_p: float) -> float:
    return max(float(10**log10_p), float(np.finfo(float).tiny))


def correlation(x: Floats, y: Floats) -> float:
    """Return Pearson's correlation, or 0 if either is constant."""
    x, y = x - x.mean(), y - y.mean()
    scale = math.sqrt((x @ x) * (y @ y))
    return float(x @ y / scale) if scale else 0.0
