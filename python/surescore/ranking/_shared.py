"""What the rest of surescore uses from this package, beyond its public names."""

from surescore.ranking._boards import Board, board_of, mixed_scales, table_of_scores
from surescore.ranking._rank import METHODS
from surescore.ranking._rows import metric_rows
from surescore.ranking._settings import Settings

__all__ = [
    "METHODS",
    "Board",
    "Settings",
    "board_of",
    "metric_rows",
    "mixed_scales",
    "table_of_scores",
]
