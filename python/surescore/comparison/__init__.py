"""Whether models differ: scores and paired differences, with intervals that hold."""

from surescore.comparison._breakdowns import (
    Attempts,
    Cost,
    Flips,
    GroupGap,
    GroupScore,
    RankFlip,
    VarianceShares,
    VariantScore,
    VariantSpread,
)
from surescore.comparison._compare import compare
from surescore.comparison._comparison import Comparison
from surescore.comparison._power import BenchmarkPower, Plan, Power, power
from surescore.comparison._responses import Responses, TokenDivergence
from surescore.comparison._result import (
    BenchmarkComparison,
    Equivalence,
    Improvement,
    MeanRank,
    ModelScore,
    Overall,
    OverallScore,
    PairDifference,
)
from surescore.comparison._verdict import Check, Verdict

__all__ = [
    "Attempts",
    "BenchmarkComparison",
    "BenchmarkPower",
    "Check",
    "Comparison",
    "Cost",
    "Equivalence",
    "Flips",
    "GroupGap",
    "GroupScore",
    "Improvement",
    "MeanRank",
    "ModelScore",
    "Overall",
    "OverallScore",
    "PairDifference",
    "Plan",
    "Power",
    "RankFlip",
    "Responses",
    "TokenDivergence",
    "VarianceShares",
    "VariantScore",
    "VariantSpread",
    "Verdict",
    "compare",
    "power",
]
