"""Bootstrap intervals, permutation tests and multiple comparisons."""

from surescore.resampling._bootstrap import bootstrap
from surescore.resampling._p_values import adjust_p_values
from surescore.resampling._pairs import AllPairsResult, all_pairs
from surescore.resampling._permutation import permutation_test
from surescore.resampling._results import BootstrapResult, ConfidenceInterval, PermutationTestResult
from surescore.resampling._sequence import ConfidenceSequence
from surescore.resampling._statistics import (
    F1,
    CalibrationError,
    Difference,
    FunctionOfSums,
    Quantile,
    Regression,
    Statistic,
    TrimmedMean,
)
from surescore.resampling._streaming import StreamingBootstrap
from surescore.resampling._workers import Workers

__all__ = [
    "F1",
    "AllPairsResult",
    "BootstrapResult",
    "CalibrationError",
    "ConfidenceInterval",
    "ConfidenceSequence",
    "Difference",
    "FunctionOfSums",
    "PermutationTestResult",
    "Quantile",
    "Regression",
    "Statistic",
    "StreamingBootstrap",
    "TrimmedMean",
    "Workers",
    "adjust_p_values",
    "all_pairs",
    "bootstrap",
    "permutation_test",
]
