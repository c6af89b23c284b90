"""surescore inside other tools.

The modules `trainer` and `lm_eval` import the libraries that they are named for.
"""

from surescore.integrations._ray import RayCluster

__all__ = ["RayCluster"]
