"""Scaling studies: fit a law, extrapolate, and say how sure."""

from surescore.scaling._efficiency import Efficiency, efficiency
from surescore.scaling._fit import Fit, ParameterEstimate, fit
from surescore.scaling._law import Law, Parameter
from surescore.scaling._observational import observational
from surescore.scaling._questions import compute_optimal, least_gap, limits

__all__ = [
    "Efficiency",
    "Fit",
    "Law",
    "Parameter",
    "ParameterEstimate",
    "compute_optimal",
    "efficiency",
    "fit",
    "least_gap",
    "limits",
    "observational",
]
