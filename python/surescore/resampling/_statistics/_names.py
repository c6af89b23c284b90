"""From a name or a known callable to a compiled statistic, and differences of those."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from surescore._arrays import Values
from surescore._errors import InputError
from surescore.resampling._design import Design
from surescore.resampling._estimator import Estimator
from surescore.resampling._statistics import _classification, _moments, _order, _ranks
from surescore.resampling._statistics._base import Statistic
from surescore.resampling._statistics._difference import DifferenceEstimator


class Difference(Statistic):
    """A statistic of the first half of the samples, less the same statistic of the second half.

    ``Difference("median")`` takes ``(a, b)``, and ``Difference("auc")`` takes
    ``(labels, scores_a, labels, scores_b)``. With ``paired=True`` both halves share their draws.
    """

    always_paired = False

    def __init__(self, statistic: str | Statistic) -> None:
        inner = _lookup(statistic)
        if inner is None or not inner.always_paired or not inner.arguments:
            raise InputError(f"Difference needs a named statistic of one model, got {statistic!r}")
        self.statistic = inner
        self.name = f"the difference of {inner.name}"
        self.arguments = tuple(f"{name}_{side}" for side in "ab" for name in inner.arguments)

    def __repr__(self) -> str:
        return f"Difference({self.statistic.name!r})"

    @property
    def paired_samples(self) -> int:
        return self.statistic.paired_samples

    @property
    def of_means(self) -> bool:
        return isinstance(self.statistic, _moments.Mean)

    def bind(self, samples: Sequence[Values], designs: Sequence[Design]) -> Estimator:
        paired, half = len(designs) == 1, self.paired_samples
        if paired and self.of_means:
            return _moments.PairedMeanDifference().bind(samples, designs)
        if paired:
            designs = [replace(designs[0], shared=True)] * 2
        first = self.statistic.bind(samples[:half], designs[:1])
        second = self.statistic.bind(samples[half:], designs[1:])
        return DifferenceEstimator(first, second, paired=paired)


_NAMED: dict[str, Statistic] = {
    "mean": _moments.Mean(),
    "ratio": _moments.Ratio(),
    "weighted_mean": _moments.WeightedMean(),
    "var": _moments.Variance(),
    "std": _moments.StandardDeviation(),
    "median": _order.Quantile(0.5),
    "iqm": _order.TrimmedMean(0.25),
    "pearson": _moments.Pearson(),
    "spearman": _ranks.Spearman(),
    "kendall": _ranks.Kendall(),
    "auc": _ranks.Auc(),
    "f1": _classification.F1(),
    "mcc": _classification.MatthewsCorrelation(),
    "ece": _classification.CalibrationError(),
}

_KNOWN = (
    (np.mean, "mean"),
    (np.average, "mean"),
    (statistics.fmean, "mean"),
    (np.var, "var"),
    (np.std, "std"),
    (np.median, "median"),
)


def resolve(statistic: Any, n_samples: int = 0) -> Statistic | None:
    """Return the compiled statistic, or None for a callable that has none.

    If `n_samples` is given, check that the statistic takes that many.
    """
    if callable(statistic) and n_samples > 1:
        return None
    found = _lookup(statistic)
    if n_samples and found is not None and len(found.arguments) not in (0, n_samples):
        raise InputError(
            f"{found.name} takes data=({', '.join(found.arguments)}), but got {n_samples} "
            f"sample{'s' * (n_samples > 1)}. Columns go in one array, not a tuple or list."
        )
    return found


def _lookup(statistic: Any) -> Statistic | None:
    if isinstance(statistic, Statistic):
        return statistic
    if callable(statistic):
        return next((_NAMED[name] for known, name in _KNOWN if statistic is known), None)
    if not isinstance(statistic, str):
        raise TypeError(f"statistic must be a name or a callable, got {type(statistic).__name__}")
    if statistic.lower() not in _NAMED:
        raise InputError(f"unknown statistic {statistic!r}; the names are {', '.join(_NAMED)}")
    return _NAMED[statistic.lower()]


_NAMED["mean_difference"] = Difference("mean")
_NAMED["mean_difference"].name = "mean_difference"
