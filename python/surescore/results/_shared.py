"""What the rest of surescore uses from this package, beyond its public names."""

from surescore.results._columns import LABELS, NUMBERS, REQUIRED, WHOLE_BENCHMARK, CellError, typed
from surescore.results._metadata import METADATA_KEY
from surescore.results._metric import DEFAULT_METRIC

__all__ = [
    "DEFAULT_METRIC",
    "LABELS",
    "METADATA_KEY",
    "NUMBERS",
    "REQUIRED",
    "WHOLE_BENCHMARK",
    "CellError",
    "typed",
]
