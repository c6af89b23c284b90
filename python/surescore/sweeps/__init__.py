"""Which benchmarks are worth running."""

from surescore.sweeps._result import (
    Agreement,
    BenchmarkQuality,
    Component,
    Subset,
    SuspectItem,
    Sweep,
)
from surescore.sweeps._sweep import sweep

__all__ = ["Agreement", "BenchmarkQuality", "Component", "Subset", "SuspectItem", "Sweep", "sweep"]
