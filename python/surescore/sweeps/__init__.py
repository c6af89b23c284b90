"""Which benchmarks are worth running."""

from surescore.sweeps._predict import PredictedScore, Prediction, predict
from surescore.sweeps._result import (
    Agreement,
    BenchmarkQuality,
    Component,
    ItemQuality,
    Subset,
    SuspectItem,
    Sweep,
)
from surescore.sweeps._sweep import sweep

__all__ = [
    "Agreement",
    "BenchmarkQuality",
    "Component",
    "ItemQuality",
    "PredictedScore",
    "Prediction",
    "Subset",
    "SuspectItem",
    "Sweep",
    "predict",
    "sweep",
]
