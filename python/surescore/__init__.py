"""Fast log-likelihoods for language models, and fast statistics on whether models differ.

The names in ``__all__``, here and in the subpackages, are the public API. Each loads on first use,
so that importing the package stays quick and never pulls in torch.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from surescore import audit as audit
    from surescore import rollouts as rollouts
    from surescore import scaling as scaling
    from surescore._base.errors import InputError as InputError
    from surescore._base.errors import SurescoreWarning as SurescoreWarning
    from surescore._base.threads import get_num_threads as get_num_threads
    from surescore._base.threads import set_num_threads as set_num_threads
    from surescore.comparison import Comparison as Comparison
    from surescore.comparison import Power as Power
    from surescore.comparison import compare as compare
    from surescore.comparison import power as power
    from surescore.integrations import RayCluster as RayCluster
    from surescore.io import corpus_scores as corpus_scores
    from surescore.io import read as read
    from surescore.logprobs import ImportanceRatios as ImportanceRatios
    from surescore.logprobs import TokenStats as TokenStats
    from surescore.logprobs import TopK as TopK
    from surescore.logprobs import VocabShard as VocabShard
    from surescore.logprobs import cross_entropy as cross_entropy
    from surescore.logprobs import importance_ratios as importance_ratios
    from surescore.logprobs import linear_cross_entropy as linear_cross_entropy
    from surescore.logprobs import linear_jsd as linear_jsd
    from surescore.logprobs import linear_kl as linear_kl
    from surescore.logprobs import linear_logprobs as linear_logprobs
    from surescore.logprobs import linear_token_stats as linear_token_stats
    from surescore.logprobs import linear_top_k as linear_top_k
    from surescore.logprobs import sequence_sums as sequence_sums
    from surescore.logprobs import token_kl as token_kl
    from surescore.logprobs import token_logprobs as token_logprobs
    from surescore.logprobs import token_stats as token_stats
    from surescore.racing import Placement as Placement
    from surescore.racing import Race as Race
    from surescore.racing import place as place
    from surescore.racing import race as race
    from surescore.ranking import Ranking as Ranking
    from surescore.ranking import rank as rank
    from surescore.report import Report as Report
    from surescore.resampling import F1 as F1
    from surescore.resampling import AllPairsResult as AllPairsResult
    from surescore.resampling import BootstrapResult as BootstrapResult
    from surescore.resampling import CalibrationError as CalibrationError
    from surescore.resampling import ConfidenceSequence as ConfidenceSequence
    from surescore.resampling import Difference as Difference
    from surescore.resampling import FunctionOfSums as FunctionOfSums
    from surescore.resampling import PermutationTestResult as PermutationTestResult
    from surescore.resampling import Quantile as Quantile
    from surescore.resampling import Regression as Regression
    from surescore.resampling import StreamingBootstrap as StreamingBootstrap
    from surescore.resampling import TrimmedMean as TrimmedMean
    from surescore.resampling import adjust_p_values as adjust_p_values
    from surescore.resampling import all_pairs as all_pairs
    from surescore.resampling import bootstrap as bootstrap
    from surescore.resampling import permutation_test as permutation_test
    from surescore.results import Battles as Battles
    from surescore.results import Estimate as Estimate
    from surescore.results import Metric as Metric
    from surescore.results import Results as Results
    from surescore.scoring import ModuleAdapter as ModuleAdapter
    from surescore.scoring import Task as Task
    from surescore.scoring import measure_entropy as measure_entropy
    from surescore.scoring import score as score
    from surescore.sweeps import Prediction as Prediction
    from surescore.sweeps import Sweep as Sweep
    from surescore.sweeps import predict as predict
    from surescore.sweeps import sweep as sweep
    from surescore.training import CheckpointScore as CheckpointScore
    from surescore.training import Evaluator as Evaluator
    from surescore.training import patch as patch
    from surescore.training import unpatch as unpatch

    __version__: str

_EXPORTS = {
    "_base.errors": ("InputError", "SurescoreWarning"),
    "_base.threads": ("get_num_threads", "set_num_threads"),
    "logprobs": (
        "ImportanceRatios",
        "TokenStats",
        "TopK",
        "VocabShard",
        "cross_entropy",
        "importance_ratios",
        "linear_cross_entropy",
        "linear_jsd",
        "linear_kl",
        "linear_logprobs",
        "linear_token_stats",
        "linear_top_k",
        "sequence_sums",
        "token_kl",
        "token_logprobs",
        "token_stats",
    ),
    "resampling": (
        "F1",
        "AllPairsResult",
        "BootstrapResult",
        "CalibrationError",
        "ConfidenceSequence",
        "Difference",
        "FunctionOfSums",
        "PermutationTestResult",
        "Quantile",
        "Regression",
        "StreamingBootstrap",
        "TrimmedMean",
        "adjust_p_values",
        "all_pairs",
        "bootstrap",
        "permutation_test",
    ),
    "comparison": ("Comparison", "Power", "compare", "power"),
    "racing": ("Placement", "Race", "place", "race"),
    "ranking": ("Ranking", "rank"),
    "sweeps": ("Prediction", "Sweep", "predict", "sweep"),
    "report": ("Report",),
    "integrations": ("RayCluster",),
    "training": ("CheckpointScore", "Evaluator", "patch", "unpatch"),
    "io": ("corpus_scores", "read"),
    "results": ("Battles", "Estimate", "Metric", "Results"),
    "scoring": ("ModuleAdapter", "Task", "measure_entropy", "score"),
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}

_SUBPACKAGES = ("audit", "rollouts", "scaling")

__all__ = sorted([*_HOME, *_SUBPACKAGES])


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # Hidden from type checkers, so that they still catch a misspelt name.

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return _import_module("importlib.metadata").version(__name__)
        if name in _SUBPACKAGES:
            return _import_module(f"{__name__}.{name}")
        if name not in _HOME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"{__name__}.{_HOME[name]}"), name)
        return value
