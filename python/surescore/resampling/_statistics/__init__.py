"""The statistics that have compiled kernels."""

from surescore.resampling._statistics._base import Compiled, Statistic
from surescore.resampling._statistics._classification import bin_of
from surescore.resampling._statistics._difference import CompiledDifference
from surescore.resampling._statistics._means import MeanEstimator
from surescore.resampling._statistics._moments import Mean, PairedMeanDifference, Pearson
from surescore.resampling._statistics._names import resolve
from surescore.resampling._statistics._order import OrderQuantile
from surescore.resampling._statistics._public import (
    F1,
    CalibrationError,
    Difference,
    FunctionOfSums,
    Quantile,
    Regression,
    TrimmedMean,
)
from surescore.resampling._statistics._ranks import Auc, Spearman, signed_sums
from surescore.resampling._statistics._regression import LeastSquares
from surescore.resampling._statistics._smooth import SmoothStatistic

__all__ = [
    "F1",
    "Auc",
    "CalibrationError",
    "Compiled",
    "CompiledDifference",
    "Difference",
    "FunctionOfSums",
    "LeastSquares",
    "Mean",
    "MeanEstimator",
    "OrderQuantile",
    "PairedMeanDifference",
    "Pearson",
    "Quantile",
    "Regression",
    "SmoothStatistic",
    "Spearman",
    "Statistic",
    "TrimmedMean",
    "bin_of",
    "resolve",
    "signed_sums",
]
