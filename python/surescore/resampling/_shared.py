"""What the rest of surescore uses from this package, beyond its public names."""

from surescore.resampling import _ranking as kernels
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._labels import checked as checked_labels
from surescore.resampling._labels import encode as encode_labels
from surescore.resampling._labels import group_members
from surescore.resampling._options import check_resamples, check_result_size
from surescore.resampling._ranking import BattleCells, Contests, Start, percentiles
from surescore.resampling._samples import is_missing, to_numpy
from surescore.resampling._statistics import bin_of
from surescore.resampling._workers import (
    Arrays,
    CellFunction,
    Failure,
    check_workers,
    run_cells,
    spread,
)

__all__ = [
    "Arrays",
    "BattleCells",
    "CellFunction",
    "Contests",
    "Draws",
    "Failure",
    "Start",
    "batch_size",
    "bin_of",
    "check_resamples",
    "check_result_size",
    "check_workers",
    "checked_labels",
    "encode_labels",
    "group_members",
    "is_missing",
    "kernels",
    "percentiles",
    "run_cells",
    "spread",
    "to_numpy",
]
