"""Every interval and test that the studies use, and their way to the resampling engine."""

from surescore._inference._bootstrap import (
    SamplingErrors,
    mirrored_interval,
    normal_draws,
    resample_errors,
    resample_means,
    resample_ratios,
    resampled_means,
    unit_sums,
    unseen_shifts,
    unseen_variance,
)
from surescore._inference._differences import (
    Differences,
    estimate_differences,
    max_t_p_values,
    mean_of_differences,
    unpaired_differences,
    why_not_max_t,
)
from surescore._inference._groups import estimate_gap, shrink
from surescore._inference._options import StudyOptions
from surescore._inference._scores import Scores, estimate_scores, ratio_of
from surescore._inference._sequential import Schedule, Sequential
from surescore.resampling import _ranking as kernels
from surescore.resampling._draws import Draws, batch_size
from surescore.resampling._labels import checked as checked_labels
from surescore.resampling._labels import encode as encode_labels
from surescore.resampling._labels import group_members
from surescore.resampling._options import check_result_size
from surescore.resampling._ranking import BattleCells, Contests, Start, percentiles
from surescore.resampling._samples import is_missing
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
    "Differences",
    "Draws",
    "Failure",
    "SamplingErrors",
    "Schedule",
    "Scores",
    "Sequential",
    "Start",
    "StudyOptions",
    "batch_size",
    "bin_of",
    "check_result_size",
    "check_workers",
    "checked_labels",
    "encode_labels",
    "estimate_differences",
    "estimate_gap",
    "estimate_scores",
    "group_members",
    "is_missing",
    "kernels",
    "max_t_p_values",
    "mean_of_differences",
    "mirrored_interval",
    "normal_draws",
    "percentiles",
    "ratio_of",
    "resample_errors",
    "resample_means",
    "resample_ratios",
    "resampled_means",
    "run_cells",
    "shrink",
    "spread",
    "unit_sums",
    "unpaired_differences",
    "unseen_shifts",
    "unseen_variance",
    "why_not_max_t",
]
