"""Scoring several models only until it is clear which is best."""

from surescore.racing._place import place
from surescore.racing._placement import PlacedBenchmark, Placement
from surescore.racing._race import race
from surescore.racing._result import Look, Race, RacedModel

__all__ = ["Look", "PlacedBenchmark", "Placement", "Race", "RacedModel", "place", "race"]
