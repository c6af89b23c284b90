"""From a name or a known callable to a compiled statistic."""

import statistics
from typing import Any

import numpy as np

from surescore._base.errors import InputError
from surescore.resampling._native import is_low_level
from surescore.resampling._statistics import _classification, _moments, _order, _ranks
from surescore.resampling._statistics._base import Compiled, Statistic
from surescore.resampling._statistics._difference import CompiledDifference

_NAMED: dict[str, Compiled] = {
    "mean": _moments.Mean(),
    "ratio": _moments.Ratio(),
    "weighted_mean": _moments.WeightedMean(),
    "var": _moments.Variance(),
    "std": _moments.StandardDeviation(),
    "median": _order.OrderQuantile(0.5),
    "iqm": _order.OrderMean(0.25),
    "pearson": _moments.Pearson(),
    "spearman": _ranks.Spearman(),
    "kendall": _ranks.Kendall(),
    "auc": _ranks.Auc(),
    "average_precision": _ranks.AveragePrecision(),
    "f1": _classification.BinaryF1(),
    "mcc": _classification.MatthewsCorrelation(),
    "ece": _classification.BinnedError(15),
    "mean_difference": CompiledDifference(_moments.Mean(), "mean_difference"),
}

_KNOWN = (
    (np.mean, "mean"),
    (np.average, "mean"),
    (statistics.fmean, "mean"),
    (np.var, "var"),
    (np.std, "std"),
    (np.median, "median"),
)


def resolve(statistic: Any, n_samples: int = 0) -> Compiled | None:
    """Return the compiled statistic, or None for a callable that has none.

    If `n_samples` is given, check that the statistic takes that many.
    """
    if callable(statistic) and n_samples > 1:
        return None
    found = _lookup(statistic, n_samples)
    if n_samples and found is not None and len(found.arguments) not in (0, n_samples):
        raise InputError(
            f"{found.name} takes data=({', '.join(found.arguments)}), but got {n_samples} "
            f"sample{'s' * (n_samples > 1)}. Columns go in one array, not a tuple or list."
        )
    return found


def _lookup(statistic: Any, n_samples: int) -> Compiled | None:
    if isinstance(statistic, Compiled):
        return statistic
    if isinstance(statistic, Statistic):
        return statistic._compiled(n_samples)
    if callable(statistic) or is_low_level(statistic):
        return next((_NAMED[name] for known, name in _KNOWN if statistic is known), None)
    if not isinstance(statistic, str):
        raise TypeError(f"statistic must be a name or a callable, got {type(statistic).__name__}")
    if statistic.lower() not in _NAMED:
        raise InputError(f"unknown statistic {statistic!r}; the names are {', '.join(_NAMED)}")
    return _NAMED[statistic.lower()]
