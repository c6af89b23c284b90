"""surescore inside other tools.

`Evaluator` serves any training loop. The modules `trainer` and `lm_eval` import the libraries that
they are named for.
"""

from surescore.integrations._checkpoint import CheckpointScore, DifferenceFromBest
from surescore.integrations._evaluator import Evaluator
from surescore.integrations._ray import RayCluster

__all__ = ["CheckpointScore", "DifferenceFromBest", "Evaluator", "RayCluster"]
