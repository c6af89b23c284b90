"""Results of studies as people and programs read them.

Each study lays its own result out in the blocks of `_blocks`, and this package writes them.
"""

from surescore.report._report import Report
from surescore.report._score_table import ScoreTable

__all__ = ["Report", "ScoreTable"]
