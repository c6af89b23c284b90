"""Many robust fits of one NumPy formula, on the compiled core."""

from surescore._fitting._formula import MOST_PARAMETERS, Solutions, Solver

__all__ = ["MOST_PARAMETERS", "Solutions", "Solver"]
