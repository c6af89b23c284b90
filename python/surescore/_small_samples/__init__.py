"""How sure an estimate is when its independent units are few, unequal or skewed.

These are formulas on plain arrays. `bootstrap`, the studies, `race` and the audits all use them.
"""

from surescore._small_samples._jackknife import Ratio, Spread, degrees_of_freedom, widening
from surescore._small_samples._proportions import (
    difference_of_shares,
    mcnemar_p_value,
    quantile_interval,
    share_interval,
    tango_interval,
    tango_statistic,
    wilson_interval,
)
from surescore._small_samples._sequences import asymptotic_margin
from surescore._small_samples._series import MOST_STRETCHES, spread_of_series
from surescore._small_samples._sums import margins_of_difference, margins_of_sum
from surescore._small_samples._tails import LEAST_P_VALUE, log10_t_tail
from surescore._small_samples._unseen import allowing_for_unseen, unseen_p_value, unseen_share

__all__ = [
    "LEAST_P_VALUE",
    "MOST_STRETCHES",
    "Ratio",
    "Spread",
    "allowing_for_unseen",
    "asymptotic_margin",
    "degrees_of_freedom",
    "difference_of_shares",
    "log10_t_tail",
    "margins_of_difference",
    "margins_of_sum",
    "mcnemar_p_value",
    "quantile_interval",
    "share_interval",
    "spread_of_series",
    "tango_interval",
    "tango_statistic",
    "unseen_p_value",
    "unseen_share",
    "widening",
    "wilson_interval",
]
