"""The table of per-item scores that every study starts from, and its file format."""

from surescore._base.records import Estimate
from surescore.results._battles import Battles
from surescore.results._metric import Metric
from surescore.results._study import Study
from surescore.results._table import Results

__all__ = ["Battles", "Estimate", "Metric", "Results", "Study"]
